"""The register of workers. A worker writes only its own rows, and never waits for a client."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlalchemy import Connection

from orchestrator.store.database import Database, run, storable

_LONG_GONE = """
    ledger.workers w WHERE alive_until < now() - interval '1 hour'
    AND NOT EXISTS (SELECT FROM ledger.batches WHERE worker_id = w.id)
"""


@dataclass(frozen=True)
class Identity:
    id: str
    host: str
    pid: int  # of the Celery parent
    serves: list[str] | None  # names of models; None for any
    server: str | None = None  # the address of its generation server


@dataclass(frozen=True)
class Condition:
    """What a worker says of itself."""

    device: str | None = None
    model_id: int | None = None
    capacity: int = 1
    activity: str | None = None  # what keeps it from taking jobs
    progress: float | None = None
    notice: str | None = None
    jobs_per_second: float = 0.0
    second_try: bool = False  # An earlier process died while loading this model.
    kernels: list[str] = field(default_factory=list)  # the fast ones that it uses
    server_requests: int = 0  # how many keep its generation server busy
    trouble: str | None = None  # why it cannot store its results, or cannot get jobs
    quiet_seconds: float = 0.0  # since it last did a step of work, or was loading
    unstored_seconds: float = 0.0  # for how long it has held jobs without storing a result
    partial_jobs: float | None = None  # the work done on those jobs, in average jobs, if known


@dataclass(frozen=True)
class ServerTrouble:
    """Why a worker takes no jobs of one model that its generation server would write."""

    reason: str
    passing: bool  # it may end with nobody's help


@dataclass(frozen=True)
class Worker:
    id: str
    host: str
    pid: int
    serves: list[str] | None
    device: str | None
    model_id: int | None
    model: str | None
    dtype: str | None
    activity: str | None
    progress: float | None
    notice: str | None
    jobs: int
    jobs_per_second: float
    heartbeat_seconds: float  # since the last one
    deaf_seconds: float  # for how long it has been missing its messages
    refusals: dict[int, str]  # by the model's id
    kernels: list[str] = field(default_factory=list)
    server: str | None = None
    server_troubles: dict[int, ServerTrouble] = field(default_factory=dict)  # by the model's id
    trouble: str | None = None  # These four are as in `Condition`.
    quiet_seconds: float = 0.0
    unstored_seconds: float = 0.0
    partial_jobs: float | None = None
    crashes: int = 0  # how often it has lost its jobs lately, without finishing any in between
    first_crash_seconds: float | None = None  # since the first of those times
    last_crash_seconds: float | None = None


def heartbeat(database: Database, identity: Identity, seconds: float) -> None:
    """Register the worker, or keep it alive for `seconds` more."""
    database.call(
        """
        INSERT INTO ledger.workers (id, host, pid, serves, server, alive_until)
        VALUES (:id, :host, :pid, :serves, :server,
                clock_timestamp() + make_interval(secs => :seconds))
        ON CONFLICT (id) DO UPDATE SET heartbeat_at = now(), alive_until = excluded.alive_until
        """,
        **asdict(identity),
        seconds=seconds,
    )


def report(database: Database, worker_id: str, condition: Condition) -> None:
    database.call(
        """
        UPDATE ledger.workers
        SET model_since = CASE WHEN model_id = :model_id THEN model_since ELSE now() END,
            missed_at = CASE WHEN :activity IS NULL THEN missed_at END,
            device = coalesce(:device, device), model_id = :model_id, capacity = :capacity,
            activity = :activity, progress = :progress, notice = :notice,
            jobs_per_second = :jobs_per_second, second_try = :second_try, kernels = :kernels,
            server_requests = :server_requests, trouble = :trouble, reported_at = now(),
            progress_at = now() - make_interval(secs => :quiet_seconds),
            stored_at = now() - make_interval(secs => :unstored_seconds),
            partial_jobs = :partial_jobs
        WHERE id = :id
        """,
        **{name: storable(v) if isinstance(v, str) else v for name, v in vars(condition).items()},
        id=worker_id,
    )


def refuse(database: Database, worker_id: str, model_id: int, reason: str | ServerTrouble) -> None:
    """Take no jobs of a model for a while or, for a server's trouble, none that it would write."""
    trouble = reason if isinstance(reason, ServerTrouble) else ServerTrouble(reason, False)
    database.call(
        """
        INSERT INTO ledger.refusals (worker_id, model_id, of_server, reason, passing)
        SELECT id, :model, :of_server, :reason, :passing FROM ledger.workers WHERE id = :id
        ON CONFLICT (worker_id, model_id, of_server)
        DO UPDATE SET reason = :reason, passing = :passing, refused_at = now()
        """,
        id=worker_id,
        model=model_id,
        of_server=trouble is reason,
        reason=storable(trouble.reason),
        passing=trouble.passing,
    )


