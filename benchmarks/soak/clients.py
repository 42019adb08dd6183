"""Commands that are stopped in mid-flight, as by Ctrl-Z or a laptop's lid, and later go on."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from sqlalchemy.exc import OperationalError

from benchmarks.rig import Process, Rig, holds_within
from benchmarks.soak import users
from benchmarks.soak.fleet import frozen

# A link draws each transaction out, so that a command can be caught inside one.
_ROUND_TRIP = 0.01
_END_SECONDS = 120  # for a command to end in, once it may go on
# A connection has the name that its URL gives it, until it takes a lock and names its process.
_OWN = "(application_name = :name OR application_name LIKE '%, pid ' || :pid || ' on %')"
_CONNECTED = f"SELECT EXISTS (SELECT FROM pg_stat_activity WHERE {_OWN})"
# Any lock but a reader's. A transaction that has changed or locked a row has one on its own id.
_HOLDS_LOCKS = f"""
    SELECT EXISTS (
        SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE {_OWN} AND granted AND locktype <> 'virtualxid' AND mode <> 'AccessShareLock'
    )
"""


class Missed(Exception):
    """A fault found no victim. It is not counted, and is tried again later."""


class Clients:
    """They submit and delete runs of their own, and wait for other users' runs."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._numbers = rig, count()
        _, self._settings = rig.link("client-link", _ROUND_TRIP)
        self.kept: list[str] = []  # runs that a command said it had stored, and nobody has deleted
        self.deleted: list[str] = []
        self.hung = 0

    @contextmanager
    def frozen(self, with_locks: bool, chance: random.Random) -> Iterator[None]:
        number = next(self._numbers)
        verb, run, options = self._command(number, with_locks, chance)
        name = f"client-{number}"
        url = f"{self._settings['IAP_DATABASE_URL']}&application_name={name}"
        settings = self._settings | {"IAP_DATABASE_URL": url}
        process = self._rig.spawn("clients", "cli", verb, *options, settings=settings)
        self._await(process, _CONNECTED, name, pause=0.1)
        if with_locks:
            self._await(process, _HOLDS_LOCKS, name, pause=0.02)
        time.sleep(chance.uniform(0, 0.04 if with_locks else 0.5))
        is_caught = process.poll() is None
        if is_caught:
            with frozen(process):
                time.sleep(5 * _ROUND_TRIP)  # A COMMIT may be on its way.
                if is_caught := not with_locks or self._is(process, _HOLDS_LOCKS, name):
                    yield
        self._finish(process, verb, run)
        if not is_caught:
            raise Missed

    def _command(
        self, number: int, with_locks: bool, chance: random.Random
    ) -> tuple[str, str, tuple[object, ...]]:
        verb = chance.choice(["submit", "delete"] if with_locks else ["submit", "delete", "wait"])
        if verb == "wait":
            query = "SELECT run FROM runs WHERE kind = 'task' ORDER BY created_at DESC LIMIT 1"
            try:
                run = self._rig.value(query)
            except OperationalError:
                raise Missed from None
            return verb, run, (run,)
        if verb == "delete":
            try:
                run = self.kept.pop()
            except IndexError:
                pass
            else:
                return verb, run, (run,)
        run = f"scratch-{number}"
        return "submit", run, ("--detach", "--name", run, "--limit", 8, *users.sample(number // 4))

    def _finish(self, process: Process, verb: str, run: str) -> None:
        """After an error nothing is known of the run, except that it is whole or absent."""
        seconds = 1 if verb == "wait" else _END_SECONDS
        has_ended = holds_within(seconds, lambda: process.poll() is not None)
        self._rig.end(process)
        if verb != "wait":
            self.hung += not has_ended
            if process.returncode == 0:
                (self.kept if verb == "submit" else self.deleted).append(run)

    def _await(self, process: Process, query: str, name: str, pause: float) -> None:
        def is_over() -> bool:
            return process.poll() is not None or self._is(process, query, name)

        holds_within(30, is_over, pause)

    def _is(self, process: Process, query: str, name: str) -> bool:
        try:
            return bool(self._rig.value(query, name=name, pid=process.pid))
        except OperationalError:
            return False
