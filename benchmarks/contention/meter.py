"""Watching results arrive, as any reader of the database sees them."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

from benchmarks.contention import distant
from benchmarks.rig import Failure, Rig

_POLL_SECONDS = 0.05


@dataclass
class Reading:
    counts: list[tuple[float, int]] = field(default_factory=list)  # a time, and the results by then

    @property
    def seconds(self) -> float:
        return self.counts[-1][0] - self.counts[0][0]

    @property
    def rate(self) -> float:
        return (self.counts[-1][1] - self.counts[0][1]) / self.seconds

    @property
    def longest_gap(self) -> float:
        """The longest time without a new result."""
        arrivals = [time for (_, before), (time, now) in pairwise(self.counts) if now > before]
        moments = [self.counts[0][0], *arrivals, self.counts[-1][0]]
        return max(later - earlier for earlier, later in pairwise(moments))


def stored(rig: Rig, by_distant: bool = False) -> int:
    query = "SELECT count(*) FROM ledger.outputs WHERE (environment = :distant) = :wanted"
    return int(rig.value(query, distant=distant.ENVIRONMENT, wanted=by_distant))


@contextmanager
def metered(rig: Rig) -> Iterator[Reading]:
    """Count results during the block, except those of a distant worker."""
    reading, over = Reading(), threading.Event()

    def note() -> None:
        count = stored(rig)
        reading.counts.append((time.monotonic(), count))

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            note()

    note()
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield reading
        finally:
            over.set()
    watching.result()
    note()
    if not rig.value("SELECT EXISTS (SELECT FROM ledger.backlog)"):
        raise Failure("The lab ran out of work while it was measured. Use a larger --scale.")


def reading_for(rig: Rig, seconds: float) -> Reading:
    with metered(rig) as reading:
        time.sleep(seconds)
    return reading


def rate_over(rig: Rig, jobs: float, seconds: float) -> float:
    """Jobs a second, until that many more are stored or the time is up.

    It polls seldom, because here the benchmark competes with the lab for the processor.
    """
    first, started = stored(rig), time.monotonic()
    while (done := stored(rig) - first) < jobs and time.monotonic() - started < seconds:
        time.sleep(0.25)
    return done / (time.monotonic() - started)
