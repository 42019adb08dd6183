"""Workers that are threads. They make a real worker's calls to Postgres, and need no Redis."""

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle

from benchmarks import standin
from benchmarks.rig import Rig, question
from benchmarks.scale import REAL_SIZED
from orchestrator.store import demand, leases, workers
from orchestrator.store.database import Database
from orchestrator.store.deliveries import deliver
from orchestrator.store.outputs import Output
from workers.engine.records import Request
from workers.translation import to_output

_LEASE_SECONDS = 30
_CHECK_IN_SECONDS = 1.0
_GATHER_SECONDS = 0.02  # between two deliveries, as in a real worker


@contextmanager
def simulated_workers(rig: Rig, count: int, pace: float) -> Iterator[None]:
    """Each finishes `pace` jobs a second, evenly, for as long as it holds any."""
    requests = (Request(question(number), "", "number") for number in range(200))
    outputs = [to_output(standin.invent(one, REAL_SIZED), "simulated") for one in requests]
    model_id, over = rig.value("SELECT id FROM ledger.models"), threading.Event()

    def work() -> None:
        with closing(Database(rig.stack.database_url)) as database:
            _work(database, model_id, cycle(outputs), pace, over)

    with ThreadPoolExecutor(count) as pool:
        threads = [pool.submit(work) for _ in range(count)]
        try:
            yield
        finally:
            over.set()
            for thread in threads:
                thread.result()


def _work(
    database: Database, model_id: int, outputs: Iterator[Output], pace: float, over: threading.Event
) -> None:
    me = workers.Identity(str(uuid.uuid4()), "simulated", os.getpid(), None)
    condition = workers.Condition("simulated", model_id, REAL_SIZED.capacity)
    held: deque[tuple[float, leases.Held]] = deque()  # each job, after the time when it finishes
    check_in_at = 0.0
    while not over.is_set():
        started = time.monotonic()
        if started >= check_in_at:
            check_in_at = started + _CHECK_IN_SECONDS
            workers.heartbeat(database, me, _LEASE_SECONDS / 2)
            workers.report(database, me.id, condition)
            leases.renew(database, me.id, {job.token for _, job in held}, _LEASE_SECONDS)
            demand.surplus(database, me.id)
            demand.sweep(database)
        finished = {}
        while held and held[0][0] <= time.monotonic():
            finished[held.popleft()[1]] = next(outputs)
        deliver(database, finished)
        if batches := {token: jobs for token, _, jobs in demand.hand_out(database, me.id)}:
            for job in leases.claim(database, me.id, batches, _LEASE_SECONDS):
                begun = max(time.monotonic(), held[-1][0] if held else 0)
                held.append((begun + 1 / pace, job))
        over.wait(started + _GATHER_SECONDS - time.monotonic())
