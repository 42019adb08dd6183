"""Dry runs: counting the jobs of a run or a baseline, with nothing stored."""

from dataclasses import asdict, dataclass

from orchestrator.services import submitting
from orchestrator.services.baseline import searching
from orchestrator.services.baseline.planning import BaselinePlan
from orchestrator.services.planning import Plan
from orchestrator.store.database import Database
from orchestrator.store.jobs import Reuse


@dataclass(frozen=True)
class RunPreview:
    task: str | None
    model: str
    questions: int
    prompts: int
    items: int
    jobs: int  # distinct ones, which the next four fields divide among them
    stored: int
    queued: int
    failed: int
    new: int


@dataclass(frozen=True)
class BaselinePreview:
    """The counts of jobs are the most that it may need."""

    method: str
    task: str
    train_split: str
    training: int
    questions: int
    writing_jobs: int
    scoring_jobs: int
    jobs: int


def preview_run(database: Database, plan: Plan) -> RunPreview:
    return count_run(plan, submitting.preview(database, plan))


def count_run(plan: Plan, found: Reuse) -> RunPreview:
    reuse = asdict(found)
    return RunPreview(
        task=plan.split.task if plan.split else None,
        model=plan.model.name,
        questions=len(plan.instances),
        prompts=len(plan.prompts),
        items=len(plan.keys),
        jobs=sum(reuse.values()),
        **reuse,
    )


def preview_baseline(database: Database, plan: BaselinePlan) -> BaselinePreview:
    searching.check_name_is_free(database, plan)
    (writing, scoring), questions = plan.most_jobs, len(plan.evaluation.instances)
    return BaselinePreview(
        method=plan.searcher.name,
        task=plan.split.task,
        train_split=plan.training.name,
        training=len(plan.training.instances),
        questions=questions,
        writing_jobs=writing,
        scoring_jobs=scoring,
        jobs=writing + scoring + questions,
    )
