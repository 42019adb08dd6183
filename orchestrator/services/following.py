"""Waiting for a run, and keeping it moving meanwhile."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from orchestrator.dispatch.dispatcher import reconcile
from orchestrator.dispatch.status import Status, read_status
from orchestrator.errors import IapError, Stopped, Unreachable
from orchestrator.lab import Lab
from orchestrator.store.grades import grade_due

_TEND_SECONDS = 5.0
_QUIET_SECONDS = 2.0  # of an obstacle, before it is mentioned: workers restart and servers blink
_SLOW_SECONDS = 15.0


def follow(lab: Lab, name: str, patience: float) -> Iterator[Status]:
    """Yield a run's status until nothing more will happen to it.

    While a server is away or no worker serves the run, say so. After `patience` seconds of that,
    give up with an error; the run stays queued. After `iapctl down`, give up at once.
    """
    status = _first_status(lab, name, patience)
    started = tended = time.monotonic() - _TEND_SECONDS
    blocked_since: float | None = None
    told: str | None = None
    server_trouble: str | None = None
    while status.runs[0].moving:
        yield status
        now = time.monotonic()
        try:
            if now - tended >= _TEND_SECONDS:
                tended = now
                lab.start_private_parts(unless_down=True)
                lab.broker.check()
                with _saying_if_slow(lab):
                    reconcile(lab.database, lab.broker)
                server_trouble = None
            # Quick at first for short runs, and then sparing: a worker may share these cores.
            time.sleep(min(1.0, 0.1 + (now - started - _TEND_SECONDS) / 50))
            with _saying_if_slow(lab):
                status = read_status(lab.database, name)
        except Unreachable as error:
            _check_not_down(lab, name)
            server_trouble = str(error)
            time.sleep(1)

        run = status.runs[0]
        if run.moving:
            _check_not_down(lab, name)
        obstacle = server_trouble or run.obstacle
        if obstacle is None or not run.moving:
            blocked_since, told = None, None
            continue
        quiet = _QUIET_SECONDS
        if lab.private and not server_trouble and not status.workers:
            log = next(part.log for part in lab.private.parts() if part.name == "worker")
            obstacle = f"The private worker has not started. Its log is {log}."
            quiet = _SLOW_SECONDS
        blocked_since = blocked_since or now
        if run.refused and not server_trouble:
            raise IapError(obstacle)
        if now - blocked_since >= patience:
            raise IapError(f"{obstacle} The run stays queued: `iapctl wait {name}` follows it.")
        if obstacle != told and now - blocked_since >= quiet:
            lab.notify(f"{obstacle} Waiting up to {patience:.0f} s.")
            told = obstacle
    with suppress(IapError):  # A role may only read. A report grades for itself, in any case.
        grade_due(lab.database, name)
    yield status


def _check_not_down(lab: Lab, name: str) -> None:
    try:
        if lab.private:
            lab.private.check_not_down()
    except Stopped as error:
        raise Stopped(f"{error} `iapctl wait {name}` does that too, and follows the run.") from None


def _first_status(lab: Lab, name: str, patience: float) -> Status:
    """Postgres has answered once by now, so its URL is right and an outage is worth waiting out."""
    database, deadline = lab.database, time.monotonic() + patience
    told = False
    while True:
        try:
            with _saying_if_slow(lab):
                return read_status(database, name)
        except Unreachable as error:
            _check_not_down(lab, name)
            if time.monotonic() >= deadline:
                raise
            if not told:
                lab.notify(f"{error} Waiting up to {patience:.0f} s.")
            told = True
            time.sleep(1)


@contextmanager
def _saying_if_slow(lab: Lab) -> Iterator[None]:
    """A frozen Postgres keeps its connections open, so no error would ever say so."""
    line = f"Postgres has not answered for {_SLOW_SECONDS:g} s. Still waiting; check its machine."
    timer = threading.Timer(_SLOW_SECONDS, lab.notify, [line])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
