"""Calling the scheduler, which is a set of SQL functions in `migrations/versions/0005_*.sql`."""

import math
import time

from orchestrator.store.database import Database

# A worker claims at once, so a message that is unclaimed for this long was lost.
CLAIM_SECONDS = 5.0
# From when a lease is first seen to be over until its jobs return to the queue.
GRACE_SECONDS = 5.0

Batch = tuple[str, int, list[int]]  # its token, its model's id and its jobs' ids


def settle(database: Database, seconds: float = math.inf) -> None:
    """Bring the backlog up to date with the jobs' states, for at most about this long.

    Workers get their turns in between. If another process is already working through the notes of a
    large operation, those are left to it.
    """
    deadline = time.monotonic() + seconds
    while database.call("SELECT ledger.settle(true)")[0][0] and time.monotonic() < deadline:
        pass


def sweep(database: Database) -> None:
    """Take back the jobs of lost messages, of lost leases and of runs that have been stopped."""
    database.call("SELECT ledger.sweep(make_interval(secs => :grace))", grace=GRACE_SECONDS)


def hand_out(database: Database, worker_id: str, only_urgent: bool = False) -> list[Batch]:
    """Assign a worker as many jobs as it has room for."""
    query = """
        SELECT ledger.settle(false);
        SELECT CAST(batch_token AS text), batch_model, batch_jobs
        FROM ledger.hand_out(:worker, :only_urgent, make_interval(secs => :seconds))
    """
    rows = database.call(query, worker=worker_id, only_urgent=only_urgent, seconds=CLAIM_SECONDS)
    return [(token, model_id, job_ids) for token, model_id, job_ids in rows]


def takers_of_urgent(database: Database) -> list[str]:
    """The workers that have loaded the model of a waiting urgent run. The least busy is first."""
    query = """
        SELECT CAST(id AS text) FROM ledger.workers w
        WHERE alive_until > now() AND trouble IS NULL AND EXISTS (
            SELECT FROM ledger.runs
            WHERE state = 'active' AND next_position IS NOT NULL
              AND model_id = w.model_id AND urgent
        )
        ORDER BY missed_at NULLS FIRST,
                 (SELECT sum(held) / CAST(w.capacity AS real) FROM ledger.batches
                  WHERE worker_id = w.id) NULLS FIRST
    """
    return [row[0] for row in database.call(query)]


def surplus(database: Database, worker_id: str) -> dict[bool, int]:
    """How many jobs idle workers could take over from this one, by whether a server writes them."""
    query = "SELECT ledger.surplus(:worker, false), ledger.surplus(:worker, true)"
    [(local, served)] = database.call(query, worker=worker_id)
    return {False: local, True: served}
