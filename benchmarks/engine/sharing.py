"""How long urgent jobs wait, when questions are complete, and how good the time left is.

Times are the processor's, so use one thread. Copied into an earlier release, this measures that.
"""

import argparse
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchmarks.engine.workloads import SMALL_MODEL, Subject, task_jobs
from orchestrator.prompts.paper import PAPER_PROMPTS
from workers.engine.building import build_engine
from workers.engine.records import Request
from workers.rate import Rate

_PROMPTS = len(PAPER_PROMPTS)
_LONG = 2400  # tokens


@dataclass(frozen=True)
class Moment:
    seconds: float
    jobs: int
    questions: int
    seconds_left: float | None  # as `status` would estimate it


def timeline(engine: Any, jobs: Sequence[Request]) -> list[Moment]:
    """After each step. As a worker does, the engine holds up to two batches of whole questions."""
    started, rate, added = time.process_time(), Rate(0.0), 0
    finished: Counter[int] = Counter()
    moments = []
    while finished.total() < len(jobs):
        while added < len(jobs) and (added % _PROMPTS or len(engine) < 2 * engine.capacity):
            engine.add(added, jobs[added])
            added += 1
        outcomes = engine.step()
        finished.update(key // _PROMPTS for key, _ in outcomes)
        now = time.process_time() - started
        partial = [engine.partial_jobs()] if hasattr(engine, "partial_jobs") else []
        pace = rate.after(len(outcomes), now, *partial)
        left = (len(jobs) - finished.total() - sum(partial)) / pace if pace else None
        questions = sum(count == _PROMPTS for count in finished.values())
        moments.append(Moment(now, finished.total(), questions, left))
    return moments


def wait_of(
    engine: Any, asks: Sequence[Request], others: Sequence[Request], urgent: bool, during: str
) -> float:
    """Seconds for `asks`, which come just after the first pass of a kind for `others` has begun."""
    came: list[float] = [] if others else [time.process_time()]

    def arrive(layer: Any, inputs: Any) -> None:
        if not came and (during == "decoding" or inputs[0].requires_grad):
            came.append(time.process_time())
            if hasattr(engine, "interrupt"):
                engine.interrupt()

    for key, request in enumerate(others):
        engine.add(key, request, urgent)
    with engine.model.model.layers[1].register_forward_pre_hook(arrive):
        while not came:
            if not len(engine):
                raise SystemExit("The other jobs had no answer, and so no saliency pass.")
            engine.step()
    pending: set[Hashable] = set()
    for key, request in enumerate(asks, len(others)):
        engine.add(key, request, True)
        pending.add(key)
    while pending:
        pending -= dict(engine.step()).keys()
    engine.drop(range(len(others)))
    return time.process_time() - came[0]


def print_waits(engine: Any, jobs: Sequence[Request]) -> None:
    asks, batch = jobs[: 2 * _PROMPTS], jobs[2 * _PROMPTS :]
    vocabulary = engine.language.encoder.vocabulary
    words = "".join(f"On day {day}, the ferry left the harbour at dawn. " for day in range(_LONG))
    text = vocabulary.decode(vocabulary.continuation(words)[:_LONG])
    long = [replace(one, question=f"{text}\n{one.question}") for one in batch[:_PROMPTS]]
    cases = {
        "Nothing": ([], False, ""),
        "An ask of 2,400 tokens": (long, True, "decoding"),
        "A run's question of 2,400 tokens, as saliency starts": (long, False, "saliency"),
        "A rationale of 2,400 tokens, as saliency starts": (
            [replace(one, rationale=f"{text} So the answer is (A).") for one in batch[:1]],
            *(False, "saliency"),
        ),
        "A full batch, as saliency starts": (batch, False, "saliency"),
    }
    print("| Two short asks come beside | Seconds until both are done |\n|---|---|")
    for name, case in cases.items():
        print(f"| {name} | {wait_of(engine, asks, *case):.1f} |", flush=True)


def print_timeline(moments: Sequence[Moment]) -> None:
    end = moments[-1].seconds
    shown = {
        next(one for one in moments if one.seconds >= end * tenth / 10 - 1e-9)
        for tenth in range(1, 11)
    }
    shown.add(next(one for one in moments if one.questions))
    shown.add(next((one for one in moments if one.seconds_left), moments[-1]))
    print("| Seconds | Jobs | Complete questions | Estimated seconds left | True |")
    print("|---" * 5 + "|")
    for one in sorted(shown, key=lambda one: one.seconds):
        estimate = "" if one.seconds_left is None else f"{one.seconds_left:.0f}"
        cells = f"{one.seconds:.1f}", one.jobs, one.questions, estimate, f"{end - one.seconds:.0f}"
        print(f"| {' | '.join(map(str, cells))} |")


def main() -> None:
    prog = "python -m benchmarks.engine.sharing"
    parser = argparse.ArgumentParser(prog=prog, description=__doc__)
    parser.add_argument("part", choices=["asks", "demo"])
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--portable", action="store_true", help="run without the fast kernels")
    options = parser.parse_args()
    model, language = Subject(options.model, options.dtype).load()
    engine = build_engine(model, language, print, kernels=not options.portable, dedicated=True)
    jobs = task_jobs("demo", 18, max_new_tokens=96)
    if options.part == "asks":
        print_waits(engine, jobs)
    else:
        print_timeline(timeline(engine, jobs))


if __name__ == "__main__":
    main()
