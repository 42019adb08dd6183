"""A rule is a strategy with all its parameters fixed: plain data that can choose, and say why."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np

from orchestrator.candidates import Candidate
from orchestrator.errors import IapError
from orchestrator.measures import FLOWS
from orchestrator.plugins import is_built_in, register
from orchestrator.selection.deciding import NO_CHOICE, Selection, highest
from orchestrator.selection.grid import Floats, Grid, Ints, Unavailable
from orchestrator.selection.registry import Strategy, blaming, require_measures
from orchestrator.selection.statistics import quantiles

KINDS: dict[str, type["Rule"]] = {}  # by the text that tells them apart in a calibration's JSON


@dataclass(frozen=True)
class Rule(Strategy):
    """A strategy with all of its parameters fixed. Subclass it to define your own strategy.

    Register the subclass with `@iapctl.strategy(NAME)`, which makes it a frozen dataclass and gives
    it the field `kind` that every rule needs. `prompts` holds the ids of the prompts that the rule
    may use, in the order that it tries them. Its methods receive a grid of exactly those prompts,
    with N questions and P candidates.
    """

    prompts: tuple[int, ...]  # those that it may use, in the order that it tries them

    def __init_subclass__(cls) -> None:
        if kind := vars(cls).get("kind"):
            register(KINDS, kind, cls, "kind of rule")
        elif "name" in vars(cls):
            raise TypeError(
                f"The rule {cls.__name__} needs a kind that no other rule has. Leave its name to "
                "`@iapctl.strategy(NAME)`, which gives it one."
            )
        super().__init_subclass__()

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> "Rule | None":
        """Return the rule for these prompts, or None if it must be fitted first."""
        return None if cls.is_fitted() else cls(prompts)

    @property
    def measures(self) -> Collection[str]:
        """The measures and scores that the rule reads with its present parameters."""
        return self.reads

    @property
    def fields(self) -> frozenset[str]:
        """The optional fields of a grid that the rule reads."""
        return frozenset({"layer_flows", "head_flows"} if self.tuned else ())

    def values(self, grid: Grid) -> Floats:
        """Return the value by which each job is judged, with shape [N, P].

        A job cannot be chosen if its value is NaN or -inf, or if it has no answer.
        """
        return np.where(grid.answered, 1.0, -np.inf)

    def decide(self, answers: Ints, values: Floats) -> Selection:
        """Choose a job for each question. By default, the job with the highest value wins.

        Return the result of one of the functions in `iapctl.deciding`.
        """
        return highest(values)

    def voters(self, values: Floats) -> list[int]:
        """Return the columns that voted on one question, or [] if only the chosen one counted."""
        return []

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        """Explain one question's choice, from the answers and values of the jobs that ran."""
        return f"Prompt {self.label(chosen)} was chosen, with a value of {values[chosen]:.3g}."

    def describe(self) -> str:
        """Describe the rule's parameters, for `iapctl calibration show`."""
        return "; ".join(f"{key} {value}" for key, value in asdict(self).items() if key != "kind")

    def candidate(self, column: int) -> Candidate:
        """Return the prompt and the sample that a column of the grid stands for."""
        sample, place = divmod(column, len(self.prompts))
        return Candidate(self.prompts[place], sample)

    def label(self, column: int) -> str:
        """Return a column's name for use in a sentence, such as its prompt's id."""
        return str(self.candidate(column))


@dataclass(frozen=True)
class ThresholdRule(Rule):
    """A rule that tries one candidate after another, and stops when its `threshold` is passed."""

    sequential = True

    threshold: float | None  # With None, anything passes.

    def __post_init__(self) -> None:
        check_threshold(self.threshold, signed=not is_built_in(type(self)))

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> Rule | None:
        """Return the rule with this threshold or its class's default, or None if it has neither."""
        threshold = getattr(cls, "threshold", None) if threshold is None else threshold
        return None if cls.is_fitted() or threshold is None else cls(prompts, threshold)

    def variants(self, answers: Ints, values: Floats, steps: int) -> list[Self]:
        """Return copies of the rule at a range of thresholds, for a calibration's curve."""
        # A question stops once its best so far passes, so these are the thresholds that matter.
        thresholds = quantiles(np.maximum.accumulate(values, axis=1), steps)
        return [replace(self, threshold=threshold) for threshold in thresholds]


def check_threshold(threshold: float | None, signed: bool = False) -> None:
    if threshold is not None and not (math.isfinite(threshold) and (signed or threshold >= 0)):
        raise IapError(
            f"The threshold is {threshold}. Give a finite number{' of 0 or more' * (not signed)}; "
            "a calibration's curve shows the useful range."
        )


def decide(rule: Rule, own: Grid) -> Selection:
    """On a grid of the rule's own prompts. If no job has an answer, it may have no flows at all."""
    with blaming(type(rule)):
        values = np.full(own.answers.shape, -np.inf)
        if own.answered.any():
            given = np.asarray(rule.values(own), dtype=np.float64)
            if given.shape != values.shape:
                raise ValueError(f"`values` gave the shape {given.shape}, not {values.shape}")
            values = np.where(own.answered & ~np.isnan(given), given, values)
        selection = rule.decide(own.answers, values)
        if not isinstance(selection, Selection):
            raise TypeError("`decide` must return what a function of `iapctl.deciding` returns")
        return selection


def apply(rule: Rule, grid: Grid) -> Selection:
    """The rule's selection, in the grid's own columns."""
    if not rule.prompts:
        raise Unavailable("was given no prompts")
    columns, own = grid.columns(rule.prompts), grid.only(rule.prompts)
    selection = decide(rule, own)
    ran, values = np.zeros_like(grid.answered), np.full(grid.answers.shape, -np.inf)
    ran[:, columns], values[:, columns] = selection.ran, selection.values
    chosen = np.where(selection.chosen == NO_CHOICE, NO_CHOICE, columns[selection.chosen])
    return Selection(chosen, ran, values, measures=rule.measures)


def fields_read(rule: Rule) -> frozenset[str]:
    """The optional fields and measures of a grid that a rule reads, so that no more is loaded."""
    return rule.fields.union(rule.measures) - {FLOWS}


def require_inputs(rule: Rule, grid: Grid) -> None:
    require_measures(grid, rule.measures)
