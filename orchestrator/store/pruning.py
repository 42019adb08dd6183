"""Finding and removing the jobs that no run or search uses, with their results."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import Connection

from orchestrator.store import locks
from orchestrator.store.database import Database, run

_AT_ONCE = 5000  # jobs in a transaction, so that a submitter never waits long
# A run that maps a job's tokens uses that job too. A done token_map job holds no result: its map
# is stored with the job that it maps.
_UNUSED = """
    j.batch IS NULL AND NOT (j.kind = 'token_map' AND j.state = 'done')
    AND NOT EXISTS (SELECT FROM ledger.work WHERE job_id = j.id)
    AND NOT EXISTS (SELECT FROM ledger.search_jobs WHERE job_id = j.id)
    AND NOT EXISTS (
        SELECT FROM ledger.jobs map JOIN ledger.items ON job_id = map.id
        WHERE map.kind = 'token_map' AND CAST(map.settings ->> 'of' AS bigint) = j.id
    )
"""


@dataclass(frozen=True)
class Unused:
    """The unused jobs of one kind."""

    kind: str
    results: int
    unfinished: int
    bytes: int  # of the texts, measures and token maps
    first_stored: date | None
    last_stored: date | None
    job_ids: list[int]


def find_unused(connection: Connection) -> list[Unused]:
    rows = run(
        connection,
        f"""
        SELECT j.kind, count(*) FILTER (WHERE j.state = 'done'),
               count(*) FILTER (WHERE j.state <> 'done'),
               coalesce(sum(pg_column_size(x.token_ids) + pg_column_size(x.token_logprobs)
                            + pg_column_size(x.output)), 0)
               + coalesce(sum(3 * (pg_column_size(f.head_qp) + pg_column_size(f.layer_qp))), 0)
               + coalesce(sum(pg_column_size(m.saliency)), 0)
               + coalesce(sum((SELECT sum(pg_column_size(elements))::integer
                               FROM ledger.measures WHERE job_id = j.id)), 0),
               min(o.stored_at)::date, max(o.stored_at)::date, array_agg(j.id ORDER BY j.id)
        FROM ledger.jobs j
        LEFT JOIN ledger.outputs o ON o.job_id = j.id
        LEFT JOIN ledger.texts x ON x.job_id = j.id
        LEFT JOIN ledger.flows f ON f.job_id = j.id
        LEFT JOIN ledger.token_maps m ON m.job_id = j.id
        WHERE {_UNUSED} GROUP BY j.kind ORDER BY j.kind
        """,
    )
    return [Unused(*row) for row in rows]


def prune(database: Database, shown: list[Unused]) -> int:
    """Remove those of these jobs that are still unused, and return how many there were.

    No job gains an item while the catalogue is locked, and no worker gets a job that has none.
    """
    job_ids = [job_id for group in shown for job_id in group.job_ids]
    removed = 0
    for start in range(0, len(job_ids), _AT_ONCE):
        with database.transaction() as connection:
            locks.lock_catalogue(connection, "pruning")
            locks.lock_to_remove_jobs(connection)
            query = f"""
                DELETE FROM ledger.jobs j
                WHERE id = ANY (:jobs) AND kind <> 'measurement' AND {_UNUSED}
            """
            removed += run(connection, query, jobs=job_ids[start : start + _AT_ONCE]).rowcount
    # It is the scheduler that gives measurement jobs their items, so these go under its lock.
    query = f"""
        {locks.SCHEDULER};
        DELETE FROM ledger.jobs j WHERE id = ANY (:jobs) AND {_UNUSED} RETURNING id
    """
    job_ids = [job_id for group in shown if group.kind == "measurement" for job_id in group.job_ids]
    for start in range(0, len(job_ids), _AT_ONCE):
        removed += len(database.call(query, jobs=job_ids[start : start + _AT_ONCE]))
    return removed
