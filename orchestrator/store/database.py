"""Connections and transactions, and what their failures mean to a user."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import psycopg2
from sqlalchemy import Connection, CursorResult, Row, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from orchestrator.errors import Busy, IapError, Unreachable
from orchestrator.prompts.texts import UNSTORABLE
from orchestrator.urls import masked

# The HTTP service sets this for each request. Such a caller is refused, and not kept waiting.
OVER_HTTP = ContextVar("OVER_HTTP", default=False)
READ_ONLY = (
    "is read-only, so nothing can be stored. After a failover, promote it or point "
    "IAP_DATABASE_URL at the primary server. Otherwise turn default_transaction_read_only off."
)
_LOST = (
    psycopg2.OperationalError,
    psycopg2.InterfaceError,
    psycopg2.errors.IdleInTransactionSessionTimeout,
)
# One for each thread of the HTTP service, so that requests that wait leave some for the others.
_MOST_CONNECTIONS = 40
_KEPT_CONNECTIONS = 3  # while they are idle. A worker has two processes, and so keeps six.
# The ledger's functions look up a few rows by their keys, in tables whose sizes change quickly.
# These settings keep their cached plans to the indexes, whatever the planner believes of the sizes.
BY_INDEX = """
    SET LOCAL jit = off; SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
"""
# If a crash undoes one of these statements, it is simply made again, so none waits for the disk.
_BRIEF = f"{BY_INDEX} SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '5s';"
_CONNECTION = {
    "application_name": "iapctl",
    "client_encoding": "utf8",
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 40_000,
}


@dataclass(frozen=True)
class Caller:
    """On whose behalf a process uses the database. `notify` gets a line if it has to wait."""

    user: str = "unknown"
    notify: Callable[[str], None] = lambda line: None


class Database:
    def __init__(self, url: str, caller: Caller | None = None) -> None:
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            parsed = None
        # After an @ that was not encoded, errors would quote the rest of the password as the host.
        if (
            parsed is None
            or parsed.get_backend_name() not in ("postgresql", "postgres")
            or "@" in f"{parsed.host}{parsed.database}"
        ):
            raise IapError(
                "IAP_DATABASE_URL is not a Postgres URL. Write it as "
                "postgresql://USER:PASSWORD@HOST:5432/DATABASE, with special characters %-encoded."
            )
        self.url = url
        self._engine = create_engine(
            parsed.set(drivername="postgresql+psycopg2"),
            connect_args={name: v for name, v in _CONNECTION.items() if name not in parsed.query},
            pool_pre_ping=True,
            pool_size=_KEPT_CONNECTIONS,
            max_overflow=_MOST_CONNECTIONS - _KEPT_CONNECTIONS,
            pool_use_lifo=True,
            hide_parameters=True,
            execution_options={"caller": caller or Caller()},
        )

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._explaining(), self._engine.begin() as connection:
            yield connection

    def call(self, sql: str, /, **parameters: Any) -> Sequence[Row[*tuple[Any, ...]]]:
        """Run a few quick statements and commit them, all in one message to the server.

        Their locks are gone before the reply is sent, so a slow or frozen caller holds up nobody.
        Workers and the scheduler change the ledger in this way. It returns the last one's rows.
        """
        with self._explaining(), self._engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            result = run(connection, _BRIEF + sql, **parameters)
            return result.all() if result.returns_rows else []

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """A read-only transaction whose queries all see the same moment."""
        with self.transaction() as connection:
            run(connection, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            # Compiling a query takes longer than any of ours takes to run.
            run(connection, "SET LOCAL jit = off")
            yield connection

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        postgres = f"Postgres at {masked(self.url)}"
        try:
            yield
        except PoolTimeout as error:
            raise Busy(f"Every connection to {postgres} is in use. Try again shortly.") from error
        except (DBAPIError, psycopg2.Error) as error:
            cause = cause_of(error)
            said = (str(cause).strip().splitlines() or [type(cause).__name__])[0]
            if isinstance(cause, psycopg2.errors.InsufficientPrivilege):
                raise IapError(
                    f"Postgres refused: {said}. Use a role that may, in IAP_DATABASE_URL."
                ) from error
            if isinstance(cause, psycopg2.errors.LockNotAvailable):
                raise Busy(f"Another process holds a lock in {postgres}: {said}.") from error
            if isinstance(cause, psycopg2.errors.DiskFull):
                raise Unreachable(
                    f"The disk of {postgres} is full, so nothing can be stored: {said}. Make room "
                    "on that disk."
                ) from error
            if isinstance(cause, psycopg2.errors.ReadOnlySqlTransaction):
                self.close()  # After a failover, new connections may reach the new primary server.
                raise Unreachable(f"{postgres} {READ_ONLY}") from error
            if isinstance(cause, _LOST) or getattr(error, "connection_invalidated", False):
                raise Unreachable(
                    f"Cannot use {postgres}: {said}. Check that it is running and that "
                    "IAP_DATABASE_URL is right; `iapctl doctor` tests both."
                ) from error
            raise


def cause_of(error: BaseException) -> BaseException | None:
    """The driver's own error, which SQLAlchemy may have wrapped."""
    return error.orig if isinstance(error, DBAPIError) else error


def caller_of(connection: Connection) -> Caller:
    caller: Caller = connection.get_execution_options()["caller"]
    return caller


def run(connection: Connection, sql: str, /, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
    return connection.execute(text(sql), parameters)


def driver_cursor(connection: Connection) -> Any:
    """psycopg2's own, for COPY and for streaming."""
    return connection.connection.cursor()


def insert(
    connection: Connection,
    table: str,
    rows: Sequence[Mapping[str, Any]],
    unless_there: bool = False,
) -> int:
    """Add rows with the same columns, and count them. As one JSON value, thousands go quickly."""
    if not rows:
        return 0
    columns = ", ".join(rows[0])
    query = f"""
        INSERT INTO ledger.{table} ({columns})
        SELECT {columns} FROM json_populate_recordset(NULL::ledger.{table}, :rows)
        {"ON CONFLICT DO NOTHING" if unless_there else ""}
    """
    return run(connection, query, rows=json.dumps(rows, allow_nan=False)).rowcount


def array_literal(values: Iterable[object]) -> str:
    """Of numbers or hexadecimal text. Postgres parses this far faster than the driver's ARRAY[]."""
    return "{" + ",".join(map(str, values)) + "}"


def storable(value: str) -> str:
    """Postgres can hold neither NUL nor half a surrogate pair. The length stays the same."""
    return UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", value)
