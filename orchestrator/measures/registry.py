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
    """What a measure can read of one job. It never holds the gold answer.

    In the shapes, V is the vocabulary's size, L the number of layers, H the number of heads in a
    layer, D the hidden size and T the number of tokens.
    """

    @property
    def trace(self) -> Trace:
        """The job's token ids, the positions of its parts, and its answer step."""

    @property
    def logits(self) -> Values:
        """The logits at the answer step, with shape [V]. They need no extra forward pass."""

    @property
    def states(self) -> Values:
        """The hidden states that predict the answer's token, embeddings first: [L + 1, D]."""

    @property
    def certainties(self) -> Values:
        """KL(uniform ‖ p) at each token of the rationale, ending with the answer's token: [T]."""

    @property
    def rationale_flows(self) -> Values:
        """The flows for the mean cross-entropy of all the rationale's tokens: [L, H, 3]."""

    def after(self, text: str) -> Values:
        """Return the logits [V] of the token that would follow the output and then `text`."""

    def encode(self, text: str) -> list[int]:
        """Return the token ids of text that continues a sequence."""

    def forward(self, tokens: Sequence[int]) -> tuple[Values, Values]:
        """Run the model once more, and return its logits [T, V] and hidden states [L + 1, T, D]."""


class Measure:
    """A value that a worker computes for each job that has an answer.

    Defining a subclass registers it. Give the subclass a `name` and a method `take`.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # Raise it when the values change, beyond rounding.
    shape: ClassVar[tuple[str, ...]] = ()  # the names of its axes; none for a single number
    # These two only make it faster. What they name is computed for many jobs in one pass.
    reads: ClassVar[Collection[str]] = ()  # among states, certainties and rationale_flows
    follow_up: ClassVar[str] = ""  # the text that it gives to `Reading.after`

    def __init_subclass__(cls) -> None:
        register(MEASURES, cls.name, cls, "measure")

    def take(self, reading: Reading) -> ArrayLike:
        """Return the job's value. It must be finite, and have one shape for all jobs of a model."""
        raise NotImplementedError(f"The measure {self.name} must define `take`.")

    @staticmethod
    def as_features(values: NDArray[np.floating]) -> NDArray[np.floating]:
        """Transform many jobs' values [N, P, ...] into features for the learned strategies."""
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
