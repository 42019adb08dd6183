"""Queueing the measures that stored jobs lack. Everything here needs the ledger's lock.

A job of kind `measurement` takes them. It stands in the backlog in its item's place, so it is
shared, paused, counted and retried like the item's own job. It is deleted once it is done.
"""

import json
from collections.abc import Collection, Mapping

from sqlalchemy import Connection

from orchestrator.errors import IapError
from orchestrator.store.database import array_literal, run


def add_to_run(connection: Connection, run_id: int, measures: Mapping[str, int]) -> None:
    # A measure may have been installed after a score took its name. A grid has one place for both.
    query = "SELECT name FROM ledger.scores WHERE run_id = :run AND name = ANY (:names)"
    if taken := run(connection, query, run=run_id, names=list(measures)).scalar():
        raise IapError(
            f"The run has a score named {taken!r}, so it cannot gain the measure of that name. "
            "Remove the score with `iapctl scores delete`, and add it under another name."
        )
    query = "UPDATE ledger.runs SET measures = measures || :measures WHERE id = :run"
    run(connection, query, run=run_id, measures=json.dumps(measures))
    _queue(connection, "i.run_id = :run", run=run_id)


def queue_for_run(connection: Connection, run_id: int, positions: Collection[int]) -> None:
    some = "i.run_id = :run AND i.position IN (SELECT unnest(CAST(:positions AS integer[])))"
    _queue(connection, some, run=run_id, positions=array_literal(positions))


def queue_for_jobs(connection: Connection, job_ids: Collection[int]) -> None:
    """For jobs that have just been stored or measured. Runs that share one may want more of it."""
    if job_ids:
        _queue(connection, "i.job_id = ANY (CAST(:jobs AS bigint[]))", jobs=array_literal(job_ids))


def retire(connection: Connection, measurement_ids: Collection[int]) -> None:
    query = """
        DELETE FROM ledger.measurings WHERE job_id = ANY (:ids);
        DELETE FROM ledger.jobs WHERE id = ANY (:ids)
    """
    if measurement_ids:
        run(connection, query, ids=list(measurement_ids))


def _queue(connection: Connection, which_items: str, **values: object) -> None:
    lacking = f"""
        SELECT i.run_id, i.position, i.job_id AS stored,
               jsonb_build_object('of', i.job_id, 'measures', jsonb_object_agg(key, value)) AS asked
        FROM ledger.items i
        JOIN ledger.runs r ON r.id = i.run_id
        JOIN ledger.outputs o ON o.job_id = i.job_id AND o.answer_step IS NOT NULL
        CROSS JOIN jsonb_each(r.measures)
        WHERE {which_items} AND CASE WHEN key = 'flows' AND o.log_odds IS NOT NULL THEN false ELSE
            NOT EXISTS (SELECT FROM ledger.measures m
                        WHERE (m.job_id, m.name, m.version) = (o.job_id, key, value::integer))
            AND NOT EXISTS (SELECT FROM ledger.backlog b
                            WHERE (b.run_id, b.position) = (i.run_id, i.position))
            AND EXISTS (SELECT FROM ledger.texts WHERE job_id = o.job_id)
        END
        GROUP BY i.run_id, i.position
    """
    # Usually nothing is lacking, and this is all that storing a result pays.
    if not run(connection, f"SELECT EXISTS ({lacking})", **values).scalar():
        return
    run(
        connection,
        f"""
        CREATE TEMPORARY TABLE lacking AS
        SELECT *, sha256(convert_to(asked::text, 'UTF8')) AS key FROM ({lacking}) AS found;

        INSERT INTO ledger.jobs (key, kind, question_id, prompt_id, sample, settings)
        SELECT l.key, 'measurement', j.question_id, j.prompt_id, j.sample, l.asked
        FROM lacking l JOIN ledger.jobs j ON j.id = l.stored ON CONFLICT DO NOTHING;

        INSERT INTO ledger.measurings (run_id, position, job_id)
        SELECT run_id, position, id FROM lacking JOIN ledger.jobs USING (key)
        ON CONFLICT (run_id, position) DO UPDATE SET job_id = excluded.job_id;

        INSERT INTO ledger.backlog (run_id, position, job_id)
        SELECT run_id, position, id FROM lacking JOIN ledger.jobs USING (key)
        WHERE state IN ('queued', 'assigned');
        DROP TABLE lacking
        """,
        **values,
    )
