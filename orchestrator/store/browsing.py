"""What the web pages read beyond a run's grid and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.store.database import run


@dataclass(frozen=True)
class Entry:
    """A question of a run, whether or not it has results."""

    id: int
    name: str
    gold: str | None
    subject: str | None
    positions: list[int]  # of its items
    failed: int  # items


@dataclass(frozen=True)
class Anatomy:
    """Where a job's parts lie among its tokens, and its flows before they are scaled by doubt."""

    question: slice
    prompt: slice
    rationale: slice
    doubt: float | None
    odds: tuple[float, float, float] | None  # i_qp, i_qr, i_pr


@dataclass(frozen=True)
class Origin:
    """The export that a run's results were imported from."""

    run: str  # its name in the export
    owner: str
    imported_at: datetime
    has_text: bool
    jobs: int  # that the exported run had, with a result or without


def origins(connection: Connection, name: str | None = None) -> dict[str, Origin]:
    """By the run's name here: of one run, or of all that were imported."""
    rows = run(
        connection,
        """
        SELECT r.name, m.manifest ->> 'run', m.manifest ->> 'owner', m.imported_at, m.has_text,
               -- An import without text drops unfinished jobs, and so does any later export of it.
               CASE WHEN EXISTS (SELECT FROM ledger.selections WHERE run_id = r.id AND live)
                    THEN CAST(m.manifest ->> 'items' AS integer)
                    ELSE r.instances * cardinality(r.prompt_ids) * r.samples END
        FROM ledger.imports m JOIN ledger.runs r ON r.id = m.run_id
        WHERE :name IS NULL OR r.name = :name
        """,
        name=name,
    )
    return {name: Origin(*rest) for name, *rest in rows}


def arrivals(connection: Connection) -> dict[str, datetime]:
    """By name, when each run was submitted here or imported."""
    query = """
        SELECT name, greatest(created_at, imported_at)
        FROM ledger.runs LEFT JOIN ledger.imports ON run_id = id
    """
    return {row[0]: row[1] for row in run(connection, query)}


def runs_of_tasks(connection: Connection) -> list[tuple[str, str, str]]:
    """Each run's name, task and model, newest first. These are the runs that can be compared."""
    query = """
        SELECT r.name, t.name, m.name FROM ledger.runs r
        JOIN ledger.tasks t ON t.id = r.task_id JOIN ledger.models m ON m.id = r.model_id
        WHERE r.kind = 'task' ORDER BY r.id DESC
    """
    return [(name, task, model) for name, task, model in run(connection, query)]


def model_names(connection: Connection) -> list[str]:
    """Of the models that the lab's runs use, most recently used first."""
    query = """
        SELECT m.name FROM ledger.runs r JOIN ledger.models m ON m.id = r.model_id
        GROUP BY m.name ORDER BY max(r.id) DESC
    """
    return list(run(connection, query).scalars())


def list_entries(connection: Connection, run_id: int) -> list[Entry]:
    """In the run's order."""
    rows = run(
        connection,
        """
        SELECT n.id, n.name, n.gold, n.subject, i.positions, i.failed
        FROM (
            SELECT instance_id, min(position) AS start, array_agg(position) AS positions,
                   count(*) FILTER (WHERE position IN (
                       SELECT position FROM ledger.work JOIN ledger.jobs ON id = job_id
                       WHERE run_id = :run AND state = 'failed'
                   )) AS failed
            FROM ledger.items WHERE run_id = :run GROUP BY instance_id
        ) AS i
        JOIN ledger.instances n ON n.id = i.instance_id ORDER BY i.start
        """,
        run=run_id,
    )
    return [Entry(*row) for row in rows]


def openings(connection: Connection, instance_ids: Sequence[int], length: int) -> dict[int, str]:
    """The first characters of each instance's question."""
    query = """
        SELECT n.id, left(q.text, :length) AS opening FROM ledger.instances n
        JOIN ledger.questions q ON q.id = n.question_id
        WHERE n.id = ANY (CAST(:ids AS bigint[]))
    """
    rows = run(connection, query, ids=[*instance_ids], length=length)
    return {row.id: row.opening for row in rows}


def anatomies(connection: Connection, job_ids: Sequence[int]) -> dict[int, Anatomy]:
    rows = run(
        connection,
        """
        SELECT job_id, q_start, q_end, p_start, p_end, r_start, answer_step, doubt,
               odds_qp, odds_qr, odds_pr
        FROM ledger.outputs WHERE job_id = ANY (CAST(:ids AS bigint[]))
        """,
        ids=[*job_ids],
    )
    return {
        row.job_id: Anatomy(
            slice(row.q_start, row.q_end),
            slice(row.p_start, row.p_end),
            slice(row.r_start, row.answer_step),
            row.doubt,
            None if row.odds_qp is None else (row.odds_qp, row.odds_qr, row.odds_pr),
        )
        for row in rows
    }
