"""The report of a live run, which has only the jobs that its strategy needed."""

from dataclasses import replace

import numpy as np

from orchestrator.selection import rules
from orchestrator.selection.breakdowns import JobShares
from orchestrator.selection.choosing import hide_unfinished
from orchestrator.selection.evaluation import (
    Evaluation,
    count_left_out,
    grade,
    left_out_notes,
    settled_by,
)
from orchestrator.selection.grid import Bools, Grid
from orchestrator.selection.outcomes import StrategyResult, rows_of
from orchestrator.selection.strategies import scores_in
from orchestrator.selection.strategies.controls import SinglePrompt

_LACKING = "needs jobs that a live run leaves out"


def evaluate_live(
    name: str,
    rule: rules.Rule,
    grid: Grid,
    correct: Bools,
    labelled: Bools,
    *,
    finished: Bools,
    fitted_on: Bools,
) -> tuple[int, Evaluation]:
    """How many questions are settled, and the figures of the strategy and its first prompt."""
    grid = hide_unfinished(grid, finished)
    settled = settled_by(rule, grid, finished)
    labelled = labelled & settled
    left_out = count_left_out(grid, labelled, fitted_on)
    first = f"prompt-{rule.prompts[0]}"
    graded = {}
    for each, own in ((first, SinglePrompt((rule.prompts[0],))), (name, rule)):
        questions, graded[each] = grade(each, own, grid, correct, labelled, fitted_on=fitted_on)
    results = tuple(
        graded.get(each, StrategyResult(each, reason=_LACKING))
        for each in rows_of(grid, scores_in([name]))
    )
    verdict = _verdict(graded[name], questions, len(rule.prompts) * grid.samples)
    evaluation = Evaluation(questions, results, None, verdict, left_out_notes(left_out), left_out)
    return int(settled.sum()), replace(evaluation, jobs=_job_shares(grid, finished))


def _verdict(result: StrategyResult, questions: int, prompts: int) -> str:
    if result.accuracy is None:
        return f"Live {result.name} cannot be graded: {result.reason}."
    return (
        f"Live {result.name} was right on {result.accuracy:.1%} of {questions:,} questions, and "
        f"ran {result.prompts:.2f} of its {prompts} prompts for each. To compare it with the best "
        "prompt or the vote, submit a run with every prompt."
    )


def _job_shares(grid: Grid, finished: Bools) -> tuple[JobShares, ...]:
    if not finished.any():
        return ()
    unparsed, triggered, truncated = (
        None if flags is None else float(np.mean(flags[finished]))
        for flags in (~grid.answered, grid.triggered, grid.truncated)
    )
    return (JobShares(None, unparsed or 0.0, triggered, truncated),)
