from dataclasses import astuple, replace

import numpy as np
import pytest

from orchestrator.errors import IapError
from orchestrator.selection import GradedRun, compare_runs, evaluate
from tests.selection.grids import full, gold, graded, grid_of


def test_subjects_are_graded_apart():
    grid = replace(grid_of([[0], [1], [0], [1]]), subjects=np.array(["b", "b", "a", None]))
    rows = [(s.subject, s.questions, s.strategies[0].value) for s in graded(grid).subjects]
    assert rows == [("a", 1, 1), ("b", 2, 0.5)]


def test_table_2_has_each_group_and_each_pair():
    grid = grid_of([[1, 0, 1, 0, 2]], [[1, 2, 3, 4, 5]])
    grid = replace(grid, prompt_groups=("x", "x", "y", "z", None))
    assert [
        (g.groups, g.prompt_ids, g.iap_mv.value, g.vote.value) for g in graded(grid).groups
    ] == [
        (("x",), (1, 2), 1, 0),
        (("y",), (3,), 0, 0),
        (("z",), (4,), 1, 1),
        (("x", "y"), (1, 2, 3), 0, 0),
        (("x", "z"), (1, 2, 4), 1, 1),
        (("y", "z"), (3, 4), 1, 0),
    ]


def test_job_shares_count_unlabelled_questions_too():
    grid = replace(grid_of([[0, -1], [0, 1]]), triggered=np.array([[True, True], [False, True]]))
    jobs = evaluate(grid, grid.answers == 0, np.zeros(2, dtype=bool)).jobs
    assert list(map(astuple, jobs)) == [
        (None, 0.25, 0.75, None),
        (1, 0, 0.5, None),
        (2, 0.5, 1, None),
    ]


def test_aurocs_show_a_score_that_only_follows_doubt():
    areas = {a.name: a for a in graded(full(np.random.default_rng(0), 200, sure=2)).aurocs}
    assert areas["score"].ci_high < 0.1 and areas["confidence"].ci_low > 0.9
    assert areas["log-odds-score"].ci_low < 0.5 < areas["log-odds-score"].ci_high
    assert areas["learned-mv"].ci_low > 0.9


def run_of(answers, instances):
    grid = grid_of(answers)
    return GradedRun(grid, *gold(grid), instances)


def test_two_runs_are_paired_by_instance_and_not_by_row():
    first = run_of([[1]] * 10 + [[0]] * 10 + [[1]], range(21))
    second = run_of([[1, 1]] * 4 + [[0, 1]] * 18, [31, 30, *range(19, -1, -1)])
    found = compare_runs(first, second)
    assert (found.questions, found.only_first, found.only_second) == (20, 1, 2)
    rows = {row.name: row for row in found.strategies}
    assert "prompt-2" not in rows and rows["learned-mv"].difference is None
    row = rows["prompt-1"]
    assert (row.first.accuracy, row.second.accuracy) == (0.5, 0.9)
    assert (row.difference.won, row.difference.lost) == (10, 2)
    assert row.difference.p_adjusted == pytest.approx(9 * 0.0386, abs=1e-3)


def test_a_run_never_differs_from_itself_shuffled():
    rng = np.random.default_rng(0)
    grid, order = full(rng, 40), rng.permutation(40)
    shuffled = replace(grid.take(order), questions=np.arange(40))
    found = compare_runs(
        GradedRun(grid, *gold(grid), range(40)),
        GradedRun(shuffled, *gold(shuffled), order.tolist()),
    )
    assert {(row.difference.difference, row.difference.won or 0) for row in found.strategies} == {
        (0, 0)
    }


def test_runs_with_nothing_in_common_are_refused():
    with pytest.raises(IapError, match="share no complete, labelled question"):
        compare_runs(run_of([[0]], ["a"]), run_of([[0]], ["b"]))
