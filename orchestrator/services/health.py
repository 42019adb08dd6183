"""Starting the servers, and checking that they, the schema and the workers are in order."""

import shutil
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from orchestrator.dispatch.stalls import Problem
from orchestrator.dispatch.status import Status, read_status
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.local.daemon import has_ended
from orchestrator.local.hardware import gpu_problem
from orchestrator.store.workers import Worker, live_workers
from orchestrator.urls import masked

_LEAST_FREE_BYTES = 1e9  # Postgres may write this much WAL between checkpoints.
_START_SECONDS = 60


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class Health:
    private: bool
    database_url: str | None  # None if it is missing or malformed
    broker_url: str | None
    checks: list[Check]
    workers: list[Worker]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)


def bring_up(lab: Lab) -> None:
    """Start the private parts, and wait for their worker. A lab's own servers need only answer."""
    lab.start_private_parts()
    _ = lab.database
    lab.broker.check()
    deadline = time.monotonic() + _START_SECONDS
    while lab.private:
        worker = next(part for part in lab.private.parts() if part.name == "worker")
        with lab.database.snapshot() as connection:
            if any(live.pid == worker.pid for live in live_workers(connection)):
                return
        if worker.pid is None or time.monotonic() > deadline:
            raise IapError(f"The private worker did not start. Its log is {worker.log}.")
        time.sleep(0.1)


def assess(lab: Lab, run: str | None = None, only_active: bool = False) -> Status:
    """The lab's state, with all its problems. Everything that shows the lab's health asks this."""
    status = read_status(lab.database, run, only_active)
    return replace(status, problems=status.problems + _full_disk(lab))


def examine(lab: Lab, local_worker: bool = False) -> Health:
    """Check this machine's own way to the servers, and then `assess` the lab. Nothing is started.

    With `local_worker`, the only question about the lab is whether this host has a live worker.
    """
    health = Health(
        private=lab.private is not None,
        database_url=_shown(lambda: lab.database_url),
        broker_url=_shown(lambda: lab.broker_url),
        checks=[],
        workers=[],
    )
    parts = lab.private.parts() if lab.private else []
    stopped = [
        Check(part.name, False, f"Not running. `iapctl up` starts it; its log is {part.log}.")
        for part in parts
        if part.pid is None
    ]
    # A submitter's own cards do not matter to a lab.
    problem = gpu_problem() if lab.private or local_worker else None
    cards = [Check("gpu", False, problem)] if problem else []
    if any(check.name != "worker" for check in stopped):
        return replace(health, checks=stopped + _failed(_full_disk(lab)) + cards)

    checks = [
        _attempt("postgres", lambda: lab.database, str(health.database_url)),
        _attempt("redis", lambda: lab.broker.check(), str(health.broker_url)),
        *cards,
    ]
    if not checks[0].ok:
        return replace(health, checks=checks + _failed(_full_disk(lab)))
    status = assess(lab, only_active=True)
    live = [worker for worker in status.workers if not _has_died_here(worker)]
    if local_worker:
        here = sum(worker.host == socket.gethostname() for worker in live)
        checks.append(Check("worker", here > 0, f"{here} alive on this host"))
        return replace(health, checks=checks, workers=live)
    failed = stopped + _failed(status.problems)
    # A submitter may be unable to reach the generation servers, so the workers' word is taken.
    servers = dict.fromkeys(worker.server for worker in live if worker.server)
    passed = [Check("worker", True, f"{len(live)} alive")]
    passed += [Check("generator", True, server) for server in servers]
    checks += [one for one in passed if all(one.name != other.name for other in failed)]
    return replace(health, checks=checks + failed, workers=live)


def _failed(problems: list[Problem]) -> list[Check]:
    return [Check(problem.name, False, problem.detail) for problem in problems]


def _shown(url: Callable[[], str]) -> str | None:
    try:
        return masked(url())
    except IapError:
        return None  # There is no telling where its password is.


def _full_disk(lab: Lab) -> list[Problem]:
    """Only the private database's disk can be seen from here."""
    data = lab.settings.home / "postgres"
    if not lab.private or not data.exists():
        return []
    free = shutil.disk_usage(data).free
    detail = f"{data} has {free / 1e6:,.0f} MB left. Make room: a full disk stops Postgres."
    return [Problem("disk", detail)] if free < _LEAST_FREE_BYTES else []


def _attempt(name: str, action: Callable[[], object], detail: str) -> Check:
    try:
        action()
    except IapError as error:
        return Check(name, False, str(error))
    return Check(name, True, detail)


def _has_died_here(worker: Worker) -> bool:
    """On its own host, a death shows before the heartbeat is missed."""
    return worker.host == socket.gethostname() and has_ended(worker.pid)
