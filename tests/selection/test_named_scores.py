"""Other scores than the paper's, and the measures that the learned strategies can read."""

from dataclasses import replace

import numpy as np
import pytest

from orchestrator.errors import IapError
from orchestrator.selection import Calibration, Overrides, calibrate, choose, rule_for
from orchestrator.selection.estimator import recipe_for
from orchestrator.selection.scoring import Score
from tests.selection.grids import by_name, full, gold, graded


def with_measures(grid, **measures):
    return replace(grid, measures=measures)


@pytest.fixture(scope="module")
def grid():
    """With a score below zero that mostly knows the right answer, and one that is noise."""
    rng = np.random.default_rng(0)
    plain = full(rng, 80, p=9, gaps=0.05)
    noise = rng.normal(size=(2, 80, 9))
    plain = replace(plain, block_sizes=rng.integers(1, 500, (80, 9, 3)).astype(float))
    return with_measures(plain, mine=3 * (plain.answers == 0) + noise[0] - 20, noise=noise[1])


@pytest.mark.parametrize("layers", [None, (0, 1)])
def test_the_readings_of_the_flows_follow_their_definitions(grid, layers):
    odds = grid.layer_flows[:, :, list(layers or range(3))].mean(axis=2, dtype=float)
    doubt = 1 - np.exp(grid.logprob)[..., None]
    for name, flows in {
        "paper": odds * doubt,
        "block-sums": odds * doubt * grid.block_sizes,
        "log-odds": odds,
        "log-odds-sums": odds * grid.block_sizes,
    }.items():
        expected = np.nan_to_num(flows @ [0.5, 0.3, 0.2], nan=-np.inf)
        found = Score((0.5, 0.3, 0.2), layers, name=name).of(grid)
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_the_papers_score_under_another_name_gives_the_papers_figures(grid):
    copy = with_measures(grid, copy=np.where(grid.answered, grid.flows.mean(axis=2), np.nan))
    report = graded(copy, tuned=False, scores=["copy"])
    rows = by_name(report)
    for name in ("iap-mv", "iap-ss"):
        own, papers = rows[f"{name}:copy"], rows[name]
        assert (own.accuracy, own.ci_low, own.tokens) == (
            papers.accuracy,
            papers.ci_low,
            papers.tokens,
        )
        assert own.vs_vote == papers.vs_vote
    assert report.notes[0] == report.verdict.replace("iap-mv", "iap-mv:copy")
    assert all(row.scored[0].value == row.iap_mv.value for row in report.groups)
    areas = {one.name: one.value for one in report.aurocs}
    assert areas["copy"] == areas["score"]


def test_a_telling_score_helps_and_adds_rows_only_when_it_is_asked_for(grid):
    report = graded(grid, tuned=False, scores=["mine", "noise"])
    names = [name for name in by_name(report) if name.startswith("iap")]
    assert names[:6] == [f"iap-{s}{n}" for n in ("", ":mine", ":noise") for s in ("ss", "mv")]
    assert report.notes[0].startswith("iap-mv:mine helped here")
    assert by_name(report)["iap-mv:mine"].vs_iap_mv.ci_low > 0
    assert not any(":" in name for name in by_name(graded(grid, tuned=False)))


def test_a_calibration_keeps_a_negative_threshold_for_each_score(grid):
    fitted = calibrate(grid, *gold(grid), scores=["mine", "log-odds-sums"])
    assert Calibration.from_json(fitted.to_json()) == fitted
    rule = rule_for("iap-ss:mine", grid.prompt_ids, fitted)
    assert -20 < rule.threshold < -16
    curve = next(one.curve for one in fitted.strategies if one.name == "iap-ss:mine")
    assert [one.prompts for one in curve] == sorted(one.prompts for one in curve)
    assert np.mean([one.answer == 0 for one in choose(rule, grid)]) > 0.9
    unseen = np.zeros(len(grid), dtype=bool)
    rows = by_name(graded(grid, calibration=fitted, fitted_on=unseen, scores=["noise"]))
    assert rows["iap-ss:noise"].reason == "is not in the calibration"


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("iap-mv:mine", Overrides(layers=[0]), "has no λ, layers or heads"),
        ("iap-ss:log-odds", Overrides(threshold=-1), "0 or more"),
        ("vote:mine", None, "not a strategy"),
        ("iap-mv:absent", None, "`iapctl scores add`"),
    ],
)
def test_what_a_score_cannot_do_is_refused(grid, name, overrides, message):
    with pytest.raises(IapError, match=message):
        choose(rule_for(name, grid.prompt_ids, overrides=overrides), grid)


def test_a_score_that_is_the_label_in_disguise_is_pointed_out(grid):
    leaky = with_measures(grid, leak=1.0 * (grid.answers == 0), noise=grid.measures["noise"])
    leaky.measures["leak"][0] = 1 - leaky.measures["leak"][0]  # Another grader, on one question.
    notes = [note for note in graded(leaky, tuned=False).notes if "gold labels" in note]
    assert len(notes) == 1 and "score leak" in notes[0]


def states(grid, signal):
    """Wide vectors with a large part for each question. One direction may mark a right answer."""
    rng = np.random.default_rng(1)
    vectors = rng.normal(size=(*grid.answers.shape, 2, 100)) + 5 * rng.normal(size=(80, 1, 2, 100))
    vectors += signal * (grid.answers == 0)[..., None, None] * rng.normal(size=(2, 100))
    return replace(
        grid,
        measures={"hidden-states": vectors.astype(np.float32)},
        measure_seconds={"hidden-states": np.ones(grid.answers.shape)},
    )


def learned(grid, *signals):
    report = graded(replace(grid, head_flows=None), recipe=recipe_for((), signals))
    return by_name(report)["learned-mv"], {one.name: one for one in report.aurocs}["learned-mv"]


def test_the_learned_strategies_find_a_signal_in_a_score_or_a_probe_and_pay_for_it(grid):
    plain, area = learned(grid)
    assert area.ci_low < 0.5 < area.ci_high
    assert learned(grid, "mine")[1].ci_low > 0.85
    probed, area = learned(states(grid, 0.4), "hidden-states")
    assert area.ci_low > 0.8 and probed.seconds == plain.seconds + 9


def test_a_probe_of_noise_gains_nothing_and_is_given_little_weight(grid):
    noisy = states(grid, 0)
    area = learned(noisy, "hidden-states")[1]
    assert area.ci_low < 0.5 < area.ci_high
    fitted = calibrate(noisy, *gold(noisy), recipe=recipe_for((), ["hidden-states"]))
    assert abs(fitted.rule("learned-mv").estimator.terms[-1].weight) < 0.2
    assert Calibration.from_json(fitted.to_json()) == fitted
