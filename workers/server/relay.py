"""An engine whose jobs may be written by a generation server, and are then measured here.

Requests run as coroutines on a thread of their own, so the server writes on while the engine
measures. The engine is only ever touched by the thread that calls `step`.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

from orchestrator.settings import Settings
from orchestrator.store.workers import ServerTrouble
from orchestrator.traces import Trace
from workers.engine.encoding import Language
from workers.engine.records import Engine, EngineError, Outcome, Request, Result, TokenMap
from workers.server import trust
from workers.server.client import Client
from workers.server.errors import Rejected, ServerError
from workers.server.standing import Standing, Trusted

_STEP_SECONDS = 0.05  # that an idle step waits for the server
_WAITING_SECONDS = 5  # without a token, after which an idle step counts as waiting
_SIBLING_SECONDS = 30  # that a rationale waits for the others of its question


class Tokenising(Engine, Protocol):
    """An engine with a real model, which can lay out a server's input."""

    language: Language


class Relay:
    """As `records.Engine`, but an outcome may be a `ServerError`: that job is to be done later.

    `wake` is called, on any thread, when `step` has gained work that no call of the owner's gave
    it. The server is not contacted before the first job that needs it.
    """

    def __init__(
        self,
        engine: Tokenising,
        model: str,
        settings: Settings,
        wake: Callable[[], None],
        tell: Callable[[ServerTrouble | None], None],
    ) -> None:
        self._engine, self._wake = engine, wake
        client = Client(str(settings.generator_url), settings.generator_key, model)
        measure = partial(self._measure, urgent=True)
        self.standing = Standing(client, engine.language, settings, measure, tell)
        # These belong to the thread that calls `step`.
        self._jobs: dict[Hashable, Future[Result]] = {}
        self._sent: dict[Hashable, threading.Event] = {}  # set once the server has had the job
        self._urgent: set[Hashable] = set()
        self._worked = False  # in the last step
        self._measuring: set[Future[Result]] = set()  # the engine's keys for written rationales
        self._finished: list[tuple[Hashable, Outcome | ServerError]] = []
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        # These belong to the event loop.
        self._writing: dict[str, set[asyncio.Task[tuple[Trusted, tuple[int, ...]]]]] = {}
        self._loop, self._closed = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, name="relay", daemon=True)
        self._thread.start()

    @property
    def capacity(self) -> int:
        return self._engine.capacity

    @property
    def is_waiting(self) -> bool:
        """Whether the last step had nothing to compute, and the server has gone quiet."""
        return not self._worked and time.monotonic() - self.standing.heard > _WAITING_SECONDS

    def __len__(self) -> int:
        return len(self._engine) + len(self._jobs) + len(self._finished) + self._calls.qsize()

    def add(self, key: Hashable, request: Request, urgent: bool = False) -> None:
        if urgent:
            self._urgent.add(key)
        if request.generator != "server" or request.rationale is not None:
            self._engine.add(key, request, urgent)
            return
        self._sent[key] = sent = threading.Event()
        job = asyncio.run_coroutine_threadsafe(self._do(request, urgent, sent), self._loop)
        self._jobs[key] = job
        job.add_done_callback(lambda _: self._call(partial(self._conclude, key, job)))

    def add_trace(
        self, key: Hashable, trace: Trace, measures: Sequence[str], urgent: bool = False
    ) -> None:
        if urgent:
            self._urgent.add(key)
        self._engine.add_trace(key, trace, measures, urgent)

    def token_map(self, tokens: Sequence[int]) -> TokenMap:
        return self._engine.token_map(tokens)

    def drop(self, keys: Iterable[Hashable]) -> None:
        unwanted = set(keys)
        self._engine.drop(unwanted)
        self._finished = [one for one in self._finished if one[0] not in unwanted]
        for key in unwanted & self._jobs.keys():
            self._jobs.pop(key).cancel()
            del self._sent[key]
        self._urgent -= unwanted

    def unstarted(self) -> list[Hashable]:
        """A job counts as started once it has been sent to the server."""
        local = [key for key in self._engine.unstarted() if key not in self._measuring]
        unsent = [key for key, sent in self._sent.items() if not sent.is_set()]
        return sorted(local + unsent, key=lambda key: key not in self._urgent)

    def step(self) -> list[tuple[Hashable, Outcome | ServerError]]:
        if not len(self._engine):
            with suppress(queue.Empty):
                self._calls.get(timeout=_STEP_SECONDS)()
        while not self._calls.empty():
            self._calls.get()()
        self._worked = bool(len(self._engine))
        try:
            outcomes = self._engine.step() if self._worked else []
        except Exception:
            # The owner drops its own jobs, and knows nothing of a test's.
            self._engine.drop(self._measuring)
            for key in list(self._measuring):
                self._resolve(key, EngineError("The engine raised an error."))
            raise
        for found, outcome in outcomes:
            if isinstance(found, Future):
                self._resolve(found, outcome)
            else:
                self._finished.append((found, outcome))
        finished, self._finished = self._finished, []
        self._urgent -= {key for key, _ in finished}
        return finished

    def close(self) -> None:
        """Abort every request."""
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join(timeout=5)

    def _call(self, call: Callable[[], None]) -> None:
        """From any thread, have the next step make a call."""
        self._calls.put(call)
        self._wake()

    def _conclude(self, key: Hashable, job: Future[Result]) -> None:
        if self._jobs.get(key) is job:
            del self._jobs[key], self._sent[key]
            try:
                self._finished.append((key, job.result()))
            except (EngineError, ServerError) as error:
                self._finished.append((key, error))

    def _admit(self, key: Future[Result], request: Request, urgent: bool) -> None:
        self._measuring.add(key)
        self._engine.add(key, request, urgent)

    def _forget(self, key: Future[Result]) -> None:
        self._measuring.discard(key)
        self._engine.drop([key])

    def _resolve(self, key: Future[Result], outcome: Outcome) -> None:
        self._measuring.discard(key)
        if key.set_running_or_notify_cancel():
            if isinstance(outcome, EngineError):
                key.set_exception(outcome)
            else:
                assert isinstance(outcome, Result)
                key.set_result(outcome)

    def _run_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closed.wait())

    async def _do(self, request: Request, urgent: bool, sent: threading.Event) -> Result:
        siblings = self._writing.setdefault(request.question, set())
        siblings.add(writing := asyncio.create_task(self._write(request, urgent, sent)))
        try:
            server, written = await writing
        finally:
            siblings.discard(writing)
            if not siblings:
                del self._writing[request.question]
        written_at = time.monotonic()
        if siblings and not urgent:
            # The engine reads a question once for all the jobs that it holds together.
            await asyncio.wait(siblings, timeout=_SIBLING_SECONDS)
        result = await self._measure(replace(request, written=written), urgent)

        # Results never change, so one that another model may have written must not be stored.
        if trust.is_doubtful(request, result.agreement, server.writer.served):
            server = await self.standing.retested(server, written_at)
        if trust.is_gibberish(result.agreement):
            error = ServerError("wrote tokens that the model would never write.")
            self.standing.failed(server.writer, error)
            raise error
        self.standing.succeeded()
        if result.agreement is None:
            return result
        agreement = replace(result.agreement, server=server.title, quantised=server.quantised)
        return replace(result, agreement=agreement)

    async def _write(
        self, request: Request, urgent: bool, sent: threading.Event
    ) -> tuple[Trusted, tuple[int, ...]]:
        server = await self.standing.current()
        try:
            return server, await server.writer.write(request, urgent, sent.set)
        except Rejected as error:
            await self.standing.retested(server, time.monotonic())
            raise EngineError(f"To this job alone, the generation server {error}") from None
        except ServerError as error:
            self.standing.failed(server.writer, error)
            raise

    async def _measure(self, request: Request, urgent: bool) -> Result:
        key: Future[Result] = Future()
        self._call(partial(self._admit, key, request, urgent))
        try:
            return await asyncio.wrap_future(key)
        except asyncio.CancelledError:
            self._call(partial(self._forget, key))
            raise
