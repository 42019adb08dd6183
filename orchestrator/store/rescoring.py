"""What a rescore reads of a run, and what it adds to the new one."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from orchestrator.identity import JobKind
from orchestrator.store import catalogue
from orchestrator.store.database import insert, run, storable
from orchestrator.tasks import Instance


@dataclass(frozen=True, slots=True)
class StoredItem:
    """The fields from `output` to `rationale_length` are None without a result."""

    position: int
    instance_id: int
    question_id: int
    prompt_id: int
    key: str
    kind: JobKind
    settings: dict[str, Any]
    state: str
    reading: str | None  # an earlier rescore's
    output: str | None  # given only if it is stored and an older recogniser read it
    answer: str | None  # the job's own
    recogniser: int | None
    stop_reason: str | None
    rationale_length: int | None
    sample: int = 0
    after_trigger: int | None = None  # how many tokens the model wrote there; given with `output`


def load_items(connection: Connection, run_id: int, recogniser: int) -> list[StoredItem]:
    rows = run(
        connection,
        """
        SELECT i.position, i.instance_id, j.question_id, j.prompt_id, encode(j.key, 'hex'), j.kind,
               j.settings, j.state, i.answer, x.output, o.answer, o.recogniser, o.stop_reason,
               x.rationale_length, j.sample, (
                   SELECT cardinality(x.token_logprobs) - max(place)
                   FROM unnest(array_positions(x.token_logprobs, NULL)) AS place
               )
        FROM ledger.items i
        JOIN ledger.jobs j ON j.id = i.job_id
        LEFT JOIN ledger.outputs o ON o.job_id = j.id
        LEFT JOIN ledger.texts x ON x.job_id = j.id AND o.recogniser < :recogniser
        WHERE i.run_id = :run ORDER BY i.position
        """,
        run=run_id,
        recogniser=recogniser,
    )
    return [StoredItem(*row) for row in rows]


def load_instances(connection: Connection, run_id: int) -> dict[int, Instance]:
    """By the id of their rows, in the run's order."""
    rows = run(
        connection,
        f"""
        SELECT n.id, {catalogue.INSTANCE_COLUMNS}
        FROM (
            SELECT instance_id, min(position) AS first FROM ledger.items
            WHERE run_id = :run GROUP BY instance_id
        ) AS used
        JOIN ledger.instances n ON n.id = used.instance_id
        JOIN ledger.questions q ON q.id = n.question_id
        ORDER BY used.first
        """,
        run=run_id,
    )
    return {row.id: catalogue.instance_of(row) for row in rows}


def copy_instances(
    connection: Connection, task_id: int, relabelled: Mapping[int, Instance]
) -> dict[int, int]:
    """Put instances under another version of their task. Maps each old row's id to the new."""
    rows = [{"id": row_id} | catalogue.label_columns(one) for row_id, one in relabelled.items()]
    copied = run(
        connection,
        """
        INSERT INTO ledger.instances
            (task_id, name, question_id, gold, accepted, subject, grader, metadata)
        SELECT :task, old.name, old.question_id, given.gold, given.accepted, given.subject,
               given.grader, given.metadata
        FROM json_populate_recordset(NULL::ledger.instances, :rows) AS given
        JOIN ledger.instances old ON old.id = given.id
        ON CONFLICT DO NOTHING;

        SELECT id, (SELECT id FROM ledger.instances WHERE task_id = :task AND name = old.name)
        FROM ledger.instances old WHERE id IN (SELECT unnest(CAST(:ids AS bigint[])))
        """,
        task=task_id,
        rows=json.dumps(rows),
        ids=list(relabelled),
    )
    return {row[0]: row[1] for row in copied}


def record(
    connection: Connection,
    run_id: int,
    source_id: int,
    recogniser: int,
    readings: Mapping[int, str],
) -> None:
    """Note where a run came from, and the answers, by position, that differ from their jobs'."""
    origin = {"run_id": run_id, "source_id": source_id, "recogniser": recogniser}
    insert(connection, "rescorings", [origin])
    run(
        connection,
        """
        INSERT INTO ledger.imports (run_id, has_text, manifest, imported_at)
        SELECT :run, has_text, manifest, imported_at FROM ledger.imports
        WHERE run_id = :source AND NOT has_text;

        UPDATE ledger.runs SET listed = (SELECT listed FROM ledger.runs WHERE id = :source)
        WHERE id = :run;

        UPDATE ledger.items SET answer = given.value FROM json_each_text(:readings) AS given
        WHERE run_id = :run AND position = CAST(given.key AS integer)
        """,
        run=run_id,
        source=source_id,
        readings=json.dumps({position: storable(value) for position, value in readings.items()}),
    )


def load_answers(connection: Connection, run_id: int) -> dict[int, str | None]:
    """Of the finished items, by position."""
    rows = run(
        connection,
        """
        SELECT i.position, coalesce(i.answer, o.answer) AS answer
        FROM ledger.items i JOIN ledger.outputs o USING (job_id) WHERE i.run_id = :run
        """,
        run=run_id,
    )
    return {row.position: row.answer for row in rows}


def oldest_recogniser(connection: Connection, run_id: int) -> int | None:
    """The version that read the run's results, or else the later one that rescored them."""
    query = """
        SELECT greatest(
            min(o.recogniser), (SELECT recogniser FROM ledger.rescorings WHERE run_id = :run)
        )
        FROM ledger.items i JOIN ledger.outputs o USING (job_id) WHERE i.run_id = :run
    """
    return run(connection, query, run=run_id).scalar()
