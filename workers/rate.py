"""How many jobs a worker does in a second, from which `status` works out the time left."""

from collections import deque

WINDOW_SECONDS = 300
LEAST_JOBS = 10  # Fewer say next to nothing about the rest.


class Rate:
    """Over one spell of work on one model. Times are seconds on any steady clock."""

    def __init__(self, start: float) -> None:
        self._stored = 0
        self._done = deque([(start, 0.0)])  # when, and how many jobs' worth of work by then

    def after(self, stored: int, now: float, partial_jobs: float | None = 0.0) -> float:
        """Count the results just stored. The rate is 0 while it is too early to tell.

        `partial_jobs` is the engine's account of its unfinished jobs. Without them, a batch would
        seem slow while its jobs advance together, and then fast as they all end.
        """
        self._stored += stored
        if partial_jobs is None:
            return 0.0
        done = self._stored + partial_jobs
        self._done.append((now, done))
        while self._done[1][0] <= now - WINDOW_SECONDS:
            self._done.popleft()
        since, before = self._done[0]
        jobs, span = max(0.0, done - before), now - since
        return jobs / span if span and (jobs >= LEAST_JOBS or span >= WINDOW_SECONDS) else 0.0
