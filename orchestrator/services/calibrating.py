"""Making, listing and reading calibrations."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator import selection
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.reporting.reports import (
    check_signals,
    fields_needed,
    require_every_prompt,
    trained_on,
    unfinished,
)
from orchestrator.selection.estimator import recipe_for
from orchestrator.selection.scoring import scores_of
from orchestrator.spec import check_name
from orchestrator.store import baselines, calibrations, runs
from orchestrator.store.calibrations import CalibrationInfo
from orchestrator.store.database import Database
from orchestrator.store.grids import load_grid


@dataclass(frozen=True)
class StoredCalibration(CalibrationInfo):
    fitted: selection.Calibration
    notes: tuple[str, ...] = ()


def calibrate(
    lab: Lab,
    run_name: str,
    name: str,
    scores: Sequence[str] | None = None,
    learn_from: Sequence[str] | None = None,
) -> StoredCalibration:
    """Fit every fitted strategy on a run's complete, labelled questions, and store the result.

    IAP-ss gets a threshold for each of the `scores`, which by default are all that the run has.
    """
    check_name(name, of="calibration")
    with lab.database.snapshot() as connection:
        run = runs.get_run(connection, run_name)
        calibrations.refuse_if_taken(connection, name)
        require_every_prompt(connection, run, "calibrated on")
        if baselines.baseline_of(connection, run):
            raise IapError(
                f"Run {run_name!r} is a baseline, which has one prompt and no flows to fit. "
                "Calibrate on a run that `submit` made."
            )
        recipe = recipe_for(run.measures, learn_from)
        graded = load_grid(connection, run, fields_needed(run, tuned=True, recipe=recipe))
    check_signals(f"Run {run_name!r}", graded.grid, scores or (), learn_from or ())
    fitted = selection.calibrate(
        *(graded.grid, graded.correct, graded.labelled, run.seed),
        recipe=recipe,
        scores=scores_of(graded.grid) if scores is None else scores,
    )
    instances = [one for one, used in zip(graded.instances, graded.labelled, strict=True) if used]
    codes, owner = graded.grid.questions[graded.labelled], lab.settings.user
    with lab.database.transaction() as connection:
        calibrations.add_calibration(connection, name, owner, run, fitted, instances, codes)
        (info,) = calibrations.list_calibrations(connection, name)
    notes = (*unfinished(run, len(graded.grid)), *trained_on(graded))
    return StoredCalibration(**vars(info), fitted=fitted, notes=notes)


def get_calibration(database: Database, name: str) -> StoredCalibration:
    with database.snapshot() as connection:
        info, fitted = calibrations.get_calibration(connection, name)
    return StoredCalibration(**vars(info), fitted=fitted)


def list_calibrations(database: Database) -> list[CalibrationInfo]:
    with database.snapshot() as connection:
        return calibrations.list_calibrations(connection)
