"""A batch's life: claimed, renewed, and in the end released or blamed, unless it is delivered.

Each change is one message to Postgres. Times are the database's, never a worker's.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.answers import Kind
from orchestrator.identity import JobKind
from orchestrator.store.database import Database, array_literal, storable
from orchestrator.traces import Spans, Trace

_LONGEST_ERROR = 2000
_HELD = """
    SELECT CAST(token AS text), ARRAY(SELECT id FROM ledger.jobs WHERE batch = token)
    FROM unnest(CAST(:tokens AS uuid[])) AS token
"""


class Held(NamedTuple):
    """A job under one lease. The same job under another token is another attempt."""

    token: str
    job_id: int


@dataclass(frozen=True)
class Job:
    """All that a worker learns of a job. There is no gold answer in it."""

    id: int
    kind: JobKind
    question: str
    answer_kind: Kind
    choices: list[str]
    prompt: str
    settings: dict[str, Any]
    run: str | None
    urgent: bool
    sample: int
    measures: dict[str, int]  # the versions of those to take, by name
    trace: Trace | None  # of the stored job that it is to map or measure


def claim(
    database: Database, worker_id: str, batches: Mapping[str, Sequence[int]], seconds: float
) -> dict[Held, Job]:
    """Start the leases of some batches, each given as a token and its jobs' ids in order.

    A message that is late, or that comes twice, gets no jobs.
    """
    query = """
        UPDATE ledger.workers SET missed_at = NULL WHERE id = :worker AND missed_at IS NOT NULL;
        -- A worker that held no jobs was idle until now, and not stalled.
        UPDATE ledger.workers SET progress_at = now(), stored_at = now() WHERE id = :worker
            AND NOT EXISTS (SELECT FROM ledger.batches WHERE worker_id = :worker AND claimed);
        UPDATE ledger.batches
        SET claimed = true, lease_until = clock_timestamp() + make_interval(secs => :seconds)
        WHERE token = ANY (CAST(:tokens AS uuid[])) AND worker_id = :worker AND NOT claimed
        RETURNING token
    """
    claimed = database.call(query, tokens=array_literal(batches), worker=worker_id, seconds=seconds)
    # The questions are read apart, because a long reply would keep those rows locked.
    query = """
        SELECT CAST(b.token AS text), j.id, j.kind, q.text, q.kind, q.choices, p.text, j.settings,
               r.name, coalesce(r.urgent, false), j.sample,
               coalesce(j.settings -> 'measures', r.measures, '{}'),
               CASE WHEN j.settings ? 'of' THEN (
                   SELECT json_build_array(
                       token_ids, ARRAY[q_start, q_end, p_start, p_end, r_start], answer_step,
                       cardinality(q.choices))
                   FROM ledger.texts JOIN ledger.outputs USING (job_id)
                   WHERE job_id = CAST(j.settings ->> 'of' AS bigint) AND answer_step IS NOT NULL
               ) END
        FROM ledger.batches b
        LEFT JOIN ledger.runs r ON r.id = b.run_id
        CROSS JOIN LATERAL (SELECT * FROM ledger.jobs WHERE batch = b.token OFFSET 0) AS j
        JOIN ledger.questions q ON q.id = j.question_id
        JOIN ledger.prompts p ON p.id = j.prompt_id
        WHERE b.token = ANY (CAST(:tokens AS uuid[]))
    """
    rows = database.call(query, tokens=array_literal(row[0] for row in claimed)) if claimed else []
    found = {
        Held(token, row[0]): Job(*row, trace and _trace(*trace))  # type: ignore[call-arg]
        for token, *row, trace in rows
    }
    order = (Held(token, job_id) for token, job_ids in batches.items() for job_id in job_ids)
    return {held: found[held] for held in order if held in found}


def _trace(token_ids: list[int], spans: list[int], answer_step: int, choices: int) -> Trace:
    return Trace(tuple(token_ids), Spans(*spans), answer_step, choices)


def renew(database: Database, worker_id: str, tokens: Iterable[str], seconds: float) -> set[Held]:
    """Extend these leases, and return the jobs that are still held under them.

    Any other batch that the worker has claimed is released, such as one whose claim was committed
    and never answered. Counting again ends a batch whose last jobs an import has taken over.
    """
    query = f"""
        SELECT ledger.recount(ledger.lock_batches(:tokens), NULL);
        SELECT ledger.release(ARRAY(
            SELECT token FROM ledger.batches
            WHERE worker_id = :worker AND claimed AND token <> ALL (CAST(:tokens AS uuid[]))
        ));
        UPDATE ledger.batches
        SET lease_until = clock_timestamp() + make_interval(secs => :seconds), lapsed_at = NULL
        WHERE token = ANY (CAST(:tokens AS uuid[]));
        {_HELD}
    """
    rows = database.call(query, worker=worker_id, tokens=array_literal(tokens), seconds=seconds)
    return {Held(token, job_id) for token, job_ids in rows for job_id in job_ids}


def held_under(database: Database, tokens: Iterable[str]) -> set[Held]:
    rows = database.call(_HELD, tokens=array_literal(tokens))
    return {Held(token, job_id) for token, job_ids in rows for job_id in job_ids}


def release(database: Database, tokens: Iterable[str]) -> None:
    """Put batches' unfinished jobs back in the queue. This counts against none of them."""
    database.call("SELECT ledger.release(:tokens)", tokens=array_literal(tokens))


def give_back(database: Database, jobs: Collection[Held]) -> None:
    """As `release`, for only some jobs of their batches."""
    tokens = {held.token for held in jobs}
    for token in tokens:
        own = array_literal(held.job_id for held in jobs if held.token == token)
        database.call(
            "SELECT ledger.release(:token, :jobs)", token=array_literal([token]), jobs=own
        )


def blame(database: Database, tokens: Iterable[str], error: str | None = None) -> None:
    """As `release`, for batches that raised `error` or, without one, whose process died.

    Any of their jobs may be the cause, so all become suspects. Only one that was alone can fail.
    """
    query = "SELECT ledger.blame(:tokens, :error)"
    database.call(query, tokens=array_literal(tokens), error=error and brief(error))


def tokens_of(database: Database, worker_id: str, claimed: bool) -> list[str]:
    query = "SELECT token::text FROM ledger.batches WHERE worker_id = :id AND claimed = :claimed"
    return [row[0] for row in database.call(query, id=worker_id, claimed=claimed)]


def brief(error: str) -> str:
    return storable(error[:_LONGEST_ERROR])
