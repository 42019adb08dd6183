"""Reading all that the ledger knows of a run's items, a few hundred at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from orchestrator.answers.grading import PASS_MARK
from orchestrator.store.arrays import Flows, read_flows
from orchestrator.store.database import run as execute
from orchestrator.store.measures import read_measures
from orchestrator.store.runs import Run
from orchestrator.store.scores import read_values

# An item, by the names of an export's columns. `flows` is [L, H, 3] or None, and `measures`
# has the others by name. `scores` has the user's own by name, with None where it has no value.
Item = dict[str, Any]

# The columns of ledger.outputs that an export has under the same name.
OUTPUT_COLUMNS = (
    *("stop_reason", "q_start", "q_end", "p_start", "p_end", "r_start", "answer_step"),
    *("answer_logprob", "doubt", "odds_qp", "odds_qr", "odds_pr", "mean_logprob", "min_logprob"),
    *("letter_probs", "generated_tokens", "seconds", "recogniser", "environment"),
    "saliency_seconds",
)
# Those of ledger.agreements. An export puts "agreement_" before each.
AGREEMENT_COLUMNS = ("tokens", "likeliest", "logprob", "expected", "server", "quantised")
_AT_ONCE = 256
_RESULT = f"""
    {", ".join(f"o.{name}" for name in OUTPUT_COLUMNS)}, o.answer AS job_answer,
    o.log_odds AS answer_log_odds, o.stored_at, x.token_ids, x.token_logprobs, x.output,
    left(x.output, x.rationale_length) AS rationale, CAST(x.top_tokens AS text) AS top_tokens
"""


def read_items(connection: Connection, run: Run) -> Iterator[list[Item]]:
    """In the run's order, with their flows and other measures."""
    query = "SELECT position FROM ledger.items WHERE run_id = :run AND position > :after"
    query += f" ORDER BY position LIMIT {_AT_ONCE}"
    after = -1
    while positions := execute(connection, query, run=run.id, after=after).scalars().all():
        items, after = items_at(connection, run, positions), positions[-1]
        done = {item["job_id"] for item in items if item["state"] == "done"}
        flows: dict[int, Flows] = {}
        read_flows(connection, done, "head", flows.__setitem__)
        others = read_measures(connection, run, done)
        for item in items:
            item |= {"flows": flows.get(item["job_id"]), "measures": others.get(item["job_id"], {})}
        yield items


def items_at(connection: Connection, run: Run, positions: Sequence[int]) -> list[Item]:
    """Those that the run has, without their flows by layer and head.

    An item that still lacks one of the run's measures is unfinished, and has no result.
    """
    rows = execute(
        connection,
        f"""
        SELECT i.position, i.job_id, n.name AS instance_id, n.subject, q.text AS question,
               encode(q.digest, 'hex') AS question_digest, q.kind, q.choices, n.gold, n.accepted,
               n.grader, CAST(n.metadata AS text) AS metadata,
               j.prompt_id, j.sample, p.text AS prompt, j.kind AS job_kind,
               CAST(j.settings AS text) AS job_settings,
               CASE WHEN j.state = 'assigned' OR m.job_id IS NOT NULL THEN 'queued' ELSE j.state
               END AS state,
               CASE WHEN j.state = 'failed' THEN j.error END AS error,
               coalesce(i.answer, o.answer) AS answer,
               graded.credit, graded.credit >= {PASS_MARK} AS correct,
               o.odds_qp * o.doubt AS i_qp, o.odds_qr * o.doubt AS i_qr,
               o.odds_pr * o.doubt AS i_pr,
               (o.odds_qp * o.doubt + o.odds_qr * o.doubt + o.odds_pr * o.doubt) / 3 AS score,
               {", ".join(f"a.{name} AS agreement_{name}" for name in AGREEMENT_COLUMNS)},
               {_RESULT}
        FROM ledger.items i
        -- OFFSET 0 keeps these as look-ups by key, however old the planner's statistics are.
        CROSS JOIN LATERAL (SELECT * FROM ledger.jobs WHERE id = i.job_id OFFSET 0) j
        CROSS JOIN LATERAL (SELECT * FROM ledger.instances WHERE id = i.instance_id OFFSET 0) n
        CROSS JOIN LATERAL (SELECT * FROM ledger.questions WHERE id = n.question_id OFFSET 0) q
        JOIN ledger.prompts p ON p.id = j.prompt_id
        LEFT JOIN ledger.measurings m ON (m.run_id, m.position) = (i.run_id, i.position)
        LEFT JOIN LATERAL (SELECT * FROM ledger.outputs WHERE job_id = j.id OFFSET 0) o
            ON m.job_id IS NULL
        LEFT JOIN LATERAL (SELECT * FROM ledger.texts WHERE job_id = o.job_id OFFSET 0) x ON true
        LEFT JOIN LATERAL (SELECT * FROM ledger.agreements WHERE job_id = o.job_id OFFSET 0) a
            ON true
        LEFT JOIN LATERAL (
            SELECT ledger.credit(own, coalesce(i.answer, o.answer)) FROM ledger.instances own
            WHERE id = i.instance_id AND o.job_id IS NOT NULL OFFSET 0
        ) graded ON true
        WHERE i.run_id = :run AND i.position = ANY (:positions) ORDER BY i.position
        """,
        run=run.id,
        positions=list(positions),
    )
    scores = read_values(connection, run, positions)
    return [
        {**row, "scores": {name: values.get(row["position"]) for name, values in scores.items()}}
        for row in rows.mappings()
    ]


def jobs_by_key(connection: Connection, keys: Sequence[str]) -> dict[str, Item]:
    """Each known job's `job_id` and `state`, with its result as an item has it."""
    rows = execute(
        connection,
        f"""
        SELECT given.key, j.id AS job_id, j.state, {_RESULT}
        FROM unnest(CAST(:keys AS text[])) AS given (key)
        CROSS JOIN LATERAL (
            SELECT * FROM ledger.jobs WHERE key = decode(given.key, 'hex') OFFSET 0
        ) j
        LEFT JOIN LATERAL (SELECT * FROM ledger.outputs WHERE job_id = j.id OFFSET 0) o ON true
        LEFT JOIN LATERAL (SELECT * FROM ledger.texts WHERE job_id = j.id OFFSET 0) x ON true
        """,
        keys=list(keys),
    )
    return {row["key"]: dict(row) for row in rows.mappings()}


def has_text(connection: Connection, run: Run) -> bool:
    """False for a run that was imported without questions, rationales and tokens."""
    query = "SELECT FROM ledger.imports WHERE run_id = :run AND NOT has_text"
    return execute(connection, query, run=run.id).first() is None


def heads_of(connection: Connection, run: Run) -> int:
    """In each layer of the run's flows; 0 if it has none."""
    query = "SELECT heads FROM ledger.items JOIN ledger.flows USING (job_id) WHERE run_id = :run"
    return int(execute(connection, f"{query} LIMIT 1", run=run.id).scalar() or 0)


def is_imported(connection: Connection, name: str) -> bool:
    query = "SELECT FROM ledger.imports JOIN ledger.runs ON id = run_id WHERE name = :name"
    return execute(connection, query, name=name).first() is not None
