"""Keeping what is costly to work out from a run, until the run changes."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar, cast

from orchestrator.selector.turns import HEAVY

Value = TypeVar("Value")

_KEPT = 48
# While a run moves, a value is kept for this many times as long as it took to work out.
_PATIENCE = 10


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    stamp: Hashable = None
    value: Any = None
    good_until: float = 0.0


class Memory:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._slot = lru_cache(_KEPT)(lambda key: _Slot())
        self._finding = threading.Lock()

    def recall(
        self, key: Hashable, stamp: Hashable, moving: bool, work: Callable[[], Value]
    ) -> Value:
        """`stamp` changes whenever the value would. Requests for one key share one computation."""
        with self._finding:
            slot = self._slot(key)
        with slot.lock:
            if slot.stamp != stamp and not (moving and self._clock() < slot.good_until):
                with HEAVY:
                    start = self._clock()
                    slot.value, slot.stamp = work(), stamp
                    end = self._clock()
                slot.good_until = end + _PATIENCE * (end - start)
            return cast(Value, slot.value)
