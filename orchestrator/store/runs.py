"""Runs: creating them, finding them, and changing their state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection

from orchestrator.candidates import Candidate, list_candidates
from orchestrator.errors import NotFound
from orchestrator.models import Model
from orchestrator.store.database import insert, storable
from orchestrator.store.database import run as execute
from orchestrator.store.locks import lock_run
from orchestrator.wording import near_match

RunState = Literal["active", "paused", "cancelled"]
# The last two are carriers: runs by which iapctl's own work travels through the queue.
RunKind = Literal["task", "ask", "search", "token_map"]


@dataclass(frozen=True)
class Run:
    id: int
    name: str
    owner: str
    state: RunState
    priority: int
    task: str | None
    split: str | None
    task_version: str | None
    model_id: int
    model: Model
    prompt_ids: tuple[int, ...]
    settings: dict[str, Any]  # from `JobSettings.stored`
    seed: int
    instances: int
    items: int
    growing: bool  # a live run that may yet gain items
    created_at: datetime
    kind: RunKind = "task"
    parent: str | None = None  # what a carrier works for: a baseline's name, or a job's id
    samples: int = 1  # of each prompt
    measures: Mapping[str, int] = field(default_factory=dict)  # each one's version
    error: str | None = None  # why its strategy failed
    listed: str | None = None  # a hash of its questions' ids, if a user named them
    # A user's own scores. Each one's id, by its name; replacing a score gives it a new id.
    scores: Mapping[str, int] = field(default_factory=dict)
    # These describe its place in the queue, and are no part of what the run is.
    needs_server: bool = field(default=False, compare=False)  # to write its next job
    waiting_seconds: float = field(default=0, compare=False)  # since it last gained work
    on_hold: bool = field(default=False, compare=False)  # It is paused only until its turn.

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        return list_candidates(self.prompt_ids, self.samples)


@dataclass(frozen=True)
class NewRun:
    name: str
    owner: str
    kind: RunKind
    model_id: int
    prompt_ids: Sequence[int]
    instances: int
    parent: str | None = None
    task_id: int | None = None
    priority: int | None = None  # None is the default priority, 0.
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    samples: int = 1
    measures: Mapping[str, int] = field(default_factory=dict)
    listed: str | None = None


def carrier_name(kind: RunKind, parent: str) -> str:
    """No user's run has a tilde in its name, so this one is free."""
    return f"{kind.replace('_', '-')}~{parent}"


def find_carrier(connection: Connection, kind: RunKind, parent: str) -> Run | None:
    found = _runs(connection, "(r.kind, r.parent) = (:kind, :parent)", kind=kind, parent=parent)
    return next(iter(found), None)


def list_runs(connection: Connection, name: str | None = None) -> list[Run]:
    """Newest first."""
    return _runs(connection, ":name IS NULL OR r.name = :name", name=name and storable(name))


def list_active(connection: Connection) -> list[Run]:
    """Those that have, or may yet gain, jobs for workers. The newest comes first."""
    return _runs(connection, f"r.state = 'active' AND {has_work('r')}")


def has_work(alias: str) -> str:
    """An SQL condition: the run of this alias has unfinished jobs, or may yet gain some."""
    return f"({alias}.growing OR EXISTS (SELECT FROM ledger.backlog WHERE run_id = {alias}.id))"


def _runs(connection: Connection, condition: str, **values: object) -> list[Run]:
    rows = execute(
        connection,
        f"""
        SELECT r.id, r.name, r.owner, r.state, r.priority, t.name AS task, t.split,
               t.version AS task_version, r.model_id, to_jsonb(m) - 'id' AS model, r.prompt_ids,
               r.settings, r.seed, r.instances, r.items, r.growing, r.created_at, r.kind,
               r.parent, r.samples, r.measures, r.error, r.listed, r.needs_server,
               date_part('epoch', now() - r.waiting_since) AS waiting_seconds,
               r.waits_for IS NOT NULL AS on_hold,
               (SELECT coalesce(jsonb_object_agg(s.name, s.id), '{{}}') FROM ledger.scores s
                WHERE s.run_id = r.id) AS scores
        FROM ledger.runs r
        JOIN ledger.models m ON m.id = r.model_id
        LEFT JOIN ledger.tasks t ON t.id = r.task_id
        WHERE {condition} ORDER BY r.id DESC
        """,
        **values,
    ).mappings()
    return [
        Run(**{**row, "model": Model(**row["model"]), "prompt_ids": tuple(row["prompt_ids"])})
        for row in rows
    ]


def get_run(connection: Connection, name: str) -> Run:
    if found := list_runs(connection, name):
        return found[0]
    query = "SELECT FROM ledger.baselines WHERE name = :name"
    if execute(connection, query, name=storable(name)).first() is not None:
        raise NotFound(
            f"Baseline {name!r} has no run until its search ends. `iapctl baseline show {name}` "
            f"shows how far it is, and its present jobs are the run {carrier_name('search', name)}."
        )
    guess = near_match(name, execute(connection, "SELECT name FROM ledger.runs").scalars())
    raise NotFound(f"There is no run named {name!r}.{guess} `iapctl status` lists the runs.")


def unused_name(connection: Connection, stem: str) -> str:
    """`stem-1`, `stem-2` and so on. Hold the catalogue's lock."""
    query = """
        SELECT coalesce(max(CAST(substr(name, length(:stem) + 1) AS numeric)), 0) + 1
        FROM (SELECT name FROM ledger.runs UNION ALL SELECT name FROM ledger.baselines) AS taken
        WHERE starts_with(name, :stem) AND substr(name, length(:stem) + 1) ~ '^[0-9]+$'
    """
    return f"{stem}-{execute(connection, query, stem=f'{stem}-').scalar_one()}"


def create_run(connection: Connection, new: NewRun) -> Run:
    # Somebody is waiting for these, so they go ahead of every share.
    urgent = new.kind in ("ask", "token_map")
    insert(connection, "runs", [vars(new) | {"urgent": urgent, "priority": new.priority or 0}])
    return get_run(connection, new.name)


def get_locked(connection: Connection, name: str) -> Run:
    """The run as it is once nobody else can change it."""
    while not lock_run(connection, get_run(connection, name).id):
        pass  # It was deleted meanwhile, though another run may have taken its name.
    return get_run(connection, name)


def set_state(connection: Connection, run: Run, state: RunState, error: str | None = None) -> None:
    """The next sweep stops the jobs in progress that no active run needs."""
    query = """
        UPDATE ledger.runs
        SET state = :state, error = :error,
            waiting_since = CASE WHEN state = :state THEN waiting_since ELSE clock_timestamp() END
        WHERE id = :run
    """
    execute(connection, query, run=run.id, state=state, error=error and storable(error))


def set_priority(connection: Connection, run: Run, priority: int) -> None:
    query = "UPDATE ledger.runs SET priority = :priority WHERE id = :run"
    execute(connection, query, run=run.id, priority=priority)


def delete_run(connection: Connection, run: Run) -> None:
    """Hold the catalogue's lock. Workers need none of the rows that this locks."""
    lock_run(connection, run.id)
    query = """
        DELETE FROM ledger.backlog WHERE run_id = :run;
        DELETE FROM ledger.runs WHERE id = :run
    """
    execute(connection, query, run=run.id)
