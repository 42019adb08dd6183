"""The cases. Each takes the scale, and yields the lines of its result."""

import math
import multiprocessing
import re
import signal
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import httpx2
import psutil
import psycopg2

from benchmarks import standin
from benchmarks.contention import distant
from benchmarks.contention.meter import Reading, metered, rate_over, reading_for, stored
from benchmarks.contention.simulated import simulated_workers
from benchmarks.rig import (
    TASK,
    Failure,
    Rig,
    await_that,
    holds_within,
    question,
    scratch_rig,
)
from benchmarks.scale import REAL_SIZED
from orchestrator.lab import Lab
from orchestrator.services import asking
from orchestrator.settings import Settings

RUNS = 5_000
ROUND_TRIP = 0.1  # seconds
BULK_QUESTIONS = 14_000
BULK = ("--prompts", "1-8", "--samples", 5, "--temperature", 0.7)
_BULK_JOBS = 40  # for each question, with those options
ASKS = 20
FLEET, FLEET_PACE = 40, 50  # workers, and the jobs that each could do in a second
# Two such workers do 30 jobs a second.
PACED = standin.Behaviour(layers=32, heads=32, tokens=250, capacity=3, step_seconds=0.2)
_PROMPTS = 9
_ASKERS, _SHARE = 2, 50  # processes that queue asks, and how many each is given at a time
_STEADY_QUESTIONS = 2_000  # ten minutes of work for the paced workers
_WINDOW_SECONDS = 15
_WARMING_SECONDS = 5
_RUNS_SECONDS = 40  # the longest that `many_runs` measures a rate for
_HTTP_SECONDS = 45
# Earlier releases locked the ledger, the catalogue and the schema with these.
_ADVISORY_KEYS = range(0x1A9C7100, 0x1A9C7103)
_HOLDS_CATALOGUE = """
    SELECT EXISTS (
        SELECT FROM pg_locks WHERE relation = CAST('ledger.catalogue_lock' AS regclass)
          AND granted AND mode LIKE '%ExclusiveLock'
    )
"""


