"""A lab on scratch servers, whose workers, service and commands are real processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from sqlalchemy import create_engine, make_url, text

from benchmarks import standin
from benchmarks.link import Link
from orchestrator.lab import Lab
from orchestrator.local import PrivateStack
from orchestrator.settings import Settings

Process = subprocess.Popen[bytes]
TASK = "sums"
# Any other setting of the caller's could point a process at a real lab or generation server.
_INHERITED = ("IAP_CACHE_DIR", "IAP_SERVER_BIN")


class Failure(Exception):
    """The benchmark cannot go on, or has found a fault in iapctl."""


class Rig:
    """Any thread may use it. Whatever is entered on `closing` ends before the servers do."""

    def __init__(self, folder: Path, stack: PrivateStack, behaviour: standin.Behaviour) -> None:
        self.folder, self.stack, self.closing = folder, stack, ExitStack()
        self.logs = folder / "logs"
        self.logs.mkdir()
        self.redis_socket = Path(stack.broker_url.partition("://")[2])
        own = {
            "home": folder / "home",
            "database_url": stack.database_url,
            "broker_url": stack.broker_url,
            "model": str(standin.save(folder / "model", behaviour)),
        }
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("IAP_") or name in _INHERITED
        } | {f"IAP_{name.upper()}": str(value) for name, value in own.items()}
        self.lab = Lab(Settings().model_copy(update=own), print)
        self._processes: set[Process] = set()
        # The benchmark watches through connections of its own, which iapctl's limits do not reach.
        self._url = make_url(stack.database_url)
        self._engine = create_engine(
            self._url.set(drivername="postgresql+psycopg2"),
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
            max_overflow=-1,
            connect_args={"application_name": "benchmark"},
        )

    def close(self) -> None:
        for process in list(self._processes):
            self.end(process)
        self.lab.unchecked_database.close()
        self._engine.dispose()

    def rows(self, query: str, **parameters: Any) -> list[Any]:
        with self._engine.connect() as connection:
            found = connection.execute(text(query), parameters)
            return list(found) if found.returns_rows else []

    def value(self, query: str, **parameters: Any) -> Any:
        return self.rows(query, **parameters)[0][0]

    def spawn(
        self, log: str, *arguments: object, settings: Mapping[str, str] | None = None
    ) -> Process:
        """Start `python -m ARGUMENTS` in a process group of its own."""
        command = [sys.executable, "-m", *map(str, arguments)]
        with (self.logs / f"{log}.log").open("ab") as file:
            process = subprocess.Popen(
                command,
                env=self.environment | dict(settings or {}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        self._processes.add(process)
        return process

    def end(self, process: Process) -> None:
        """Kill whatever is left of a process and its children."""
        if process in self._processes:
            self._processes.discard(process)
            signal_group(process, signal.SIGKILL)
        process.wait()

    def iapctl(self, *arguments: object) -> str:
        """Run a command that must succeed, and return its standard output."""
        command = [sys.executable, "-m", "cli", *map(str, arguments)]
        ran = subprocess.run(
            command, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if ran.returncode:
            raise Failure(f"`iapctl {' '.join(command[3:])}` failed: {ran.stderr}")
        return ran.stdout

    def worker(
        self, log: str, loader: str = standin.LOADER, settings: Mapping[str, str] | None = None
    ) -> Process:
        return self.spawn(log, "cli", "worker", "--loader", loader, settings=settings)

    def serve(self, patience: float) -> httpx2.Client:
        """Start `iapctl serve`. Its client gives up on a request after `patience` seconds."""
        self.spawn("serve", "cli", "serve", "--port", 0)
        log, address = self.logs / "serve.log", re.compile(r"http://127\.0\.0\.1:\d+(?=,)")
        await_that("`iapctl serve` starts", lambda: address.search(log.read_text()))
        [url] = address.findall(log.read_text())
        return self.closing.enter_context(
            httpx2.Client(base_url=url, timeout=patience, trust_env=False)
        )

    def add_task(self, questions: int) -> None:
        """Add the task `TASK`."""
        rows = (
            {"id": str(n), "kind": "number", "question": question(n), "answer": gold(n)}
            for n in range(questions)
        )
        file = self.folder / "task.jsonl"
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        self.iapctl("task", "add", TASK, file)

    def link(self, name: str, round_trip: float) -> tuple[Link, dict[str, str]]:
        """A slow link to both servers, and the settings that send a process through it."""
        link, near = self.closing.enter_context(Link(round_trip).running()), self.folder / name
        near.mkdir(mode=0o700)
        far, socket = str(self._url.query["host"]), f".s.PGSQL.{self._url.query['port']}"
        link.forward(near / socket, Path(far, socket))
        link.forward(near / "redis.sock", self.redis_socket)
        return link, {
            "IAP_DATABASE_URL": self.stack.database_url.replace(far, str(near)),
            "IAP_BROKER_URL": f"redis+socket://{near / 'redis.sock'}",
        }


@contextmanager
def scratch_rig(behaviour: standin.Behaviour, keep_logs: bool = False) -> Iterator[Rig]:
    """An empty lab that is erased afterwards. After an error its logs are kept."""
    folder = Path(tempfile.mkdtemp(prefix="iap-", dir="/tmp")).resolve()
    folder.chmod(0o755)  # Postgres may run under another account.
    stack = PrivateStack(Settings(home=folder / "home"), lambda line: None)
    try:
        stack.start_servers()
        rig = Rig(folder, stack, behaviour)
        with rig.closing:
            try:
                rig.iapctl("db", "upgrade")
                yield rig
            finally:
                rig.close()
    except BaseException:
        keep_logs = True
        raise
    finally:
        stack.erase()
        if keep_logs:
            print(f"The logs are in {folder}/logs, and the servers' in {folder}/home/logs.")
        else:
            shutil.rmtree(folder)


def question(number: int) -> str:
    return f"What is the last digit of {10 * number + int(gold(number))}?"


def gold(number: int) -> str:
    """One of the three answers that the stand-in gives."""
    return "237"[number % 3]


def signal_group(process: Process, number: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def holds_within(seconds: float, condition: Callable[[], object], pause: float = 0.1) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def await_that(what: str, condition: Callable[[], object], seconds: float = 120) -> None:
    if not holds_within(seconds, condition):
        raise Failure(f"The benchmark gave up after waiting {seconds:g} s until {what}.")


def run_main(main: Callable[[], None]) -> None:
    """SIGTERM cleans up as Ctrl-C does, and a failure is a message."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except Failure as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit(130)
