"""What IAP is compared with: single prompts, confidence, chance and the ceiling."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from orchestrator.selection import deciding, fitting
from orchestrator.selection.deciding import Selection
from orchestrator.selection.grid import Bools, Floats, Grid, Ints
from orchestrator.selection.registry import Marks, Training, Yardstick
from orchestrator.selection.rules import Rule

HINDSIGHT, BEST_PROMPT = "best-in-hindsight", "best-prompt"


@dataclass(frozen=True)
class SinglePrompt(Rule):
    """The first sample of one prompt. Each `prompt-N` is such a rule too."""

    name, place, by_subject = BEST_PROMPT, 10, True

    kind: Literal["single-prompt"] = "single-prompt"

    @classmethod
    def fit(cls, training: Training) -> Rule:
        return cls(fitting.by_accuracy(training.grid, training.correct)[:1])

    def decide(self, answers: Ints, values: Floats) -> Selection:
        return deciding.vote_until(answers, values, np.ones(answers.shape, dtype=bool))

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        return f"Prompt {self.prompts[0]} is used for every question."

    def describe(self) -> str:
        return f"prompt {self.prompts[0]}"


class BestInHindsight(Yardstick):
    """The paper's own control: the prompt that did best on the very questions it is graded on."""

    name, place, tested = HINDSIGHT, 5, True

    @classmethod
    def grade(cls, grid: Grid, correct: Bools, credit: Floats) -> Marks:
        best = best_column(grid, correct)
        ran = np.zeros(correct.shape)
        ran[:, best] = 1
        return Marks(credit[:, best], ran, credit[:, : len(grid.prompt_ids)].T)


def best_column(grid: Grid, correct: Bools) -> int:
    """Among each prompt's first sample, which is what the rows `prompt-N` show."""
    return int(correct[:, : len(grid.prompt_ids)].sum(axis=0).argmax())


class Random(Yardstick):
    name, place = "random", 20

    @classmethod
    def grade(cls, grid: Grid, correct: Bools, credit: Floats) -> Marks:
        return Marks(credit.mean(axis=1), np.ones(correct.shape) / correct.shape[1])


@dataclass(frozen=True)
class Confidence(Rule):
    name, place = "confidence", 40

    kind: Literal["confidence"] = "confidence"

    def values(self, grid: Grid) -> Floats:
        return grid.known_logprob()

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        chance = math.exp(values[chosen])
        return (
            f"Prompt {self.label(chosen)} gave the most confident answer, with probability "
            f"{chance:.3g}."
        )


class Oracle(Yardstick):
    name, place, by_subject = "oracle", 100, True

    @classmethod
    def grade(cls, grid: Grid, correct: Bools, credit: Floats) -> Marks:
        return Marks(credit.max(axis=1), np.ones(correct.shape))
