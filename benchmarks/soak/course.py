"""The course of a soak: storms of short faults, with a long spell of one fault between them."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from benchmarks.rig import Failure, Rig, holds_within
from benchmarks.soak import checks, users
from benchmarks.soak.clients import Clients, Missed
from benchmarks.soak.disk import Disk
from benchmarks.soak.faults import ALL_KILLED, GENERATOR_FROZEN, SPELL_SECONDS, Fault, Faults
from benchmarks.soak.fleet import Fleet
from benchmarks.soak.watcher import Watcher

PAUSE_SECONDS = 0.45  # between short faults, on average
# Without a result, once all is repaired. A worker may leave a generation server alone for 120 s.
STUCK_SECONDS = 150
_SPELL_JOBS = 100  # that wait when a spell begins: more than the workers can finish by themselves
_THREADS = 24  # more than the standing tasks and the victims together


class Stuck(Failure):
    """No fault is in force, and yet the lab does not work."""


class Soak:
    def __init__(self, rig: Rig, disk: Disk | None, kinds: Sequence[str], seed: int) -> None:
        rig.add_task(users.TASK_QUESTIONS)
        self._rig, self._chance = rig, random.Random(seed)
        self.watcher, self.fleet, self.clients = Watcher(rig), Fleet(rig), Clients(rig)
        self.users = [users.User(rig, kind) for kind in kinds]
        self._faults = Faults(rig, self.fleet, self.clients, disk)
        self._pool, self._over = ThreadPoolExecutor(_THREADS), threading.Event()
        self._standing: list[Future[None]] = []
        self.started = time.monotonic()
        self.injected = Counter[str]()
        self.spells: dict[str, float] = {}  # when each began
        self.last_without_work: str | None = None  # the latest fault, if no job was waiting for it

    @contextmanager
    def running(self) -> Iterator[None]:
        tasks = [self.fleet.supervise, self.watcher.count, self.watcher.probe]
        tasks += [user.work for user in self.users]
        with self._pool:
            self._standing = [self._pool.submit(task, self._over) for task in tasks]
            try:
                yield
            finally:
                self._over.set()

    def conduct(self, short: int, spells: Sequence[str], progress: Callable[[], None]) -> None:
        middle = [name for name in spells if name not in (ALL_KILLED, GENERATOR_FROZEN)]
        faults = [self._faults.draw(self._chance) for _ in range(short)]
        self._await("every user has a run", lambda: all(user.accepted for user in self.users))
        self._await_health()
        if ALL_KILLED in spells:
            self._spell(ALL_KILLED)
        progress()
        storms = len(middle) + 1
        for number in range(storms):
            self._storm(faults[number::storms], progress)
            if number < len(middle):
                self._spell(middle[number])
        if GENERATOR_FROZEN in spells:
            self._dismiss(but=users.SERVER)
            self._spell(GENERATOR_FROZEN)
        self._dismiss()

    def _storm(self, faults: list[Fault], progress: Callable[[], None]) -> None:
        """A fault whose victim has not been repaired yet lets later ones go first."""
        under_way: dict[Future[None], Fault] = {}
        last_hit = time.monotonic()
        while faults or under_way:
            self._pause(random.uniform(0, 2 * PAUSE_SECONDS))
            for future in [one for one in under_way if one.done()]:
                fault = under_way.pop(future)
                try:
                    future.result()
                except Missed:
                    faults.append(fault)
                    continue
                last_hit = time.monotonic()
                self.injected[fault.name] += 1
                if self.injected.total() % 100 == 0:
                    progress()
            if time.monotonic() - last_hit > STUCK_SECONDS:
                names = ", ".join({one.name for one in [*faults, *under_way.values()]})
                raise Stuck(f"These faults found no victim for {STUCK_SECONDS} s: {names}.")
            busy = {victim for one in under_way.values() for victim in one.victims}
            if ready := _first_ready(faults, busy):
                faults.remove(ready)
                under_way[self._pool.submit(self._inflict, ready)] = ready

    def _spell(self, name: str) -> None:
        """It comes alone and to a healthy lab, so that no other fault can cause its report."""
        self._await_health()
        waiting = "SELECT count(*) FROM ledger.backlog"
        self._await("enough jobs are waiting", lambda: self._rig.value(waiting) >= _SPELL_JOBS)
        self.spells[name] = time.monotonic()
        self._inflict(Fault(name, frozenset(), SPELL_SECONDS, self._faults.spell(name)))
        self.injected[name] += 1
        self._await_health()

    def _inflict(self, fault: Fault) -> None:
        with fault.harm():
            self._log(f"{fault.name} ({', '.join(sorted(fault.victims))}), {fault.seconds:.1f} s")
            self._over.wait(fault.seconds)
            self.last_without_work = None if self.watcher.looks[-1].has_work else fault.name

    def _dismiss(self, but: str | None = None) -> None:
        """Have the users submit no more, and wait for their runs to end."""
        leaving = [user for user in self.users if user.kind != but]
        for user in leaving:
            user.leaving.set()
        self._await("the users have left", lambda: all(user.left.is_set() for user in leaving))

        def has_ended() -> bool:
            unfinished = (row[0] for row in self._rig.rows(checks.UNFINISHED))
            return all(but and line.startswith(but) for line in unfinished)

        self._await("the runs have ended", has_ended, while_storing=True)

    def _await_health(self) -> None:
        now = time.monotonic()
        self._await("it stores results and is healthy", lambda: self.watcher.is_well_since(now))

    def _await(self, what: str, condition: Callable[[], bool], while_storing: bool = False) -> None:
        """With `while_storing`, the time runs only while the leaving users get no results."""
        query = "SELECT count(*) FROM results WHERE run NOT LIKE ALL (:staying)"
        staying = [f"{user.kind}-%" for user in self.users if not user.leaving.is_set()]

        def is_over() -> bool:
            self._pause(0.5)
            return condition()

        while True:
            before = while_storing and self._rig.value(query, staying=staying)
            if holds_within(STUCK_SECONDS, is_over):
                return
            if not while_storing or self._rig.value(query, staying=staying) == before:
                raise Stuck(
                    f"With no fault in force, the lab never reached the point where {what}."
                )

    def _pause(self, seconds: float) -> None:
        time.sleep(seconds)
        for task in self._standing:
            if task.done():
                task.result()

    def _log(self, line: str) -> None:
        with (self._rig.logs / "faults.log").open("a") as file:
            file.write(f"{time.strftime('%H:%M:%S', time.gmtime())} {line}\n")


def _first_ready(faults: Sequence[Fault], busy: set[str]) -> Fault | None:
    """Faults of one victim keep their order, so that one with two victims is not starved."""
    for fault in faults:
        if not fault.victims & busy:
            return fault
        busy = busy | fault.victims
    return None
