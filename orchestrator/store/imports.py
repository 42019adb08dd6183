"""Adding another lab's run to the ledger. Hold the catalogue's lock, and use one transaction."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

import psycopg2
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from orchestrator.prompts.choosing import Prompt
from orchestrator.store import locks, measuring
from orchestrator.store.arrays import write_flows
from orchestrator.store.database import array_literal, cause_of, insert
from orchestrator.store.database import run as execute
from orchestrator.store.exports import AGREEMENT_COLUMNS, OUTPUT_COLUMNS, Item
from orchestrator.store.found_prompts import add_unlisted
from orchestrator.store.measures import write_measures
from orchestrator.store.runs import Run

_INSTANCE = ("instance_id", "question_digest", "question", "kind", "choices")
_LABEL = ("gold", "accepted", "subject", "grader", "metadata")


@contextmanager
def refusals_as_value_errors() -> Iterator[None]:
    """The ledger's own constraints judge imported values."""
    try:
        yield
    except (DBAPIError, psycopg2.Error) as error:
        cause = cause_of(error)
        if isinstance(cause, psycopg2.DataError | psycopg2.IntegrityError):
            raise ValueError(str(cause).splitlines()[0]) from error
        raise


def adopt_prompt(connection: Connection, text: str, group: str | None) -> Prompt:
    """This lab's prompt with that text, which is added if there is none."""
    prompt = add_unlisted(connection, text)
    query = """
        UPDATE ledger.prompts SET prompt_group = :group, listed = true WHERE id = :id AND NOT listed
    """
    is_new = execute(connection, query, id=prompt.id, group=group).rowcount
    return replace(prompt, group=group) if is_new else prompt


def adopt_instances(
    connection: Connection, task_id: int | None, items: Sequence[Item]
) -> dict[str, tuple[int, int]]:
    """By name, the ids of these items' instances and questions. Those that the lab already has
    with another question or label are left out."""
    distinct = {item["instance_id"]: item for item in items}.values()
    given = """
        json_to_recordset(:rows) AS given (
            instance_id text, question_digest text, question text, kind ledger.answer_kind,
            choices text[], gold text, accepted text[], subject text, grader ledger.grader,
            metadata text
        )
    """
    rows = execute(
        connection,
        f"""
        INSERT INTO ledger.questions (digest, text, kind, choices)
        SELECT decode(question_digest, 'hex'), coalesce(question, ''), kind,
               coalesce(choices, '{{}}')
        FROM {given} ON CONFLICT DO NOTHING;

        WITH wanted AS MATERIALIZED (
            SELECT given.*, (
                SELECT id FROM ledger.questions WHERE digest = decode(question_digest, 'hex')
            ) AS question_id
            FROM {given}
        ), added AS (
            INSERT INTO ledger.instances
                (task_id, name, question_id, gold, accepted, subject, grader, metadata)
            SELECT :task, instance_id, question_id, gold, accepted, subject, grader,
                   CAST(coalesce(metadata, '{{}}') AS jsonb)
            FROM wanted ON CONFLICT DO NOTHING RETURNING name, id, question_id
        )
        SELECT * FROM added
        UNION ALL
        SELECT n.name, n.id, n.question_id FROM wanted w, LATERAL (
            SELECT * FROM ledger.instances WHERE task_id = :task AND name = w.instance_id OFFSET 0
        ) n
        WHERE (n.question_id, n.gold) IS NOT DISTINCT FROM (w.question_id, w.gold)
        """,
        rows=json.dumps([{name: one[name] for name in _INSTANCE + _LABEL} for one in distinct]),
        task=task_id,
    )
    return {name: (instance_id, question_id) for name, instance_id, question_id in rows}


def add_jobs(connection: Connection, items: Mapping[str, Item]) -> dict[str, int]:
    """Store each item's job under its key, with any result. Returns the jobs' ids by key.

    The items need this lab's `question_id` and `prompt_id`.
    """
    columns = ("job_kind", "question_id", "prompt_id", "sample", "job_settings", "state", "error")
    rows = [{"key": key} | {name: item[name] for name in columns} for key, item in items.items()]
    added = execute(
        connection,
        """
        INSERT INTO ledger.jobs (key, kind, question_id, prompt_id, sample, settings, state, error)
        SELECT decode(key, 'hex'), job_kind, question_id, prompt_id, sample,
               CAST(job_settings AS jsonb), state, error
        FROM json_to_recordset(:rows) AS given (
            key text, job_kind ledger.job_kind, question_id bigint, prompt_id integer,
            sample integer, job_settings text, state ledger.job_state, error text
        )
        RETURNING encode(key, 'hex'), id
        """,
        rows=json.dumps(rows),
    )
    ids: dict[str, int] = {row[0]: row[1] for row in added}
    done = [(ids[key], item) for key, item in items.items() if item["state"] == "done"]
    insert(connection, "outputs", [_output(*entry) for entry in done])
    insert(connection, "texts", [_text(job, one) for job, one in done if one["output"] is not None])
    agreed = [_agreement(job, one) for job, one in done if one["agreement_tokens"] is not None]
    insert(connection, "agreements", agreed)
    if flows := [(job, item["flows"]) for job, item in done if item["flows"] is not None]:
        write_flows(connection, flows)
    return ids


