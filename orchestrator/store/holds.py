"""Runs that wait for their turn: they are paused until certain others have stopped.

The others are given by name. A baseline's name stands for its search, and then for its run.
"""

from collections.abc import Sequence

from sqlalchemy import Connection

from orchestrator.store import runs
from orchestrator.store.database import run as execute
from orchestrator.store.runs import Run

# Of a run `other`. One whose model a worker refuses must not hold up the models that do work.
_GOES_ON = """(
    other.waits_for IS NOT NULL OR (
        other.state = 'active'
        AND (other.growing OR EXISTS (SELECT FROM ledger.backlog WHERE run_id = other.id))
        AND NOT EXISTS (
            SELECT FROM ledger.refusals f JOIN ledger.workers w ON w.id = f.worker_id
            WHERE f.model_id = other.model_id AND w.alive_until > clock_timestamp()
        )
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
    """Make a run wait, unless it has ended or none of the others is going on."""
    query = f"SELECT {_any_goes_on('CAST(:after AS text[])')} AND {_any_goes_on('ARRAY[:name]')}"
    if not execute(connection, query, after=list(after), name=run.name).scalar_one():
        return
    runs.set_state(connection, run, "paused")
    query = "UPDATE ledger.runs SET waits_for = :after WHERE id = :run"
    execute(connection, query, run=run.id, after=list(after))


def release(connection: Connection, wait: bool = False) -> None:
    """Start the runs whose turn has come. Unless it may `wait`, it skips those that are locked."""
    query = f"""
        SELECT name FROM ledger.runs r WHERE {TURN_HAS_COME}
        ORDER BY id FOR NO KEY UPDATE {"" if wait else "SKIP LOCKED"}
    """
    for name in execute(connection, query).scalars().all():
        runs.set_state(connection, runs.get_run(connection, name), "active")


def waiting(connection: Connection) -> set[str]:
    """The names of the runs and baselines that are waiting."""
    query = "SELECT coalesce(parent, name) FROM ledger.runs WHERE waits_for IS NOT NULL"
    return set(execute(connection, query).scalars())
