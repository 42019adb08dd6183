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
    """A subclass is a frozen dataclass of parameters, with a last field `kind` of its own.

    Its methods take a grid of exactly its `prompts`; `apply` takes any grid that has them.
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
        return None if cls.is_fitted() else cls(prompts)

    @property
    def measures(self) -> Collection[str]:
        """Those that it reads with these parameters."""
        return self.reads

    @property
    def fields(self) -> frozenset[str]:
        """The optional fields of a grid that it reads."""
        return frozenset({"layer_flows", "head_flows"} if self.tuned else ())

    def values(self, grid: Grid) -> Floats:
        """[N, P]: what it judges each job by. NaN or -inf bars a job, as having no answer does."""
        return np.where(grid.answered, 1.0, -np.inf)

    def decide(self, answers: Ints, values: Floats) -> Selection:
        """The module `deciding` has the usual ways."""
        return highest(values)

    def voters(self, values: Floats) -> list[int]:
        """For one question, the columns that had a say. None means just the chosen one."""
        return []

    def why(self, answers: Ints, values: Floats, chosen: int) -> str:
        """For one question, from the columns that ran: the reason for its choice."""
        return f"Prompt {self.label(chosen)} was chosen, with a value of {values[chosen]:.3g}."

    def describe(self) -> str:
        """Its parameters, for `calibration show`."""
        return "; ".join(f"{key} {value}" for key, value in asdict(self).items() if key != "kind")

    def candidate(self, column: int) -> Candidate:
        sample, place = divmod(column, len(self.prompts))
        return Candidate(self.prompts[place], sample)

    def label(self, column: int) -> str:
        return str(self.candidate(column))


@dataclass(frozen=True)
class ThresholdRule(Rule):
    """A rule that tries one candidate after another, until something passes its threshold."""

    sequential = True

    threshold: float | None  # With None, anything passes.

    def __post_init__(self) -> None:
        check_threshold(self.threshold, signed=not is_built_in(type(self)))

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> Rule | None:
        """One that is not fitted needs a threshold, unless its class has a default."""
        threshold = getattr(cls, "threshold", None) if threshold is None else threshold
        return None if cls.is_fitted() or threshold is None else cls(prompts, threshold)

    def variants(self, answers: Ints, values: Floats, steps: int) -> list[Self]:
        """The rule at a range of thresholds, which are compared with `values`."""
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
