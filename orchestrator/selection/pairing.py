"""Two runs, compared strategy by strategy on the questions that they share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.errors import IapError
from orchestrator.selection.baselines import GradedRun, grade_baseline
from orchestrator.selection.estimator import recipe_for
from orchestrator.selection.outcomes import Outcome, StrategyResult, graded_only, outcomes
from orchestrator.selection.statistics import Comparison, corrected
from orchestrator.selection.strategies import is_tested

_SAMPLED, _PROMPTED = "self-consistency", ("vote", "iap-mv")


@dataclass(frozen=True)
class PairedStrategy:
    name: str
    first: StrategyResult
    second: StrategyResult
    difference: Comparison | None  # second minus first; None if either has only a reason


@dataclass(frozen=True)
class RunComparison:
    questions: int  # labelled in both runs
    only_first: int
    only_second: int
    strategies: tuple[PairedStrategy, ...]


def compare_runs(
    first: GradedRun,
    second: GradedRun,
    seed: int = 0,
    *,
    tuned: bool = True,
    pairs: Sequence[tuple[str, str]] = (),
    scores: Sequence[str] = (),
) -> RunComparison:
    """Each run is cross-fitted on the shared questions alone, in the same folds.

    `pairs` name a strategy of the first run and one of the second, in place of the usual rows.
    """
    rows = first.rows(), second.rows()
    shared = [key for key in rows[0] if key in rows[1]]
    if not shared:
        raise IapError(
            "The two runs share no complete, labelled question. "
            "Compare runs of the same task, split and seed."
        )
    questions = first.grid.questions[[rows[0][key] for key in shared]]

    def side(
        run: GradedRun, own: list[int]
    ) -> tuple[dict[str, StrategyResult], dict[str, Outcome]]:
        if run.search:
            outcome, result = grade_baseline(run, own)
            return {result.name: result}, {result.name: outcome}
        grid = replace(run.grid.take(np.array(own)), questions=questions)
        correct, recipe = run.correct[own] & grid.answered, recipe_for(grid.measures)
        found = outcomes(grid, correct, seed, tuned, recipe, scores=scores)
        results = {
            name: StrategyResult(name, reason=each)
            if isinstance(each, str)
            else each.result(name, grid)
            for name, each in found.items()
        }
        return results, graded_only(found)

    results_1, before = side(first, [rows[0][key] for key in shared])
    results_2, after = side(second, [rows[1][key] for key in shared])
    for one, two in pairs:
        for place, name, own in (("first", one, results_1), ("second", two, results_2)):
            if name not in own:
                raise IapError(
                    f"The {place} run has no strategy {name!r}. It has {', '.join(own)}."
                )
    if pairs:
        named = {_title(*pair): pair for pair in pairs}
    elif first.search or second.search:  # A baseline is paired with each of the other's.
        named = {two if first.search else one: (one, two) for one in results_1 for two in results_2}
    else:
        named = {_title(*pair): pair for pair in _usual_pairs(results_1, results_2)}
    paired = corrected(
        {
            name: after[two].against(before[one], test=is_tested(one) and is_tested(two))
            for name, (one, two) in named.items()
            if one in before and two in after
        }
    )
    strategies = tuple(
        PairedStrategy(name, results_1[one], results_2[two], paired.get(name))
        for name, (one, two) in named.items()
    )
    n = len(shared)
    return RunComparison(n, len(rows[0]) - n, len(rows[1]) - n, strategies)


def _usual_pairs(first: Collection[str], second: Collection[str]) -> list[tuple[str, str]]:
    """Each strategy with itself. If only one run has samples, prompts against samples too."""
    pairs = [(name, name) for name in first if name in second]
    if _SAMPLED in second and _SAMPLED not in first:
        pairs += ((name, _SAMPLED) for name in _PROMPTED)
    elif _SAMPLED in first and _SAMPLED not in second:
        pairs += ((_SAMPLED, name) for name in _PROMPTED)
    return pairs


def _title(one: str, two: str) -> str:
    return one if one == two else f"{one} / {two}"
