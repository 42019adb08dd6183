from dataclasses import replace

import numpy as np
import pytest

from orchestrator.selection import deciding
from orchestrator.selection.deciding import NO_CHOICE
from orchestrator.selection.rules import apply
from orchestrator.selection.scoring import PAPER, Score
from orchestrator.selection.strategies.controls import Confidence, SinglePrompt
from orchestrator.selection.strategies.iap import Substitution, TopVote
from orchestrator.selection.strategies.votes import Vote
from tests.selection.grids import full, grid_of

NAN = float("nan")


def select(kind, grid, **settings):
    return apply(kind(grid.prompt_ids, **settings), grid)


def test_the_score_weighs_the_three_flows_equally():
    grid = replace(grid_of([[0]]), flows=np.array([[[1e-60, 2e-60, 6e-60]]]))
    assert PAPER.of(grid)[0, 0] == pytest.approx(3e-60, abs=0, rel=1e-12)


@pytest.mark.parametrize(
    ("answers", "chosen"),
    [
        pytest.param([1, 2, 2, 3, 4], 1, id="commonest"),
        pytest.param([3, 2, 1, 1, 2], 1, id="a tie goes to the earliest prompt"),
        pytest.param([-1, -1, -1, 5, 4], 3, id="missing answers do not vote"),
    ],
)
def test_vote(answers, chosen):
    assert select(Vote, grid_of([answers])).chosen.tolist() == [chosen]


def test_confidence_takes_the_earliest_likeliest_answered_job():
    grid = grid_of([[-1, 1, 2, 3, 4]], logprob=[[0, NAN, -2, -1, -1]])
    assert select(Confidence, grid).chosen.tolist() == [3]


@pytest.mark.parametrize(
    ("answers", "scores", "chosen", "prompts_run"),
    [
        pytest.param([0, 1, 2], [1, 6, 9], 1, 2, id="first to pass"),
        pytest.param([0, 1, 2], [5, 6, 9], 1, 2, id="equal does not pass"),
        pytest.param([0, 1, 2], [1, 4, 2], 1, 3, id="highest if none passes"),
        pytest.param([-1, 1, 2], [9, NAN, 6], 2, 3, id="skipped jobs still cost"),
        pytest.param([0, 1, 2], [np.inf, 6, 7], 1, 2, id="overflowed flows are skipped"),
    ],
)
def test_iap_ss(answers, scores, chosen, prompts_run):
    selection = select(Substitution, grid_of([answers], [scores]), threshold=5)
    assert selection.chosen.tolist() == [chosen]
    assert selection.ran.tolist() == [[column < prompts_run for column in range(3)]]


@pytest.mark.parametrize(
    ("answers", "scores", "chosen"),
    [
        pytest.param([1, 1, 1, 2, 2], [1, 2, 9, 7, 8], 4, id="only the top three vote"),
        pytest.param([1, 2, 3, 1, 1], [7, 9, 8, 1, 1], 1, id="a tie goes to the highest score"),
        pytest.param([1, 2, 2, 1, 1], [1, 1, 1, 1, 1], 1, id="equal scores rank in prompt order"),
        pytest.param([-1, -1, 1, 2, 2], [9, 9, 5, 4, 3], 3, id="no answer takes no place"),
        pytest.param([1, 1, 2, 1, 1], [NAN, NAN, 0, NAN, NAN], 2, id="no flows, no vote"),
        pytest.param([1, 2], [1, 2], 1, id="fewer than three prompts"),
    ],
)
def test_iap_mv(answers, scores, chosen):
    assert select(TopVote, grid_of([answers], [scores])).chosen.tolist() == [chosen]


def test_nothing_is_chosen_or_credited_where_nothing_was_answered():
    grid = grid_of([[-1, -1]])
    for selection in (
        apply(SinglePrompt((2,)), grid),
        select(Vote, grid),
        select(Confidence, grid),
        select(Substitution, grid, threshold=None),
        select(TopVote, grid),
    ):
        assert selection.chosen.tolist() == [NO_CHOICE]
        assert selection.hits(np.ones((1, 2), dtype=bool)).tolist() == [False]


def test_a_weighted_vote_sums_weights_and_answers_through_its_heaviest_job():
    answers = np.array([[1, 2, 2, -1], [1, 2, 2, -1]])
    weights = np.array([[0.6, 0.3, 0.4, -np.inf], [0.8, 0.3, 0.4, -np.inf]])
    assert deciding.weighted_vote(answers, weights).chosen.tolist() == [2, 0]


def test_a_vote_stops_at_the_first_sufficient_lead_and_ignores_what_follows():
    answers = np.array([[-1, 1, 2, 2, 1, 1]])
    weights = np.array([[-np.inf, 0.25, 0.5, 0.5, 1, 1]])
    leads = deciding.leads(answers, weights)
    assert leads.tolist() == [[-np.inf, 0.25, 0.25, 0.75, 0.25, 1.25]]
    selection = deciding.vote_until(answers, weights, leads > 0.5)
    assert (selection.chosen.tolist(), selection.ran.sum()) == ([2], 4)


def test_scores_over_layers_and_heads_are_the_papers_flows_there():
    grid = full(np.random.default_rng(0), 6)
    papers = grid.head_flows.astype(float) / (1 + np.exp(grid.log_odds))[..., None, None, None]
    lambdas = (0.2, 0.3, 0.5)
    by_layer = papers[:, :, [0, 2]].mean(axis=(2, 3)) @ lambdas
    by_head = (papers[:, :, 0, 3] + papers[:, :, 1, 2]) / 2 @ lambdas
    part = grid.take(np.array([5, 1, 3])).only((4, 2)).take(np.array([False, True, True]))
    for score, expected in [
        (Score(lambdas, layers=(0, 2)), by_layer),
        (Score(lambdas, heads=((0, 3), (1, 2))), by_head),
    ]:
        np.testing.assert_allclose(score.of(part), expected[[1, 3]][:, [3, 1]], rtol=1e-6)
    assert part.head_flows is grid.head_flows


def test_a_very_sure_answer_keeps_its_score():
    grid = replace(full(np.random.default_rng(0), 1), log_odds=np.full((1, 5), 150, np.float32))
    expected = grid.layer_flows[:, :, 0].astype(float).mean(axis=2) * np.exp(-150)
    np.testing.assert_allclose(Score(layers=(0,)).of(grid), expected, rtol=1e-12)
