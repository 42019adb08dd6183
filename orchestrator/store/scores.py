"""A user's own scores of a run's items. Hold the catalogue's lock to change them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.candidates import Candidate
from orchestrator.store.database import array_literal, insert
from orchestrator.store.database import run as execute
from orchestrator.store.runs import Run


@dataclass(frozen=True)
class StoredScore:
    run: str
    name: str
    values: int  # the jobs that have one
    missing: int  # the jobs that have an answer and no value, which this score cannot choose
    lowest: float | None
    highest: float | None
    added_at: datetime


def create(connection: Connection, run: Run, name: str) -> int:
    """A score with no values yet. Returns its id."""
    query = "INSERT INTO ledger.scores (run_id, name) VALUES (:run, :name) RETURNING id"
    return int(execute(connection, query, run=run.id, name=name).scalar_one())


def add_values(connection: Connection, score_id: int, values: Mapping[int, float | None]) -> None:
    """By the items' positions."""
    rows = [
        {"score_id": score_id, "position": position, "value": value}
        for position, value in values.items()
        if value is not None
    ]
    insert(connection, "score_values", rows)


def delete(connection: Connection, score_id: int) -> None:
    execute(connection, "DELETE FROM ledger.scores WHERE id = :id", id=score_id)


def read_values(
    connection: Connection, run: Run, positions: Sequence[int] | None = None
) -> dict[str, dict[int, float]]:
    """By name and position. `positions` limits the items that are read."""
    if not run.scores:
        return {}
    some = "" if positions is None else "AND position = ANY (CAST(:positions AS integer[]))"
    query = f"SELECT position, value FROM ledger.score_values WHERE score_id = :id {some}"
    wanted = array_literal(positions or ())
    return {
        name: {row[0]: row[1] for row in execute(connection, query, id=score_id, positions=wanted)}
        for name, score_id in sorted(run.scores.items())
    }


def item_positions(connection: Connection, run: Run) -> dict[str, dict[Candidate, int]]:
    """By instance id and candidate. A live run lacks the items that it has not needed."""
    query = """
        SELECT n.name, i.position FROM ledger.items i
        JOIN ledger.instances n ON n.id = i.instance_id WHERE i.run_id = :run
    """
    found: dict[str, dict[Candidate, int]] = {}
    candidates = run.candidates
    for name, position in execute(connection, query, run=run.id):
        found.setdefault(name, {})[candidates[position % len(candidates)]] = position
    return found


def list_scores(connection: Connection, run: Run) -> list[StoredScore]:
    """In the order of their names."""
    query = """
        SELECT s.name, count(v.value),
               count(*) FILTER (WHERE v.value IS NULL AND coalesce(i.answer, o.answer) IS NOT NULL),
               min(v.value), max(v.value), s.added_at
        FROM ledger.scores s
        LEFT JOIN ledger.items i ON i.run_id = s.run_id
        LEFT JOIN ledger.outputs o ON o.job_id = i.job_id
        LEFT JOIN ledger.score_values v ON (v.score_id, v.position) = (s.id, i.position)
        WHERE s.run_id = :run GROUP BY s.id ORDER BY s.name COLLATE "C"
    """
    return [StoredScore(run.name, *row) for row in execute(connection, query, run=run.id)]
