"""The JSON routes for runs, reports, calibrations, selections and new questions."""

import asyncio
import time
from dataclasses import dataclass, fields, make_dataclass, replace
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from orchestrator.dispatch.status import RunStatus, read_status
from orchestrator.options import Names
from orchestrator.reporting.reports import Report
from orchestrator.selection import Overrides
from orchestrator.selector.conventions import (
    EXAMPLE_RUN,
    PAGE,
    Page,
    Paging,
    RunName,
    TheLab,
    body,
    exact,
    example,
    in_path,
    new_router,
)
from orchestrator.selector.turns import HEAVY
from orchestrator.services import (
    asking,
    calibrating,
    comparing,
    managing,
    scores,
    selecting,
    showing,
    submitting,
)
from orchestrator.services.asking import Question, Reply
from orchestrator.services.baseline import searching
from orchestrator.services.calibrating import StoredCalibration
from orchestrator.services.comparing import PairedRuns
from orchestrator.services.scores import StoredScore
from orchestrator.services.selecting import Selected
from orchestrator.services.submitting import Submitted
from orchestrator.spec import RunSpec
from orchestrator.store.baselines import Baseline
from orchestrator.store.calibrations import CalibrationInfo
from orchestrator.store.results import QuestionResults, QuestionSummary
from orchestrator.store.selections import StoredChoice, StoredSelection

_POLL_SECONDS = 0.1


@exact
@dataclass(frozen=True)
class NewRun(RunSpec):
    """A run to submit. The fields are the options of `iapctl submit`."""


@exact
@dataclass(frozen=True)
class NewMeasures:
    measures: Names


@exact
@dataclass(frozen=True)
class NewCalibration:
    run: str
    name: str
    scores: list[str] | None = None
    learn_from: list[str] | None = None


@exact
@dataclass(frozen=True)
class NewSelection(Overrides):
    strategy: str | None = None
    calibration: str | None = None
    score: str | None = None


@exact
@dataclass(frozen=True)
class ScoreValue:
    instance_id: str
    prompt_id: int
    value: float | None
    sample: int = 0


@exact
@dataclass(frozen=True)
class NewScore:
    name: str
    values: list[ScoreValue]
    replace: bool = False


@exact
@dataclass(frozen=True)
class NewQuestion(Question):
    """A setting that is null is taken from the calibration, if there is one, or has its default."""


_RUN = {"task": "demo", "limit": 18, "max_new_tokens": 96}
_QUESTION = {"question": "What is 12 times 3?", "kind": "number"}
_INSTANCE = "yesno-4"  # the first question of every sample of the demo task
_SCORE = {
    "name": "my-score",
    "values": [
        {"instance_id": _INSTANCE, "prompt_id": 1, "value": 0.9},
        {"instance_id": _INSTANCE, "prompt_id": 2, "value": 0.4},
    ],
    "replace": True,
}

Wait = Annotated[float, Query(ge=0, le=600, description="How many seconds to wait for the answer.")]
Tuned = Annotated[bool, Query(description="Fit the tuned and learned strategies, which is slower.")]
Calibrated = Annotated[
    str | None, Query(description="Take the fitted strategies from this calibration.")
]
Scores = Annotated[
    list[str] | None, Query(description="Add the strategies iap-ss:NAME and iap-mv:NAME.")
]
LearnFrom = Annotated[
    list[str] | None, Query(description="The measures or scores that the learned strategies use.")
]
Baselines = Annotated[
    list[str] | None,
    Query(description="Baselines to show. Default: those with the run's task, model and settings."),
]
Pairs = Annotated[
    list[str] | None,
    Query(description="A strategy of each run to compare, such as iap-mv,self-consistency."),
]

router = new_router()


@router.get("/runs", tags=["runs"])
def list_runs(lab: TheLab, window: Paging) -> Page[RunStatus]:
    """List the runs with their progress, newest first."""
    return window.of(read_status(lab.database).runs)


@router.post("/runs", tags=["runs"], status_code=201)
def submit(lab: TheLab, run: Annotated[NewRun, body(_RUN)]) -> Submitted:
    """Queue a run, and return at once.

    With a `strategy`, a question gets its next prompt only when it needs it. In a new lab the
    example makes the run demo-1, which the other examples on this page use.
    """
    return submitting.launch(lab, run)


