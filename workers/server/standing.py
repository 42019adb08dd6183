"""Whether a server may be used: testing it, and watching for it to recover."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.settings import Settings
from orchestrator.store.workers import ServerTrouble
from workers.engine.encoding import Language
from workers.engine.records import Agreement, EngineError, Request, Result
from workers.server import trust
from workers.server.client import Client
from workers.server.dialects import Served
from workers.server.errors import OtherModel, ServerError
from workers.server.writer import Writer

log = logging.getLogger(__name__)

RETRY_SECONDS = 2.0  # between looks at a server that cannot be used
_LONGEST_RETRY_SECONDS = 120  # for one that passes its test and then fails its jobs again
_TEST_SECONDS = 600  # between tests of a server that is in use
_QUIET_SECONDS = 30  # after which it may have been restarted with other weights of the same name


@dataclass(frozen=True)
class Trusted:
    """A server that has passed its test."""

    writer: Writer
    agreement: Agreement
    title: str

    @property
    def quantised(self) -> bool:
        differs = trust.shortfall(self.agreement) > trust.SAME_BELOW
        return differs or self.writer.served.says_quantised


class Standing:
    """Its coroutines run on one event loop. `tell` hears of each trouble, and None at its end."""

    def __init__(
        self,
        client: Client,
        language: Language,
        settings: Settings,
        measure: Callable[[Request], Awaitable[Result]],
        tell: Callable[[ServerTrouble | None], None],
    ) -> None:
        self._client, self._language, self._settings = client, language, settings
        self._measure, self._tell = measure, tell
        self._subject = f"The generation server at {client.address}"
        self._state: Trusted | ServerError = ServerError("has not been tested.")
        self._served: Served | None = None  # as it was at its last test
        self._writer: Writer | None = None  # the one that it was last tested with
        self._tested = -math.inf  # when that ended
        self._testing = asyncio.Lock()
        self._watch: asyncio.Task[None] | None = None
        self._relapses = 0  # since it last finished a job

    @property
    def requests(self) -> int:
        state = self._state
        return state.writer.requests if isinstance(state, Trusted) else 0

    @property
    def heard(self) -> float:
        """When the server last sent a token, in a test or for a job. Any thread may ask."""
        return self._writer.last_token if self._writer else -math.inf

    @property
    def notice(self) -> str | None:
        """What to tell users of a server that is in use. Any thread may ask."""
        if not isinstance(state := self._state, Trusted):
            return None
        if state.writer.is_slow:
            return f"{self._subject} is slow: it has requests, and is writing nothing."
        copy = "a quantised or slightly changed copy of " if state.quantised else ""
        evidence = trust.evidence(state.agreement)
        return f"{self._subject} ({state.title}) has {copy}the run's model: {evidence}."

    async def current(self) -> Trusted:
        """For a job that has just come. It makes a server that is in trouble be tested at once."""
        now, state = time.monotonic(), self._state
        is_fresh = isinstance(state, Trusted) and now - state.writer.heard < _QUIET_SECONDS
        return await self._tested_since(now - _TEST_SECONDS if is_fresh else now)

    async def retested(self, server: Trusted, moment: float) -> Trusted:
        """Raise unless the very server that did something odd at `moment` is sound."""
        found = await self._tested_since(moment)
        if found.writer is not server.writer:
            raise ServerError("may have been restarted.")
        return found

    async def _tested_since(self, moment: float) -> Trusted:
        """Raise unless the server has passed a test since then. Jobs that wait share one."""
        async with self._testing:
            if self._tested < moment:
                try:
                    self._enter(await self._test())
                except ServerError as error:
                    # A job that sees a `Rejected` would take it to be about itself.
                    self._enter(error if isinstance(error, OtherModel) else ServerError(str(error)))
                self._tested = time.monotonic()
        if isinstance(self._state, ServerError):
            raise self._state.with_traceback(None)
        return self._state

    def succeeded(self) -> None:
        self._relapses = 0

    def failed(self, writer: Writer, error: ServerError) -> None:
        """A job has given up. That is old news if the server has been tested anew since."""
        if isinstance(self._state, Trusted) and self._state.writer is writer:
            self._relapses += 1
            self._enter(error)

    def _enter(self, state: Trusted | ServerError) -> None:
        before, self._state = self._state, state
        if isinstance(state, Trusted):
            if not isinstance(before, Trusted):
                log.info("%s", self.notice)
                self._tell(None)
            if self._watch:
                self._watch.cancel()
                self._watch = None
            return
        if isinstance(before, Trusted):
            before.writer.failure = state
        reason = f"{self._subject} {str(state).removesuffix('.')}."
        if str(state) != str(before):
            log.warning("%s", reason)
        self._tell(ServerTrouble(reason, passing=not isinstance(state, OtherModel)))
        if not self._watch or self._watch.done():
            self._watch = asyncio.create_task(self._await_recovery())

    async def _await_recovery(self) -> None:
        doublings = min(max(0, self._relapses - 1), 16)
        await asyncio.sleep(min(RETRY_SECONDS * 2**doublings, _LONGEST_RETRY_SECONDS))
        while isinstance(self._state, ServerError):
            with suppress(ServerError):
                if not isinstance(self._state, OtherModel) or await self._has_changed():
                    await self._tested_since(time.monotonic())
            await asyncio.sleep(RETRY_SECONDS)

    async def _has_changed(self) -> bool:
        try:
            return await self._client.describe() != self._served
        except ServerError:
            return True

    async def _test(self) -> Trusted:
        self._served = served = await self._client.describe()
        writer = self._state.writer if isinstance(self._state, Trusted) else None
        if not writer or writer.failure or writer.served != served:
            requests = self._settings.generator_requests or served.requests
            patience = self._settings.generator_seconds
            writer = Writer(self._client, served, self._language, requests, patience)
        self._writer = writer
        probes = [asyncio.create_task(writer.write(probe, urgent=True)) for probe in trust.PROBES]
        try:
            written = zip(trust.PROBES, await asyncio.gather(*probes), strict=True)
            measuring = (self._measure(replace(one, written=tokens)) for one, tokens in written)
            results = await asyncio.gather(*measuring)
        except EngineError as error:
            raise ServerError(f"cannot be tested. {error}") from None
        finally:
            for probe in probes:
                probe.cancel()
        agreement = trust.pooled([one.agreement for one in results if one.agreement])
        title = self._client.quoted(served.title)
        if trust.shortfall(agreement) > (allowed := trust.allowed(served)):
            raise OtherModel(
                f"({title}) has another model, or a badly damaged copy: {trust.evidence(agreement)}"
                f", where {allowed} is allowed. Start it with the run's model."
            )
        return Trusted(writer, agreement, title)
