"""The paper's two strategies, which judge a job by its score."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, cast

import numpy as np

from orchestrator.errors import IapError
from orchestrator.measures import FLOWS
from orchestrator.selection import deciding, fitting
from orchestrator.selection.deciding import TOP_K, Selection
from orchestrator.selection.grid import Floats, Grid, Ints
from orchestrator.selection.registry import Strategy, Training
from orchestrator.selection.rules import Rule, ThresholdRule, check_threshold
from orchestrator.selection.scoring import PAPER, Score


class _Scoring(Rule):
    """The class's own `score` is the one that it gives to its rules."""

    score: Score

    @classmethod
    def with_score(cls, score: Score) -> type[Strategy]:
        variant: Any = type(cls.__name__, (cls,), {"score": score, "__module__": __name__})
        # Named only now, so that it is not registered: only the reports that ask for it have it.
        variant.name, variant.reads = f"{cls.name}:{score.name}", score.measures
        return cast(type[Strategy], variant)

    @property
    def measures(self) -> Collection[str]:
        return self.score.measures

    @property
    def fields(self) -> frozenset[str]:
        return self.score.fields

    def values(self, grid: Grid) -> Floats:
        return self.score.of(grid)


@dataclass(frozen=True)
class Substitution(_Scoring, ThresholdRule):
    name, place, reads, by_subject = "iap-ss", 50, (FLOWS,), True

    score: Score = PAPER
    kind: Literal["substitution"] = "substitution"

    def __post_init__(self) -> None:
        check_threshold(self.threshold, signed=not self.score.of_flows)

    @classmethod
    def fit(cls, training: Training) -> Rule:
        grid, score = training.grid, cls.score
        threshold = fitting.fit_threshold(score.of(grid), training.correct)
        return Substitution(grid.prompt_ids, threshold, score)

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> Rule | None:
        return None if threshold is None else Substitution(prompts, threshold, cls.score)

    def decide(self, answers: Ints, values: Floats) -> Selection:
        threshold = -np.inf if self.threshold is None else self.threshold
        return deciding.first_to_pass(values, threshold)

    def variants(self, answers: Ints, values: Floats, steps: int) -> list[Self]:
        return [replace(self, threshold=None), *super().variants(answers, values, steps)]

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        prompt, score, threshold = self.label(chosen), values[chosen], self.threshold
        if threshold is None:
            return f"Prompt {prompt} was the first with a score, and any score passes."
        if score > threshold:
            return f"Prompt {prompt} was the first to score above {threshold:.3g}: {score:.3g}."
        return f"No score was above {threshold:.3g}; prompt {prompt} had the highest, {score:.3g}."

    def describe(self) -> str:
        threshold = "none" if self.threshold is None else f"{self.threshold:.4g}"
        order = ",".join(map(str, self.prompts))
        return f"threshold {threshold}; order {order}; {self.score.describe()}"


@dataclass(frozen=True)
class TopVote(_Scoring):
    """With fewer than k scores, all vote."""

    name, place, reads, by_subject = "iap-mv", 51, (FLOWS,), True

    k: int = TOP_K
    score: Score = PAPER
    kind: Literal["top-vote"] = "top-vote"

    def __post_init__(self) -> None:
        if self.k < 1:
            raise IapError(f"k is {self.k}. Let 1 or more prompts vote.")

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> Rule:
        return TopVote(prompts, score=cls.score)

    def decide(self, answers: Ints, values: Floats) -> Selection:
        return deciding.top_vote(answers, values, self.k)

    def voters(self, values: Floats) -> list[int]:
        """Highest score first."""
        top = deciding.top_columns(values[None], self.k)[0]
        return [int(column) for column in top if values[column] > -np.inf]

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        top = self.voters(values)
        votes, rival = deciding.tally(answers[top], np.ones(len(top)), top.index(chosen))
        tie = "; the tie went to the highest score" if votes == rival else ""
        prompts = ", ".join(map(self.label, top))
        return f"Of the {len(top)} top-scoring prompts ({prompts}), {votes:.0f} agreed{tie}."

    def describe(self) -> str:
        return f"k {self.k}; {self.score.describe()}"
