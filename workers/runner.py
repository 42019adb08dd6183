"""The thread that owns the model and the device. It never waits for a server."""

import faulthandler
import gc
import logging
import pkgutil
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import cast

from orchestrator.dispatch.sharing import spare_jobs
from orchestrator.errors import IapError, described
from orchestrator.models import METHOD_VERSION, Model
from orchestrator.settings import Settings
from orchestrator.store.deliveries import Ending
from orchestrator.store.leases import Held, Job
from orchestrator.store.workers import Condition, ServerTrouble
from workers import loader, logs
from workers.engine.records import Engine, EngineError, Measurement
from workers.options import WorkerOptions
from workers.server.errors import ServerError
from workers.server.relay import Relay, Tokenising
from workers.translation import SAME_RELEASE, map_tokens, to_later, to_output, to_request, trace_of

log = logging.getLogger(__name__)

_STDERR = 2
_LAST_RESORT_SECONDS = 30
_DIED_ONCE = "A worker's process died while loading the model. It is trying once more."


@dataclass(frozen=True)
class Finished:
    held: Held
    ending: Ending


@dataclass(frozen=True)
class Crashed:
    """The engine raised or hung with these jobs, and will not finish them."""

    held: frozenset[Held]
    error: str
    fatal: bool  # the process cannot go on


@dataclass(frozen=True)
class LoadEnded:
    model_id: int
    refusal: str | None


@dataclass(frozen=True)
class Returned:
    """These jobs are to go back to the queue, through no fault of theirs."""

    held: frozenset[Held]
    why: str


@dataclass(frozen=True)
class ServerChanged:
    model_id: int
    trouble: ServerTrouble | None


Event = Finished | Crashed | LoadEnded | Returned | ServerChanged


