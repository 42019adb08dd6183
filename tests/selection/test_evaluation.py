import json
from dataclasses import asdict, astuple, replace

import numpy as np
import pytest

from orchestrator.selection import Hindsight, evaluate
from tests.selection.grids import by_name, full, graded, grid_of, noise

SEARCHED = [
    *("iap-ss-tuned", "iap-mv-tuned", "learned-ss", "learned-mv"),
    *("learned-ss-no-flows", "learned-mv-no-flows"),
]
NAMES = [
    *("best-in-hindsight", "best-prompt", "random", "vote", "weighted-vote", "early-vote"),
    *("confidence", "iap-ss", "iap-mv", *SEARCHED, "oracle"),
]


def test_accuracies_and_costs_match_a_worked_example():
    grid = grid_of(
        answers=[[0, 0, 1], [1, 0, 2], [-1, 1, 1], [-1, 0, -1]],
        scores=[[1, 2, 3], [1, 3, 2], [9, 1, 1], [9, 1, 9]],
        logprob=[[-3, -2, -1], [-1, -2, -3], [0, -1, -1], [0, -5, 0]],
        prompt_ids=(1, 2, 9),
    )
    evaluation = graded(grid)
    assert [
        (r.name, r.accuracy, r.prompts, r.tokens, r.seconds) for r in evaluation.strategies
    ] == [
        ("prompt-1", 0.25, 1, 10, 1),
        ("prompt-2", 0.75, 1, 20, 2),
        ("prompt-9", 0, 1, 30, 3),
        ("best-in-hindsight", 0.75, 1, 20, 2),
        ("best-prompt", None, None, None, None),
        ("random", pytest.approx(1 / 3), 1, 20, 2),
        ("vote", 0.5, 3, 60, 6),
        ("weighted-vote", 0.25, 3, 60, 6),
        ("early-vote", 0.5, 2.25, 37.5, 3.75),
        ("confidence", 0.25, 3, 60, 6),
        ("iap-ss", None, None, None, None),
        ("iap-mv", 0.75, 3, 60, 6),
        *((name, None, None, None, None) for name in SEARCHED),
        ("oracle", 0.75, 3, 60, 6),
    ]
    assert evaluation.hindsight == Hindsight(prompt_id=2, accuracy=0.75)


def test_iap_ss_finds_a_telling_score_and_pays_only_for_what_it_ran():
    grid = grid_of([[0, 1, 1], [1, 0, 1]] * 10, [[5, 1, 1], [1, 5, 1]] * 10)
    result = by_name(graded(grid))["iap-ss"]
    assert (result.accuracy, result.prompts, result.tokens, result.seconds) == (1, 1.5, 20, 2)


@pytest.mark.parametrize("name", ["best-prompt", "iap-ss"])
def test_fitting_takes_ten_distinct_labelled_questions(name):
    answers = np.zeros((10, 2), dtype=int)
    assert by_name(graded(grid_of(answers)))[name].accuracy == 1
    result = by_name(graded(grid_of(answers, questions=[0, *range(9)])))[name]
    assert result.accuracy is None
    assert result.reason == "needs 10 distinct labelled questions to fit, and has 9"


def test_unlabelled_questions_change_nothing():
    grid = noise(np.random.default_rng(0), 60)
    labelled = np.arange(60) % 3 > 0
    evaluation = evaluate(grid, grid.answers == 0, labelled)
    assert evaluation.questions == 40
    assert evaluation.strategies == graded(grid.take(labelled)).strategies


def test_identical_questions_with_opposite_labels_are_both_graded():
    grid = grid_of([[0], [0]], questions=[7, 7])
    evaluation = evaluate(grid, np.array([[True], [False]]), np.array([True, True]))
    assert (evaluation.questions, evaluation.strategies[0].accuracy) == (2, 0.5)


def test_the_order_of_rows_changes_nothing():
    rng = np.random.default_rng(0)
    grid = full(rng, 50)
    shuffled = graded(grid.take(rng.permutation(50)))
    for one, other in zip(graded(grid).strategies, shuffled.strategies, strict=True):
        assert astuple(one)[:8] == pytest.approx(astuple(other)[:8])


def test_a_job_with_no_answer_is_wrong_whatever_its_grade():
    grid = full(np.random.default_rng(0), 30, 3, gaps=1)
    evaluation = evaluate(grid, np.ones((30, 3), dtype=bool), np.ones(30, dtype=bool))
    assert {(r.accuracy, r.ci_low) for r in evaluation.strategies} == {(0, 0)}


def test_a_run_without_flows_gives_a_reason_and_not_an_accuracy_of_zero():
    evaluation = graded(
        replace(full(np.random.default_rng(0), 30), flows=np.full((30, 5, 3), np.nan))
    )
    reasons = {r.name: r.reason for r in evaluation.strategies if r.accuracy is None}
    assert reasons == dict.fromkeys(
        ["iap-ss", "iap-mv", *SEARCHED[:4]], "needs flows, and no answered job has them"
    )
    assert "needs flows" in evaluation.verdict