@router.get("/runs/{run}", tags=["runs"])
def status(lab: TheLab, run: RunName) -> RunStatus:
    """Show a run's state and how many of its jobs are done."""
    return managing.status_of(lab.database, run)


@router.post("/runs/{run}/cancel", tags=["runs"])
def cancel(lab: TheLab, run: RunName) -> RunStatus:
    """Stop a run. Its finished results are kept."""
    return managing.set_state(lab.database, run, "cancelled")


@router.post("/runs/{run}/retry", tags=["runs"])
def retry(lab: TheLab, run: RunName) -> RunStatus:
    """Continue a stopped run, and queue its failed jobs again."""
    managing.retry(lab.database, run)
    return managing.set_going(lab, run)


@router.post("/runs/{run}/measures", tags=["runs"])
def measure(
    lab: TheLab, run: RunName, wanted: Annotated[NewMeasures, body({"measures": ["answer-margin"]})]
) -> RunStatus:
    """Take more measures of the run's stored rationales, without generating them again."""
    return managing.measure(lab, run, wanted.measures)


@router.get("/runs/{run}/questions", tags=["runs"])
def list_questions(lab: TheLab, run: RunName, window: Paging) -> Page[QuestionSummary]:
    """List a run's questions, with how many prompts got each one right."""
    return window.holding(*showing.questions(lab.database, run, window.offset, window.limit))


@router.get("/runs/{run}/questions/{instance:path}", tags=["runs"])
def show(
    lab: TheLab, run: RunName, instance: Annotated[str, in_path("The question's id.", _INSTANCE)]
) -> QuestionResults:
    """Show one question, with each prompt's rationale, answer and flows."""
    return showing.question(lab.database, run, instance)


@router.get("/runs/{run}/report", tags=["reports"])
def report(
    lab: TheLab,
    run: RunName,
    calibration: Calibrated = None,
    tuned: Tuned = True,
    baseline: Baselines = None,
    by: Annotated[str | None, Query(description="Give the accuracy by this column.")] = None,
    score: Scores = None,
    learn_from: LearnFrom = None,
) -> Report:
    """Grade every strategy on a run. Without a calibration, fitted ones are cross-validated."""
    with HEAVY:
        return comparing.report(
            lab.database, run, calibration, tuned, baseline, by, score or (), learn_from
        )


@router.get("/reports", tags=["reports"])
def reports(
    lab: TheLab,
    run: Annotated[list[str], Query(max_length=PAGE, openapi_examples=example([EXAMPLE_RUN]))],
    calibration: Calibrated = None,
    tuned: Tuned = True,
    score: Scores = None,
) -> list[Report]:
    """Report on several runs, with the mean and standard deviation over any seeds."""
    with HEAVY:
        return comparing.reports(lab.database, run, calibration, tuned, scores=score or ())


@router.get("/runs/{first}/compare/{second}", tags=["reports"])
def compare(
    lab: TheLab,
    first: RunName,
    second: RunName,
    tuned: Tuned = True,
    pair: Pairs = None,
    score: Scores = None,
) -> PairedRuns:
    """Compare two runs on their shared questions. Differences are the second minus the first."""
    with HEAVY:
        return comparing.compare(lab.database, first, second, tuned, pair or (), score or ())


@router.get("/runs/{run}/scores", tags=["scores"])
def list_scores(lab: TheLab, run: RunName, window: Paging) -> Page[StoredScore]:
    """List the scores that users have added to a run."""
    return window.of(scores.list_scores(lab.database, run))


@router.post("/runs/{run}/scores", tags=["scores"], status_code=201)
def add_score(lab: TheLab, run: RunName, score: Annotated[NewScore, body(_SCORE)]) -> StoredScore:
    """Store a score of your own with the run. A higher value is better."""
    return scores.add(lab.database, run, score.name, score.values, replace=score.replace)


@router.get("/baselines", tags=["reports"])
def list_baselines(lab: TheLab, window: Paging) -> Page[Baseline]:
    """List the baselines, newest first. A finished search has a run of the same name."""
    return window.of(searching.list_baselines(lab.database))


