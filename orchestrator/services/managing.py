"""Stopping, resuming, measuring and deleting stored runs. A search counts as a run here."""

from sqlalchemy import Connection

from orchestrator.dispatch.status import RunStatus, read_status
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.measures import choose_measures
from orchestrator.options import Names, joined
from orchestrator.store import baselines, demand, exports, history, jobs, measuring, runs, workers
from orchestrator.store.baselines import Baseline
from orchestrator.store.database import Database
from orchestrator.store.history import Action
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.runs import Run, RunState
from orchestrator.wording import counted

_ACTIONS: dict[RunState, Action] = {
    "active": "resumed",
    "paused": "paused",
    "cancelled": "cancelled",
}


def status_of(database: Database, name: str) -> RunStatus:
    return read_status(database, name).runs[0]


def set_going(lab: Lab, name: str) -> RunStatus:
    """Start the private worker, if the run needs one and the lab has no servers of its own."""
    if status_of(lab.database, name).moving:
        lab.start_private_parts()
    return status_of(lab.database, name)


def set_state(database: Database, name: str, state: RunState) -> RunStatus:
    """The jobs in progress of a run that is stopped end too, unless an active run needs them."""
    with database.transaction() as connection:
        run = runs.get_locked(connection, name)
        if run.state != state:
            history.record(connection, run, _ACTIONS[state])
        runs.set_state(connection, run, state)
    _stop_unwanted_jobs(database)
    return status_of(database, name)


def retry(database: Database, name: str) -> int:
    """Make a run active and queue its failed jobs again. Returns how many there were."""
    with database.transaction() as connection:
        lock_catalogue(connection, "retrying")
        run = runs.get_locked(connection, name)
        runs.set_state(connection, run, "active")
        failed = jobs.requeue_failed(connection, run.id)
        history.record(connection, run, "retried", counted(failed, "failed job"))
    workers.forget_refusals(database, run.model_id)
    demand.settle(database)
    return failed


def measure(lab: Lab, name: str, measures: Names) -> RunStatus:
    """Add measures to a run. Workers take them from the stored tokens, and generate nothing."""
    wanted = choose_measures(joined("measures", measures))
    lab.broker.check()
    with lab.database.transaction() as connection:
        lock_catalogue(connection, "measuring")
        run = runs.get_locked(connection, name)
        if not exports.has_text(connection, run):
            raise IapError(
                f"Run {name!r} was imported without text, so it has no tokens to measure. Import "
                "an export that was made without --no-text."
            )
        if other := [one for one in wanted if run.measures.get(one, wanted[one]) != wanted[one]]:
            raise IapError(
                f"Run {name!r} has another version of the measure {other[0]}, and results never "
                "change. Submit it under a new name; its rationales are reused."
            )
        measuring.add_to_run(connection, run.id, wanted)
        history.record(connection, run, "measured", ", ".join(wanted))
    demand.settle(lab.database)
    return set_going(lab, name)


def owner_of(database: Database, name: str) -> str:
    with database.snapshot() as connection:
        return _named(connection, name).owner


def delete(database: Database, name: str) -> None:
    """Its jobs stop unless another run needs them. Its results stay until they are pruned."""
    # Removing a large run takes a while, and workers are not to spend that time on its jobs.
    with database.transaction() as connection:
        lock_catalogue(connection, "deleting")
        if run := _run_of(connection, _named(connection, name)):
            runs.set_state(connection, run, "cancelled")
    with database.transaction() as connection:
        lock_catalogue(connection, "deleting")
        found = _named(connection, name)
        run = _run_of(connection, found)
        if isinstance(found, Baseline):
            baselines.delete_baseline(connection, found)
        if run:
            history.record(connection, run, "deleted")
            runs.delete_run(connection, run)
    _stop_unwanted_jobs(database)


def _stop_unwanted_jobs(database: Database) -> None:
    """Workers would do the same within a second, but there may be none."""
    demand.sweep(database)
    demand.settle(database)


def _run_of(connection: Connection, found: Run | Baseline) -> Run | None:
    return found if isinstance(found, Run) else runs.find_carrier(connection, "search", found.name)


def _named(connection: Connection, name: str) -> Run | Baseline:
    found = runs.list_runs(connection, name) or baselines.list_baselines(connection, name)
    return found[0] if found else runs.get_run(connection, name)  # which says what is near
