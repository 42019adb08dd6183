"""What each strategy got right and what it ran, question by question."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from orchestrator.selection import fitting, rules, strategies
from orchestrator.selection.calibration import Calibration
from orchestrator.selection.deciding import NO_CHOICE, Selection, hits
from orchestrator.selection.estimator import Recipe
from orchestrator.selection.grid import Bools, Floats, Grid, Ints, Unavailable
from orchestrator.selection.registry import Training, Yardstick
from orchestrator.selection.statistics import (
    Comparison,
    compare_best,
    mean_cost,
    mean_interval,
    quantile_for,
    variance_inflation,
)

_NO_THRESHOLD = "needs a default threshold, or a method `fit` that finds one"


@dataclass(frozen=True)
class Search:
    """What it cost a baseline to find its prompt."""

    baseline: str
    method: str
    questions: int  # that it trained on
    jobs: int
    tokens: int
    seconds: float
    found_nothing: str | None = None  # why its prompt is no result of the search, if it is none


@dataclass(frozen=True)
class StrategyResult:
    """Accuracy from 0 to 1 with its 95% interval and mean costs per question, or why not."""

    name: str
    accuracy: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    prompts: float | None = None
    tokens: float | None = None
    seconds: float | None = None
    reason: str | None = None
    vs_best_prompt: Comparison | None = None
    vs_vote: Comparison | None = None
    vs_no_flows: Comparison | None = None  # a learned selector against its ablation
    vs_iap_mv: Comparison | None = None  # of iap-ss, and of a baseline
    # Only a baseline has these. It may lack some of a run's questions.
    questions: int | None = None
    search: Search | None = None
    vs_iap_ss: Comparison | None = None
    f1: float | None = None  # the mean token F1, for a task that is graded by it
    vs_best_in_hindsight: Comparison | None = None

    def versus(self, name: str) -> Comparison | None:
        """Its comparison with a control, such as vote."""
        paired: Comparison | None = getattr(self, f"vs_{name.replace('-', '_')}", None)
        return paired


@dataclass(frozen=True, eq=False)
class Outcome:
    credit: Floats  # [N], from 0 to 1
    ran: Bools | Floats  # [N, P], the share of each job's cost that the strategy bears
    values: Floats | None = None  # [N, P], what it judged the jobs by
    refits: Floats | None = None  # [fold, N], if cross-fitted: the credit of each fold's rule
    chosen: Ints | None = None  # [N], as in a `Selection`
    measures: Collection[str] = ()  # whose time it is charged
    rivals: Floats | None = None  # [K, N], if it is the best of these credits in hindsight

    @staticmethod
    def of(selection: Selection, correct: Bools) -> "Outcome":
        refits = None if selection.refits is None else hits(selection.refits, correct).astype(float)
        credit, chosen = selection.hits(correct).astype(float), selection.chosen
        return Outcome(credit, selection.ran, selection.values, refits, chosen, selection.measures)

    @property
    def options(self) -> Floats:
        return self.credit[None] if self.rivals is None else self.rivals

    @property
    def by_fold(self) -> Floats:
        return self.credit[None] if self.refits is None else self.refits

    @cached_property
    def inflation(self) -> float:
        return variance_inflation(self.credit, self.by_fold)

    def take(self, rows: Bools) -> "Outcome":
        """On some of the questions, for pairing."""
        refits, rivals = (
            one if one is None else one[:, rows] for one in (self.refits, self.rivals)
        )
        credit = self.credit[rows] if rivals is None else rivals[rivals.sum(axis=1).argmax()]
        return Outcome(credit, self.ran[rows], refits=refits, rivals=rivals)

    def interval(self) -> tuple[float, float]:
        """The best of several may owe its place to luck, so its lower bound allows for them all."""
        z = quantile_for(len(self.options))
        low = mean_interval(self.credit, self.inflation, z)[0]
        return low, mean_interval(self.credit, self.inflation)[1]

    def result(self, name: str, grid: Grid) -> StrategyResult:
        costs = mean_cost(grid, self.ran, self.measures)
        return StrategyResult(name, float(self.credit.mean()), *self.interval(), *costs)

    def against(
        self, baseline: "Outcome", *, test: bool = True, ceiling: float = 1.0
    ) -> Comparison:
        """`ceiling` is the highest accuracy that this strategy could have had."""
        differences = self.credit - baseline.credit
        inflation = variance_inflation(differences, self.by_fold - baseline.by_fold)
        room = ceiling - float(baseline.credit.mean())
        return compare_best(self.options, baseline.options, inflation, test=test, room=room)


def outcomes(
    grid: Grid,
    correct: Bools,
    seed: int,
    tuned: bool,
    recipe: Recipe,
    calibration: Calibration | None = None,
    scores: Sequence[str] = (),
) -> dict[str, Outcome | str]:
    """Each strategy's outcome, or the reason that it has none, in the report's order.

    Fitted strategies come from the calibration, or else are cross-fitted.
    """
    found: dict[str, Outcome | str] = {}
    fixed = strategies.fixed_rules(grid.prompt_ids, grid.samples, scores)
    wanted = strategies.fitted(tuned, scores)
    reasons = {} if calibration else strategies.obstacles(grid, recipe, scores)
    trainings: dict[bytes, Training] = {}  # by fold, so that strategies can share a fit

    def fit(name: str, part: Grid, right: Bools) -> dict[str, rules.Rule]:
        training = trainings.setdefault(
            part.source[0].tobytes(), Training(part, right, seed, recipe)
        )
        return {name: strategies.fit_rule(name, training)}

    def select(name: str) -> Selection:
        if name in wanted and calibration is None:
            if name in reasons:
                raise Unavailable(reasons[name])
            return fitting.cross_fit(grid, correct, seed, partial(fit, name))[name]
        if calibration and name in wanted:
            rule = calibration.rule(name)
        elif (own := fixed.get(name) or strategies.unfitted(name, grid.prompt_ids)) is None:
            skipped = strategies.named(name).is_fitted()
            raise Unavailable("is skipped in the untuned report" if skipped else _NO_THRESHOLD)
        else:
            rule = own
        rules.require_inputs(rule, grid)
        return rules.apply(rule, grid)

    for name in rows_of(grid, scores):
        if issubclass(strategy := strategies.named(name), Yardstick):
            marks = strategy.grade(grid, correct, correct.astype(np.float64))
            found[name] = Outcome(marks.credit, marks.ran, rivals=marks.rivals)
            continue
        try:
            found[name] = Outcome.of(select(name), correct)
        except Unavailable as error:
            found[name] = error.reason
    return found


def mean_f1(name: str, outcome: Outcome, grid: Grid, correct: Bools, f1: Floats) -> float:
    """Of a strategy's answers, given each job's [N, P]."""
    if outcome.chosen is None:
        yardstick: Any = strategies.named(name)
        return float(yardstick.grade(grid, correct, f1).credit.mean())
    own = f1[np.arange(len(f1)), outcome.chosen]
    return float(np.where(outcome.chosen == NO_CHOICE, 0, own).mean())


def rows_of(grid: Grid, scores: Sequence[str] = ()) -> list[str]:
    """The names in a report, in its order."""
    singles = (f"prompt-{each}" for each in grid.prompt_ids)
    return [*singles, *strategies.listed(grid.samples, scores)]


def graded_only(found: dict[str, Outcome | str]) -> dict[str, Outcome]:
    return {name: each for name, each in found.items() if isinstance(each, Outcome)}