def many_runs(scale: float) -> Iterator[str]:
    """One worker that is never the limit stores the first fifth of the same jobs, both ways."""
    runs = max(100, round(RUNS * scale))
    with scratch_rig(REAL_SIZED) as rig:
        rig.add_task(runs)
        rig.iapctl("submit", "--task", TASK, "--detach")
        large = _flat_out(rig, runs * _PROMPTS // 5)
    yield f"one run of {runs:,} questions: {large:,.0f} jobs/s"
    with scratch_rig(REAL_SIZED) as rig:
        shares = [range(runs)[start : start + _SHARE] for start in range(0, runs, _SHARE)]
        with ProcessPoolExecutor(_ASKERS, multiprocessing.get_context("spawn")) as pool:
            times = list(pool.map(partial(_queue_asks, rig.lab.settings), shares))
        first, last = 1000 * times[0], 1000 * times[-1]
        yield f"queueing an ask: {first:.0f} ms at first, {last:.0f} ms with {runs:,} waiting"
        many = _flat_out(rig, runs * _PROMPTS // 5)
    yield f"{runs:,} runs of one question: {many:,.0f} jobs/s, {many / large:.2f}x the one run's"


def slow_link(scale: float) -> Iterator[str]:
    with _steady_lab() as rig:
        before = reading_for(rig, _window(scale))
        _, settings = rig.link("link", ROUND_TRIP)
        rig.worker("distant", distant.LOADER, settings)
        await_that("the distant worker stores a result", lambda: stored(rig, by_distant=True))
        first = stored(rig, by_distant=True)
        during = reading_for(rig, 2 * _window(scale))  # Its own results are seconds apart.
        own = (stored(rig, by_distant=True) - first) / during.seconds
    yield f"beside a worker {1000 * ROUND_TRIP:.0f} ms away: {_compared(during, before)}"
    yield f"that worker, which is not counted there: {own:.1f} jobs/s"


def bulk_changes(scale: float) -> Iterator[str]:
    questions = math.ceil(BULK_QUESTIONS * scale)
    with _steady_lab(questions) as rig:
        before = reading_for(rig, _window(scale) / 3)
        yield f"undisturbed: the longest gap between results is {before.longest_gap:.2f} s"
        with metered(rig) as submitting:
            own = ("--name", "bulk", "--limit", questions, *BULK)
            rig.iapctl("submit", "--task", TASK, "--detach", *own)
        jobs = rig.value("SELECT items FROM runs WHERE run = 'bulk'")
        with metered(rig) as deleting:
            rig.iapctl("delete", "bulk")
        after = reading_for(rig, _window(scale) / 3)
    for verb, during in (("submitting", submitting), ("deleting", deleting)):
        yield f"{verb} {jobs:,} jobs, for {during.seconds:.1f} s: {_compared(during, before)}"
    yield f"just after: {_compared(after, before)}"


def frozen_submit(scale: float) -> Iterator[str]:
    with _steady_lab() as rig:
        http = rig.serve(_HTTP_SECONDS)
        reads = {path: partial(http.get, path) for path in ("/healthz", "/")}
        for read in reads.values():
            read()  # The first request imports and compiles.
        usual = {path: _Answer.of(read) for path, read in reads.items()}
        before = reading_for(rig, _window(scale))
        _freeze_a_submit(rig)
        with metered(rig) as during, ThreadPoolExecutor(ASKS + len(reads)) as pool:
            asks = [pool.submit(_Answer.of, partial(_ask, http, n)) for n in range(ASKS)]
            time.sleep(0.5)  # By now the asks hold whatever they are going to hold.
            beside = {path: pool.submit(_Answer.of, read) for path, read in reads.items()}
            time.sleep(_window(scale))
        fate = "still held" if rig.value(_HOLDS_CATALOGUE) else "had lost"
    answers = [ask.result() for ask in asks]
    times = [answer.seconds for answer in answers]
    yield f"{ASKS} asks took {statistics.median(times):.2f} s (median), at most {max(times):.2f} s"
    # Messages that differ only in a number, such as a waiting time, count as one.
    kinds = [(answer.status, re.sub(r"\d+", "", answer.message)) for answer in answers]
    for kind, count in Counter(kinds).most_common():
        example = answers[kinds.index(kind)]
        yield f"{count} of them got {example.status}: {example.message}"
    for path, reading in beside.items():
        now, then = reading.result(), usual[path]
        yield f"GET {path}: {now.status} in {now.seconds:.2f} s (before: {then.seconds:.2f} s)"
    yield f"results: {_compared(during, before)}"
    yield f"after {during.seconds:.0f} s the submit {fate} the lock"


def analyst_locks(scale: float) -> Iterator[str]:
    with _steady_lab() as rig:
        url = rig.iapctl("db", "analyst", "ana").strip()
        before = reading_for(rig, _window(scale))
        with closing(psycopg2.connect(url)) as analyst, analyst.cursor() as cursor:
            analyst.set_session(isolation_level="REPEATABLE READ")
            cursor.execute("SELECT count(*) FROM results")
            for key in _ADVISORY_KEYS:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [key])
            during = reading_for(rig, _window(scale))
            cursor.execute("SELECT 1")  # This raises if the analyst was cut off meanwhile.
    yield f"beside three advisory locks and an open snapshot: {_compared(during, before)}"


def large_fleet(scale: float) -> Iterator[str]:
    """The simulated workers share this machine with Postgres, so its own time is given too."""
    offered, seconds = FLEET * FLEET_PACE, _window(scale)
    with scratch_rig(REAL_SIZED) as rig:
        # Enough for the window, the time before it, and all that the workers hold at its end.
        jobs = offered * (seconds + _WARMING_SECONDS) + 4 * FLEET * REAL_SIZED.capacity
        rig.add_task(math.ceil(jobs / _BULK_JOBS))
        rig.iapctl("submit", "--task", TASK, "--detach", *BULK)
        with simulated_workers(rig, FLEET, FLEET_PACE) as timeouts:
            time.sleep(_WARMING_SECONDS)
            first, used = stored(rig), _postgres_seconds(rig)
            rate = rate_over(rig, math.inf, seconds)
            done, used = stored(rig) - first, _postgres_seconds(rig) - used
    yield (
        f"{FLEET} simulated workers of capacity {REAL_SIZED.capacity}: {rate:,.0f} jobs/s, "
        f"{rate / offered:.2f}x the {offered:,} that they could do"
    )
    yield f"Postgres's processor time: {1000 * used / max(done, 1):.2f} ms a job"
    yield f"calls that timed out on a lock, start-up included: {len(timeouts)}"


@dataclass(frozen=True)
class _Answer:
    status: str
    message: str
    seconds: float

    @classmethod
    def of(cls, request: Callable[[], httpx2.Response]) -> "_Answer":
        started = time.monotonic()
        try:
            response = request()
        except httpx2.TransportError as error:
            return cls("no answer", type(error).__name__, time.monotonic() - started)
        message = response.text if response.is_error else response.reason_phrase
        return cls(str(response.status_code), message, time.monotonic() - started)


def _queue_asks(settings: Settings, numbers: range) -> float:
    """As `POST /api/ask?wait=0` queues them. Returns the median of their times."""
    lab, times = Lab(settings, print), []
    with closing(lab.database):
        for number in numbers:
            started = time.monotonic()
            asking.start(lab, asking.Question(question(number), "number"))
            times.append(time.monotonic() - started)
    return statistics.median(times)


def _ask(http: httpx2.Client, number: int) -> httpx2.Response:
    return http.post("/api/ask?wait=0", json={"question": question(number), "kind": "number"})


def _freeze_a_submit(rig: Rig) -> None:
    """Stop a `submit` as Ctrl-Z does, once it has the catalogue's lock."""
    process = rig.spawn("submit", "cli", "submit", "--task", TASK, "--detach", *BULK)
    holds_within(120, lambda: process.poll() is not None or rig.value(_HOLDS_CATALOGUE), 0.02)
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    if not rig.value(_HOLDS_CATALOGUE):
        raise Failure("The submit could not be stopped while it held the catalogue's lock.")


def _postgres_seconds(rig: Rig) -> float:
    server = psutil.Process(rig.stack.parts()[0].pid)
    seconds = sum(server.cpu_times()[:4])  # These include the children that have ended.
    for child in server.children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return float(seconds)


def _flat_out(rig: Rig, jobs: int) -> float:
    rig.worker("worker")
    await_that("the worker stores a result", lambda: stored(rig))
    return rate_over(rig, jobs, _RUNS_SECONDS)


@contextmanager
def _steady_lab(questions: int = 0) -> Iterator[Rig]:
    """Two paced workers are storing the results of a long run. The task has enough questions."""
    with scratch_rig(PACED) as rig:
        rig.add_task(max(questions, _STEADY_QUESTIONS))
        rig.iapctl("submit", "--task", TASK, "--limit", _STEADY_QUESTIONS, "--detach")
        for number in range(2):
            rig.worker(f"worker-{number}")
        busy = "SELECT count(DISTINCT worker_id) FROM ledger.batches WHERE claimed"
        await_that("both workers have jobs", lambda: rig.value(busy) == 2 and stored(rig) > 30)
        yield rig


def _window(scale: float) -> float:
    return max(4.0, _WINDOW_SECONDS * scale)


def _compared(during: Reading, before: Reading) -> str:
    if not before.rate:
        raise Failure("The lab stored nothing even before it was disturbed.")
    return (
        f"{during.rate:.1f} jobs/s, {during.rate / before.rate:.2f}x the {before.rate:.1f} before; "
        f"the longest gap is {during.longest_gap:.2f} s"
    )
