"""The data of the figures on strategies: accuracy, its cost, and IAP-ss's threshold."""

from dataclasses import replace
from typing import Any

import numpy as np

from orchestrator.errors import IapError
from orchestrator.reporting.figures.record import Record
from orchestrator.reporting.figures.source import Source
from orchestrator.selection import StrategyResult, grade
from orchestrator.selection.calibration import CURVE_STEPS
from orchestrator.selection.evaluation import unseen
from orchestrator.selection.fitting import fit_threshold
from orchestrator.selection.registry import MIN_QUESTIONS, require_measures
from orchestrator.selection.scoring import PAPER, Score
from orchestrator.selection.strategies import with_score
from orchestrator.selection.strategies.iap import Substitution
from orchestrator.store import calibrations

_FIGURES = ("accuracy", "ci_low", "ci_high", "prompts", "tokens", "seconds")


def accuracy(source: Source, log_odds: bool = False) -> Record:
    """The report's own numbers."""
    report = source.report
    if not report.questions:
        raise IapError(
            f"Run {report.run!r} has no accuracy to draw. {report.verdict} "
            f"`iapctl report {report.run}` says more."
        )
    graded = [one for one in report.strategies if one.accuracy is not None]
    note = f"Questions: {report.questions:,}. Intervals: 95%."
    if report.calibration:
        note += f" Fitted strategies are from calibration {report.calibration}."
    elif not (report.live or report.baseline):
        note += " Fitted strategies are cross-validated."
    if not (source.tuned or report.live or report.baseline):
        note += " Tuned and learned ones are left out."
    for one in graded:
        if one.questions not in (None, report.questions):
            note += f" {one.name} has {one.questions:,} of the questions."
    if not report.finished:
        note += f" Unfinished run: {report.complete:,} of {report.instances:,} questions."
    rows = (
        {
            "strategy": one.name,
            **_figures(one, one.questions or report.questions),
            "control": one.name == report.control,
            "found_nothing": bool(one.search and one.search.found_nothing),
        }
        for one in graded
    )
    return Record.of_rows(rows, note)


def against_time(source: Source, log_odds: bool = False) -> Record:
    found = accuracy(source)
    timed = found["seconds"] > 0
    if not timed.any():
        raise IapError(f"Run {source.run.name!r} has no timings. Draw `accuracy` instead.")
    note = found.note
    if any(one.search for one in source.report.strategies):
        note += " A baseline's time includes its search, spread over its questions."
    if source.report.origins:
        note += " The rationales were written elsewhere, and that time is left out."
    return Record({name: column[timed] for name, column in found.columns.items()}, note)


def threshold_curve(source: Source, log_odds: bool = False) -> Record:
    """IAP-ss at many thresholds, on questions that the calibration, if any, has not seen.

    It has the first of the source's scores, or else the paper's.
    """
    score = Score(name=source.scores[0]) if source.scores else PAPER
    strategy = with_score("iap-ss", score.name)
    stored, name = source.stored, source.run.name
    counted = stored.labelled & source.complete
    rule = None
    if source.calibration is not None:
        with source.database.snapshot() as connection:
            _, fitted = calibrations.get_calibration(connection, source.calibration)
            seen = calibrations.fitted_on(connection, source.calibration, stored.grid.questions)
            calibrations.notices_for(connection, source.calibration, source.run.model, None, {})
        counted, rule = unseen(stored.grid, counted, seen), fitted.rule(strategy)
    grid, correct = stored.grid.graded(stored.correct, counted)
    if (distinct := len(np.unique(grid.questions))) < MIN_QUESTIONS:
        unfitted = " that the calibration was not fitted on" if rule else ""
        raise IapError(
            f"The calibration curve needs {MIN_QUESTIONS} labelled questions{unfitted}, and run "
            f"{name!r} has {distinct}. Submit more questions with gold labels."
        )
    require_measures(grid, score.measures)
    scores = score.of(grid)
    if isinstance(rule, Substitution):
        note = f"The threshold is calibration {source.calibration}'s, from other questions."
    else:
        rule = Substitution(grid.prompt_ids, fit_threshold(scores, correct), score)
        note = "The threshold was fitted on these questions, so its accuracy is optimistic."
    variants = rule.variants(grid.answers, scores, 2 * CURVE_STEPS)
    steps = (one.threshold for one in variants if one.threshold is not None)
    rows = []
    # A score of flows is never below 0, so there that threshold stands for "any score passes".
    anything = 0.0 if score.of_flows else -np.inf
    fitted_at = anything if rule.threshold is None else rule.threshold
    note += "" if score == PAPER else f" The score is {score.name}."
    for threshold in sorted({*steps, fitted_at}):
        own = threshold == fitted_at
        varied = rule if own else replace(rule, threshold=threshold)
        questions, result = grade("iap-ss", varied, grid, correct, np.ones(len(grid), dtype=bool))
        rows.append({"threshold": threshold, "fitted": own, **_figures(result, questions)})
    return Record.of_rows(rows, f"{len(grid):,} questions; 95% intervals. {note}")


def _figures(result: StrategyResult, questions: int) -> dict[str, Any]:
    values = np.array([getattr(result, name) for name in _FIGURES], dtype=np.float64)
    return {**dict(zip(_FIGURES, values, strict=True)), "questions": questions}
