"""Choosing a recipe for the learned selectors on a pilot run, by nested cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.errors import IapError
from orchestrator.selection import fitting, strategies
from orchestrator.selection.breakdowns import Estimate
from orchestrator.selection.deciding import Selection
from orchestrator.selection.estimator import CANDIDATES, Recipe
from orchestrator.selection.grid import Bools, Grid
from orchestrator.selection.outcomes import Outcome, StrategyResult, graded_only, outcomes
from orchestrator.selection.rules import Rule
from orchestrator.selection.statistics import within_question_auroc

_LEARNED = ("learned-ss", "learned-mv")


@dataclass(frozen=True)
class RecipeResult:
    name: str
    learned_ss: StrategyResult
    learned_mv: StrategyResult
    auroc: Estimate | None


@dataclass(frozen=True)
class RecipeComparison:
    questions: int
    winner: Recipe
    candidates: tuple[RecipeResult, ...]  # cross-fitted; being the best of these flatters one
    nested: RecipeResult  # the honest figure: each fold's recipe was chosen without that fold
    fold_winners: tuple[str, ...]
    skipped: tuple[tuple[str, str], ...]  # (recipe, reason)


def compare_recipes(
    grid: Grid,
    correct: Bools,
    labelled: Bools,
    seed: int = 0,
    recipes: Sequence[Recipe] = CANDIDATES,
) -> RecipeComparison:
    """The winner has the best cross-fitted learned-mv; a tie goes to AUROC, then to the first."""
    if not recipes or len({recipe.name for recipe in recipes}) < len(recipes):
        raise IapError("Give one or more recipes to compare, each with its own name.")
    grid, correct = grid.graded(correct, labelled)
    reasons = {each.name: strategies.obstacles(grid, each).get("learned-mv") for each in recipes}
    usable = [each for each in recipes if not reasons[each.name]]
    if not usable:
        name = recipes[0].name
        raise IapError(f"No recipe can be fitted: {name} {reasons[name]}. Use a larger pilot run.")

    fold_winners = []

    def choose_and_fit(part: Grid, right: Bools) -> dict[str, Rule]:
        inner = {each: _cross_fit(part, right, seed, each) for each in usable}
        winner = _winner(inner, part, right)
        fold_winners.append(winner.name)
        return _fit(part, right, winner)

    nested = fitting.cross_fit(grid, correct, seed, choose_and_fit)
    plain = {each: _cross_fit(grid, correct, seed, each) for each in usable}
    baselines = graded_only(outcomes(grid, correct, seed, False, usable[0]))

    def strategy(name: str, selections: dict[str, Selection]) -> StrategyResult:
        outcome = Outcome.of(selections[name], correct)
        return replace(
            outcome.result(name, grid),
            vs_best_prompt=outcome.against(baselines["best-prompt"], test=False),
            vs_vote=outcome.against(baselines["vote"], test=False),
        )

    def result(name: str, selections: dict[str, Selection]) -> RecipeResult:
        areas = within_question_auroc(selections["learned-mv"].values, correct, grid.answered)
        ss, mv = (strategy(each, selections) for each in _LEARNED)
        return RecipeResult(name, ss, mv, Estimate.of(name, areas) if len(areas) else None)

    return RecipeComparison(
        questions=len(grid),
        winner=_winner(plain, grid, correct),
        candidates=tuple(result(each.name, plain[each]) for each in usable),
        nested=result("nested", nested),
        fold_winners=tuple(fold_winners),
        skipped=tuple((name, reason) for name, reason in reasons.items() if reason),
    )


def _fit(grid: Grid, correct: Bools, recipe: Recipe) -> dict[str, Rule]:
    return strategies.fit_rules(grid, correct, _LEARNED, 0, recipe)


def _cross_fit(grid: Grid, correct: Bools, seed: int, recipe: Recipe) -> dict[str, Selection]:
    return fitting.cross_fit(grid, correct, seed, partial(_fit, recipe=recipe))


def _winner(tried: dict[Recipe, dict[str, Selection]], grid: Grid, correct: Bools) -> Recipe:
    def merit(recipe: Recipe) -> tuple[int, float]:
        vote = tried[recipe]["learned-mv"]
        areas = within_question_auroc(vote.values, correct, grid.answered)
        return int(vote.hits(correct).sum()), float(areas.sum())

    return max(tried, key=merit)
