"""The servers that a command works with: the lab's, or this machine's private ones."""

import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.errors import IapError
from orchestrator.local import PrivateStack
from orchestrator.plugins import load_plugins
from orchestrator.settings import Settings
from orchestrator.store import libpq, schema
from orchestrator.store.database import Caller, Database
from orchestrator.urls import checked_broker_url, checked_database_url

if TYPE_CHECKING:
    from orchestrator.dispatch.broker import Broker


class Lab:
    """Nothing is started or connected to until it is used. `notify` gets lines of progress."""

    def __init__(self, settings: Settings, notify: Callable[[str], None]) -> None:
        if settings.broker_url and not settings.database_url:
            raise IapError(
                "IAP_BROKER_URL is set and IAP_DATABASE_URL is not. Set both to use the lab's "
                "servers, or neither to use private ones."
            )
        load_plugins(settings.plugins)
        self.settings = settings
        self.notify = notify
        self.private = None if settings.database_url else PrivateStack(settings, notify)

    @property
    def database_url(self) -> str:
        if self.private:
            return self.private.database_url
        return checked_database_url(str(self.settings.database_url))

    @property
    def broker_url(self) -> str:
        if self.private:
            return self.private.broker_url
        if self.settings.broker_url:
            return checked_broker_url(self.settings.broker_url)
        raise IapError(
            "IAP_DATABASE_URL is set and IAP_BROKER_URL is not. Reading results needs no Redis, "
            "but this command does: set IAP_BROKER_URL too."
        )

    @cached_property
    def unchecked_database(self) -> Database:
        """The database, whatever its schema."""
        if self.private:
            self.private.start_servers()
        database = Database(self.database_url, Caller(self.settings.user, self.notify))
        libpq.connection_string(database.url)  # Refuses an unknown option.
        return database

    @cached_property
    def database(self) -> Database:
        database = self.unchecked_database
        with database.snapshot() as connection:
            revision = schema.revision(connection)
        if revision is None and self.private:
            _, revision = schema.upgrade(database)
        schema.check(revision)
        return database

    @cached_property
    def broker(self) -> "Broker":
        # Imported late: Celery is slow to import, and reading results does without it.
        from orchestrator.dispatch.broker import Broker

        if self.private:
            self.private.start_servers()
        return Broker(self.broker_url)

    def postgres_program(self, name: str) -> Path:
        """Such as `pg_dump`."""
        if self.private:
            return self.private.program(name)
        if found := shutil.which(name, path=self.settings.server_bin) or shutil.which(name):
            return Path(found)
        raise IapError(
            f"There is no {name} on PATH. Install Postgres's client programs, of the server's "
            "major version, or set IAP_SERVER_BIN to their folder."
        )

    def start_private_parts(self, unless_down: bool = False) -> None:
        """Start whichever private part is not running. A lab's servers are not ours to start.

        A command that is only waiting passes `unless_down`, so as not to undo `iapctl down`.
        """
        if self.private:
            self.private.start_servers(unless_down)
            _ = self.database  # The worker needs the schema.
            self.private.start_worker(unless_down)
