"""How far runs have got."""

from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.store.database import run


@dataclass(frozen=True)
class Unfinished:
    """A run's items that have no result."""

    queued: int = 0
    running: int = 0  # under a lease that a live worker is renewing
    failed: int = 0


@dataclass(frozen=True)
class Failure:
    """The items of a run that failed in the same way."""

    run: str
    error: str
    items: int
    instance: str  # one of them


def unfinished(connection: Connection, run_ids: list[int]) -> dict[int, Unfinished]:
    """By run id. The time grows with the backlog, and not with what is done."""
    rows = run(
        connection,
        """
        SELECT run_id, sum(pending - running)::int, sum(running)::int, sum(failed)::int FROM (
            SELECT run_id, count(*) AS pending, 0 AS running, 0 AS failed
            FROM ledger.backlog WHERE run_id = ANY (:runs) GROUP BY run_id
            UNION ALL
            SELECT run_id, 0, count(*), 0 FROM ledger.backlog
            WHERE job_id = ANY (ARRAY(
                SELECT id FROM ledger.jobs
                WHERE batch = ANY (ARRAY(
                    SELECT token FROM ledger.batches JOIN ledger.workers w ON w.id = worker_id
                    WHERE claimed AND lease_until > now() AND w.alive_until > now()
                ))
            ))
            GROUP BY run_id
            UNION ALL
            SELECT run_id, 0, 0, count(*) FROM ledger.work w
            WHERE job_id = ANY (ARRAY(SELECT id FROM ledger.jobs WHERE state = 'failed'))
              AND NOT EXISTS (  -- An item that has only just failed is counted above.
                  SELECT FROM ledger.backlog WHERE (run_id, position) = (w.run_id, w.position)
                  OFFSET 0
              )
            GROUP BY run_id
        ) AS counts
        WHERE run_id = ANY (:runs) GROUP BY run_id
        """,
        runs=run_ids,
    )
    counts = {run_id: Unfinished(*numbers) for run_id, *numbers in rows}
    return {run_id: counts.get(run_id, Unfinished()) for run_id in run_ids}


def failures(connection: Connection, run_ids: list[int]) -> list[Failure]:
    """Errors that differ only in their numbers are grouped, and shown by one example."""
    rows = run(
        connection,
        """
        SELECT r.name, (array_agg(j.error ORDER BY i.position))[1], count(*),
               (array_agg(n.name ORDER BY i.position))[1]
        FROM ledger.jobs j
        JOIN ledger.work w ON w.job_id = j.id
        JOIN ledger.items i ON (i.run_id, i.position) = (w.run_id, w.position)
        JOIN ledger.runs r ON r.id = i.run_id
        JOIN ledger.instances n ON n.id = i.instance_id
        WHERE j.state = 'failed' AND r.id = ANY (:runs)
        GROUP BY r.id, regexp_replace(j.error, '[0-9][0-9,.]*', '', 'g')
        ORDER BY r.id DESC, count(*) DESC
        """,
        runs=run_ids,
    )
    return [Failure(*row) for row in rows]


def database_bytes(connection: Connection) -> int:
    return int(run(connection, "SELECT pg_database_size(current_database())").scalar_one())


def is_read_only(connection: Connection) -> bool:
    query = "SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool"
    return bool(run(connection, query).scalar_one())
