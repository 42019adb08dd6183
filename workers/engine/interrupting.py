"""Lets another thread end a long pass through the model, at the next layer."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor, nn

# Abandoned work is done again, so frequent urgent jobs could keep a long pass from ever ending.
_MOST_IN_A_ROW = 3


class Interrupted(BaseException):
    """Like KeyboardInterrupt it is no `Exception`, so that a measure's own code lets it through."""


class Interrupter:
    def __init__(self, model: Any) -> None:
        stacks = (one for one in model.modules() if isinstance(one, nn.ModuleList))
        self._layers = [layer for stack in stacks for layer in stack]
        self._asked = threading.Event()
        self._in_a_row = 0

    def ask(self) -> None:
        """Any thread may call this."""
        self._asked.set()

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """After a request, forward and backward passes in this block raise `Interrupted`."""
        # An old request costs no work and is not counted. Ignoring it might miss a job on its way.
        if self._asked.is_set():
            self._asked.clear()
            raise Interrupted
        with ExitStack() as hooks:
            for layer in self._layers if self._in_a_row < _MOST_IN_A_ROW else ():
                hooks.enter_context(layer.register_forward_hook(self._after_layer))
            yield
        self._in_a_row = 0

    def _after_layer(self, layer: nn.Module, inputs: Any, output: Any) -> None:
        self._check()
        states = output[0] if isinstance(output, tuple) else output
        if isinstance(states, Tensor) and states.requires_grad:
            states.register_hook(lambda _: self._check())  # type: ignore[no-untyped-call]

    def _check(self) -> None:
        if self._asked.is_set():
            self._asked.clear()
            self._in_a_row += 1
            raise Interrupted
