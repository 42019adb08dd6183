"""Measures of what happens inside the model, beside the paper's flows."""

import numpy as np
from numpy.typing import NDArray

from orchestrator.measures.registry import Measure, Reading, Values


class HiddenStates(Measure):
    """The states that predict the answer's token, after half, three quarters and all layers."""

    name, shape, reads = "hidden-states", ("depth", "unit"), ("states",)

    def take(self, reading: Reading) -> Values:
        states = reading.states
        layers = len(states) - 1
        return states[[layers // 2, 3 * layers // 4, layers]]


class RationaleFlows(Measure):
    """Each layer's three flows under the mean loss of all the rationale's tokens."""

    name, shape, reads = "rationale-flows", ("layer", "flow"), ("rationale_flows",)

    def take(self, reading: Reading) -> Values:
        by_layer: Values = reading.rationale_flows.mean(axis=1)
        return by_layer

    @staticmethod
    def as_features(values: NDArray[np.floating]) -> NDArray[np.floating]:
        """The logarithm of each flow's mean over the layers. An empty block has a flow of 0."""
        logs: NDArray[np.floating] = np.log(values.mean(axis=2, dtype=np.float64) + 1e-9)
        return logs
