"""The private Postgres, Redis and worker of one IAP_HOME, managed together."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import IapError, Stopped
from orchestrator.local import logs
from orchestrator.local.broker import Redis
from orchestrator.local.daemon import Daemon
from orchestrator.local.environment import with_absolute_paths
from orchestrator.local.home import Home
from orchestrator.local.postgres import Postgres
from orchestrator.local.programs import Programs
from orchestrator.settings import Settings

# -P keeps the working folder, which is the home, off the import path.
WORKER_COMMAND = [sys.executable, "-P", "-m", "workers"]
WORKER_GRACE_SECONDS = 20.0


@dataclass(frozen=True)
class Part:
    """`name` is postgres, redis or worker; `pid` is None unless it is running."""

    name: str
    pid: int | None
    log: Path


class PrivateStack:
    """`notify` gets one line for each slow step, and none when there is nothing to do."""

    def __init__(self, settings: Settings, notify: Callable[[str], None]) -> None:
        self._settings = settings
        self._notify = notify
        self._home = Home(settings.home)
        programs = Programs(settings, notify)
        self._postgres = Postgres(self._home, programs)
        self._redis = Redis(self._home, programs)
        self._worker = Daemon("worker", self._home, WORKER_GRACE_SECONDS)
        # The others may write for months between one command and the next.
        self._rotator = Daemon("rotator", self._home, grace_seconds=1)
        self._may_restart = True
        self._down = self._home.run / "down"  # It exists from `stop` until the next start.

    @property
    def database_url(self) -> str:
        return self._postgres.url

    @property
    def broker_url(self) -> str:
        return self._redis.url

    def parts(self) -> list[Part]:
        daemons = (self._postgres, self._redis, self._worker)
        return [Part(daemon.name, daemon.pid(), daemon.log) for daemon in daemons]

    def program(self, name: str) -> Path:
        """A Postgres program, such as `pg_dump`, of the private database's version."""
        with self._explaining_failure():
            return self._postgres.program(name)

    def check_not_down(self) -> None:
        if self._down.exists():
            raise Stopped(
                "The private servers were stopped with `iapctl down`. Results and queued jobs are "
                "kept, and `iapctl up` carries on with them."
            )

    def start_servers(self, unless_down: bool = False) -> None:
        """Install and start whichever server is not running, and return when both answer."""
        is_up = self._postgres.is_ready() and self._redis.is_ready() and self._rotator.pid()
        if is_up and not self._down.exists():
            return
        with self._exclusively():
            if unless_down:
                self.check_not_down()
            self._down.unlink(missing_ok=True)
            self._postgres.start()
            self._redis.start()
            self._start_rotator()

    def start_worker(self, unless_down: bool = False) -> None:
        """Start the worker unless it is running. It may not be ready on return.

        One that lacks this command's generation server or plugins is restarted. That happens only
        once, so that two commands with different ones do not take turns at it.
        """
        may_restart, self._may_restart = self._may_restart, False
        if self._worker.pid() and not (may_restart and self._lacking()):
            return
        # The worker leaves the caller's folder, which may be deleted long before the worker ends.
        environment = with_absolute_paths(os.environ) | {
            "IAP_DATABASE_URL": self.database_url,
            "IAP_BROKER_URL": self.broker_url,
            "IAP_HOME": str(self._settings.home),
            "IAP_CACHE_DIR": str(self._settings.cache_dir),
            "IAP_PLUGINS": os.pathsep.join(map(str, self._settings.plugins)),
            **self._server_variables(),
        }
        with self._exclusively():
            if unless_down:
                self.check_not_down()
            if may_restart and (lacking := self._lacking()) and self._worker.stop():
                self._notify(f"Stopped the worker, to give it this command's {lacking}.")
            if not self._worker.pid():
                self._notify("Starting the worker…")
                self._worker.spawn(WORKER_COMMAND, environment, cwd=self._home.path)

    def stop(self) -> list[str]:
        """Stop the worker, then Redis, then Postgres, and name those that were running."""
        with self._explaining_failure():
            if not self._home.run.exists():
                # A deleted home may have left its processes behind. Locking would re-create it.
                return self._stop_all()
        with self._exclusively():
            self._down.touch()
            return self._stop_all()

    def erase(self) -> None:
        """Stop everything and delete the database, wherever it is kept."""
        self.stop()
        with self._explaining_failure():
            self._postgres.cluster.erase()

    def _server_variables(self) -> dict[str, str]:
        names = [name for name in Settings.model_fields if name.startswith("generator_")]
        return {f"IAP_{name.upper()}": str(getattr(self._settings, name) or "") for name in names}

    def _lacking(self) -> str | None:
        """A command that names no server or plugin leaves the worker those that it has."""
        if not (self._settings.generator_url or self._settings.plugins):
            return None
        its = self._worker.environment()
        if self._settings.generator_url and not self._server_variables().items() <= its.items():
            return "generation server"
        loaded = its.get("IAP_PLUGINS", "").split(os.pathsep)
        return "plugins" if any(str(one) not in loaded for one in self._settings.plugins) else None

    def _stop_all(self) -> list[str]:
        daemons = (self._worker, self._redis, self._postgres)
        stopped = [daemon.name for daemon in daemons if daemon.stop()]
        self._rotator.stop()
        return stopped

    def _start_rotator(self) -> None:
        if not self._rotator.pid():
            command = [sys.executable, "-I", "-S", logs.__file__, str(self._home.logs)]
            self._rotator.spawn(command, os.environ, cwd="/")

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        # Imported late: it brings in asyncio, and most commands have nothing to start.
        from filelock import FileLock, Timeout

        with self._explaining_failure():
            self._home.create()
            lock = FileLock(self._home.run / "lock")
            try:
                held = lock.acquire(timeout=1)
            except Timeout:
                self._notify("Waiting for another command to start or stop the private servers…")
                held = lock.acquire()
            with held:
                self._postgres.refuse_if_running_elsewhere()
                yield

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise IapError(
                f"Could not manage the private servers of {self._home.path}: {error}. Check that "
                "IAP_HOME and IAP_CACHE_DIR name folders that you can write to, with free space."
            ) from error
