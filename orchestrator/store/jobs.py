"""Adding jobs and items to the ledger, and giving failed jobs another chance."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from json import dumps
from typing import Any

from sqlalchemy import Connection

from orchestrator.identity import JobKind
from orchestrator.store.database import array_literal, run

_MANY = 5000  # new rows, after which the planner's statistics are too old to rely on


@dataclass(frozen=True, slots=True)
class NewItem:
    position: int  # its place in the run, which is also the order of work
    instance_id: int
    question_id: int
    prompt_id: int
    key: str  # the job's identity, in hexadecimal
    sample: int = 0
    rationale: str | None = None  # one that was written elsewhere; it joins the job's settings


@dataclass(frozen=True)
class Reuse:
    """Distinct jobs, by what the ledger knows of them."""

    stored: int
    queued: int
    failed: int
    new: int


def count_reuse(connection: Connection, keys: Iterable[str]) -> Reuse:
    distinct = set(keys)
    known = run(
        connection,
        """
        SELECT state, count(*) AS jobs FROM ledger.jobs
        WHERE key IN (SELECT decode(key, 'hex') FROM string_to_table(:keys, ',') AS key)
        GROUP BY state
        """,
        keys=",".join(distinct),
    )
    states = Counter({row.state: row.jobs for row in known})
    queued = states["queued"] + states["assigned"]
    return Reuse(states["done"], queued, states["failed"], len(distinct) - states.total())


def add_items(
    connection: Connection,
    run_id: int,
    kind: JobKind,
    settings: Mapping[str, Any],
    items: Sequence[NewItem],
) -> None:
    """Add items to a run, and queue those of their jobs that lack a result or a measure.

    Hold the catalogue's lock, or else the run's lock and `locks.keep_jobs`.
    """
    rationales = [item.rationale for item in items]
    run(
        connection,
        """
        CREATE TEMPORARY TABLE incoming AS
        SELECT position, instance_id, question_id, prompt_id, sample, decode(key, 'hex') AS key,
               rationale
        FROM unnest(
            CAST(:positions AS integer[]), CAST(:instances AS bigint[]),
            CAST(:questions AS bigint[]), CAST(:prompts AS integer[]), CAST(:keys AS text[]),
            CAST(:samples AS integer[]), CAST(:rationales AS text[])
        ) AS given (position, instance_id, question_id, prompt_id, key, sample, rationale);

        INSERT INTO ledger.jobs (key, kind, question_id, prompt_id, sample, settings)
        SELECT key, :kind, question_id, prompt_id, sample,
               CAST(:settings AS jsonb)
                   || jsonb_strip_nulls(jsonb_build_object('rationale', rationale))
        FROM incoming ON CONFLICT DO NOTHING;

        INSERT INTO ledger.items (run_id, position, instance_id, job_id)
        SELECT :run, position, instance_id, (SELECT id FROM ledger.jobs WHERE key = incoming.key)
        FROM incoming;

        DROP TABLE incoming
        """,
        run=run_id,
        kind=kind,
        settings=dumps(settings),
        positions=array_literal(item.position for item in items),
        instances=array_literal(item.instance_id for item in items),
        questions=array_literal(item.question_id for item in items),
        prompts=array_literal(item.prompt_id for item in items),
        keys=array_literal(item.key for item in items),
        samples=array_literal(item.sample for item in items),
        rationales=rationales if set(rationales) != {None} else [],
    )
    if len(items) >= _MANY:
        run(connection, "ANALYZE (SKIP_LOCKED) ledger.jobs (id, state), ledger.items (run_id)")
    # A job that has failed leaves the backlog again at once, unless it is being retried.
    run(
        connection,
        """
        UPDATE ledger.runs SET items = items + :count WHERE id = :run;

        INSERT INTO ledger.backlog (run_id, position, job_id)
        SELECT i.run_id, i.position, i.job_id
        FROM ledger.items i JOIN ledger.jobs j ON j.id = i.job_id
        WHERE i.run_id = :run AND i.position IN (SELECT unnest(CAST(:positions AS integer[])))
          AND (j.state <> 'done' OR (
              SELECT lack.measures IS NOT NULL
              FROM ledger.runs r, ledger.lacking(j.id, r.measures) AS lack WHERE r.id = :run
          ))
        """,
        run=run_id,
        positions=array_literal(item.position for item in items),
        count=len(items),
    )
    if len(items) >= _MANY:
        run(connection, "ANALYZE (SKIP_LOCKED) ledger.backlog")


def requeue_failed(connection: Connection, run_id: int) -> int:
    """Queue a run's failed jobs afresh, for every run that has them. Hold the catalogue's lock."""
    query = """
        UPDATE ledger.jobs j
        SET state = 'queued', lost_leases = 0, errors = 0, strikes = 0, error = NULL
        WHERE state = 'failed'
          AND EXISTS (SELECT FROM ledger.work WHERE job_id = j.id AND run_id = :run)
        RETURNING id
    """
    requeued = run(connection, query, run=run_id).scalars().all()
    # A job that has only just failed is still in the backlog. The note has its runs go back to it.
    query = """
        INSERT INTO ledger.backlog (run_id, position, job_id)
        SELECT run_id, position, job_id FROM ledger.work
        WHERE job_id = ANY (CAST(:jobs AS bigint[])) ON CONFLICT DO NOTHING;
        SELECT ledger.note(CAST(:jobs AS bigint[]))
    """
    if requeued:
        run(connection, query, jobs=array_literal(requeued))
    return len(requeued)
