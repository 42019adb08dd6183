"""The questions that live runs have not settled. Those whose job has ended are marked as due."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.store.database import Database, run
from orchestrator.tasks import Instance

# Whether an item `i` and all the earlier ones of its question have their results and measures.
_FINISHED = """(
    SELECT i.position % width + 1 = (
        SELECT count(*) FROM ledger.measured_items m
        JOIN ledger.jobs ON id = m.job_id AND state = 'done'
        WHERE m.run_id = i.run_id AND m.position BETWEEN i.position / width * width AND i.position
    )
    FROM (SELECT cardinality(prompt_ids) * samples AS width FROM ledger.runs WHERE id = :run) AS r
)"""


@dataclass(frozen=True)
class Due:
    """A question's latest item, whose job has ended."""

    position: int
    done: bool  # or else one of the question's items has failed, or is still being measured
    instance_id: int
    question_id: int
    instance: Instance  # without its label


def due_runs(database: Database, limit: int) -> list[str]:
    found = database.call(
        """
        SELECT name FROM ledger.runs
        WHERE id = ANY (ARRAY(SELECT DISTINCT run_id FROM ledger.frontier WHERE due))
          AND growing AND state = 'active'
        ORDER BY urgent DESC, waiting_since LIMIT :limit
        """,
        limit=limit,
    )
    return [row.name for row in found]


def next_due(connection: Connection, run_id: int, limit: int) -> list[Due]:
    rows = run(
        connection,
        f"""
        SELECT f.position, {_FINISHED}, i.instance_id, q.id, q.text, q.kind, q.choices
        FROM (
            -- A vote needs its ballots, and comparing formulas is too slow to do under a lock.
            SELECT position FROM ledger.frontier d WHERE run_id = :run AND due AND NOT EXISTS (
                SELECT FROM ledger.ungraded WHERE (run_id, position) = (d.run_id, d.position)
            )
            ORDER BY position LIMIT :limit
        ) AS f
        JOIN ledger.items i ON i.run_id = :run AND i.position = f.position
        JOIN ledger.jobs j ON j.id = i.job_id
        JOIN ledger.questions q ON q.id = j.question_id
        """,
        run=run_id,
        limit=limit,
    )
    return [
        Due(position, done, instance, question, Instance("", text, kind, tuple(choices)))
        for position, done, instance, question, text, kind, choices in rows
    ]


def move(connection: Connection, run_id: int, old: Sequence[int], new: Sequence[int]) -> None:
    """Replace some of a run's positions, and note whether the run may yet grow.

    Hold the run's lock, so that no job can leave its backlog unmarked meanwhile.
    """
    run(
        connection,
        f"""
        DELETE FROM ledger.frontier
        WHERE run_id = :run AND position = ANY (CAST(:old AS integer[]));

        INSERT INTO ledger.frontier (run_id, position, due)
        SELECT run_id, position, {_FINISHED}
        FROM ledger.items i WHERE run_id = :run AND position = ANY (CAST(:new AS integer[]));

        UPDATE ledger.runs
        SET waiting_since = clock_timestamp(),
            growing = EXISTS (SELECT FROM ledger.frontier WHERE run_id = :run AND due)
                   OR EXISTS (SELECT FROM ledger.backlog WHERE run_id = :run)
        WHERE id = :run
        """,
        run=run_id,
        old=list(old),
        new=list(new),
    )
