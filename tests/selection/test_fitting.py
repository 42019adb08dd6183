from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from orchestrator.errors import IapError
from orchestrator.selection import (
    CANDIDATES,
    Recipe,
    compare_recipes,
    deciding,
    fitting,
    rules,
    strategies,
)
from orchestrator.selection.estimator import DEFAULT_RECIPE, fit_estimator
from orchestrator.selection.scoring import PAPER
from orchestrator.selection.strategies import learned, tuned
from tests.selection.grids import by_name, full, gold, graded, grid_of


def test_a_tie_for_best_prompt_goes_to_the_earliest():
    grid = grid_of([[1, 0, 0], [0, 0, 0]])
    assert fitting.by_accuracy(grid, grid.answers == 0) == (2, 3, 1)


def test_the_threshold_search_agrees_with_trying_every_score():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.integers(1, 12), rng.integers(1, 6)
        grid = grid_of(rng.integers(-1, 2, shape), rng.choice([0, 1, 2, 3, 4, 5, np.nan], shape))
        score, correct = PAPER.of(grid), grid.answers == 0
        right = [deciding.first_to_pass(score, t).hits(correct).sum() for t in range(-1, 6)]
        assert fitting.fit_threshold(score, correct) == [None, *range(6)][np.argmax(right)]


def test_identical_questions_share_a_fold_and_folds_are_even():
    folds = fitting.assign_folds(np.tile(np.arange(-5, 5) * 2**59, 3), seed=0).reshape(3, 10)
    assert (folds == folds[0]).all()
    assert np.bincount(folds[0]).tolist() == [2] * 5


def test_folds_follow_the_seed_and_not_the_order_of_rows():
    questions = np.random.default_rng(0).permutation(50)
    folds = fitting.assign_folds(np.arange(50), seed=1)
    assert (fitting.assign_folds(questions, seed=1) == folds[questions]).all()
    assert (fitting.assign_folds(np.arange(50), seed=-1) != folds).any()


def test_two_tied_prompts_do_not_collapse_as_under_leave_one_out():
    # Leaving one out scores exactly 0 here; either prompt scores 0.5.
    grid = grid_of([[0, 1], [1, 0]] * 100)
    assert by_name(graded(grid))["best-prompt"].accuracy > 0.4


def test_a_folds_own_labels_never_change_its_selections():
    grid = full(np.random.default_rng(0), 60, head=(1, 2, 1), sure=0.5)
    fit = partial(strategies.fit_rules, names=strategies.fitted(), seed=0, recipe=DEFAULT_RECIPE)
    correct, held = grid.answers == 0, fitting.assign_folds(grid.questions, seed=0) == 2
    before = fitting.cross_fit(grid, correct, 0, fit)
    after = fitting.cross_fit(grid, correct ^ held[:, None], 0, fit)
    assert set(before) == set(strategies.fitted())
    for name in before:
        assert (after[name].chosen[held] == before[name].chosen[held]).all()
        assert (after[name].values[held] == before[name].values[held]).all()
    assert (after["learned-mv"].values != before["learned-mv"].values).any()


def test_identical_questions_are_never_on_both_sides_of_a_fit():
    grid = replace(grid_of(np.zeros((40, 2), dtype=int)), questions=np.arange(40) % 13)
    copies = []

    def fit(part, _):
        copies.extend(np.bincount(part.questions, minlength=13) / np.bincount(grid.questions))
        return {}

    fitting.cross_fit(grid, grid.answers == 0, 0, fit)
    assert set(copies) == {0, 1}


def test_tuning_finds_the_one_head_that_tells_and_it_holds_on_new_questions():
    rng = np.random.default_rng(0)
    grid, fresh = (full(rng, 200, head=(1, 2, 1)) for _ in range(2))
    for rule in tuned.tune(grid, grid.answers == 0, seed=0):
        assert (rule.score.heads, rule.score.lambdas) == (((1, 2),), (0, 1, 0))
        right = rules.apply(rule, fresh).hits(fresh.answers == 0)
        assert right.mean() > (fresh.answers == 0).any(axis=1).mean() - 0.05


def test_tuning_finds_a_layer_without_flows_by_head():
    grid = full(np.random.default_rng(0), 200, heads=1, head=(1, 0, 2))
    _, vote = tuned.tune(replace(grid, head_flows=None), grid.answers == 0, seed=0)
    assert (vote.score.layers, vote.score.lambdas, vote.k) == ((1,), (0, 0, 1), 1)


def test_tuned_substitution_starts_with_the_prompt_that_is_always_right():
    grid = grid_of([[1, 2, 0]] * 30)
    substitution, _ = tuned.tune(grid, grid.answers == 0, seed=0)
    assert (substitution.prompts, substitution.threshold) == ((3, 1, 2), None)


def test_the_learned_selectors_use_confidence_and_keep_to_the_budget():
    evaluation = graded(full(np.random.default_rng(0), 300, 9, 1, 1, sure=1))
    results = by_name(evaluation)
    assert results["learned-mv"].vs_vote.ci_low > 0.05
    assert results["learned-ss"].accuracy > results["vote"].accuracy
    assert results["learned-ss"].tokens < results["vote"].tokens / 2
    assert results["learned-mv"].vs_no_flows.p_value > 0.05
    assert any("ahead of vote" in note and "learned-mv (+" in note for note in evaluation.notes)


def test_the_ablation_shows_when_flows_add_something():
    grid = full(np.random.default_rng(0), 300, layers=1, heads=1, head=(0, 0, 1))
    assert by_name(graded(grid))["learned-mv"].vs_no_flows.ci_low > 0.1


def test_learned_ss_spends_nothing_that_buys_nothing():
    grid = replace(full(np.random.default_rng(0), 40, 9), answers=np.tile([1] * 8 + [0], (40, 1)))
    settling, _ = learned.learn(grid, grid.answers == 0, DEFAULT_RECIPE)
    assert rules.apply(settling, grid).ran.mean(axis=0).tolist() == [0] * 8 + [1]


def test_a_within_recipe_ignores_what_only_marks_an_easy_question():
    grid = full(np.random.default_rng(0), 300)
    correct = grid.answers == 0
    # Easy questions get long rationales, but a question's right answers are its shorter ones.
    grid = replace(grid, length=grid.length + 2000 * correct.mean(axis=1)[:, None] - 19 * correct)
    pooled, within = (
        fit_estimator(grid, correct, Recipe("r", ("length",), within=within)).terms[0].weight
        for within in (False, True)
    )
    assert within < 0 < pooled


def test_nested_cross_validation_picks_the_recipe_with_the_telling_feature():
    grid = full(np.random.default_rng(0), 100)
    grid = replace(grid, truncated=grid.answers != 0, layer_flows=None)
    recipes = [DEFAULT_RECIPE, Recipe("ending", ("ending",), power=3), CANDIDATES[-1]]
    found = compare_recipes(grid, *gold(grid), recipes=recipes)
    assert (found.winner, found.fold_winners) == (recipes[1], ("ending",) * 5)
    assert found.nested.learned_mv == found.candidates[1].learned_mv
    assert found.nested.auroc.value == 1
    assert found.skipped == (("bands-firm", "needs each job's layer flows, which the run lacks"),)


@pytest.mark.parametrize(
    "settings", [{"features": ("gold",)}, {"penalty": 0}, {"penalty": np.nan}, {"power": -1}]
)
def test_a_bad_recipe_is_refused(settings):
    with pytest.raises(IapError, match="Recipe 'basic' has"):
        replace(DEFAULT_RECIPE, **settings)
