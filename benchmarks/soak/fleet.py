"""The soak's workers and generation server. Workers are restarted, as systemd would do it."""

import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.rig import Process, Rig, await_that, signal_group
from benchmarks.soak import model

WORKERS = 4
SURVIVOR = 0  # This worker lives through every fault of the servers, and gets none of its own.
DISTANT = WORKERS - 1  # This one reaches the servers through a link.
LEASE_SECONDS = 3


class GenerationServer:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._failing = rig, rig.folder / "failing"
        # While this socket is bound, no other program is given the port.
        reservation = rig.closing.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reservation.bind(("127.0.0.1", 0))
        self._address: tuple[str, int] = reservation.getsockname()
        self.url = f"http://127.0.0.1:{self._address[1]}"
        self._start()

    @contextmanager
    def down(self) -> Iterator[None]:
        self._rig.end(self._process)
        yield
        self._start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        with frozen(self._process):
            yield

    @contextmanager
    def failing(self) -> Iterator[None]:
        self._failing.touch()
        yield
        self._failing.unlink()

    def _start(self) -> None:
        arguments = "benchmarks.soak.generator", self._address[1], self._failing
        self._process = self._rig.spawn("generator", *arguments)
        await_that("the generation server listens", self._listens)

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(self._address) == 0


class Fleet:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._lock = rig, threading.Lock()
        self.generator = GenerationServer(rig)
        self.link, self._through_link = rig.link("worker-link", 0)
        self.workers = [self._spawn(slot) for slot in range(WORKERS)]
        self.survivor_deaths = 0

    def supervise(self, over: threading.Event) -> None:
        """A worker that starts during an outage says so and exits, and is started again too."""
        while not over.wait(0.2):
            with self._lock:
                for slot, worker in enumerate(self.workers):
                    if worker.poll() is not None:
                        self.survivor_deaths += slot == SURVIVOR
                        self._rig.end(worker)
                        self.workers[slot] = self._spawn(slot)

    @contextmanager
    def all_killed(self) -> Iterator[None]:
        with self._lock:
            for worker in self.workers:
                self._rig.end(worker)
            yield
            self.workers = [self._spawn(slot) for slot in range(WORKERS)]

    def survivor_megabytes(self) -> float:
        try:
            parent = psutil.Process(self.workers[SURVIVOR].pid)
            return float(sum(one.memory_info().rss for one in [parent, *parent.children()]) / 1e6)
        except psutil.NoSuchProcess:
            return 0.0

    def _spawn(self, slot: int) -> Process:
        settings = {
            "IAP_LEASE_SECONDS": str(LEASE_SECONDS),
            "IAP_GENERATOR_URL": self.generator.url,
        }
        settings |= self._through_link if slot == DISTANT else {}
        return self._rig.worker(f"worker-{slot}", model.LOADER, settings)


@contextmanager
def frozen(process: Process) -> Iterator[None]:
    signal_group(process, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_group(process, signal.SIGCONT)
