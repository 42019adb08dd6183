import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from orchestrator.errors import IapError
from orchestrator.selection import (
    CANDIDATES,
    Choice,
    Overrides,
    advance,
    calibrate,
    choose,
    grade,
    rule_for,
)
from orchestrator.selection.scoring import Score
from orchestrator.selection.strategies import fitted
from tests.selection.grids import full, gold, grid_of

JOB_FIELDS = (
    *("answers", "logprob", "flows", "tokens", "log_odds", "layer_flows", "head_flows", "length"),
    *("mean_logprob", "min_logprob", "triggered", "truncated"),
)
PROMPTS = (1, 2, 3, 4, 5)


@pytest.fixture(scope="module")
def grid():
    return full(np.random.default_rng(0), 60, head=(1, 2, 1), sure=0.3, gaps=0.15)


@pytest.fixture(scope="module")
def calibration(grid):
    return calibrate(grid, *gold(grid), recipe=CANDIDATES[-1])


def so_far(grid, finished, rng):
    """The finished jobs, and another run's in place of the rest."""
    other = full(rng, len(grid), sure=3, gaps=0.3)
    for name in JOB_FIELDS:
        getattr(other, name)[finished] = getattr(grid, name)[finished]
    return other


@pytest.mark.parametrize("name", [*fitted(), "iap-mv", "vote"])
@pytest.mark.parametrize("cached", [0, 0.4])
def test_live_selection_runs_and_chooses_what_a_replay_does(grid, calibration, name, cached):
    rng, rule = np.random.default_rng(1), rule_for(name, PROMPTS, calibration)
    at_start = rng.random((60, 5)) < cached
    finished, asked = at_start.copy(), [[] for _ in range(60)]
    for _ in range(6):
        steps = advance(rule, so_far(grid, finished, rng), finished)
        for row, step in enumerate(steps):
            if step.next_prompt:
                asked[row].append(step.next_prompt)
                finished[row, step.next_prompt - 1] = True
    replay = choose(rule, grid)
    assert tuple(step.choice for step in steps) == replay
    for row, choice in enumerate(replay):
        assert asked[row] == [prompt for prompt in choice.ran if not at_start[row, prompt - 1]]
    assert grade(name, rule, so_far(grid, finished, rng), *gold(grid), finished=finished) == grade(
        name, rule, grid, *gold(grid)
    )


@pytest.mark.parametrize("name", fitted())
def test_a_question_alone_gets_the_same_choice_to_the_last_bit(grid, calibration, name):
    # A fitted threshold is one of these very scores, so one bit could change a choice.
    rule = calibration.rule(name)
    alone = tuple(choose(rule, grid.take(np.array([row])))[0] for row in range(60))
    assert alone == choose(rule, grid)
    assert json.loads(json.dumps([asdict(each) for each in alone], allow_nan=False))[0]["why"]


def test_a_live_run_is_graded_on_settled_questions_only():
    grid = grid_of([[0, 1], [1, 0]], [[9, 1], [1, 9]])
    rule = rule_for("iap-ss", (1, 2), overrides=Overrides(threshold=5))
    finished = np.array([[True, False], [True, False]])
    questions, result = grade("iap-ss", rule, grid, *gold(grid), finished=finished)
    assert (questions, result.accuracy, result.tokens) == (1, 1, 10)


@pytest.mark.parametrize(
    ("name", "settings", "prompt", "chosen", "why"),
    [
        ("prompt-3", {}, 3, (3,), "Prompt 3 is used for every question."),
        ("prompt-1", {}, None, (), "No prompt gave a recognisable answer."),
        ("vote", {}, 3, (2, 3, 4, 5), "Of 4 answers, 2 agreed."),
        (
            "confidence",
            {},
            4,
            (4,),
            "Prompt 4 gave the most confident answer, with probability 0.368.",
        ),
        ("iap-mv", {}, 4, (5, 4, 3), "Of the 3 top-scoring prompts (5, 4, 3), 2 agreed."),
        ("iap-mv", {"k": 2}, 5, (5, 4), "(5, 4), 1 agreed; the tie went to the highest score."),
        ("iap-ss", {"threshold": 2.5}, 3, (3,), "Prompt 3 was the first to score above 2.5: 3."),
        ("iap-ss", {"threshold": 5}, 5, (5,), "No score was above 5; prompt 5 had the highest, 5."),
    ],
)
def test_each_choice_says_why(name, settings, prompt, chosen, why):
    grid = grid_of([[-1, 7, 8, 8, 9]], [[9, 2, 3, 4, 5]], [[0, -2, -2, -1, -2]])
    (choice,) = choose(rule_for(name, PROMPTS, overrides=Overrides(**settings)), grid)
    assert (choice.prompt_id, choice.chosen) == (prompt, chosen)
    assert choice.why.endswith(why)


