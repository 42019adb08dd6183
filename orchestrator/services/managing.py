"""Stopping, resuming, measuring and deleting stored runs. A search counts as a run here."""

from sqlalchemy import Connection

from orchestrator.dispatch.status import RunStatus, read_status
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.measures import choose_measures
from orchestrator.options import Names, joined
from orchestrator.store import baselines, exports, jobs, measuring, runs
from orchestrator.store.baselines import Baseline
from orchestrator.store.database import Database, lock_catalogue
from orchestrator.store.runs import Run, RunState


def status_of(database: Database, name: str) -> RunStatus:
    return read_status(database, name).runs[0]


def set_going(lab: Lab, name: str) -> RunStatus:
    """Start the private worker, if the run needs one and the lab has no servers of its own."""
    if status_of(lab.database, name).moving:
        lab.start_private_parts()
    return status_of(lab.database, name)


def set_state(database: Database, name: str, state: RunState) -> RunStatus:
    with database.ledger() as connection:
        runs.set_state(connection, runs.get_run(connection, name), state)
    return status_of(database, name)


def retry(database: Database, name: str) -> int:
    """Make a run active and queue its failed jobs again. Returns how many there were."""
    with database.ledger() as connection:
        run = runs.get_run(connection, name)
        runs.set_state(connection, run, "active")
        return jobs.requeue_failed(connection, run.id)


def measure(lab: Lab, name: str, measures: Names) -> RunStatus:
    """Add measures to a run. Workers take them from the stored tokens, and generate nothing."""
    wanted = choose_measures(joined("measures", measures))
    lab.broker.check()
    with lab.database.ledger() as connection:
        run = runs.get_run(connection, name)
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
    return set_going(lab, name)


def owner_of(database: Database, name: str) -> str:
    with database.snapshot() as connection:
        return _named(connection, name).owner


def delete(database: Database, name: str) -> None:
    """Its jobs stop unless another run needs them. Its results stay until they are pruned."""
    with database.transaction() as connection:
        lock_catalogue(connection)
        found = _named(connection, name)
        if isinstance(found, Run):
            runs.delete_run(connection, found)
            return
        baselines.delete_baseline(connection, found)
        if carrier := runs.find_carrier(connection, "search", name):
            runs.delete_run(connection, carrier)


def _named(connection: Connection, name: str) -> Run | Baseline:
    found = runs.list_runs(connection, name) or baselines.list_baselines(connection, name)
    return found[0] if found else runs.get_run(connection, name)  # which says what is near
