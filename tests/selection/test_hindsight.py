"""The control best-in-hindsight, and the verdicts that rest on it."""

import numpy as np
import pytest

from benchmarks.verdicts import SCENARIOS, simulate
from orchestrator.selection import calibrate
from orchestrator.selection.statistics import compare, compare_best, mcnemar, pooled
from tests.selection.grids import by_name, gold, graded, grid_of, noise


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_false_verdict_is_rare_and_its_intervals_cover(scenario):
    rates = simulate(SCENARIOS[scenario], questions=70, runs=500)
    assert max(rates.helped, rates.worse) <= 0.025
    assert min(rates.difference_covered, rates.accuracy_covered) >= 0.93


def credits(*rows):
    return np.array(rows, dtype=float)


def test_helping_takes_beating_every_prompt_and_not_only_the_best():
    ours = credits([1] * 50 + [0] * 50)
    best = [1] * 43 + [0] * 57  # It loses 7 questions and wins none.
    unlike = [0] * 40 + [1] * 42 + [0] * 18  # It loses 40 and wins 32.
    paired = compare_best(ours, credits(best, unlike))
    assert (paired.won, paired.lost, paired.by_prompt) == (7, 0, ((7, 0), (40, 32)))
    assert paired.p_value == pytest.approx(2 / 2**7)
    assert paired.p_cross_fit == pytest.approx(mcnemar(40, 32))
    assert paired.ci_low < 0 < compare_best(ours, credits(best)).ci_low


def test_doing_worse_allows_for_the_number_of_prompts():
    ours, best = [0] * 7 + [1] * 93, [1] * 100
    paired = compare_best(credits(ours), credits(best, *[ours] * 8))
    assert paired.p_cross_fit == pytest.approx(9 * 2 / 2**7)
    assert paired.ci_high > 0 > compare(np.array(ours) - 1.0).ci_high
    mirror = compare_best(credits(best, *[ours] * 8), credits(ours))
    assert (mirror.ci_low, mirror.ci_high, mirror.p_cross_fit) == pytest.approx(
        (-paired.ci_high, -paired.ci_low, paired.p_cross_fit)
    )


def test_pooling_lets_each_task_have_its_own_best_prompt():
    rng = np.random.default_rng(0)
    tasks = [(rng.random((4, 60)) < [[p], [0.5], [0.5], [0.4]]).astype(float) for p in (0.8, 0.7)]
    found = pooled([compare_best(task[:1], task[1:]) for task in tasks])
    every_pair = [np.concatenate([one, two]) for one in tasks[0][1:] for two in tasks[1][1:]]
    expected = compare_best(np.hstack([task[:1] for task in tasks]), np.array(every_pair))
    for field in ("questions", "difference", "ci_low", "ci_high", "p_cross_fit"):
        assert getattr(found, field) == pytest.approx(getattr(expected, field))


def test_no_headline_rests_on_a_best_prompt_that_reads_low():
    rng = np.random.default_rng(0)
    runs = (graded(noise(rng, 70), tuned=False) for _ in range(40))
    run = next(one for one in runs if one.best_prompt_note)
    rows = by_name(run)
    prompts = [rows[f"prompt-{number}"].accuracy for number in range(1, 10)]
    above = sum(accuracy > rows["best-prompt"].accuracy for accuracy in prompts)
    assert rows["best-in-hindsight"].accuracy == max(prompts) == run.hindsight.accuracy
    assert f"below {above} of the 9" in run.best_prompt_note and run.best_prompt_note in run.notes
    assert f"{100 * (rows['iap-mv'].accuracy - max(prompts)):+.1f} points" in run.verdict
    assert not any("ahead of best-prompt" in note for note in run.notes)


def test_with_a_calibration_the_verdict_uses_its_prompt_and_says_what_that_leaves_open():
    fit = grid_of([[0, 1]] * 20, questions=range(100, 120))
    run = graded(
        grid_of([[1, 0]] * 30, [[1, 2]] * 30),
        calibration=calibrate(fit, *gold(fit)),
        fitted_on=np.zeros(30, dtype=bool),
    )
    assert run.control == "best-prompt" and run.verdict.startswith("iap-mv beat best-prompt here")
    assert any("does not show that iap-mv beats every prompt" in note for note in run.notes)


def test_a_detectable_gain_is_never_more_than_a_perfect_choice_would_gain():
    rng = np.random.default_rng(0)
    found = [graded(noise(rng, n), tuned=False) for n in (8, 15, 30, 200)]
    for run in found:
        rows = by_name(run)
        room = rows["oracle"].accuracy - rows["best-in-hindsight"].accuracy
        assert (run.detectable_gain or 0) <= room
        for row in rows.values():
            assert not (row.vs_vote and (row.vs_vote.detectable or 0) > 1 - rows["vote"].accuracy)
    assert found[0].detectable_gain is None and found[-1].detectable_gain > 0


@pytest.mark.parametrize("prompts", [[0.3] * 9, [0.4] + [0.1] * 8], ids=["tied", "one best"])
def test_a_gain_of_the_detectable_size_is_found_about_four_times_in_five(prompts):
    def simulated(gain):
        right = rng.random((10, 150)) < np.array([max(prompts) + gain, *prompts])[:, None]
        return compare_best(1.0 * right[:1], 1.0 * right[1:])

    rng = np.random.default_rng(0)
    gain = np.median([simulated(0).detectable for _ in range(21)])
    assert 0.75 < np.mean([simulated(gain).p_cross_fit < 0.05 for _ in range(150)]) < 0.97


def test_a_prompts_interval_against_the_best_never_passes_zero_and_may_lie_below_it():
    rows = by_name(graded(grid_of([[0, 0, 1]] * 30), tuned=False))
    assert rows["prompt-2"].vs_best_in_hindsight.ci_high == 0
    assert rows["prompt-3"].vs_best_in_hindsight.ci_high < -0.5
