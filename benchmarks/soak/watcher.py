"""Compares what `/healthz` says with whether results are being stored."""

import threading
import time
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import httpx2
from sqlalchemy.exc import OperationalError

from benchmarks.rig import Rig

MINUTE = 60.0
ANSWER_SECONDS = 10.0  # A probe that takes longer has no answer.
_NEAR_SECONDS = 2.0
_LOOK = "SELECT (SELECT count(*) FROM ledger.outputs), EXISTS (SELECT FROM ledger.backlog)"


@dataclass(frozen=True)
class Look:
    """One reading of the database. There are none while Postgres is down."""

    time: float
    results: int
    has_work: bool


@dataclass(frozen=True)
class Probe:
    time: float  # of its answer
    status: int | None  # None is no answer
    problems: tuple[str, ...] = ()  # the kinds that the answer names

    @property
    def is_report(self) -> bool:
        return self.status in (503, None)


@dataclass(frozen=True)
class Stall:
    start: float
    seconds: float
    reported_after: float | None  # seconds until the first report
    problems: tuple[str, ...]  # the kinds that it named
    retracted_seconds: float  # for which it was called healthy again, later in its first minute

    @property
    def is_unreported(self) -> bool:
        return self.reported_after is None or self.reported_after > MINUTE


class Watcher:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._http = rig, rig.serve(ANSWER_SECONDS)
        self.looks: list[Look] = []
        self.probes: list[Probe] = []

    @property
    def results(self) -> int:
        return self.looks[-1].results if self.looks else 0

    def count(self, over: threading.Event) -> None:
        while not over.wait(0.5):
            with suppress(OperationalError):
                [found] = self._rig.rows(_LOOK)
                self.looks.append(Look(time.monotonic(), *found))

    def probe(self, over: threading.Event) -> None:
        while not over.wait(1):
            try:
                answer = self._http.get("/healthz")
            except httpx2.TransportError:
                self.probes.append(Probe(time.monotonic(), None))
                continue
            problems = answer.json().get("problems", []) if answer.status_code == 503 else []
            self.probes.append(Probe(time.monotonic(), answer.status_code, tuple(problems)))

    def is_well_since(self, moment: float) -> bool:
        """Whether the lab has stored a result since then, and is now said to be healthy."""
        has_stored = any(time > moment for time in _arrivals(self.looks)[-1:])
        return has_stored and any(
            one.time > moment and one.status == 200 for one in self.probes[-1:]
        )


def stalls(looks: Sequence[Look], probes: Sequence[Probe]) -> list[Stall]:
    """The times of over a minute in which work waited and no result was stored."""
    idle = [look.time for look in looks if not look.has_work]
    moments = sorted([looks[0].time, *_arrivals(looks), *idle, looks[-1].time])
    found = []
    for start, end in pairwise(moments):
        if end - start > MINUTE:
            during = [probe for probe in probes if start < probe.time < end]
            first = next((probe for probe in during if probe.is_report), None)
            retracted = sum(
                later.time - earlier.time
                for earlier, later in pairwise(during)
                if first and first.time < later.time <= start + MINUTE
                if not later.is_report
            )
            after, problems = (first.time - start, first.problems) if first else (None, ())
            found.append(Stall(start, end - start, after, problems, retracted))
    return found


def alarmed_while_storing(looks: Sequence[Look], probes: Sequence[Probe]) -> float:
    """Seconds of reports that had a stored result just before them, and another just after."""
    arrivals = _arrivals(looks)

    def is_storing(moment: float) -> bool:
        place = bisect_left(arrivals, moment)
        around = arrivals[max(0, place - 1) : place + 1]
        return len(around) == 2 and all(abs(one - moment) <= _NEAR_SECONDS for one in around)

    return sum(
        probe.time - before.time
        for before, probe in pairwise(probes)
        if probe.is_report and is_storing(probe.time)
    )


def _arrivals(looks: Sequence[Look]) -> list[float]:
    return [look.time for before, look in pairwise(looks) if look.results > before.results]
