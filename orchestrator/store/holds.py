"""Runs that are on hold until their turn: they are paused until certain others have stopped.

The others are given by name. A baseline's name stands for its search, and then for its run.
"""

from collections.abc import Sequence

from sqlalchemy import Connection

from orchestrator.store import history, runs
from orchestrator.store.database import run as execute
from orchestrator.store.locks import WORKER_FROZEN_SECONDS
from orchestrator.store.runs import Run

# Of a run `other`.
_HAS_WORK = runs.has_work("other")
# A model that a worker refuses must not hold up the models that do work.
_GOES_ON = f"""(
    other.waits_for IS NOT NULL OR other.state = 'active' AND {_HAS_WORK} AND NOT EXISTS (
        SELECT FROM ledger.refusals f JOIN ledger.workers w ON w.id = f.worker_id
        WHERE f.model_id = other.model_id AND w.alive_until > clock_timestamp()
    )
)"""


def _any_goes_on(names: str) -> str:
    return f"""EXISTS (
        SELECT FROM ledger.runs other
        WHERE (other.name = ANY ({names}) OR other.kind = 'search' AND other.parent = ANY ({names}))
          AND {_GOES_ON}
    )"""


# Of a run `r`.
TURN_HAS_COME = f"r.waits_for IS NOT NULL AND NOT {_any_goes_on('r.waits_for')}"


def hold(connection: Connection, run: Run, after: Sequence[str]) -> None:
    """Make a run wait, unless it has ended or none of the others is going on. Hold its lock."""
    query = f"""
        SELECT {_any_goes_on("CAST(:after AS text[])")}
           AND EXISTS (SELECT FROM ledger.runs other WHERE id = :run AND {_HAS_WORK})
    """
    if execute(connection, query, run=run.id, after=list(after)).scalar_one():
        runs.set_state(connection, run, "paused")
        query = "UPDATE ledger.runs SET waits_for = :after WHERE id = :run"
        execute(connection, query, run=run.id, after=list(after))
        history.record(connection, run, "paused", "until its model's turn", actor="iapctl")


def release(connection: Connection, wait: bool = False) -> None:
    """Start the runs whose turn has come. Unless it may `wait`, it skips those that are locked."""
    query = f"""
        SET LOCAL idle_in_transaction_session_timeout = '{WORKER_FROZEN_SECONDS}s';
        SELECT name FROM ledger.runs r WHERE {TURN_HAS_COME}
        ORDER BY id FOR NO KEY UPDATE {"" if wait else "SKIP LOCKED"}
    """
    for name in execute(connection, query).scalars().all():
        run = runs.get_run(connection, name)
        runs.set_state(connection, run, "active")
        history.record(connection, run, "resumed", "its model's turn has come", actor="iapctl")


def waiting(connection: Connection) -> set[str]:
    """The names of the runs and baselines that are waiting."""
    query = "SELECT coalesce(parent, name) FROM ledger.runs WHERE waits_for IS NOT NULL"
    return set(execute(connection, query).scalars())
