import json
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.errors import IapError
from orchestrator.selection import CANDIDATES, Calibration, calibrate, choose, evaluate, fields_read
from orchestrator.selection.strategies import fitted
from tests.selection.grids import by_name, full, gold, graded, grid_of


@pytest.fixture(scope="module")
def grid():
    return full(np.random.default_rng(0), 120, head=(1, 2, 1), sure=0.3, gaps=0.05)


@pytest.fixture(scope="module")
def calibration(grid):
    return calibrate(grid, grid.answers == 0, np.arange(120) < 80)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("recipe", CANDIDATES, ids=lambda recipe: recipe.name)
@pytest.mark.parametrize("p", [1, 5])
def test_json_gives_back_exactly_the_same_calibration(recipe, p):
    grid = full(np.random.default_rng(0), 40, p, head=(1, 2, 1), gaps=0.1)
    made = calibrate(grid, *gold(grid), recipe=recipe)
    assert all(each.rule for each in made.strategies)
    read = Calibration.from_json(made.to_json())
    assert read == made
    assert hash(read) == hash(made)  # so it holds nothing mutable


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "damaged"),
        ("[]", "damaged"),
        ('{"version": 1}', "damaged"),
        ('{"version": 2}', "format 2"),
    ],
)
def test_unreadable_json_is_refused(text, message):
    with pytest.raises(IapError, match=message):
        Calibration.from_json(text)


def test_a_rule_of_an_unknown_kind_costs_a_calibration_that_rule_alone(calibration):
    stored = json.loads(calibration.to_json())
    stored["strategies"][0]["rule"]["kind"] = "other"
    read = Calibration.from_json(json.dumps(stored))
    assert read.strategies[1:] == calibration.strategies[1:]
    with pytest.raises(IapError, match="needs a plugin"):
        read.rule("best-prompt")


def test_unlabelled_rows_play_no_part(grid, calibration):
    part = grid.take(np.arange(80))
    assert calibrate(part, *gold(part)) == calibration


def test_a_small_run_fits_what_it_can_and_a_tiny_one_is_refused(grid):
    small = calibrate(grid, grid.answers == 0, np.arange(120) < 12)
    assert [each.name for each in small.strategies if each.rule] == ["best-prompt", "iap-ss"]
    with pytest.raises(IapError, match="needs 30 distinct labelled questions to fit, and has 12"):
        small.rule("learned-mv")
    with pytest.raises(IapError, match=r"needs 10 distinct .* and has 9"):
        calibrate(grid, grid.answers == 0, np.arange(120) < 9)


def test_the_curve_of_a_worked_example():
    grid = grid_of([[0, 1], [1, 0]] * 5, [[5, 7], [1, 5]] * 5)
    curve = calibrate(grid, *gold(grid)).strategies[1].curve
    assert [(p.threshold, p.accuracy, p.prompts, p.tokens, p.fitted) for p in curve] == [
        (None, 0.5, 1, 10, False),
        (1, 1, 1.5, 20, True),
        (5, 0.5, 2, 30, False),
        (7, 0.5, 2, 30, False),
    ]


def test_every_curve_runs_from_cheap_to_all_prompts(calibration):
    curves = [each.curve for each in calibration.strategies if each.curve]
    assert len(curves) == 4
    for curve in curves:
        costs = [point.prompts for point in curve]
        assert costs == sorted(costs) and costs[0] < 1.3 and costs[-1] == 5
        assert sum(point.fitted for point in curve) == 1


def test_rows_fitted_on_and_their_twins_are_left_out_of_every_strategy(grid, calibration):
    twinned = replace(grid, questions=np.array([*range(119), 0]))
    found = graded(twinned, calibration=calibration, fitted_on=np.arange(120) < 80)
    assert (found.questions, found.left_out) == (39, 81)
    assert "81 of the questions" in found.notes[0]
    rest = grid.take(np.arange(80, 119))
    assert by_name(found)["vote"].accuracy == by_name(graded(rest, tuned=False))["vote"].accuracy
    for name in fitted():
        right = [choice.answer == 0 for choice in choose(calibration.rule(name), rest)]
        assert by_name(found)[name].accuracy == np.mean(right)


def test_a_calibration_is_not_evaluated_on_its_own_questions(grid, calibration):
    found = graded(grid, calibration=calibration, fitted_on=np.ones(120, dtype=bool))
    assert found.questions == 0 and "fitted on every labelled question" in found.verdict
    with pytest.raises(ValueError, match="together"):
        graded(grid, calibration=calibration)


def test_shuffled_gold_changes_no_score_or_selection_under_a_fixed_calibration(grid, calibration):
    def report(correct):
        unseen = np.zeros(120, dtype=bool)
        return evaluate(grid, correct, ~unseen, calibration=calibration, fitted_on=unseen)

    before = [choose(calibration.rule(name), grid) for name in fitted()]
    labels = np.random.default_rng(0).integers(0, 4, 120)
    shuffled = by_name(report(grid.answers == labels[:, None]))
    for name, choices in zip(fitted(), before, strict=True):
        right = [choice.answer == label for choice, label in zip(choices, labels, strict=True)]
        assert shuffled[name].accuracy == np.mean(right)
        assert shuffled[name].prompts == pytest.approx(np.mean([len(c.ran) for c in choices]))


@pytest.mark.parametrize("name", fitted())
def test_a_rule_follows_prompt_ids_and_reads_only_the_fields_that_it_names(grid, calibration, name):
    rule = calibration.rule(name)
    optional = {"log_odds", "layer_flows", "head_flows", "length", "mean_logprob", "triggered"}
    bare = replace(grid, **dict.fromkeys(optional - fields_read(rule)))
    assert choose(rule, bare.only((3, 5, 1, 4, 2))) == choose(rule, grid)


def test_a_run_that_does_not_suit_the_calibration_gets_reasons(grid, calibration):
    unseen = np.zeros(120, dtype=bool)
    fewer = by_name(graded(grid.only((1, 2, 3)), calibration=calibration, fitted_on=unseen))
    assert fewer["learned-mv"].reason == "needs prompts that the run lacks: 4, 5"
    smaller = full(np.random.default_rng(0), 5, heads=2)
    with pytest.raises(IapError, match="uses head 2, and the run's model has heads 0 to 1"):
        choose(calibration.rule("iap-mv-tuned"), smaller)