def add_items(connection: Connection, run: Run, items: Sequence[tuple[Item, int, int]]) -> None:
    """Each item comes with its instance's id and its job's. The job gains the item's measures."""
    rows = [
        {
            "run_id": run.id,
            "position": item["position"],
            "instance_id": instance_id,
            "job_id": job_id,
            "answer": None if item["answer"] == item["job_answer"] else item["answer"],
        }
        for item, instance_id, job_id in items
    ]
    insert(connection, "items", rows)
    write_measures(connection, {job_id: item["measures"] for item, _, job_id in items})


def settle(
    connection: Connection,
    run: Run,
    successors: Mapping[int, int],
    measures: Mapping[str, int],
    has_text: bool,
    manifest: str,
    created_at: datetime,
) -> int:
    """End an import. Returns how many jobs were succeeded.

    `successors` maps the lab's jobs to imported ones that did the same work. A job that still has
    no result hands over its key and its items; the fence stops any worker that holds it. What the
    run lacks is not started until somebody asks.
    """
    execute(
        connection,
        "ANALYZE (SKIP_LOCKED) ledger.jobs (id, state), ledger.items (run_id), "
        "ledger.outputs (job_id), ledger.instances (id), ledger.flows (job_id)",
    )
    execute(
        connection,
        """
        UPDATE ledger.runs
        SET items = (SELECT count(*) FROM ledger.items WHERE run_id = :run),
            created_at = :created_at
        WHERE id = :run;

        INSERT INTO ledger.imports (run_id, has_text, manifest) VALUES (:run, :text, :manifest)
        """,
        run=run.id,
        created_at=created_at,
        text=has_text,
        manifest=manifest,
    )
    succeeded = _succeed(connection, run, successors) if successors else 0
    query = """
        INSERT INTO ledger.backlog (run_id, position, job_id)
        SELECT run_id, position, job_id FROM ledger.items JOIN ledger.jobs ON id = job_id
        WHERE run_id = :run AND state IN ('queued', 'assigned')
    """
    execute(connection, query, run=run.id)
    measuring.add_to_run(connection, run.id, measures)
    query = """
        UPDATE ledger.runs SET state = 'cancelled'
        WHERE id = :run AND EXISTS (SELECT FROM ledger.backlog WHERE run_id = :run)
    """
    execute(connection, query, run=run.id)
    return succeeded


def _succeed(connection: Connection, run: Run, successors: Mapping[int, int]) -> int:
    """The other runs' items wait in the backlog with their new jobs, as if those had just ended."""
    locks.lock_to_remove_jobs(connection)
    succeeded = execute(
        connection,
        """
        SELECT FROM ledger.runs WHERE id IN (
            SELECT run_id FROM ledger.items WHERE job_id = ANY (CAST(:old AS bigint[]))
        ) ORDER BY id FOR NO KEY UPDATE;

        CREATE TEMPORARY TABLE succession ON COMMIT DROP AS
        SELECT old, new, j.key
        FROM unnest(CAST(:old AS bigint[]), CAST(:new AS bigint[])) AS pairs (old, new)
        JOIN ledger.jobs j ON j.id = old AND j.state <> 'done' FOR UPDATE OF j;

        DELETE FROM ledger.backlog USING succession WHERE job_id = old;
        WITH moved AS (
            UPDATE ledger.items SET job_id = new FROM succession WHERE job_id = old
            RETURNING run_id, position, job_id
        )
        INSERT INTO ledger.backlog SELECT * FROM moved WHERE run_id <> :run;
        DELETE FROM ledger.jobs USING succession WHERE id = old;
        UPDATE ledger.jobs SET key = succession.key FROM succession WHERE id = new;
        SELECT count(*) FROM succession
        """,
        old=array_literal(successors),
        new=array_literal(successors.values()),
        run=run.id,
    )
    return int(succeeded.scalar_one())


def _output(job_id: int, item: Item) -> dict[str, object]:
    return {name: item[name] for name in OUTPUT_COLUMNS} | {
        "job_id": job_id,
        "answer": item["job_answer"],
        "log_odds": item["answer_log_odds"],
        "stored_at": item["stored_at"].isoformat(),
    }


def _agreement(job_id: int, item: Item) -> dict[str, object]:
    return {"job_id": job_id} | {name: item[f"agreement_{name}"] for name in AGREEMENT_COLUMNS}


def _text(job_id: int, item: Item) -> dict[str, object]:
    return {name: item[name] for name in ("token_ids", "token_logprobs", "output")} | {
        "job_id": job_id,
        "rationale_length": len(item["rationale"]),
        "top_tokens": item["top_tokens"] and json.loads(item["top_tokens"]),
    }