def test_an_unknown_cost_is_none_only_for_strategies_that_bear_it():
    results = by_name(graded(replace(grid_of([[0, 0]]), seconds=np.array([[2, np.nan]]))))
    assert (results["prompt-1"].seconds, results["vote"].seconds) == (2, None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [0, 1, 2, 10, 30])
@pytest.mark.parametrize("p", [1, 2, 9])
def test_any_size_gives_every_row_as_plain_finite_values(n, p):
    evaluation = graded(full(np.random.default_rng(0), n, p, gaps=0.1))
    report = json.loads(json.dumps(asdict(evaluation), allow_nan=False))
    assert [row["name"] for row in report["strategies"]][p:] == NAMES
    assert (evaluation.hindsight is None) == (n == 0)
    for result in evaluation.strategies:
        if result.reason:
            assert n < 30
            assert set(astuple(result)[1:7]) == {None}
        else:
            assert {type(value) for value in astuple(result)[1:7]} == {float}
            assert 0 <= result.ci_low <= result.accuracy <= result.ci_high <= 1


def test_mismatched_shapes_are_refused():
    grid = grid_of([[0, 1]])
    with pytest.raises(ValueError, match=r"Grid\.flows has shape \(1, 2\)"):
        replace(grid, flows=np.ones((1, 2)))
    with pytest.raises(ValueError, match="must have the grid's shapes"):
        evaluate(grid, np.ones((1, 1), dtype=bool), np.ones(1, dtype=bool))


@pytest.mark.parametrize(
    ("won", "lost", "opening", "evidence"),
    [
        (10, 2, "iap-mv helped here", "+8.0 points, exact McNemar p = 0.0386"),
        (1, 10, "iap-mv did worse than the best prompt in hindsight", "p = 0.0234 allowing for"),
        (2, 10, "Whether iap-mv beats", "p = 0.0386; p = 0.0771 allowing for the choice"),
        (5, 0, "Whether iap-mv beats the best prompt in hindsight is undecided", "p = 0.0625"),
    ],
)
def test_the_verdict_follows_the_paired_test(won, lost, opening, evidence):
    # Prompt 1 is the best in every fold. iap-mv takes the higher score.
    rest = 100 - won - lost
    answers = [[1, 0]] * won + [[0, 1]] * (lost + rest)
    verdict = graded(grid_of(answers, [[1, 2]] * (won + lost) + [[2, 1]] * rest)).verdict
    assert verdict.startswith(opening)
    assert f"won {won} and lost {lost} of 100 questions" in verdict
    assert evidence in verdict


def test_the_verdict_says_when_there_is_no_comparison():
    assert "undecided at this size" in graded(grid_of([[0, 1]])).verdict
    alone = graded(grid_of([[0], [1]] * 30))
    assert "With one prompt" in alone.verdict and alone.detectable_gain is None


def test_the_untuned_report_skips_the_searches_and_changes_no_other_accuracy():
    grid = full(np.random.default_rng(0), 40)
    whole, untuned = by_name(graded(grid)), by_name(graded(grid, tuned=False))
    for name in NAMES:
        assert untuned[name].accuracy == (None if name in SEARCHED else whole[name].accuracy)
    assert untuned["learned-mv"].reason == "is skipped in the untuned report"


def test_a_missing_field_is_the_reason_only_where_it_is_needed():
    results = by_name(graded(noise(np.random.default_rng(0), 30)))
    assert results["learned-mv"].reason == "needs each job's length, which the run lacks"
    assert results["iap-mv-tuned"].accuracy > 0


def test_each_test_is_counted_once_in_holms_correction():
    # Only iap-mv ever differs from best-prompt, which is prompt 1, and from vote.
    grid = grid_of([[1, 0]] * 10 + [[0, 1]] * 90, [[1, 2]] * 12 + [[2, 1]] * 88)
    evaluation = graded(grid, tuned=False)
    results = by_name(evaluation)
    paired = results["iap-mv"].vs_best_in_hindsight
    assert (paired.won, paired.lost, paired.difference) == (10, 2, 0.08)
    assert paired.p_value == pytest.approx(0.0386, abs=5e-5)
    # five strategies against the control and against vote, and vote against the control
    assert paired.p_adjusted == pytest.approx(11 * paired.p_value)
    assert "does not survive correction" in evaluation.notes[0]
    assert evaluation.detectable_gain == paired.detectable
    assert results["vote"].vs_vote is results["best-prompt"].vs_best_prompt is None
    assert results["best-prompt"].vs_vote.p_adjusted == 1
    assert results["oracle"].vs_vote.difference == 0.1
    assert results["oracle"].vs_vote.p_value is results["random"].vs_vote.p_value is None
