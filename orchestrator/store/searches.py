"""What moves a search on: its stored plan, and its carrier. Writers lock the catalogue."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.store import locks, runs
from orchestrator.store.baselines import Baseline
from orchestrator.store.database import Database
from orchestrator.store.database import run as execute
from orchestrator.store.holds import TURN_HAS_COME
from orchestrator.store.runs import Run, carrier_name
from orchestrator.tasks import Instance

# Of a run `r`.
_STAGE_HAS_ENDED = """
    r.kind = 'search' AND r.state = 'active'
    AND NOT EXISTS (SELECT FROM ledger.backlog WHERE run_id = r.id)
"""


@dataclass(frozen=True)
class StoredPlan:
    """The part of a plan that every stage needs, and that the baseline's settings lack."""

    training: tuple[Instance, ...]
    seen: list[int]
    skip_failed: bool


@dataclass(frozen=True)
class Due:
    searches: list[str]  # the baselines whose current stage has no job left to do
    holds: bool  # whether the turn of a run that is on hold has come


def find_due(database: Database) -> Due:
    query = f"""
        SELECT ARRAY(SELECT parent FROM ledger.runs r WHERE {_STAGE_HAS_ENDED} ORDER BY id),
               EXISTS (SELECT FROM ledger.runs r WHERE {TURN_HAS_COME})
    """
    return Due(*database.call(query)[0])


def ended_stage(connection: Connection, name: str) -> int | None:
    """The id of a baseline's carrier, if that is active and has no job left to do."""
    query = f"SELECT id FROM ledger.runs r WHERE parent = :name AND {_STAGE_HAS_ENDED}"
    return execute(connection, query, name=name).scalar()


def lock_ended_stage(connection: Connection, name: str, carrier_id: int) -> Run | None:
    """Lock that carrier, unless somebody else has it or has changed it meanwhile."""
    carrier = carrier_name("search", name)
    if locks.try_lock_run(connection, carrier) and ended_stage(connection, name) == carrier_id:
        return runs.get_run(connection, carrier)
    return None


def mark_growing(connection: Connection, carrier: Run) -> None:
    """More jobs follow those of a stage, so its carrier must never be listed as done."""
    execute(connection, "UPDATE ledger.runs SET growing = true WHERE id = :id", id=carrier.id)


def save_plan(
    connection: Connection, baseline: Baseline, plan: StoredPlan, evaluation: Sequence[Instance]
) -> None:
    """This replaces any earlier plan of the baseline."""
    delete_plan(connection, baseline)
    execute(
        connection,
        """
        INSERT INTO ledger.search_plans (baseline_id, training, evaluation, seen, skip_failed)
        VALUES (:id, :training, :evaluation, CAST(:seen AS bigint[]), :skip_failed)
        """,
        id=baseline.id,
        training=json.dumps(list(map(asdict, plan.training))),
        evaluation=json.dumps(list(map(asdict, evaluation))),
        seen=plan.seen,
        skip_failed=plan.skip_failed,
    )


def load_plan(connection: Connection, baseline: Baseline) -> StoredPlan | None:
    """None if an earlier release started the search, or if it has ended."""
    query = "SELECT training, seen, skip_failed FROM ledger.search_plans WHERE baseline_id = :id"
    row = execute(connection, query, id=baseline.id).one_or_none()
    return StoredPlan(_instances(row.training), row.seen, row.skip_failed) if row else None


def load_evaluation(connection: Connection, baseline: Baseline) -> tuple[Instance, ...]:
    """These may be thousands, and only the end of the search needs them."""
    query = "SELECT evaluation FROM ledger.search_plans WHERE baseline_id = :id"
    return _instances(execute(connection, query, id=baseline.id).scalar_one())


def delete_plan(connection: Connection, baseline: Baseline) -> None:
    execute(connection, "DELETE FROM ledger.search_plans WHERE baseline_id = :id", id=baseline.id)


def _instances(rows: list[dict[str, Any]]) -> tuple[Instance, ...]:
    return tuple(
        replace(Instance(**row), choices=tuple(row["choices"]), also=tuple(row["also"]))
        for row in rows
    )
