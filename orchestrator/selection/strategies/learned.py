"""learned-mv and learned-ss: a vote weighted by an estimate of P(correct), and when to stop it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from orchestrator.measures import FLOWS
from orchestrator.selection import deciding, fitting
from orchestrator.selection.deciding import Selection
from orchestrator.selection.estimator import Estimator, Recipe, fit_estimator
from orchestrator.selection.grid import Bools, Floats, Grid, Ints, Unavailable
from orchestrator.selection.registry import (
    MIN_QUESTIONS_TUNED,
    Strategy,
    Training,
    require_measures,
    require_questions,
)
from orchestrator.selection.rules import Rule, ThresholdRule
from orchestrator.selection.statistics import quantiles

# Of the tokens that all prompts would generate. Under a half, so that new questions stay within it.
BUDGET = 0.45
STEPS = 100


class _Learned(Strategy):
    """A sequential strategy and its full vote are fitted together, by one recipe."""

    tuned = True

    @classmethod
    def fit(cls, training: Training) -> Rule:
        settling, vote = training.once(learn, cls._recipe(training.recipe))
        return settling if cls.sequential else vote

    @classmethod
    def check(cls, grid: Grid, recipe: Recipe) -> None:
        if FLOWS not in cls.reads and not recipe.uses_flows:
            raise Unavailable(
                "would be the same as the learned strategy, whose recipe has no flows either"
            )
        require_measures(grid, cls._recipe(recipe).measures)
        require_questions(grid, MIN_QUESTIONS_TUNED)
        for field in sorted(cls._recipe(recipe).fields):
            grid.need(field)

    @classmethod
    def _recipe(cls, given: Recipe) -> Recipe:
        return given if FLOWS in cls.reads else given.without_flows()


class _Weighing(_Learned, Rule):
    estimator: Estimator

    @property
    def measures(self) -> Collection[str]:
        return self.estimator.recipe.measures

    @property
    def fields(self) -> frozenset[str]:
        return self.estimator.recipe.fields

    def values(self, grid: Grid) -> Floats:
        return self.estimator.weights(grid)

    def voters(self, values: Floats) -> list[int]:
        return deciding.unbarred(values)


@dataclass(frozen=True)
class Settling(_Weighing, ThresholdRule):
    """The weighted vote, stopped once an answer leads by more than the threshold."""

    name, place, reads, ablation = "learned-ss", 70, (FLOWS,), "learned-ss-no-flows"

    threshold: float
    estimator: Estimator
    kind: Literal["settling"] = "settling"

    def decide(self, answers: Ints, values: Floats) -> Selection:
        settled = deciding.leads(answers, values) > self.threshold
        return deciding.vote_until(answers, values, settled)

    def variants(self, answers: Ints, values: Floats, steps: int) -> list[Self]:
        return super().variants(answers, deciding.leads(answers, values), steps)

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        weight, rival = deciding.tally(answers, values, chosen)
        outcome = "above" if weight - rival > self.threshold else "not above"
        return (
            f"After {len(answers)} of {len(self.prompts)} prompts the answer led by "
            f"{weight - rival:.3g}, {outcome} the {self.threshold:.3g} that is needed to stop."
        )

    def describe(self) -> str:
        order = ",".join(map(str, self.prompts))
        return f"stops once an answer leads by more than {self.threshold:.3g}; order {order}"


@dataclass(frozen=True)
class WeightedVote(_Weighing):
    name, place, reads, ablation = "learned-mv", 71, (FLOWS,), "learned-mv-no-flows"
    by_subject = True

    estimator: Estimator
    kind: Literal["weighted-vote"] = "weighted-vote"

    def decide(self, answers: Ints, values: Floats) -> Selection:
        return deciding.weighted_vote(answers, values)

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        weight, rival = deciding.tally(answers, values, chosen)
        return f"The answer had a weight of {weight:.3g}, against {rival:.3g} for the next."

    def describe(self) -> str:
        recipe = self.estimator.recipe
        return f"weights from {', '.join([*recipe.features, *recipe.signals])} and the prompt"


class SettlingWithoutFlows(_Learned):
    name, place, sequential = "learned-ss-no-flows", 80, True


class WeightedVoteWithoutFlows(_Learned):
    name, place = "learned-mv-no-flows", 81


def learn(grid: Grid, correct: Bools, recipe: Recipe) -> tuple[Settling, WeightedVote]:
    estimator = fit_estimator(grid, correct, recipe)
    weights = estimator.weights(grid)
    tokens = np.fmax(grid.tokens.astype(np.float64), 1.0)  # an unknown cost counts as one token

    def fitted(order: tuple[int, ...]) -> tuple[tuple[bool, int], Settling]:
        columns = grid.columns(order)
        threshold, merit = _fit_lead(
            grid.only(order), weights[:, columns], correct[:, columns], tokens[:, columns]
        )
        return merit, Settling(order, threshold, estimator)

    per_token = fitting.ranked_prompts(grid, grid.by_prompt(correct) / grid.by_prompt(tokens))
    orders = dict.fromkeys([fitting.by_accuracy(grid, correct), per_token])
    settling = max(map(fitted, orders), key=lambda option: option[0])[1]
    return settling, WeightedVote(grid.prompt_ids, estimator)


def _fit_lead(
    grid: Grid, weights: Floats, correct: Bools, tokens: Floats
) -> tuple[float, tuple[bool, int]]:
    """The lead that settles a question; then whether it is in budget, and how often it is right.

    It is the largest lead that the budget allows, lowered for as long as that loses nothing.
    Taking the most accurate lead instead would chase noise.
    """
    leads = deciding.leads(grid.answers, weights)
    steps = np.unique([0.0, *quantiles(leads, STEPS)])
    rows = np.arange(len(grid))
    right_after = np.column_stack(
        [
            deciding.weighted_vote(grid.answers[:, :seen], weights[:, :seen]).hits(correct)
            for seen in range(1, len(grid.candidates) + 1)
        ]
    )
    spent_after = tokens.cumsum(axis=1)
    best_lead = np.maximum.accumulate(leads, axis=1)[:, :-1]
    right, affordable = [], []
    for threshold in steps:
        last = (best_lead <= threshold).sum(axis=1)
        right.append(int(right_after[rows, last].sum()))
        affordable.append(bool(spent_after[rows, last].sum() <= BUDGET * tokens.sum()))

    step = top = max(sum(affordable) - 1, 0)
    while step and right[step - 1] >= right[top]:
        step -= 1
    return float(steps[step]), (affordable[step], right[step])