def end_server_trouble(database: Database, worker_id: str, model_id: int | None) -> None:
    query = "DELETE FROM ledger.refusals WHERE worker_id = :id AND model_id = :model AND of_server"
    database.call(query, id=worker_id, model=model_id)


def forget_refusals(database: Database, model_id: int) -> None:
    """Let every worker try the model again."""
    database.call("DELETE FROM ledger.refusals WHERE model_id = :model", model=model_id)


def last_report(database: Database, worker_id: str) -> Condition:
    query = "SELECT model_id, activity, second_try FROM ledger.workers WHERE id = :id"
    rows = database.call(query, id=worker_id)
    return Condition(**rows[0]._asdict()) if rows else Condition()


def remove(database: Database, worker_id: str) -> None:
    """A worker leaves in good order, and gives back what it holds."""
    # The row outlasts any message that is still on its way, so that its queue is deleted too.
    query = "UPDATE ledger.workers SET alive_until = now() - interval '1 minute' WHERE id = :id"
    database.call(query, id=worker_id)
    query = "SELECT ledger.release(ARRAY(SELECT token FROM ledger.batches WHERE worker_id = :id))"
    database.call(query, id=worker_id)


def long_gone(database: Database) -> list[str]:
    return [row[0] for row in database.call(f"SELECT id::text FROM {_LONG_GONE}")]


def forget(database: Database, worker_ids: list[str]) -> None:
    database.call(f"DELETE FROM {_LONG_GONE} AND id::text = ANY (:ids)", ids=worker_ids)


def live_workers(connection: Connection) -> list[Worker]:
    rows = run(
        connection,
        """
        SELECT w.id::text, host, pid, serves, device, model_id, m.name, m.dtype, activity, progress,
               notice,
               (SELECT coalesce(sum(held), 0) FROM ledger.batches
                WHERE worker_id = w.id AND claimed),
               jobs_per_second, greatest(0, date_part('epoch', now() - heartbeat_at)),
               coalesce(date_part('epoch', now() - missed_at), 0),
               (SELECT json_object_agg(model_id, reason) FROM ledger.refusals
                WHERE worker_id = w.id AND NOT of_server),
               kernels, server,
               (SELECT json_object_agg(model_id, json_build_array(reason, passing))
                FROM ledger.refusals WHERE worker_id = w.id AND of_server),
               trouble, greatest(0, date_part('epoch', now() - progress_at)),
               greatest(0, date_part('epoch', now() - stored_at)), partial_jobs,
               CASE WHEN last_crash_at > now() - interval '10 min' THEN crashes ELSE 0 END,
               date_part('epoch', now() - first_crash_at), date_part('epoch', now() - last_crash_at)
        FROM ledger.workers w LEFT JOIN ledger.models m ON m.id = w.model_id
        WHERE alive_until > now()
        ORDER BY host, started_at
        """,
    )
    found = []
    for row in rows:
        worker = Worker(*row)
        troubles: Any = worker.server_troubles or {}
        # JSON's keys are text.
        refusals = {int(model): why for model, why in (worker.refusals or {}).items()}
        troubles = {int(model): ServerTrouble(*why) for model, why in troubles.items()}
        found.append(replace(worker, refusals=refusals, server_troubles=troubles))
    return found
