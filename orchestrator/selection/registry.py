"""What a strategy says of itself. Every list of strategies is derived from these classes."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from orchestrator.measures import FLOWS
from orchestrator.plugins import is_built_in, located, register
from orchestrator.selection.estimator import Recipe
from orchestrator.selection.grid import Bools, Floats, Grid, Unavailable
from orchestrator.selection.scoring import Score, require_flows

if TYPE_CHECKING:
    from orchestrator.selection.rules import Rule

Fit = TypeVar("Fit")
REGISTERED: dict[str, type["Strategy"]] = {}
MIN_QUESTIONS = 10
MIN_QUESTIONS_TUNED = 30


@dataclass(frozen=True, eq=False)
class Training:
    """The labelled questions that a strategy's method `fit` receives.

    `correct` has shape [N, P], like the `grid`, and says which answers were right. No other method
    of a strategy sees it.
    """

    grid: Grid
    correct: Bools
    seed: int
    recipe: Recipe
    _fits: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, fit: Callable[..., Fit], *arguments: Hashable) -> Fit:
        """Return `fit(grid, correct, *arguments)`, computed once for all strategies that ask."""
        if (fit, arguments) not in self._fits:
            self._fits[fit, arguments] = fit(self.grid, self.correct, *arguments)
        found: Fit = self._fits[fit, arguments]
        return found


class Strategy:
    """Defining a subclass with a `name` registers it. Most strategies subclass `Rule`."""

    name: ClassVar[str]
    place: ClassVar[int] = 90  # A report lists strategies by this, and then by name.
    reads: ClassVar[Collection[str]] = ()  # measures, which it needs and is charged the time of
    sequential: ClassVar[bool] = False  # It can stop early, and so can decide a live run's jobs.
    tuned: ClassVar[bool] = False  # Its fit is slow, needs more questions, and sees every head.
    by_subject: ClassVar[bool] = False  # It has a column in the table of subjects.
    ablation: ClassVar[str | None] = None  # its twin without flows, to be tested against

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            register(REGISTERED, cls.name, cls, "strategy")

    @classmethod
    def fit(cls, training: Training) -> "Rule":
        """Return a rule whose parameters are fitted on the `training` questions.

        A strategy that defines this method is cross-validated in reports, and is stored in
        calibrations.
        """
        raise NotImplementedError(f"{cls.name} is not fitted.")

    @classmethod
    def suits(cls, samples: int) -> bool:
        """Say whether the strategy applies to a run with this many samples of each prompt."""
        return True

    @classmethod
    def is_fitted(cls) -> bool:
        return any("fit" in vars(each) for each in cls.__mro__ if each is not Strategy)

    @classmethod
    def unfitted(cls, prompts: tuple[int, ...], threshold: float | None = None) -> "Rule | None":
        """Its rule for these prompts, if it can have one without fitting."""
        return None

    @classmethod
    def with_score(cls, score: Score) -> "type[Strategy] | None":
        """The same strategy with another score than the paper's, if it judges jobs by a score."""
        return None

    @classmethod
    def check(cls, grid: Grid, recipe: Recipe) -> None:
        """Raise `Unavailable` unless it can be fitted on these labelled questions."""
        require_measures(grid, cls.reads)
        require_questions(grid, MIN_QUESTIONS_TUNED if cls.tuned else MIN_QUESTIONS)


@dataclass(frozen=True, eq=False)
class Marks:
    """What a yardstick makes of a run."""

    credit: Floats  # [N]
    ran: Floats  # [N, P], the share of each job's cost that it bears
    rivals: Floats | None = None  # [K, N]: the credits of which it took the best, in hindsight


class Yardstick(Strategy):
    """A row of the report that is computed from the gold labels. It cannot choose an answer."""

    tested: ClassVar[bool] = False  # It gets paired tests as well as intervals.

    @classmethod
    def grade(cls, grid: Grid, correct: Bools, credit: Floats) -> Marks:
        """`credit` [N, P] is what each job earns: 1 if it is `correct`, or else its token F1."""
        raise NotImplementedError(f"{cls.name} must define `grade`.")


@contextmanager
def blaming(strategy: type[Strategy]) -> Iterator[None]:
    """A fault in a user's own strategy costs a report that row, and no other."""
    try:
        yield
    except Exception as error:
        if is_built_in(strategy) or isinstance(error, Unavailable):
            raise
        raise Unavailable(f"raised {located(error)}") from error


def require_measures(grid: Grid, names: Collection[str]) -> None:
    for name in names:
        if name == FLOWS:
            require_flows(grid)
        elif grid.answered.any():
            grid.measure(name)


def require_questions(grid: Grid, least: int) -> None:
    if (distinct := len(np.unique(grid.questions))) < least:
        raise Unavailable(f"needs {least} distinct labelled questions to fit, and has {distinct}")