def test_a_choice_shows_only_the_prompts_that_ran():
    grid = grid_of([[-1, 7, 8]], [[9, 2, 3]])
    (choice,) = choose(rule_for("iap-ss", (1, 2, 3), overrides=Overrides(threshold=1)), grid)
    assert choice == Choice(2, 7, (2,), (1, 2), (None, 2), choice.why)


@pytest.mark.parametrize(
    ("settings", "score"),
    [
        ({"lambdas": [1, 0, 0], "layers": [2, 0]}, Score((1, 0, 0), layers=(2, 0))),
        ({"heads": [(0, 1), (2, 3)]}, Score(heads=((0, 1), (2, 3)))),
        ({"heads": [1, 3], "layers": [2]}, Score(heads=((2, 1), (2, 3)))),
        ({"heads": [1]}, Score(heads=((0, 1), (1, 1), (2, 1)))),
    ],
)
def test_settings_by_hand_make_the_score(settings, score):
    assert rule_for("iap-mv", PROMPTS, None, Overrides(**settings), layer_count=3).score == score


def test_settings_by_hand_replace_only_their_part_of_a_calibration(calibration):
    fitted = calibration.rule("iap-mv-tuned")
    rule = rule_for("iap-mv-tuned", PROMPTS, calibration, Overrides(layers=[0], k=4))
    assert rule == replace(fitted, k=4, score=Score(fitted.score.lambdas, layers=(0,)))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("oracle", {}, "Choose among prompt-1"),
        ("prompt-9", {}, "'prompt-9' is not a strategy"),
        ("vote", {"k": 2}, "vote has no setting for k"),
        ("iap-mv", {"threshold": 1}, "no setting for threshold"),
        ("learned-ss", {"layers": [0]}, "no setting for layers"),
        ("iap-mv", {"k": 0}, "k is 0"),
        ("iap-mv", {"k": 6}, "from 1 to 5"),
        ("iap-mv", {"lambdas": [1, 1, 1]}, "sum to 1"),
        ("iap-mv", {"lambdas": [0.5, 0.5]}, "three weights"),
        ("iap-mv", {"lambdas": [2, -1, 0]}, "not negative"),
        ("iap-mv", {"lambdas": [1, 0, np.nan]}, "three weights"),
        ("iap-mv", {"layers": []}, "Name one or more"),
        ("iap-mv", {"layers": [1, 1]}, "each once"),
        ("iap-mv", {"layers": [-1]}, "counting from 0"),
        ("iap-mv", {"layers": [3]}, "uses layer 3, and the run's model has layers 0 to 2"),
        ("iap-mv", {"layers": [10**30]}, "has layers 0 to 2"),
        ("iap-mv", {"layers": [0], "heads": [4]}, "has heads 0 to 3"),
        ("iap-mv", {"heads": []}, "Name one or more"),
        ("iap-mv", {"heads": [0]}, "Name the layers too"),
        ("iap-mv", {"heads": [0, (1, 1)]}, "only head numbers"),
        ("iap-mv", {"heads": [(1, 1)], "layers": [1]}, "Leave layers out"),
        ("iap-ss", {"threshold": np.nan}, "finite number"),
        ("learned-ss", {"threshold": -1}, "0 or more"),
        ("iap-ss", {"layers": [0]}, "Set a threshold too"),
    ],
)
def test_bad_settings_are_refused(grid, calibration, name, settings, message):
    with pytest.raises(IapError, match=message):
        choose(rule_for(name, PROMPTS, calibration, Overrides(**settings)), grid)


def test_a_fitted_strategy_needs_a_calibration_and_a_score_needs_flows():
    with pytest.raises(IapError, match="Give it a calibration, or set a threshold"):
        rule_for("iap-ss", PROMPTS)
    with pytest.raises(IapError, match="needs flows"):
        choose(rule_for("iap-mv", (1,)), grid_of([[0]], [[np.nan]]))