@router.get("/calibrations", tags=["calibrations"])
def list_calibrations(lab: TheLab, window: Paging) -> Page[CalibrationInfo]:
    """List the calibrations, and what each was fitted on."""
    return window.of(calibrating.list_calibrations(lab.database))


@router.post("/calibrations", tags=["calibrations"], status_code=201)
def calibrate(
    lab: TheLab, wanted: Annotated[NewCalibration, body({"run": EXAMPLE_RUN, "name": "demo"})]
) -> StoredCalibration:
    """Fit the strategies on a run's labelled questions, and store them under a new name."""
    with HEAVY:
        return calibrating.calibrate(lab, wanted.run, wanted.name, wanted.scores, wanted.learn_from)


@router.get("/calibrations/{name}", tags=["calibrations"])
def get_calibration(
    lab: TheLab, name: Annotated[str, in_path("The calibration's name.", "demo")]
) -> StoredCalibration:
    """Show a calibration's fitted parameters and curves."""
    return calibrating.get_calibration(lab.database, name)


@router.post("/runs/{run}/selections", tags=["selections"], status_code=201)
def select(
    lab: TheLab, run: RunName, wanted: Annotated[NewSelection, body({"strategy": "iap-mv"})]
) -> Selected:
    """Apply a strategy and store its choices. The response holds the first 100 of them."""
    by_hand = Overrides(wanted.lambdas, wanted.layers, wanted.heads, wanted.k, wanted.threshold)
    with HEAVY:
        made = selecting.select(
            lab.database, run, wanted.strategy, wanted.calibration, by_hand, wanted.score
        )
    return replace(made, choices=made.choices[:PAGE])


@router.get("/runs/{run}/selections", tags=["selections"])
def list_selections(lab: TheLab, run: RunName, window: Paging) -> Page[StoredSelection]:
    """List a run's stored selections, with their ids."""
    return window.of(selecting.list_selections(lab.database, run))


@router.get("/runs/{run}/selections/{selection}", tags=["selections"])
def list_choices(
    lab: TheLab,
    run: RunName,
    selection: Annotated[int, in_path("An id from the run's list of selections.", 1)],
    window: Paging,
) -> Page[StoredChoice]:
    """List the choice that a stored selection made for each question."""
    some = selecting.list_choices(lab.database, run, selection, window.offset, window.limit)
    return window.holding(*some)


# A reply as it is sent: the answer and its reason come first, and the long list of prompts last.
_PLACES = {"answer": 0, "state": 1, "why": 2, "prompts": 4}
_Sent = make_dataclass(
    "Reply",
    [(one.name, one.type) for one in sorted(fields(Reply), key=lambda f: _PLACES.get(f.name, 3))],
    namespace={"__doc__": Reply.__doc__},
)


@router.post("/ask", tags=["ask"], response_model=_Sent, responses={202: {"model": _Sent}})
async def ask(
    lab: TheLab,
    question: Annotated[NewQuestion, body(_QUESTION)],
    response: Response,
    wait: Wait = 60,
) -> Any:
    """Answer a new question, ahead of all queued runs.

    If the answer is not ready after `wait` seconds, the status is 202. Then give the reply's `run`
    to GET /api/ask/{run}. The first question can take minutes, while the model is downloaded.
    """
    run, notices = await run_in_threadpool(asking.start, lab, question)
    found = await get_reply(lab, run, response, wait)
    return replace(found, notes=(*notices, *found.notes))


@router.get("/ask/{run}", tags=["ask"], response_model=_Sent, responses={202: {"model": _Sent}})
async def get_reply(
    lab: TheLab,
    run: Annotated[str, in_path("The `run` of an earlier reply.", "ask-1")],
    response: Response,
    wait: Wait = 0,
) -> Any:
    """Get the answer to a question that was asked earlier, or 202 if it is not ready."""
    deadline = time.monotonic() + wait
    # A waiting request holds no thread.
    while time.monotonic() < deadline and (await run_in_threadpool(status, lab, run)).moving:
        await asyncio.sleep(_POLL_SECONDS)
    found = await run_in_threadpool(asking.reply, lab.database, run)
    if found.state in ("queued", "running"):
        response.status_code = 202
    return _Sent(**vars(found))
