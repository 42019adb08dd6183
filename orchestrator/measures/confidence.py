"""Measures of how sure the model is of its answer and of its reasoning."""

import numpy as np
from numpy.typing import NDArray

from orchestrator.measures.registry import Measure, Reading

WINDOW = 16  # tokens, which is about one step of reasoning


class AnswerMargin(Measure):
    """The probability of the likeliest token at the answer step, minus that of the second."""

    name = "answer-margin"

    def take(self, reading: Reading) -> float:
        logits = reading.logits
        weights = np.exp(logits - logits.max())
        second, first = np.partition(weights, -2)[-2:]
        return float((first - second) / weights.sum())


class Certainty(Measure):
    """The mean, over the rationale's tokens, of the distribution's distance from a uniform one."""

    name, reads = "certainty", ("certainties",)

    def take(self, reading: Reading) -> float:
        return float(reading.certainties.mean())


class WorstCertainty(Measure):
    """The same mean over the least certain stretch of the rationale."""

    name, reads = "worst-certainty", ("certainties",)

    def take(self, reading: Reading) -> float:
        values = reading.certainties
        window = min(WINDOW, len(values))
        return float(np.convolve(values, np.ones(window), "valid").min() / window)


class PTrue(Measure):
    """The model's probability of Yes against No, when it is asked whether its answer is correct."""

    name = "p-true"
    follow_up = "\nIs this answer correct (Yes or No)?\nAnswer:"

    def take(self, reading: Reading) -> float:
        logits = reading.after(self.follow_up)
        yes, no = reading.encode(" Yes"), reading.encode(" No")
        if yes[0] == no[0]:
            raise ValueError("this model's tokenizer starts Yes and No with the same token")
        return float(np.exp(-np.logaddexp(0.0, float(logits[no[0]] - logits[yes[0]]))))

    @staticmethod
    def as_features(values: NDArray[np.floating]) -> NDArray[np.floating]:
        chances = np.clip(values.astype(np.float64), 1e-7, 1 - 1e-7)
        return np.log(chances / (1 - chances))
