"""Workers that are threads. They make a real worker's calls to Postgres, and need no Redis."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle

from benchmarks import standin
from benchmarks.rig import Rig, question
from benchmarks.scale import REAL_SIZED
from orchestrator.errors import Busy
from orchestrator.store import demand, leases, workers
from orchestrator.store.database import Database
from orchestrator.store.deliveries import deliver
from orchestrator.store.outputs import Output
from workers.engine.records import Request
from workers.translation import to_output

_LEASE_SECONDS = 30
_CHECK_IN_SECONDS = 1.0
_GATHER_SECONDS = 0.02  # between two deliveries, as in a real worker


class _Worker:
    def __init__(self, database: Database, model_id: int, pace: float) -> None:
        self._database, self._pace = database, pace
        self._identity = workers.Identity(str(uuid.uuid4()), "simulated", os.getpid(), None)
        self._condition = workers.Condition("simulated", model_id, REAL_SIZED.capacity)
        self._held: dict[leases.Held, float] = {}  # when each job finishes
        self._check_in_at = 0.0

    def step(self, outputs: Iterator[Output]) -> None:
        database, me = self._database, self._identity.id
        if time.monotonic() >= self._check_in_at:
            self._check_in()
        now = time.monotonic()
        finished = {job: next(outputs) for job, end in self._held.items() if end <= now}
        deliver(database, finished)
        for job in finished:
            del self._held[job]
        if batches := {token: jobs for token, _, jobs in demand.hand_out(database, me)}:
            claimed = leases.claim(database, me, batches, _LEASE_SECONDS)
            begun = max([time.monotonic(), *self._held.values()])
            self._held |= {job: begun + turn / self._pace for turn, job in enumerate(claimed, 1)}

    def _check_in(self) -> None:
        database, me = self._database, self._identity.id
        self._check_in_at = time.monotonic() + _CHECK_IN_SECONDS
        workers.heartbeat(database, self._identity, _LEASE_SECONDS / 2)
        workers.report(database, me, self._condition)
        leases.renew(database, me, {job.token for job in self._held}, _LEASE_SECONDS)
        demand.surplus(database, me)
        demand.sweep(database)


@contextmanager
def simulated_workers(rig: Rig, count: int, pace: float) -> Iterator[list[Busy]]:
    """Each finishes `pace` jobs a second, evenly, for as long as it holds any.

    The list gains each call that gave up on a lock. Like a real worker, its maker carries on.
    """
    requests = (Request(question(number), "", "number") for number in range(200))
    made = [to_output(standin.invent(one, REAL_SIZED), "simulated") for one in requests]
    model_id, over = rig.value("SELECT id FROM ledger.models"), threading.Event()
    timeouts: list[Busy] = []

    def work() -> None:
        with closing(Database(rig.stack.database_url)) as database:
            worker, outputs = _Worker(database, model_id, pace), cycle(made)
            while not over.is_set():
                started = time.monotonic()
                try:
                    worker.step(outputs)
                except Busy as error:
                    timeouts.append(error)
                over.wait(started + _GATHER_SECONDS - time.monotonic())

    with ThreadPoolExecutor(count) as pool:
        threads = [pool.submit(work) for _ in range(count)]
        try:
            yield timeouts
        finally:
            over.set()
            for thread in threads:
                thread.result()
