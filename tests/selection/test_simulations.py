"""Seeded simulations: intervals cover, and noise earns nothing."""

from functools import partial

import numpy as np
import pytest

from orchestrator.selection import calibrate, fitting, rules, strategies
from orchestrator.selection.estimator import DEFAULT_RECIPE
from orchestrator.selection.outcomes import Outcome
from tests.selection.grids import by_name, full, gold, graded, grid_of, noise

LEARNED = ("learned-ss", "learned-mv")
SEARCHED = [name for name, one in strategies.listed().items() if one.tuned]


@pytest.fixture(scope="module")
def noise_runs():
    # Two answers, right half the time: by symmetry, even a vote gains nothing.
    rng = np.random.default_rng(0)
    return [graded(noise(rng, 60, answers=2), tuned=False) for _ in range(300)]


@pytest.mark.parametrize("name", ["best-prompt", "iap-ss"])
def test_on_pure_noise_fitting_gains_nothing_though_hindsight_does(noise_runs, name):
    chance = np.mean([by_name(run)["random"].accuracy for run in noise_runs])
    assert np.mean([by_name(run)[name].accuracy for run in noise_runs]) == pytest.approx(
        chance, abs=0.012
    )
    assert np.mean([run.hindsight.accuracy for run in noise_runs]) > chance + 0.06


@pytest.mark.parametrize("name", ["prompt-1", "random", "vote", "iap-ss", "iap-mv"])
def test_reported_intervals_cover_the_truth(noise_runs, name):
    results = [by_name(run)[name] for run in noise_runs]
    assert np.mean([r.ci_low <= 0.5 <= r.ci_high for r in results]) > 0.92


def test_among_tied_prompts_the_interval_of_best_prompt_errs_only_in_its_favour(noise_runs):
    # A prompt that is lucky in every fold cannot be told from a better one.
    results = [by_name(run)["best-prompt"] for run in noise_runs]
    assert np.mean([r.ci_high < 0.5 for r in results]) < 0.025
    assert np.mean([r.ci_low <= 0.5 <= r.ci_high for r in results]) > 0.89


@pytest.mark.parametrize("name", ["iap-mv", "iap-ss", "vote", "confidence", "random"])
def test_among_tied_prompts_an_interval_seldom_shows_a_gain_over_best_prompt(noise_runs, name):
    paired = [by_name(run)[name].vs_best_prompt for run in noise_runs]
    assert np.mean([each.ci_low > 0 for each in paired]) < 0.025
    assert np.mean([each.ci_low <= 0 <= each.ci_high for each in paired]) > 0.87


def test_with_a_clear_best_prompt_intervals_cover_and_the_test_is_plain_mcnemar():
    rng = np.random.default_rng(0)
    grids = (grid_of((rng.random((100, 2)) > [0.4, 0.8]).astype(int)) for _ in range(600))
    runs = [by_name(graded(grid, tuned=False)) for grid in grids]
    assert (
        np.mean([r["best-prompt"].ci_low <= 0.8 <= r["best-prompt"].ci_high for r in runs]) > 0.92
    )
    paired = [run["vote"].vs_best_prompt for run in runs]
    assert np.mean([each.ci_low <= -0.4 <= each.ci_high for each in paired]) > 0.92
    assert all(each.p_cross_fit == each.p_value for each in paired)


@pytest.mark.parametrize("opening", ["iap-mv helped", "iap-mv did worse"])
def test_among_tied_prompts_each_false_verdict_is_rare(noise_runs, opening):
    assert np.mean([run.verdict.startswith(opening) for run in noise_runs]) <= 0.025


@pytest.mark.parametrize("name", ["iap-mv", "iap-ss", "vote", "weighted-vote", "early-vote"])
def test_among_tied_prompts_the_difference_from_the_best_in_hindsight_is_covered(noise_runs, name):
    paired = [by_name(run)[name].vs_best_in_hindsight for run in noise_runs]
    assert np.mean([each.ci_low <= 0 <= each.ci_high for each in paired]) >= 0.93


def test_after_correction_noise_is_seldom_said_to_be_ahead_of_best_prompt(noise_runs):
    def claims(run):
        paired = [by_name(run)[name].vs_best_prompt for name in ("iap-mv", "iap-ss", "confidence")]
        return any(each.p_adjusted < 0.05 and each.difference > 0 for each in paired)

    assert np.mean([claims(run) for run in noise_runs]) < 0.05


def test_the_auroc_interval_of_a_noise_score_covers_one_half(noise_runs):
    areas = [run.aurocs[0] for run in noise_runs]
    assert np.mean([each.ci_low <= 0.5 <= each.ci_high for each in areas]) > 0.92


def test_on_pure_noise_no_searched_strategy_gains_though_it_seems_to_where_it_was_fitted():
    rng = np.random.default_rng(0)
    gains, flattered = {name: [] for name in SEARCHED}, []
    for _ in range(12):
        grid = full(rng, 80, answers=2)
        results = by_name(graded(grid))
        chance = results["random"].accuracy
        for name in SEARCHED:
            gains[name].append(results[name].accuracy - chance)
        rule = calibrate(grid, *gold(grid)).rule("iap-mv-tuned")
        flattered.append(rules.apply(rule, grid).hits(gold(grid)[0]).mean() - chance)
    assert max(np.mean(each) for each in gains.values()) < 0.03
    assert np.mean(flattered) > 0.06


@pytest.fixture(scope="module")
def learned_runs():
    """The learned pair without the tuned, whose search would take most of the time."""
    rng, runs = np.random.default_rng(0), []
    names = ("best-prompt", *LEARNED)
    fit = partial(strategies.fit_rules, names=names, seed=0, recipe=DEFAULT_RECIPE)
    for _ in range(200):
        grid = full(rng, 60, p=9, layers=2, heads=1, answers=2)
        correct = gold(grid)[0]
        selections = fitting.cross_fit(grid, correct, 0, fit)
        runs.append((grid, {name: Outcome.of(one, correct) for name, one in selections.items()}))
    return runs


@pytest.mark.parametrize("name", LEARNED)
def test_on_pure_noise_the_learned_strategies_gain_nothing_and_their_intervals_cover(
    learned_runs, name
):
    results = [found[name].result(name, grid) for grid, found in learned_runs]
    paired = [found[name].against(found["best-prompt"]) for _, found in learned_runs]
    assert np.mean([one.accuracy for one in results]) == pytest.approx(0.5, abs=0.012)
    assert np.mean([one.difference for one in paired]) == pytest.approx(0, abs=0.012)
    assert np.mean([one.ci_low <= 0.5 <= one.ci_high for one in results]) > 0.92
    assert np.mean([one.ci_low <= 0 <= one.ci_high for one in paired]) > 0.92
    assert np.mean([one.ci_low > 0 for one in paired]) <= 0.025
