"""weighted-vote and early-vote, which need no labels."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from orchestrator.selection import Overrides, advance, choose, deciding, rule_for, rules
from tests.selection.grids import by_name, graded, grid_of


def choice(name, answers, overrides=None, **fields):
    grid = grid_of([answers], **fields)
    return choose(rule_for(name, grid.prompt_ids, overrides=overrides), grid)[0]


def test_one_sure_answer_outweighs_two_doubtful_ones():
    made = choice("weighted-vote", [1, 1, 0, -1], logprob=[np.log([0.3, 0.4, 0.9, 1])])
    assert (made.answer, made.prompt_id, made.chosen) == (0, 3, (1, 2, 3))
    assert "0.9, against 0.7" in made.why


def test_an_answer_without_a_probability_is_passed_over_and_spoils_no_other():
    made = choice("weighted-vote", [1, 1, 0], logprob=[[np.nan, -0.1, -1]])
    assert (made.answer, made.prompt_id) == (1, 2)


def test_without_any_probability_there_is_a_reason_and_not_an_accuracy_of_zero():
    rows = by_name(graded(grid_of([[0, 1]], logprob=[[np.nan, np.nan]])))
    assert rows["weighted-vote"].reason == rows["confidence"].reason
    assert "probability" in rows["confidence"].reason


@pytest.mark.parametrize(
    ("answers", "jobs", "answer"),
    [
        ([3, 3, 1, 1, 1, 1, 1, 1, 1], 2, 3),
        ([3, -1, 1, 1, 1, 3, 3, 3, 3], 5, 1),
        ([0, 1, 2, 3, 4, 5, 6, 0, 1], 8, 0),  # The last answer could only tie, and 0 came first.
        ([0, 1, 2, 3, 4, 5, 6, 1, 0], 9, 0),
        ([3] * 32, 3, 3),
        ([0, 1] * 8 + [1] * 16, 18, 1),  # Late in the vote, a lead of 2 is enough.
        ([-1] * 9, 9, None),
    ],
)
def test_early_vote_stops_once_the_vote_is_settled(answers, jobs, answer):
    made = choice("early-vote", answers)
    assert (len(made.ran), made.answer) == (jobs, answer)


def test_a_threshold_sets_the_lead_to_exceed():
    assert len(choice("early-vote", [3] * 9, Overrides(threshold=3)).ran) == 4


def test_a_vote_is_clinched_exactly_when_no_ending_changes_its_winner():
    def winner(answers):
        counts = Counter(one for one in answers if one >= 0)
        return counts.most_common(1)[0][0] if counts else None

    for answers in product((-1, 0, 1), repeat=5):
        expected = [
            winner(answers[:seen]) is not None
            and len(
                {winner(answers[:seen] + end) for end in product((-1, 0, 1, 2), repeat=5 - seen)}
            )
            == 1
            for seen in range(1, 6)
        ]
        assert deciding.clinched(np.array([answers]))[0].tolist() == expected


def test_live_steps_reach_the_choice_of_the_whole_grid():
    rng = np.random.default_rng(0)
    grid = replace(grid_of(rng.integers(-1, 3, (50, 32))), prompt_ids=(1,), samples=32)
    rule, finished = rule_for("early-vote", (1,), samples=32), np.zeros((50, 32), dtype=bool)
    for _ in range(33):
        steps = advance(rule, grid, finished)
        for row, step in enumerate(steps):
            finished[row, step.next_sample] |= step.choice is None
    assert tuple(step.choice for step in steps) == choose(rule, grid)
    assert (finished == rules.apply(rule, grid).ran).all() and not finished.all()
