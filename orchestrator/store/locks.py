"""The locks that a client may hold from one statement to the next. None of them stops workers.

| Lock | Held by | For |
|---|---|---|
| The schema's | `db upgrade` and `db restore` | Changing the tables |
| The catalogue's | Commands that add or remove questions, jobs or runs | As long as that takes |
| A run's | Whoever changes its state, its backlog or its frontier | The same |

Take them in that order. The scheduler's lock and a batch's are held only inside `Database.call`.
"""

import os
import socket
import time
from dataclasses import dataclass

import psycopg2
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from orchestrator.errors import Busy
from orchestrator.store.database import OVER_HTTP, Database, caller_of, run
from orchestrator.wording import duration

SCHEDULER = "SELECT FROM ledger.scheduler_lock FOR UPDATE"
_SCHEMA_LOCK = 0x1A9C71_02  # An advisory lock, because there may be no table yet.
# A process that sends nothing for this long loses its connection, and so its locks.
FROZEN_SECONDS = 120
# The same for a worker, which does nothing slow in the middle of a transaction.
WORKER_FROZEN_SECONDS = 10
_PROMPT_SECONDS = 2  # A holder that has taken longer than this is worth telling the user about.
_LABEL = "iapctl: "
DELIVERING = f"{_LABEL}storing results"
_CATALOGUE = "SELECT FROM ledger.catalogue_lock FOR NO KEY UPDATE"
# Postgres does not list who has locked a row. The holder shows itself by a table lock as well,
# in a mode that conflicts with nothing else here.
_SHOW = "LOCK TABLE ledger.catalogue_lock IN ROW EXCLUSIVE MODE"
_OF_CATALOGUE = f"""starts_with(application_name, '{_LABEL}') AND pid IN (
    SELECT pid FROM pg_locks
    WHERE relation = to_regclass('ledger.catalogue_lock') AND mode = 'RowExclusiveLock'
)"""
_END_FROZEN = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - make_interval(secs => :seconds)
"""


@dataclass(frozen=True)
class Holder:
    who: str
    seconds: float | None  # since its transaction began; None if it is another role's
    silent_seconds: float | None  # since it last sent a statement; None while Postgres runs one

    def __str__(self) -> str:
        began = f", which began {duration(self.seconds)} ago" if self.seconds else ""
        if (self.silent_seconds or 0) < _PROMPT_SECONDS:
            return f"another process ({self.who}){began}."
        return (
            f"another process ({self.who}){began} and has sent nothing for "
            f"{duration(self.silent_seconds)}. If it is suspended, resume it or end it. Otherwise "
            f"it loses the lock after {FROZEN_SECONDS} s of silence."
        )


def lock_schema(connection: Connection) -> None:
    _introduce(connection, "changing the schema", FROZEN_SECONDS)
    holders = f"pid IN (SELECT pid FROM pg_locks WHERE objid = {_SCHEMA_LOCK} AND granted)"
    _wait(connection, "The schema", f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})", holders)


def lock_catalogue(connection: Connection, doing: str = "writing") -> None:
    """`doing` is a word or two for those who have to wait, such as "submitting"."""
    _introduce(connection, doing, FROZEN_SECONDS)
    _wait(
        connection, "The catalogue of runs and questions", f"{_CATALOGUE}; {_SHOW}", _OF_CATALOGUE
    )


def try_lock_catalogue(connection: Connection, doing: str = "writing") -> bool:
    """Take the catalogue's lock only if nobody has it."""
    _introduce(connection, doing, FROZEN_SECONDS)
    return _attempt(connection, f"{_CATALOGUE} NOWAIT; {_SHOW}") is not None


def lock_to_remove_jobs(connection: Connection) -> None:
    """Hold the catalogue's lock. This also shuts out those who `keep_jobs`."""
    statement = "SELECT FROM ledger.catalogue_lock FOR UPDATE"
    _wait(connection, "The catalogue of runs and questions", statement, _OF_CATALOGUE)


