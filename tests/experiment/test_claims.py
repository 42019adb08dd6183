"""The verdicts on made-up runs, in which the paper is right, is wrong, or there is only noise."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from orchestrator.reporting.claims import weigh_claims
from orchestrator.reporting.evidence import Sample
from orchestrator.selection import StrategyResult
from orchestrator.selection.statistics import compare, pooled
from tests.selection.grids import full, gold, graded


def claims(*grids):
    reports = [
        SimpleNamespace(**vars(graded(grid, tuned=False)), task=task)
        for grid, task in zip(grids, ("csqa", "own", "gsm8k", "svamp"), strict=False)
    ]
    samples = [Sample(*grid.graded(*gold(grid))) for grid in grids]
    return {one.claim: one for one in weigh_claims(reports, samples)}


def scaled(grid, factor):
    """With its flows by head [N, P, L, H, 3] multiplied."""
    heads = grid.head_flows * factor
    flows = heads.mean(axis=(2, 3), dtype=float) * grid.doubt()[..., None]
    return replace(grid, head_flows=heads, layer_flows=heads.mean(axis=3), flows=flows)


def noise(seed, n=80):
    return full(np.random.default_rng(seed), n, p=9, layers=7, heads=6, gaps=0.03)


def verdicts(found, *sources):
    return {one.verdict for one in found.values() if one.source in sources and one.questions}


@pytest.mark.parametrize(("factor", "verdict"), [(3, "supported"), (1 / 3, "contradicted")])
def test_flows_that_follow_the_answer_decide_the_main_claims(factor, verdict):
    grids = [noise(0), scaled(noise(1), 1000)]  # Tasks differ in scale.
    grids[1] = replace(grids[1], questions=grids[1].questions + 80)
    found = claims(
        *(scaled(g, np.where(g.answers == 0, factor, 1)[..., None, None, None]) for g in grids)
    )
    assert verdicts(found, "Table 1", "Figure 2", "Figure 3") == {verdict}
    ratio = found["i_qr is higher when the answer is right"]
    assert ratio.ci_low < factor < ratio.ci_high
    assert found["IAP-mv beats the best single prompt"].questions == 160
    tasks = found["It gains on csqa (the paper: +3.4 and +2.5)"], found["It gains on own"]
    assert [one.questions for one in tasks] == [80, 80]
    pooled_gain = found["IAP-mv beats the best single prompt"].value
    assert (tasks[0].value + tasks[1].value) / 2 == pytest.approx(pooled_gain)
    below = found["IAP-ss can fall below the best prompt"]
    assert below.measure.startswith("best-in-hindsight minus iap-ss") and (
        factor < 1 or below.value < 0
    )
    absent = found["IAP-mv beats OPRO"]
    assert (absent.value, absent.verdict) == (None, "undecided")


def test_one_task_is_enough_for_iap_ss_to_fall_below_the_best_prompt():
    claim = "IAP-ss can fall below the best prompt"
    ahead = scaled(noise(0), np.where(noise(0).answers == 0, 3, 1)[..., None, None, None])
    assert claims(ahead)[claim].verdict == "contradicted"
    other = noise(1)
    other.answers[:, -1] = 0  # Iap-ss can only lose to a prompt that is always right.
    found = claims(ahead, replace(other, questions=other.questions + 80))[claim]
    assert found.measure.endswith(": own") and found.questions == 80
    assert found.verdict != "contradicted" and found.value >= 0


@pytest.mark.parametrize(("layer", "verdict"), [(0, "supported"), (5, "contradicted")])
def test_the_place_of_the_strong_heads_decides_the_claims_on_depth(layer, verdict):
    factor = np.ones((7, 6, 3))
    factor[layer, :2, :2] = 40
    found = claims(scaled(noise(2), factor))
    assert found["i_qp peaks in shallow layers"].verdict == verdict
    assert found["Those heads are in shallow layers"].verdict == verdict
    assert found["i_qr is flat, within a factor of 2"].verdict == "contradicted"
    spread = "Particular heads carry the question's flows, while i_pr is spread"
    assert found[spread].verdict == "supported"


def test_a_flow_with_a_hump_is_not_flat():
    factor = np.ones((7, 6, 3))
    factor[2:4, :, 1] = 5
    found = claims(scaled(noise(2), factor))["i_qr is flat, within a factor of 2"]
    assert found.verdict == "contradicted" and found.value == pytest.approx(5, rel=0.2)


@pytest.mark.filterwarnings("error")
def test_a_model_with_no_middle_layers_is_judged_on_its_ends():
    factor = np.ones((3, 6, 3))
    factor[0, :, 1] = 5
    grid = full(np.random.default_rng(2), 80, p=9, layers=3, heads=6, gaps=0.03)
    found = claims(scaled(grid, factor))["i_qr is flat, within a factor of 2"]
    assert found.value == pytest.approx(5, rel=0.2)


def test_noise_seldom_supports_a_claim():
    true = ("i_qr is flat, within a factor of 2",)
    judged = [
        one for seed in range(20) for one in claims(noise(seed, 30)).values() if one.questions
    ]
    assert np.mean([one.verdict == "supported" for one in judged if one.claim not in true]) < 0.04
    assert all(one.verdict == "supported" for one in judged if one.claim == true[0])


def test_a_run_that_is_too_small_decides_nothing_about_flows():
    for grid in (noise(0, 1), noise(0).take(np.arange(0))):
        assert verdicts(claims(grid), "Figure 2", "Figure 3", "Figure 5") == set()
        assert verdicts(claims(grid), "Table 1") <= {"undecided"}


def test_pooling_is_comparing_all_the_questions_at_once():
    first, second = np.array([1.0, 1, 0, -1]), np.array([0.0, 0, 1, 0, 0])
    assert pooled([compare(first), compare(second)]) == compare(
        np.array([1.0] * 3 + [-1] + [0] * 5), room=0
    )
    assert pooled([compare(first, 2.0), compare(second)]).inflation == 1.75


def test_a_ratio_of_seconds_needs_three_tasks_for_a_verdict():
    one, three = (claims(*map(noise, range(n)))["IAP-mv is slower than IAP-ss"] for n in (1, 4))
    assert one.value > 1 and (one.ci_low, one.verdict) == (None, "undecided")
    assert 1 < three.ci_low < three.value and three.verdict == "supported"


def test_a_gain_is_not_supported_where_the_exact_test_cannot_reject():
    sample = Sample(*noise(0).graded(*gold(noise(0))))
    paired = compare(np.repeat([1.0, 0.0], 5))
    report = SimpleNamespace(strategies=[StrategyResult("iap-mv", vs_best_in_hindsight=paired)])
    beats, by_two = weigh_claims([report], [sample])[:2]
    assert by_two.ci_low > 0.02 and beats.verdict == by_two.verdict == "undecided"