class Runner:
    """Other threads call its public methods, read `condition`, and get events by `emit`."""

    def __init__(
        self, options: WorkerOptions, settings: Settings, emit: Callable[[Event], None]
    ) -> None:
        self._condition = Condition()
        self._options, self._settings, self._emit = options, settings, emit
        self._orders: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._engine: Engine | Relay | None = None
        self._revision = self._environment = ""  # of the loaded model
        self._held: dict[Held, Job] = {}
        self._deadline: float | None = None  # of the engine's present call
        self._progress_at = time.monotonic()
        self._surplus: Mapping[bool, int] = {}
        self._thread = threading.Thread(target=self._run, name="runner", daemon=True)
        self._thread.start()

    @property
    def condition(self) -> Condition:
        condition, engine = self._condition, self._engine
        # A model may take as long to load as a step may take, with no sign of progress meanwhile.
        allowed = self._settings.hang_seconds if condition.activity else 0
        quiet = max(0.0, time.monotonic() - self._progress_at - allowed)
        condition = replace(condition, quiet_seconds=quiet)
        if not isinstance(engine, Relay) or condition.activity:
            return condition
        notice = engine.standing.notice or condition.notice
        return replace(condition, notice=notice, server_requests=engine.standing.requests)

    def load(self, model_id: int, model: Model, second_try: bool = False) -> None:
        self._progress_at = time.monotonic()
        self._condition = Condition(
            model_id=model_id,
            activity=f"Fetching {model.name}",
            notice=_DIED_ONCE if second_try else None,
            second_try=second_try,
        )
        self._orders.put(lambda: self._load(model_id, model))

    def unload(self) -> None:
        self._condition = Condition()
        self._orders.put(self._unload)

    def add(self, jobs: Mapping[Held, Job]) -> None:
        if not self._held:
            self._progress_at = time.monotonic()  # It was idle until now, and not stalled.
        self._orders.put(lambda: self._add(jobs))

    def shed(self, surplus: Mapping[bool, int]) -> None:
        """Give up some of the jobs that have not started. Asking again replaces the request."""
        self._surplus = surplus
        self._orders.put(self._shed)

    def drop(self, held: set[Held]) -> None:
        self._orders.put(lambda: self._drop(held))

    def check_for_hang(self) -> None:
        deadline = self._deadline
        if deadline is None or time.monotonic() < deadline:
            return
        self._deadline, held = None, self._held.copy()
        error = (
            f"It hung: one step of the model took over {self._settings.hang_seconds:g} s. If the "
            "model is only slow, raise IAP_HANG_SECONDS on the workers."
        )
        stack = "".join(traceback.format_stack(sys._current_frames().get(self._thread.ident or 0)))
        log.error("%s\n%s", error, stack, extra=logs.about(held))
        self._emit(Crashed(frozenset(held), error, fatal=True))

    def _run(self) -> None:
        while True:
            try:
                self._obey()
                if self._engine is not None:
                    self._step(self._engine)
            except Exception as error:
                log.exception("The engine raised", extra=logs.about(self._held))
                held = frozenset(self._held)
                # After most CUDA errors, every later call in the process fails too.
                fatal = "CUDA error" in str(error) or not self._recovers()
                self._emit(Crashed(held, described(error), fatal))
                if fatal:
                    return

    def _recovers(self) -> bool:
        try:
            self._drop(set(self._held))
        except Exception:
            log.exception("The engine cannot forget its jobs")
            return False
        return True

    def _obey(self) -> None:
        # Testing a generation server is work for the engine even while no job is held.
        while self._engine is None or not len(self._engine) or not self._orders.empty():
            self._orders.get()()

    def _step(self, engine: Engine | Relay) -> None:
        with self._watched():
            outcomes = engine.step()
        if not (isinstance(engine, Relay) and engine.is_waiting):
            self._progress_at = time.monotonic()
        for key, outcome in outcomes:
            held = cast(Held, key)
            if isinstance(outcome, ServerError):
                self._emit(Returned(frozenset([held]), "for want of a server"))
                del self._held[held]
            elif isinstance(outcome, EngineError):
                self._finish(held, str(outcome))
            elif isinstance(outcome, Measurement):
                self._finish(held, to_later(self._held[held], outcome))
            else:
                self._finish(held, to_output(outcome, self._environment))

    def _add(self, jobs: Mapping[Held, Job]) -> None:
        engine = self._engine
        assert engine is not None, "jobs are claimed only for a model that is loaded"
        self._held.update(jobs)
        with self._watched():
            for held, job in jobs.items():
                try:
                    if job.kind == "token_map":
                        self._finish(held, map_tokens(job, engine.token_map))
                    elif job.kind == "measurement":
                        engine.add_trace(held, trace_of(job), tuple(job.measures), job.urgent)
                    else:
                        engine.add(held, to_request(job, self._revision), job.urgent)
                except EngineError as error:
                    self._finish(held, str(error))

    def _shed(self) -> None:
        surplus, self._surplus = self._surplus, {}
        if surplus and self._engine is not None:
            unstarted = cast(list[Held], self._engine.unstarted())
            if spare := spare_jobs(self._held, unstarted, surplus):
                self._drop(spare)
                self._emit(Returned(frozenset(spare), "for an idle worker"))

    def _finish(self, held: Held, ending: Ending) -> None:
        self._emit(Finished(held, ending))
        self._held.pop(held, None)

    def _drop(self, held: set[Held]) -> None:
        self._held = {one: job for one, job in self._held.items() if one not in held}
        if self._engine is not None:
            self._engine.drop(held)

    def _unload(self) -> None:
        if isinstance(self._engine, Relay):
            self._engine.close()
        self._engine = None
        self._held.clear()
        gc.collect()
        if "workers.engine.host" in sys.modules:
            from workers.engine.host import return_freed_memory

            return_freed_memory()

    def _load(self, model_id: int, model: Model) -> None:
        def progress(activity: str, done: float | None) -> None:
            self._progress_at = time.monotonic()
            self._condition = replace(self._condition, activity=activity, progress=done)

        try:
            self._unload()
            name = self._options.loader
            load = pkgutil.resolve_name(name) if name else loader.load
            if model.method != METHOD_VERSION:
                raise IapError(
                    f"The run uses version {model.method} of the method, and this worker's iapctl "
                    f"has version {METHOD_VERSION}. {SAME_RELEASE}"
                )
            loaded = load(model, self._options, self._settings, progress)
            self._engine = self._with_server(loaded.engine, model_id, model)
            self._revision, self._environment = model.revision, loaded.environment
        except Exception as error:
            expected = isinstance(error, IapError | EngineError)
            reason = str(error) if expected else described(error)
            log.error("Cannot run %s: %s", model.name, reason, exc_info=not expected)
            self._condition = Condition()
            self._emit(LoadEnded(model_id, reason))
            return
        self._progress_at = time.monotonic()
        log.info(
            "Loaded %s in %s on %s. %s", model.name, model.dtype, loaded.device, loaded.notice or ""
        )
        self._condition = Condition(
            *(loaded.device, model_id, loaded.engine.capacity),
            notice=loaded.notice,
            kernels=list(loaded.kernels),
        )
        self._emit(LoadEnded(model_id, None))

    def _with_server(self, engine: Engine, model_id: int, model: Model) -> Engine | Relay:
        if not self._settings.generator_url:
            return engine
        return Relay(
            *(cast(Tokenising, engine), model.name, self._settings),
            wake=lambda: self._orders.put(lambda: None),
            tell=lambda trouble: self._emit(ServerChanged(model_id, trouble)),
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        seconds = self._settings.hang_seconds
        self._deadline = time.monotonic() + seconds
        # A hang that holds the GIL stops `check_for_hang` too. This ends the process without it.
        last_resort = min(seconds + _LAST_RESORT_SECONDS, threading.TIMEOUT_MAX)
        faulthandler.dump_traceback_later(last_resort, exit=True, file=_STDERR)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            self._deadline = None
