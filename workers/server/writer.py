"""Has a server write rationales, which stop and are triggered just as the engine's own are."""

import asyncio
import hashlib
import math
import time
from collections.abc import Callable
from contextlib import aclosing

from workers.engine.encoding import Language
from workers.engine.generators.rationale import Rationale, begin
from workers.engine.records import EngineError, Request
from workers.server.client import Client
from workers.server.dialects import Ask, Served
from workers.server.errors import Rejected, ServerError, Silent
from workers.server.gate import Gate

PAUSES = (0.5, 2.0)  # seconds before a failed job is tried again
_SLOW_SECONDS = 15


class Writer:
    """For a server as it described itself once. After a `failure`, it starts no more jobs."""

    def __init__(
        self, client: Client, served: Served, language: Language, requests: int, patience: float
    ) -> None:
        self.served, self.requests = served, requests
        self.failure: ServerError | None = None
        self.heard = time.monotonic()  # when the last token came, or the server was given work
        self.last_token = -math.inf
        self._client, self._language, self._patience = client, language, patience
        self._gate = Gate(requests)
        self._confirming = asyncio.Lock()
        self._writing = 0

    @property
    def is_slow(self) -> bool:
        return bool(self._writing) and time.monotonic() - self.heard > _SLOW_SECONDS

    async def write(
        self, request: Request, urgent: bool, starting: Callable[[], object] = lambda: None
    ) -> tuple[int, ...]:
        """The tokens for `Request.written`. `starting` is called whenever the job's turn comes."""
        pauses = list(PAUSES)
        while True:
            try:
                return await self._attempt(request, urgent, starting)
            except ServerError as error:
                if self.failure:
                    raise self.failure from None
                if isinstance(error, Silent) or not pauses:
                    self.failure = None if isinstance(error, Rejected) else error
                    raise
            await self._confirm(even_if_busy=True)
            await asyncio.sleep(pauses.pop(0))

    async def _attempt(
        self, request: Request, urgent: bool, starting: Callable[[], object]
    ) -> tuple[int, ...]:
        async with self._gate.turn(urgent):
            starting()
            await self._confirm(even_if_busy=False)
            if not self._writing:
                self.heard = time.monotonic()
            self._writing += 1
            work = asyncio.create_task(self._write(request))
            try:
                # A request may wait long in the server's queue, so any job's token counts.
                while not work.done():
                    if (left := self.heard + self._patience - time.monotonic()) <= 0:
                        raise Silent(
                            f"has written nothing for {self._patience:g} s. If it is only slow, "
                            "raise IAP_GENERATOR_SECONDS on the workers."
                        )
                    await asyncio.wait([work], timeout=left)
                written = work.result()
            except ServerError:
                self._gate.narrow()
                raise
            finally:
                work.cancel()
                self._writing -= 1
            self._gate.widen()
            return written

    async def _confirm(self, even_if_busy: bool) -> None:
        """Raise unless it is the same server. While no reply is open, a restart would go unseen."""
        async with self._confirming:
            if not self.failure and (even_if_busy or not self._writing):
                try:
                    if await self._client.describe() != self.served:
                        raise ServerError("has changed its model or its settings.")
                except ServerError as error:
                    # Even as a `Rejected`, this says nothing against a job.
                    self.failure = ServerError(str(error))
        if self.failure:
            raise self.failure

    async def _write(self, request: Request) -> tuple[int, ...]:
        """A trigger starts a new request, as does a reply that ends before the rationale has."""
        rationale = begin(request, self._language)
        written: list[int] = []
        while not rationale.done:
            before = len(written)
            await self._carry_on(rationale, written)
            if len(written) == before:
                raise ServerError("answers without any token.")
        return tuple(written)

    async def _carry_on(self, rationale: Rationale, written: list[int]) -> None:
        async with aclosing(self._client.stream(self.served, self._ask(rationale))) as stream:
            async for tokens in stream:
                for token in tokens:
                    if not 0 <= token < self._language.embeddings:
                        raise ServerError(f"wrote token {token:,}, which the model does not have.")
                    self.heard = self.last_token = time.monotonic()
                    written.append(token)
                    if not rationale.accept(token, 0.0):
                        return

    def _ask(self, rationale: Rationale) -> Ask:
        request, length, context = rationale.request, len(rationale.tokens), self.served.context
        # The budget bounds the waste where a server misses that a request was aborted.
        budget = min(rationale.room, context - length - 1) if context else rationale.room
        if budget < 1:
            raise EngineError(
                f"The job has reached {length:,} tokens, and the generation server's context holds "
                f"{context:,}. Start the server with a larger one, or lower --max-new-tokens."
            )
        seed = hashlib.sha256(f"{request.seed} {length}".encode()).digest()
        return Ask(
            tokens=tuple(rationale.tokens),
            budget=budget,
            temperature=request.free.temperature if request.free else request.temperature,
            top_p=request.top_p,
            seed=int.from_bytes(seed[:4]) >> 1,
            end_tokens=tuple(sorted(self._language.end_tokens)),
        )
