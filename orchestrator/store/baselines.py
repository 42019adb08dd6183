"""Baselines and the logs of their searches. Writers lock the catalogue."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection

from orchestrator.baselines.stages import Entry, Finished
from orchestrator.errors import NotFound
from orchestrator.store.database import insert, storable
from orchestrator.store.database import run as execute
from orchestrator.store.runs import Run
from orchestrator.wording import near_match


@dataclass(frozen=True)
class Baseline:
    """The comments on the view `baselines` describe its fields."""

    id: int
    name: str
    owner: str
    method: str
    task: str
    split: str
    model: str
    settings: dict[str, Any]
    training_ids: list[str]
    searching: bool
    prompt: str | None
    search_jobs: int
    search_tokens: int
    search_seconds: float
    search_state: str
    search_error: str | None


def list_baselines(connection: Connection, name: str | None = None) -> list[Baseline]:
    """Newest first."""
    rows = execute(
        connection,
        """
        SELECT b.id, name, v.owner, v.method, v.task, v.split, v.model, v.settings, training_ids,
               searching, prompt, search_jobs, search_tokens, search_seconds, search_state,
               search_error
        FROM public.baselines v JOIN ledger.baselines b USING (name)
        WHERE :name IS NULL OR name = :name ORDER BY b.id DESC
        """,
        name=name and storable(name),
    )
    return [Baseline(*row) for row in rows]


def get_baseline(connection: Connection, name: str) -> Baseline:
    if found := list_baselines(connection, name):
        return found[0]
    guess = near_match(name, (one.name for one in list_baselines(connection)))
    raise NotFound(
        f"There is no baseline named {name!r}.{guess} `iapctl baseline list` lists them."
    )


def baseline_of(connection: Connection, run: Run) -> Baseline | None:
    """The baseline that a run evaluates, if any."""
    return next((one for one in list_baselines(connection, run.name) if not one.searching), None)


def progress_on(connection: Connection, task: str | None) -> tuple[tuple[int, int], ...]:
    """This changes whenever one of the task's baselines gains a run or a result, or is deleted."""
    rows = execute(
        connection,
        """
        SELECT run_id, (SELECT count(*) FROM ledger.items JOIN ledger.outputs USING (job_id)
                        WHERE run_id = b.run_id)
        FROM ledger.baselines b WHERE task = :task AND run_id IS NOT NULL ORDER BY id
        """,
        task=task,
    )
    return tuple((row[0], row[1]) for row in rows)


def add_baseline(
    connection: Connection, name: str, training_ids: Sequence[str], **columns: object
) -> Baseline:
    """`columns` are its owner, method, task, split, model and settings."""
    insert(connection, "baselines", [{"name": name, "training": training_ids, **columns}])
    return get_baseline(connection, name)


def end_search(connection: Connection, baseline: Baseline, run: Run) -> None:
    query = "UPDATE ledger.baselines SET run_id = :run WHERE id = :id"
    execute(connection, query, run=run.id, id=baseline.id)


def delete_baseline(connection: Connection, baseline: Baseline) -> None:
    execute(connection, "DELETE FROM ledger.baselines WHERE id = :id", id=baseline.id)


def read_log(
    connection: Connection, baseline: Baseline, inputs: bool = False, start: int = 0
) -> list[Entry]:
    """From position `start` on. The inputs are most of a log's size, and a search needs none."""
    rows = execute(
        connection,
        """
        SELECT step, stage, text, jobs, generated_tokens, seconds, note, right_answers,
               CASE WHEN :inputs THEN input END
        FROM ledger.search_log WHERE baseline_id = :id AND position >= :start ORDER BY position
        """,
        id=baseline.id,
        inputs=inputs,
        start=start,
    )
    return [Entry(*row) for row in rows]


def append_log(
    connection: Connection, baseline: Baseline, start: int, entries: Sequence[Entry]
) -> None:
    rows = [
        asdict(entry) | {"baseline_id": baseline.id, "position": position}
        for position, entry in enumerate(entries, start)
    ]
    insert(connection, "search_log", rows)


def take_results(connection: Connection, baseline: Baseline, carrier: Run) -> list[Finished]:
    """Of a run whose jobs have all ended, in its order. From now on the baseline keeps them."""
    rows = execute(
        connection,
        """
        INSERT INTO ledger.search_jobs (job_id, baseline_id)
        SELECT job_id, :baseline FROM ledger.items JOIN ledger.outputs USING (job_id)
        WHERE run_id = :run ON CONFLICT DO NOTHING;

        SELECT p.text, coalesce(x.output, ''), coalesce(CAST(o.stop_reason AS text), 'failed'),
               coalesce(ledger.correct(n, o.answer), false), coalesce(o.generated_tokens, 0),
               coalesce(o.seconds, 0)
        FROM ledger.items i
        JOIN ledger.jobs j ON j.id = i.job_id
        JOIN ledger.prompts p ON p.id = j.prompt_id
        JOIN ledger.instances n ON n.id = i.instance_id
        LEFT JOIN ledger.outputs o ON o.job_id = i.job_id
        LEFT JOIN ledger.texts x ON x.job_id = i.job_id
        WHERE i.run_id = :run ORDER BY i.position
        """,
        baseline=baseline.id,
        run=carrier.id,
    )
    return [Finished(*row) for row in rows]
