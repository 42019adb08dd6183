"""Running an experiment's plans to their end. Each step is safe to repeat, which resumes it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from orchestrator.baselines import searching
from orchestrator.baselines.driving import drive
from orchestrator.dispatch import submitting
from orchestrator.dispatch.following import follow
from orchestrator.dispatch.status import RunStatus, Status, read_status
from orchestrator.errors import IapError, Unreachable
from orchestrator.experiment.config import Cell
from orchestrator.experiment.planning import CellPlan
from orchestrator.lab import Lab
from orchestrator.selector import calibrating
from orchestrator.store import calibrations
from orchestrator.store.runs import SEARCH


def run_experiment(lab: Lab, plans: Sequence[CellPlan], patience: float) -> Iterator[None]:
    """Yield every second or so, until nothing more can be done.

    A run or a search that cannot go on is reported through the lab, and the others do.
    """
    lab.broker.check()
    # One machine's worker holds one model at a time, and a search would make it swap at each step.
    turns = groupby(plans, lambda plan: plan.cell.model if lab.private else None)
    for _, together in turns:
        followers = _start(lab, list(together), patience)
        while followers:
            follower = followers.pop(0)
            try:
                if next(follower, None):
                    followers.append(follower)
            except Unreachable:
                raise
            except IapError as error:
                lab.notify(f"Error: {error}")
            yield


def _start(lab: Lab, plans: Sequence[CellPlan], patience: float) -> list[Iterator[Status]]:
    followers: list[Iterator[Status]] = []
    for _, of_model in groupby(plans, lambda plan: plan.cell.model):
        names = []
        for plan in of_model:
            names += [submitting.submit(lab.database, run).run.name for run in plan.runs]
            for baseline in plan.baselines:
                name = searching.start(lab.database, baseline)[0].name
                followers.append(drive(lab, baseline, name, patience))
        followers.append(_in_turn(lab, names, patience))
    return followers


def _in_turn(lab: Lab, names: Sequence[str], patience: float) -> Iterator[Status]:
    """Plain runs need nobody to move them on, so one follower does for a model's."""
    for name in names:
        yield from follow(lab, name, patience)


def statuses(lab: Lab, cells: Sequence[Cell]) -> dict[str, RunStatus | None]:
    """Of each of the cells' runs, or of its search's present stage. None if there is neither."""
    found = {run.name: run for run in read_status(lab.database).runs}
    return {name: found.get(name, found.get(SEARCH + name)) for cell in cells for name in cell.runs}


def ended(lab: Lab, cells: Sequence[Cell], skip_failed: bool = False) -> set[str]:
    """The runs that are done; with `skip_failed`, also those whose other jobs have failed."""
    states = ("done", "failed") if skip_failed else ("done",)
    found = statuses(lab, cells).items()
    return {name for name, run in found if run and run.name == name and run.state in states}


def calibration_of(lab: Lab, cell: Cell) -> str | None:
    """The cell's calibration, fitted now if need be. It never changes, so its run must be over."""
    if cell.fit:
        with lab.database.snapshot() as connection:
            is_stored = bool(calibrations.list_calibrations(connection, cell.fit))
        if not is_stored:
            calibrating.calibrate(lab, cell.fit, cell.fit)
    return cell.fit
