"""What a measure is, what it may read, and the list of all measures."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orchestrator.plugins import register
from orchestrator.traces import Trace

Values = NDArray[np.float32]
MEASURES: dict[str, type["Measure"]] = {}


class Reading(Protocol):
    """What a measurer offers of one trace. It holds no gold answer."""

    @property
    def trace(self) -> Trace: ...

    @property
    def logits(self) -> Values:
        """[V], at the answer step. They come from the packed pass, and so cost nothing more."""

    @property
    def states(self) -> Values:
        """[L + 1, D]: the hidden states that predict the answer's token, embeddings first."""

    @property
    def certainties(self) -> Values:
        """[T]: KL(uniform ‖ p) at each token of the rationale, ending with the answer's."""

    @property
    def rationale_flows(self) -> Values:
        """[L, H, 3]: the flows under the mean cross-entropy of those same tokens."""

    def after(self, text: str) -> Values:
        """[V]: the logits of the token that would follow the whole output and then this text."""

    def encode(self, text: str) -> list[int]:
        """The token ids of text that continues a sequence."""

    def forward(self, tokens: Sequence[int]) -> tuple[Values, Values]:
        """Run the model once more, and return its logits [T, V] and hidden states [L + 1, T, D]."""


class Measure:
    """A value that is measured for each answered job. Defining a subclass registers it."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it when the values change, beyond rounding.
    shape: ClassVar[tuple[str, ...]] = ()  # the names of its axes; none for a single number
    # These two only make it faster. What they name is computed for many jobs in one pass.
    reads: ClassVar[Collection[str]] = ()  # among states, certainties and rationale_flows
    follow_up: ClassVar[str] = ""  # the text that it gives to `Reading.after`

    def __init_subclass__(cls) -> None:
        register(MEASURES, cls.name, cls, "measure")

    def take(self, reading: Reading) -> ArrayLike:
        """The job's value. It must be finite, and have the same shape for every job of a model."""
        raise NotImplementedError(f"The measure {self.name} must define `take`.")

    @staticmethod
    def as_features(values: NDArray[np.floating]) -> NDArray[np.floating]:
        """From many jobs' values [N, P, ...], what the learned selectors should be given."""
        return values


class Flows(Measure):
    """The paper's measure. A measurer takes it inside its backward pass, and not through `take`."""

    name = "flows"
    shape = ("layer", "head", "flow")


@dataclass(frozen=True, eq=False)
class Measured:
    """One measure of one job."""

    version: int
    values: Values
    seconds: float
