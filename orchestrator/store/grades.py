"""Grades that SQL cannot work out: of formulas, and of texts that need not match exactly.

The database lists the items that may need one. Anybody may grade them, at any time.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.answers.grading import Label, ballots
from orchestrator.errors import Busy
from orchestrator.store.database import Database, array_literal, run

_AT_ONCE = 200  # items

Answers = Mapping[int, Collection[str]]  # a run's distinct answers, by the id of their instance


@dataclass(frozen=True)
class Grades:
    """By instance and then by answer."""

    credits: dict[int, dict[str, float]]
    ballots: dict[int, dict[str, str]]  # only of formulas


def find_grades(connection: Connection, run_id: int, answers: Answers) -> Grades:
    """Those that are stored, with any others worked out here. Nothing is written."""
    rows = run(
        connection,
        """
        SELECT n.id, coalesce(n.accepted, '{}'), n.grader, b.answers, b.ballots, (
            SELECT json_object_agg(encode(digest, 'hex'), credit) FROM ledger.credits
            WHERE instance_id = n.id
        )
        FROM ledger.instances n
        LEFT JOIN ledger.ballots b ON b.run_id = :run AND b.instance_id = n.id
        WHERE n.id = ANY (CAST(:ids AS bigint[]))
        """,
        run=run_id,
        ids=array_literal(answers),
    )
    found = Grades({}, {})
    for instance, accepted, grader, voters, votes, credits in rows.all():
        label, own, known = Label(accepted, grader), answers[instance], credits or {}
        found.credits[instance] = {
            one: known[key] if (key := _digest(one)) in known else label.credit(one) for one in own
        }
        if grader == "math":
            stored = dict(zip(voters or (), votes or (), strict=True))
            found.ballots[instance] = stored if stored.keys() == set(own) else ballots(own)
    return found


def is_pending(connection: Connection, run_id: int) -> bool:
    query = "SELECT EXISTS (SELECT FROM ledger.ungraded WHERE run_id = :run)"
    return bool(run(connection, query, run=run_id).scalar())


def grade_due(database: Database, name: str | None = None) -> None:
    """Store the grades of all the items that are listed, or of one run's."""
    after: int | None = 0
    while after is not None:
        after = _grade_some(database, name, after)


def _grade_some(database: Database, name: str | None, after: int) -> int | None:
    """Of the entries past `after`. Returns the last one that was graded, if there was any."""
    with database.snapshot() as connection:
        query = """
            SELECT id, run_id, position FROM ledger.ungraded
            WHERE id > :after
              AND (:name IS NULL OR run_id = (SELECT id FROM ledger.runs WHERE name = :name))
            ORDER BY id LIMIT :limit
        """
        due = run(connection, query, name=name, after=after, limit=_AT_ONCE).all()
        graded = {}
        for run_id in {one.run_id for one in due}:
            positions = [one.position for one in due if one.run_id == run_id]
            answers = _answers_around(connection, run_id, positions)
            graded[run_id] = find_grades(connection, run_id, answers)
    for run_id, grades in graded.items():
        # A run that is being deleted is passed over, and its entries stay listed.
        with suppress(Busy), database.transaction() as connection:
            _store(connection, run_id, grades, [one.id for one in due if one.run_id == run_id])
    return due[-1].id if due else None


def _answers_around(connection: Connection, run_id: int, positions: list[int]) -> Answers:
    """Of the whole questions that some items belong to."""
    rows = run(
        connection,
        """
        WITH questions AS (
            SELECT DISTINCT position - position % width AS start, width
            FROM unnest(CAST(:positions AS integer[])) AS position, (
                SELECT cardinality(prompt_ids) * samples AS width FROM ledger.runs WHERE id = :run
            ) AS r
        )
        SELECT i.instance_id, array_agg(DISTINCT coalesce(i.answer, o.answer))
        FROM questions
        JOIN ledger.items i ON i.run_id = :run AND i.position BETWEEN start AND start + width - 1
        JOIN ledger.outputs o ON o.job_id = i.job_id AND o.answer IS NOT NULL
        GROUP BY i.instance_id
        """,
        run=run_id,
        positions=array_literal(positions),
    )
    return {row[0]: row[1] for row in rows}


def _store(connection: Connection, run_id: int, grades: Grades, entries: list[int]) -> None:
    """Rows are written in one order, so that two graders cannot deadlock."""
    credits = [
        {"instance_id": instance, "digest": f"\\x{_digest(answer)}", "credit": credit}
        for instance, own in grades.credits.items()
        for answer, credit in own.items()
    ]
    votes = [
        {"instance_id": instance, "answers": [*own], "ballots": [*own.values()]}
        for instance, own in grades.ballots.items()
    ]
    run(
        connection,
        """
        SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '2s';
        INSERT INTO ledger.credits
        SELECT given.* FROM json_populate_recordset(NULL::ledger.credits, :credits) AS given
        JOIN ledger.instances n ON n.id = instance_id
        ORDER BY instance_id, digest FOR KEY SHARE OF n ON CONFLICT DO NOTHING;

        -- A question only gains answers, so the row with more of them is the newer.
        INSERT INTO ledger.ballots AS old
        SELECT r.id, instance_id, answers, ballots
        FROM json_populate_recordset(NULL::ledger.ballots, :votes), ledger.runs r
        WHERE r.id = :run ORDER BY instance_id FOR KEY SHARE OF r
        ON CONFLICT (run_id, instance_id) DO UPDATE
        SET answers = excluded.answers, ballots = excluded.ballots
        WHERE cardinality(excluded.answers) > cardinality(old.answers);

        DELETE FROM ledger.ungraded WHERE id IN (
            SELECT id FROM ledger.ungraded WHERE id = ANY (:entries) ORDER BY id FOR UPDATE
        )
        """,
        run=run_id,
        credits=json.dumps(credits),
        votes=json.dumps(votes),
        entries=entries,
    )


def _digest(answer: str) -> str:
    return hashlib.sha256(answer.encode()).hexdigest()
