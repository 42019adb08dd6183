"""Who did what to a run, and when."""

import socket
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection

from orchestrator.store.database import OVER_HTTP, caller_of, insert, storable
from orchestrator.store.database import run as execute
from orchestrator.store.runs import Run

Action = Literal[
    "submitted",
    "resubmitted",
    "imported",
    "rescored",
    "paused",
    "cancelled",
    "resumed",
    "retried",
    "measured",
    "prioritised",
    "stopped",
    "deleted",
]


@dataclass(frozen=True)
class Event:
    """The comments on the view `run_history` describe the fields."""

    at: datetime
    actor: str
    action: Action
    detail: str | None
    host: str
    over_http: bool


def record(
    connection: Connection,
    run: Run,
    action: Action,
    detail: str | None = None,
    actor: str | None = None,
) -> None:
    """Call this in the transaction that makes the change. By default the actor is the caller."""
    row = {"run_id": run.id, "run": run.name, "owner": run.owner, "action": action}
    who = {"actor": storable(actor or caller_of(connection).user), "host": socket.gethostname()}
    how = {"detail": detail and storable(detail), "over_http": OVER_HTTP.get()}
    insert(connection, "history", [row | who | how])


def events_of(connection: Connection, run: Run) -> list[Event]:
    """The oldest comes first."""
    query = """
        SELECT at, actor, action, detail, host, over_http FROM ledger.history
        WHERE run_id = :run ORDER BY id
    """
    return [Event(*row) for row in execute(connection, query, run=run.id)]
