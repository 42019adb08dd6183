"""A slow network between a process and a scratch lab's servers."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path


class Link:
    """Forwards unix sockets, and holds each piece of data for half of `round_trip` seconds.

    Pieces travel at the same time, as on a real network, so the link adds delay and has no limit
    on its bandwidth. `round_trip` may be changed at any time.
    """

    def __init__(self, round_trip: float) -> None:
        self.round_trip = round_trip
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._servers: list[asyncio.Server] = []

    @contextmanager
    def running(self) -> Iterator["Link"]:
        thread = threading.Thread(target=self._run, name="link", daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._loop.call_soon_threadsafe(self._closed.set)
            thread.join()

    def forward(self, near: Path, far: Path) -> None:
        """Listen at `near`, and connect each client to the server at `far`."""
        starting = asyncio.start_unix_server(partial(self._connect, far), near)
        self._servers.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closed.wait())
            for server in self._servers:
                server.close()

    async def _connect(
        self, far: Path, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        with suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_unix_connection(far)
            await asyncio.gather(
                self._carry(from_client, to_server), self._carry(from_server, to_client)
            )
        to_client.close()

    async def _carry(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        travelling: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def read() -> None:
            with suppress(OSError):
                while piece := await source.read(2**20):
                    travelling.put_nowait((self._loop.time() + self.round_trip / 2, piece))
            travelling.put_nowait((0, b""))

        reading = asyncio.create_task(read())
        try:
            with suppress(OSError):
                while (next_one := await travelling.get())[1]:
                    arrival, piece = next_one
                    await asyncio.sleep(arrival - self._loop.time())
                    sink.write(piece)
                    await sink.drain()
        finally:
            reading.cancel()
            sink.close()
