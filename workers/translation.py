"""Between the ledger's records and the engine's, which know nothing of each other."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from typing import Any

from orchestrator.answers import RECOGNISER_VERSION
from orchestrator.measures import MEASURES
from orchestrator.options import declared
from orchestrator.spec import JobSettings
from orchestrator.store.leases import Job
from orchestrator.store.outputs import LaterMeasures, Output
from orchestrator.store.token_maps import StoredMap
from orchestrator.traces import Trace
from workers.engine.records import EngineError, Free, Measurement, Request, Result, TokenMap

SAME_RELEASE = "Run the same release on the submitter and the workers."
# A setting that the engine's `Request` lacks is refused, and never ignored.
_OF_REQUEST = declared(JobSettings).keys() & {field.name for field in fields(Request)}
_OF_FREE = {field.name for field in fields(Free)}
_SETTINGS = {
    "saliency": {*_OF_REQUEST, "recogniser", "rationale"},
    "reasoning": {*_OF_REQUEST, "recogniser"},
    "generation": _OF_REQUEST | _OF_FREE,
    "token_map": {"of"},
    "measurement": {"of", "measures"},
}


def objection(job: Job) -> str | None:
    """Why this release cannot do a job that another release submitted."""
    ours = {(name, measure.version) for name, measure in MEASURES.items()}
    if job.kind not in _SETTINGS:
        lacking = f"jobs of kind {job.kind!r}"
    elif unknown := job.settings.keys() - _SETTINGS[job.kind]:
        lacking = f"the setting {min(unknown)!r}"
    elif (wanted := job.settings.get("recogniser", RECOGNISER_VERSION)) != RECOGNISER_VERSION:
        lacking = f"version {wanted} of the answer recogniser"
    elif measures := job.measures.items() - ours:
        lacking = "version {1} of the measure {0}".format(*min(measures))
    else:
        return None
    return f"Run {job.run} needs {lacking}, which this worker's iapctl lacks. {SAME_RELEASE}"


def to_request(job: Job, revision: str) -> Request:
    settings = {name: value for name, value in job.settings.items() if name != "recogniser"}
    if job.kind == "generation":
        settings["free"] = Free(**{name: settings.pop(name) for name in settings.keys() & _OF_FREE})
    asked = job.question, job.prompt, job.answer_kind, tuple(job.choices)
    settings |= {"measures": tuple(job.measures), "sample": job.sample, "revision": revision}
    return Request(*asked, **settings)


def trace_of(job: Job) -> Trace:
    """Of the stored job that the setting `of` names."""
    if job.trace is None:
        raise EngineError(f"Job {job.settings['of']} has no stored tokens and answer step to map.")
    return job.trace


def to_output(result: Result, environment: str) -> Output:
    return Output(
        token_ids=result.token_ids,
        spans=vars(result.spans),
        stop_reason=result.stop_reason,
        output=result.output,
        rationale_length=len(result.rationale),
        answer=result.answer,
        answer_step=result.answer_step,
        answer_logprob=result.answer_logprob,
        token_logprobs=result.token_logprobs,
        seconds=result.seconds,
        recogniser=RECOGNISER_VERSION,
        environment=environment,
        agreement=asdict(result.agreement) if result.agreement else None,
        **_measures(result),
    )


def to_later(job: Job, measurement: Measurement) -> LaterMeasures:
    return LaterMeasures(job.settings["of"], **_measures(measurement))


def map_tokens(job: Job, token_map: Callable[[Sequence[int]], TokenMap]) -> StoredMap:
    trace = trace_of(job)
    found = token_map(trace.token_ids[: trace.answer_step + 1])
    return StoredMap(job.settings["of"], found.pieces, found.saliency)


def _measures(one: Result | Measurement) -> dict[str, Any]:
    of_flows = vars(one.saliency) if one.saliency else {}
    return of_flows | {"saliency_seconds": one.saliency_seconds, "others": one.measures}
