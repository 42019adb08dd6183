"""Putting a planned run in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

from sqlalchemy import Connection

from orchestrator.dispatch import sequential
from orchestrator.dispatch.status import RunStatus
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services import managing
from orchestrator.services.planning import Plan, plan_run
from orchestrator.spec import RunSpec
from orchestrator.store import (
    baselines,
    catalogue,
    demand,
    frontier,
    history,
    holds,
    jobs,
    measuring,
    runs,
    selections,
    workers,
)
from orchestrator.store.database import Database
from orchestrator.store.grades import grade_due
from orchestrator.store.jobs import NewItem, Reuse
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.runs import NewRun, Run


@dataclass(frozen=True)
class Submission:
    run: Run
    reuse: Reuse
    resumed: bool  # the same run was already there under this name


@dataclass(frozen=True)
class Submitted(RunStatus):
    notes: tuple[str, ...] = ()


def launch(lab: Lab, spec: RunSpec) -> Submitted:
    """Plan a run, queue it, and return at once."""
    plan = plan_run(lab, spec)
    lab.broker.check()
    name = submit(lab.database, plan).run.name
    return Submitted(**vars(managing.set_going(lab, name)), notes=plan.notices)


def preview(database: Database, plan: Plan) -> Reuse:
    """Raises if another run has the plan's name."""
    with database.snapshot() as connection:
        _same_run(connection, plan)
        return jobs.count_reuse(connection, plan.keys)


def check_name_is_free(database: Database, plan: Plan) -> Run | None:
    """Raises if another run has the plan's name. Returns the stored run that the plan resumes."""
    with database.snapshot() as connection:
        return _same_run(connection, plan)


def submit(database: Database, plan: Plan, after: Sequence[str] = ()) -> Submission:
    """Store the whole run or none of it. Its jobs that failed before are tried again.

    In a live run that covers only the first prompt's jobs, and the others wait for `retry`. The run
    does not start until the runs and baselines that `after` names have stopped.
    """
    keys = plan.keys  # Hashing takes a while, and needs no lock.
    with database.transaction() as connection:
        lock_catalogue(connection, "submitting")
        reuse = jobs.count_reuse(connection, keys)
        earlier = _same_run(connection, plan)
        run = earlier or create(connection, plan)
        if earlier:
            activate(connection, run, plan.priority)
        else:
            jobs.requeue_failed(connection, run.id)
        if plan.measures.keys() - run.measures.keys():
            measuring.add_to_run(connection, run.id, {**plan.measures, **run.measures})
        if after:
            holds.hold(connection, run, after)
    workers.forget_refusals(database, run.model_id)
    demand.settle(database)
    grade_due(database, run.name)
    if plan.live:
        sequential.catch_up(database, run.name)
    with database.snapshot() as connection:
        return Submission(runs.get_run(connection, run.name), reuse, resumed=earlier is not None)


def activate(connection: Connection, run: Run, priority: int | None) -> None:
    """Submit a stored run again, with its failed jobs. Hold the catalogue's lock.

    The run keeps its owner, and also its priority unless another is given.
    """
    run = runs.get_locked(connection, run.name)
    history.record(
        connection, run, "resubmitted", None if run.state == "active" else f"was {run.state}"
    )
    runs.set_state(connection, run, "active")
    if priority is not None:
        prioritise(connection, run, priority)
    jobs.requeue_failed(connection, run.id)


def prioritise(connection: Connection, run: Run, priority: int) -> None:
    """Hold the run's lock."""
    if priority != run.priority:
        runs.set_priority(connection, run, priority)
        history.record(connection, run, "prioritised", f"from {run.priority} to {priority}")


def create(connection: Connection, plan: Plan) -> Run:
    """Hold the catalogue's lock, and know that the name is free."""
    task_id = catalogue.add_task(connection, plan.split) if plan.split else None
    stored = catalogue.add_instances(connection, task_id, plan.instances)
    alike = (
        "owner",
        "priority",
        "prompt_ids",
        "settings",
        "seed",
        "samples",
        "measures",
        "kind",
        "parent",
        "listed",
    )
    new = NewRun(
        name=plan.name or runs.unused_name(connection, plan.split.task if plan.split else "ask"),
        task_id=task_id,
        model_id=catalogue.add_model(connection, plan.model),
        instances=len(stored),
        **{name: getattr(plan, name) for name in alike},
    )
    run, keys, first = runs.create_run(connection, new), iter(plan.keys), plan.first_candidates
    if run.parent is None:  # A carrier comes and goes with nobody's help.
        history.record(connection, run, "submitted", actor=run.owner)
    texts = repeat(None) if plan.rationales is None else iter(plan.rationales)
    starts = range(0, len(stored) * len(run.candidates), len(run.candidates))
    items = [
        NewItem(start + turn, one.id, one.question_id, prompt_id, next(keys), sample, next(texts))
        for start, one in zip(starts, stored, strict=True)
        for turn, (prompt_id, sample) in enumerate(first)
    ]
    jobs.add_items(connection, run.id, plan.job_kind, plan.job_settings, items)
    if plan.live:
        selections.add_selection(connection, run.id, plan.live, live=True)
        frontier.move(connection, run.id, [], starts)
    return run


def _same_run(connection: Connection, plan: Plan) -> Run | None:
    """The run of the plan's name, if there is one. It must be the same experiment."""
    if plan.name and baselines.list_baselines(connection, plan.name):
        raise IapError(f"There is already a baseline named {plan.name!r}. Choose another --name.")
    found = runs.list_runs(connection, plan.name) if plan.name else []
    if not found:
        return None
    run, split = found[0], plan.split
    task = (split.task, split.name, split.version) if split else (None, None, None)
    own = selections.live_selection(connection, run.id)
    aspects = {
        "task": (run.task, run.split, run.task_version) == task,
        "sample": (run.seed, run.instances) == (plan.seed, len(plan.instances)),
        "list of questions": run.listed == plan.listed,
        "prompts": (run.prompt_ids, run.samples) == (plan.prompt_ids, plan.samples),
        "model": run.model == plan.model,
        "settings": run.settings == plan.settings,
        "measures' versions": all(run.measures.get(k, v) == v for k, v in plan.measures.items()),
        "strategy": (own.chooser if own else None) == plan.live,
    }
    if differing := [aspect for aspect, same in aspects.items() if not same]:
        raise IapError(
            f"There is already a run named {run.name!r}, which differs in its "
            f"{' and '.join(differing)}. Choose another --name; stored jobs are reused anyway."
        )
    return run
