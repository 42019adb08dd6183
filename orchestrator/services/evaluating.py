"""The report for a table of answers from anywhere. It needs no servers and no model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np

from orchestrator import selection
from orchestrator.answers import Kind
from orchestrator.errors import IapError
from orchestrator.plugins import load_plugins
from orchestrator.reporting.reports import Report
from orchestrator.selection.estimator import DEFAULT_RECIPE, FEATURES, Recipe
from orchestrator.selection.scoring import OF_FLOWS, PAPER_NAME, scores_of
from orchestrator.selection.strategies import DEFAULT_STRATEGY, with_score
from orchestrator.services.answer_tables import read_answers
from orchestrator.services.user_tables import Source
from orchestrator.settings import load_settings


def evaluate(
    table: Source,
    *,
    scores: str | Sequence[str] | None = None,
    kind: Kind | None = None,
    seed: int = 0,
    tuned: bool = True,
    by: str | None = None,
    name: str | None = None,
    model: str = "",
    encoding: str = "utf-8",
) -> Report:
    """Compare every strategy on a data frame or a file that has a row for each answer.

    It needs the columns `question`, `answer` and `gold`, and `prompt` or `sample` or both. It may
    have `tokens`, `seconds` and the answer's `logprob`. `scores` name further columns, each of
    which adds IAP-ss and IAP-mv with that score; by default, all other columns of numbers do.

    Answers are compared as text, unless they have a `kind`, such as "math". `name` and `model`
    become the headings in a LaTeX or Markdown table.
    """
    load_plugins(load_settings().plugins)
    if kind is not None and kind not in get_args(Kind):
        raise IapError(f"There is no kind {kind!r}. Use one of: {', '.join(get_args(Kind))}.")
    if not isinstance(table, PathLike | Iterable):
        raise IapError(
            f"A {type(table).__name__} is not a table. Give a data frame or a file's path."
        )
    wanted = [scores] if isinstance(scores, str) else scores
    found = read_answers(table, wanted, kind, by, encoding)
    grid = found.grid
    name = name or (Path(table).stem if isinstance(table, str | PathLike) else "answers")
    named = list(grid.measures if wanted is None else wanted)
    for score in (OF_FLOWS.keys() & named) - {PAPER_NAME, *scores_of(grid)}:
        raise IapError(
            f"The table has no score {score!r}, which is made of the flows, their spans and the "
            "answer's log-odds. Give it the columns of the view `results`."
        )
    has_flows = bool(np.isfinite(grid.flows).all(axis=2).any())
    headline = with_score(DEFAULT_STRATEGY, named[0]) if named else "vote"
    evaluation = selection.evaluate(
        *(grid, found.correct, found.labelled, seed),
        tuned=tuned,
        recipe=_recipe(grid, has_flows),
        scores=named,
        headline=DEFAULT_STRATEGY if has_flows else headline,
    )
    return Report(
        **vars(replace(evaluation, notes=(*found.notes, *evaluation.notes))),
        run=name,
        task=name,
        split=None,
        model=model,
        finished=len(grid) == found.questions,
        complete=len(grid),
        instances=found.questions,
        calibration=None,
        live=None,
        measures=tuple(grid.measures),
        by=by,
        prompts=found.prompts,
        stored=False,
    )


def _recipe(grid: selection.Grid, has_flows: bool) -> Recipe:
    """The learned strategies get its scores, and those of their usual features that it has."""
    features = tuple(
        group
        for group in DEFAULT_RECIPE.features
        if all(getattr(grid, field) is not None for field in FEATURES[group])
        and (has_flows or group != "flows")
    )
    return replace(DEFAULT_RECIPE, features=features, signals=tuple(grid.measures))
