"""Starting or resuming a baseline, and reading how far its search has got."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.baselines.stages import Entry
from orchestrator.dispatch.status import RunStatus
from orchestrator.errors import IapError, NotFound
from orchestrator.lab import Lab
from orchestrator.services import managing, submitting
from orchestrator.services.baseline.planning import BaselinePlan
from orchestrator.services.baseline.queueing import Search, queue_next
from orchestrator.store import baselines, demand, history, holds, jobs, runs, searches, workers
from orchestrator.store.baselines import Baseline
from orchestrator.store.database import Database
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.runs import Run, carrier_name
from orchestrator.store.searches import StoredPlan


@dataclass(frozen=True)
class Started:
    name: str
    resumed: bool  # the same baseline was already there
    logged: int  # how many entries its log had by then


def find_earlier(connection: Connection, plan: BaselinePlan) -> Baseline | None:
    """The baseline that the plan resumes: the one of its name, or else its owner's same one."""
    name, split = plan.evaluation.name, plan.split
    ours = plan.settings | {"method": plan.searcher.name, "task": split.task, "split": split.name}

    def differences(one: Baseline) -> list[str]:
        theirs = one.settings | {"method": one.method, "task": one.task, "split": one.split}
        return [key for key in ours if theirs.get(key) != ours[key]]

    found = baselines.list_baselines(connection, name)
    if name is None:
        own = (one for one in found if one.owner == plan.evaluation.owner)
        return next((one for one in own if not differences(one)), None)
    if found and (differing := differences(found[0])):
        raise IapError(
            f"There is already a baseline named {name!r}, which differs in its "
            f"{', '.join(differing).replace('_', ' ')}. Choose another --name; stored jobs are "
            "reused anyway."
        )
    if not found and runs.list_runs(connection, name):
        raise IapError(f"There is already a run named {name!r}. Choose another --name.")
    return found[0] if found else None


def check_name_is_free(database: Database, plan: BaselinePlan) -> Baseline | None:
    """Raises if something else has the plan's name. Returns the baseline that the plan resumes."""
    with database.snapshot() as connection:
        return find_earlier(connection, plan)


def start(database: Database, plan: BaselinePlan, after: Sequence[str] = ()) -> Started:
    """Store the baseline and queue its first stage. From then on, workers take it to its end.

    If it is there already, it is resumed and its failed jobs are tried again. It then keeps its
    priority, unless the plan has one. It waits for any runs and baselines that `after` names.
    """
    priority = plan.evaluation.priority
    with database.transaction() as connection:
        lock_catalogue(connection, "starting a baseline")
        earlier = find_earlier(connection, plan)
        baseline = earlier or _add(connection, plan)
        log = baselines.read_log(connection, baseline)
        stored = StoredPlan(plan.training.instances, plan.seen, plan.skip_failed)
        if baseline.searching:
            searches.save_plan(connection, baseline, stored, plan.evaluation.instances)
        if run := _current_run(connection, baseline.name):
            submitting.activate(connection, run, priority)
        else:
            run = queue_next(connection, Search(baseline, stored), log, priority or 0)
            history.record(connection, run, "submitted")
            jobs.requeue_failed(connection, run.id)
        holds.hold(connection, run, after)
    workers.forget_refusals(database, run.model_id)
    demand.settle(database)
    return Started(baseline.name, earlier is not None, len(log))


def _add(connection: Connection, plan: BaselinePlan) -> Baseline:
    evaluation, split = plan.evaluation, plan.split
    return baselines.add_baseline(
        connection,
        name=evaluation.name or runs.unused_name(connection, f"{split.task}-{plan.searcher.name}"),
        owner=evaluation.owner,
        method=plan.searcher.name,
        task=split.task,
        split=split.name,
        model=evaluation.model.name,
        settings=plan.settings,
        training_ids=[one.id for one in plan.training.instances],
    )


def _current_run(connection: Connection, name: str) -> Run | None:
    """The current stage of a baseline's search, or else its own run."""
    carrier = runs.find_carrier(connection, "search", name)
    return carrier or next(iter(runs.list_runs(connection, name)), None)


def set_going(lab: Lab, name: str) -> RunStatus:
    """The status of a baseline's current run. This starts the private worker if it is needed."""
    try:
        return managing.set_going(lab, carrier_name("search", name))
    except NotFound:
        return managing.set_going(lab, name)


def list_baselines(database: Database) -> list[Baseline]:
    """Newest first."""
    with database.snapshot() as connection:
        return baselines.list_baselines(connection)


def read_search(database: Database, name: str, inputs: bool) -> tuple[Baseline, list[Entry]]:
    with database.snapshot() as connection:
        baseline = baselines.get_baseline(connection, name)
        return baseline, baselines.read_log(connection, baseline, inputs)
