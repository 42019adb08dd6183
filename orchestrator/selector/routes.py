"""The JSON routes for runs, reports, calibrations, selections and new questions."""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from orchestrator.dispatch.status import RunStatus, read_status
from orchestrator.options import Names
from orchestrator.reporting.reports import Report
from orchestrator.selection import Overrides
from orchestrator.selector.conventions import PAGE, Page, Paging, TheLab, exact, new_router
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
    """The options of `iapctl submit`."""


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
    """What is null comes from the calibration, if there is one, or else is the usual default."""


Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the answer.")]
Scores = Annotated[list[str] | None, Query(description="Each adds iap-ss:NAME and iap-mv:NAME.")]
LearnFrom = Annotated[list[str] | None, Query(description="What the learned strategies read.")]

router = new_router()


@router.get("/runs", tags=["runs"])
def list_runs(lab: TheLab, window: Paging) -> Page[RunStatus]:
    """Newest first."""
    return window.of(read_status(lab.database).runs)


@router.post("/runs", tags=["runs"], status_code=201)
def submit(lab: TheLab, run: NewRun) -> Submitted:
    """Queue a run. With a `strategy`, a question gets its next prompt only when it needs it."""
    return submitting.launch(lab, run)


@router.get("/runs/{run}", tags=["runs"])
def status(lab: TheLab, run: str) -> RunStatus:
    return managing.status_of(lab.database, run)


@router.post("/runs/{run}/cancel", tags=["runs"])
def cancel(lab: TheLab, run: str) -> RunStatus:
    return managing.set_state(lab.database, run, "cancelled")


@router.post("/runs/{run}/retry", tags=["runs"])
def retry(lab: TheLab, run: str) -> RunStatus:
    managing.retry(lab.database, run)
    return managing.set_going(lab, run)


@router.post("/runs/{run}/measures", tags=["runs"])
def measure(lab: TheLab, run: str, wanted: NewMeasures) -> RunStatus:
    """Queue more measures of the run's stored rationales."""
    return managing.measure(lab, run, wanted.measures)


@router.get("/runs/{run}/questions", tags=["runs"])
def list_questions(lab: TheLab, run: str, window: Paging) -> Page[QuestionSummary]:
    return window.holding(*showing.questions(lab.database, run, window.offset, window.limit))


@router.get("/runs/{run}/questions/{instance:path}", tags=["runs"])
def show(lab: TheLab, run: str, instance: str) -> QuestionResults:
    """Each prompt's rationale, answer and flows."""
    return showing.question(lab.database, run, instance)


@router.get("/runs/{run}/report", tags=["reports"])
def report(
    lab: TheLab,
    run: str,
    calibration: str | None = None,
    tuned: bool = True,
    baseline: Annotated[list[str] | None, Query(description="Default: those that suit it.")] = None,
    by: Annotated[str | None, Query(description="A column to put in place of subjects.")] = None,
    score: Scores = None,
    learn_from: LearnFrom = None,
) -> Report:
    """Without a calibration, fitted strategies are cross-fitted."""
    with HEAVY:
        return comparing.report(
            lab.database, run, calibration, tuned, baseline, by, score or (), learn_from
        )


@router.get("/reports", tags=["reports"])
def reports(
    lab: TheLab,
    run: Annotated[list[str], Query(max_length=PAGE)],
    calibration: str | None = None,
    tuned: bool = True,
    score: Scores = None,
) -> list[Report]:
    """Runs that differ only in a seed also get their mean and standard deviation."""
    with HEAVY:
        return comparing.reports(lab.database, run, calibration, tuned, scores=score or ())


@router.get("/runs/{first}/compare/{second}", tags=["reports"])
def compare(
    lab: TheLab,
    first: str,
    second: str,
    tuned: bool = True,
    pair: Annotated[list[str] | None, Query(description="Such as iap-mv,self-consistency.")] = None,
    score: Scores = None,
) -> PairedRuns:
    """Differences are the second run minus the first."""
    with HEAVY:
        return comparing.compare(lab.database, first, second, tuned, pair or (), score or ())


@router.get("/runs/{run}/scores", tags=["scores"])
def list_scores(lab: TheLab, run: str, window: Paging) -> Page[StoredScore]:
    return window.of(scores.list_scores(lab.database, run))


@router.post("/runs/{run}/scores", tags=["scores"], status_code=201)
def add_score(lab: TheLab, run: str, score: NewScore) -> StoredScore:
    """Store a score of your own with the run. A higher value is better."""
    return scores.add(lab.database, run, score.name, score.values, replace=score.replace)


@router.get("/baselines", tags=["reports"])
def list_baselines(lab: TheLab, window: Paging) -> Page[Baseline]:
    """Newest first. Once its search has ended, each has a run of the same name."""
    return window.of(searching.list_baselines(lab.database))


@router.get("/calibrations", tags=["calibrations"])
def list_calibrations(lab: TheLab, window: Paging) -> Page[CalibrationInfo]:
    return window.of(calibrating.list_calibrations(lab.database))


@router.post("/calibrations", tags=["calibrations"], status_code=201)
def calibrate(lab: TheLab, wanted: NewCalibration) -> StoredCalibration:
    with HEAVY:
        return calibrating.calibrate(lab, wanted.run, wanted.name, wanted.scores, wanted.learn_from)


@router.get("/calibrations/{name}", tags=["calibrations"])
def get_calibration(lab: TheLab, name: str) -> StoredCalibration:
    return calibrating.get_calibration(lab.database, name)


@router.post("/runs/{run}/selections", tags=["selections"], status_code=201)
def select(lab: TheLab, run: str, wanted: NewSelection) -> Selected:
    """Apply a strategy and store its choices. The response holds the first 100 of them."""
    by_hand = Overrides(wanted.lambdas, wanted.layers, wanted.heads, wanted.k, wanted.threshold)
    with HEAVY:
        made = selecting.select(
            lab.database, run, wanted.strategy, wanted.calibration, by_hand, wanted.score
        )
    return replace(made, choices=made.choices[:PAGE])


@router.get("/runs/{run}/selections", tags=["selections"])
def list_selections(lab: TheLab, run: str, window: Paging) -> Page[StoredSelection]:
    return window.of(selecting.list_selections(lab.database, run))


@router.get("/runs/{run}/selections/{selection}", tags=["selections"])
def list_choices(lab: TheLab, run: str, selection: int, window: Paging) -> Page[StoredChoice]:
    some = selecting.list_choices(lab.database, run, selection, window.offset, window.limit)
    return window.holding(*some)


@router.post("/ask", tags=["ask"], responses={202: {"model": Reply}})
async def ask(lab: TheLab, question: NewQuestion, response: Response, wait: Wait = 60) -> Reply:
    """Answer a new question, ahead of batch work. 202 means that it is still being worked on."""
    run, notices = await run_in_threadpool(asking.start, lab, question)
    found = await get_reply(lab, run, response, wait)
    return replace(found, notes=(*notices, *found.notes))


@router.get("/ask/{run}", tags=["ask"], responses={202: {"model": Reply}})
async def get_reply(lab: TheLab, run: str, response: Response, wait: Wait = 0) -> Reply:
    """The answer to a question that was asked earlier."""
    deadline = time.monotonic() + wait
    # A waiting request holds no thread.
    while time.monotonic() < deadline and (await run_in_threadpool(status, lab, run)).moving:
        await asyncio.sleep(_POLL_SECONDS)
    found = await run_in_threadpool(asking.reply, lab.database, run)
    if found.state in ("queued", "running"):
        response.status_code = 202
    return found
