"""A thread that repeats one action for as long as its worker lives, whatever goes wrong."""

import logging
import threading
from collections.abc import Callable

from orchestrator.errors import IapError, described

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25  # between a worker's looks for new work
_RETRY_SECONDS = 1.0


class Routine(threading.Thread):
    """`what` completes the sentence "It cannot …", for the log and for `trouble`."""

    def __init__(self, what: str, action: Callable[[], object], pause_seconds: float) -> None:
        super().__init__(name=what, daemon=True)
        self.trouble: str | None = None  # why the action keeps failing; one failure does not count
        self._action, self._pause_seconds = action, pause_seconds
        self._woken, self._stopped = threading.Event(), threading.Event()

    def wake(self) -> None:
        """Repeat the action without waiting for the pause to end."""
        self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()

    def run(self) -> None:
        failure = None
        while not self._stopped.is_set():
            self._woken.clear()
            try:
                self._action()
            except Exception as error:
                earlier, failure = failure, f"It cannot {self.name}. {described(error)}"
                if failure != earlier:
                    log.warning("%s", failure, exc_info=not isinstance(error, IapError))
                self.trouble = earlier and failure
                self._stopped.wait(min(_RETRY_SECONDS, 4 * self._pause_seconds))
            else:
                self.trouble = failure = None
                self._woken.wait(self._pause_seconds)