def keep_jobs(connection: Connection) -> bool:
    """Keep jobs from being removed, unless that is under way. Any number may hold this at once.

    It lets a live run gain jobs while a command holds the catalogue's lock. From here on the
    transaction raises `Busy`, and does not wait, if another is adding the same job.
    """
    _introduce(connection, "advancing", WORKER_FROZEN_SECONDS)
    query = """
        SET LOCAL lock_timeout = '200ms';
        SELECT FROM ledger.catalogue_lock FOR KEY SHARE SKIP LOCKED
    """
    return run(connection, query).first() is not None


def lock_run(connection: Connection, run_id: int) -> bool:
    """Returns whether the run still exists."""
    run(connection, f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_SECONDS}s'")
    row = f"FROM ledger.runs WHERE id = {run_id:d}"
    holders = f"backend_xid = (SELECT xmax {row})"
    return bool(_wait(connection, "The run", f"SELECT {row} FOR NO KEY UPDATE", holders))


def try_lock_run(connection: Connection, name: str) -> bool:
    """Take a run's lock only if nobody has it."""
    query = f"""
        SET LOCAL idle_in_transaction_session_timeout = '{WORKER_FROZEN_SECONDS}s';
        SELECT FROM ledger.runs WHERE name = :name FOR NO KEY UPDATE SKIP LOCKED
    """
    return run(connection, query, name=name).first() is not None


def catalogue_holder(connection: Connection) -> Holder | None:
    return _holder(connection, _OF_CATALOGUE)


def end_frozen_copies(database: Database) -> None:
    """No timeout of Postgres's reaches a worker that froze inside a COPY. Whoever waits ends it."""
    query = f"{_END_FROZEN} AND application_name = '{DELIVERING}'"
    database.call(query, seconds=WORKER_FROZEN_SECONDS)


def _introduce(connection: Connection, doing: str, frozen_seconds: int) -> None:
    """Say who this is, for those who wait. Postgres keeps the first 63 characters."""
    user, host = caller_of(connection).user, socket.gethostname()
    query = f"""
        SET LOCAL idle_in_transaction_session_timeout = '{frozen_seconds}s'; SET LOCAL jit = off;
        SELECT set_config('application_name', :label, true)
    """
    run(connection, query, label=f"{_LABEL}{user[:16]} {doing}, pid {os.getpid()} on {host}")


def _wait(connection: Connection, what: str, statement: str, holders: str) -> int:
    """Run a statement that takes a lock. `holders` finds those who have it in pg_stat_activity."""
    started, told = time.monotonic(), False
    while (rows := _attempt(connection, statement)) is None:
        run(connection, "SELECT pg_stat_clear_snapshot()")
        run(connection, f"{_END_FROZEN} AND {holders}", seconds=FROZEN_SECONDS)
        holder = _holder(connection, holders)
        known = holder.seconds if holder else None
        if (time.monotonic() - started if known is None else known) < _PROMPT_SECONDS:
            continue  # Many quick writers are taking turns.
        held = f"{what} is locked by {holder or 'another process.'}"
        if OVER_HTTP.get():
            raise Busy(f"{held} Nothing was changed. Send the request again later.")
        if not told:
            caller_of(connection).notify(f"{held} Waiting for it.")
        told = True
    return rows


def _attempt(connection: Connection, statement: str) -> int | None:
    """How many rows the statement gave, or None if its lock could not be had soon."""
    try:
        with connection.begin_nested():
            rows = run(connection, f"SET LOCAL lock_timeout = '500ms'; {statement}").rowcount
            run(connection, "SET LOCAL lock_timeout TO DEFAULT")
    except DBAPIError as error:
        if isinstance(error.orig, psycopg2.errors.LockNotAvailable):
            return None
        raise
    return rows


def _holder(connection: Connection, holders: str) -> Holder | None:
    query = f"""
        SELECT application_name, pid, date_part('epoch', clock_timestamp() - xact_start),
               CASE WHEN wait_event_type = 'Client'
                    THEN date_part('epoch', clock_timestamp() - state_change) END
        FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND {holders}
        ORDER BY xact_start LIMIT 1
    """
    row = run(connection, query).first()
    if row is None:
        return None
    label, pid, seconds, silent = row
    is_ours = label.startswith(_LABEL)
    return Holder(
        label.removeprefix(_LABEL) if is_ours else f"Postgres's pid {pid}", seconds, silent
    )
