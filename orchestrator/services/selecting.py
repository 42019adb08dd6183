"""Applying a strategy to a run, and storing its choices."""

from dataclasses import dataclass
from typing import Any

from orchestrator.errors import NotFound
from orchestrator.reporting import reports
from orchestrator.selection import Overrides, StrategyResult, choose, fields_read, grade
from orchestrator.selection.evaluation import count_left_out, left_out_notes
from orchestrator.selection.strategies import DEFAULT_STRATEGY, scores_in, with_score
from orchestrator.store import calibrations, grades, grids, runs, selections
from orchestrator.store.database import Database
from orchestrator.store.selections import StoredChoice, StoredSelection, StrategySpec


@dataclass(frozen=True)
class Selected:
    id: int  # `selection_id` in the view `selections`
    run: str
    strategy: str
    calibration: str | None
    settings: dict[str, Any]
    finished: bool
    questions: int  # labelled ones that were graded
    left_out: int  # labelled ones that the calibration was fitted on
    result: StrategyResult
    notes: tuple[str, ...]
    choices: list[StoredChoice]


def select(
    database: Database,
    name: str,
    strategy: str | None = None,
    calibration: str | None = None,
    overrides: Overrides | None = None,
    score: str | None = None,
) -> Selected:
    """Selecting again with the same arguments brings the stored rows up to date.

    A live run has one selection, which it made as it went.
    """
    if strategy or score:
        strategy = with_score(strategy or DEFAULT_STRATEGY, score)
    chooser = StrategySpec.of(strategy or DEFAULT_STRATEGY, calibration, overrides)
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        live = selections.live_selection(connection, run.id)
        if live and (
            strategy in (None, live.chooser.strategy)
            and calibration in (None, live.chooser.calibration)
            and chooser.settings in ({}, live.chooser.settings)
        ):
            return _of_live_run(database, live, selections.list_choices(connection, live.id))
        reports.require_every_prompt(connection, run, "used for another selection")
        notices = calibrations.notices_for(
            connection, calibration, run.model, run.task, run.settings, run.samples
        )
        if "heads" in chooser.settings:
            grids.require_heads(connection, run, "Use --layers instead of --heads.")
        layers = grids.layer_count(connection, run)
        rule = chooser.rule(connection, run.prompt_ids, layers, run.samples)
        graded = grids.load_grid(connection, run, fields_read(rule))
        seen = calibrations.fitted_on(connection, calibration, graded.grid.questions)

    grid, labelled = graded.grid, graded.labelled
    reports.check_signals(f"Run {name!r}", grid, scores_in([chooser.strategy]))
    choices = dict(enumerate(choose(rule, grid))) if len(grid) else {}
    grades.grade_due(database, name)
    with database.transaction() as connection:
        selection_id = selections.add_selection(connection, run.id, chooser)
        selections.add_choices(connection, selection_id, graded, choices, seen)
        stored = selections.list_choices(connection, selection_id)

    count, result = grade(chooser.strategy, rule, grid, graded.correct, labelled, fitted_on=seen)
    left_out = count_left_out(grid, labelled, seen)
    return Selected(
        id=selection_id,
        run=run.name,
        **vars(chooser),
        finished=len(grid) == run.instances,
        questions=count,
        left_out=left_out,
        result=result,
        notes=(
            *reports.unfinished(run, len(grid)),
            *notices,
            *left_out_notes(left_out),
            *reports.trained_on(graded),
        ),
        choices=stored,
    )


def list_selections(database: Database, name: str) -> list[StoredSelection]:
    with database.snapshot() as connection:
        return selections.list_selections(connection, runs.get_run(connection, name).id)


def list_choices(
    database: Database, name: str, selection: int, offset: int, limit: int
) -> tuple[list[StoredChoice], int]:
    """Some of a stored selection's choices, and how many it has."""
    if selection not in (one.id for one in list_selections(database, name)):
        raise NotFound(
            f"Run {name!r} has no selection {selection}. /api/runs/{name}/selections lists them."
        )
    with database.snapshot() as connection:
        choices = selections.list_choices(connection, selection, offset, limit)
        return choices, selections.count_choices(connection, selection)


def _of_live_run(
    database: Database, live: StoredSelection, choices: list[StoredChoice]
) -> Selected:
    report = reports.report(database, live.run)
    return Selected(
        id=live.id,
        run=live.run,
        **vars(live.chooser),
        finished=report.finished and len(choices) == report.instances,
        questions=report.questions,
        left_out=report.left_out,
        result=next(one for one in report.strategies if one.name == live.chooser.strategy),
        notes=report.notes,
        choices=choices,
    )
