"""A run's finished items in the run's order, with what is needed to label their flows."""

from typing import NamedTuple

from sqlalchemy import Connection

from orchestrator.store.database import run as execute
from orchestrator.store.database import storable
from orchestrator.store.runs import Run

_ITEMS = """
    ledger.measured_items i
    JOIN ledger.outputs o ON o.job_id = i.job_id
    JOIN ledger.instances n ON n.id = i.instance_id
    WHERE i.run_id = :run AND (CAST(:instance AS text) IS NULL OR n.name = :instance)
"""


class Finished(NamedTuple):
    position: int
    instance_id: str
    job_id: int
    correct: bool | None
    doubt: float | None  # 1 - p, which turns a log-odds flow into the paper's


def list_finished(
    connection: Connection,
    run: Run,
    instance: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> list[Finished]:
    query = f"""
        SELECT i.position, n.name, i.job_id, ledger.correct(n, coalesce(i.answer, o.answer)),
               o.doubt
        FROM {_ITEMS} ORDER BY i.position OFFSET :offset LIMIT :limit
    """
    wanted = {"run": run.id, "instance": instance and storable(instance)}
    rows = execute(connection, query, offset=offset, limit=limit, **wanted)
    return [Finished(*row) for row in rows]


def count_finished(connection: Connection, run: Run, instance: str | None = None) -> int:
    wanted = {"run": run.id, "instance": instance and storable(instance)}
    return int(execute(connection, f"SELECT count(*) FROM {_ITEMS}", **wanted).scalar_one())


def instance_names(connection: Connection, run: Run) -> list[str]:
    """The ids of all the run's questions in its order, whether they have results or not."""
    query = """
        SELECT n.name FROM ledger.items i JOIN ledger.instances n ON n.id = i.instance_id
        WHERE i.run_id = :run GROUP BY n.id ORDER BY min(i.position)
    """
    return list(execute(connection, query, run=run.id).scalars())
