"""Queueing an experiment's runs, and following them. Queueing them again resumes them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from orchestrator.dispatch.status import RunStatus, Status, queues, read_status
from orchestrator.errors import IapError, Unreachable
from orchestrator.lab import Lab
from orchestrator.services import calibrating, submitting
from orchestrator.services.baseline import searching
from orchestrator.services.baseline.driving import drive
from orchestrator.services.experiment.config import Cell
from orchestrator.services.experiment.planning import CellPlan
from orchestrator.services.following import follow
from orchestrator.store import calibrations, holds


@dataclass(frozen=True)
class Queued:
    logged: dict[str, int]  # how many entries each baseline's log had by then
    waiting: bool  # whether some runs are paused until their model's turn


@dataclass(frozen=True)
class Progress:
    """Jobs and their time leave out the stages that a search has yet to queue."""

    runs: int
    runs_done: int
    jobs: int
    jobs_done: int
    seconds_left: float | None  # until its models' queues are empty, other runs' jobs included


def queue(lab: Lab, plans: Sequence[CellPlan]) -> Queued:
    """Store every run and search. From then on, workers take them to their end."""
    lab.broker.check()
    cells = {plan.cell.run: plan for plan in plans}
    logged: dict[str, int] = {}
    earlier: list[str] = []
    for together in _turns(lab, [plan.cell for plan in plans]):
        for plan in (cells[cell.run] for cell in together):
            for run in plan.runs:
                submitting.submit(lab.database, run, earlier)
            for baseline in plan.baselines:
                started = searching.start(lab.database, baseline, earlier)
                logged[started.name] = started.logged
        earlier += (name for cell in together for name in cell.runs)
    if any(run and run.moving for run in statuses(lab, [plan.cell for plan in plans]).values()):
        lab.start_private_parts()
    with lab.database.snapshot() as connection:
        return Queued(logged, not holds.waiting(connection).isdisjoint(earlier))


def _turns(lab: Lab, cells: Sequence[Cell]) -> list[list[Cell]]:
    """In a lab all the cells run together. On one machine the models take turns.

    Its worker holds one model at a time, and a search would make it swap at each stage.
    """
    return [list(own) for _, own in groupby(cells, lambda cell: lab.private and cell.model)]


def follow_all(
    lab: Lab, cells: Sequence[Cell], logged: Mapping[str, int], patience: float
) -> Iterator[None]:
    """Yield every second or so, until nothing more can be done.

    A run or a search that cannot go on is reported through the lab, and the others go on.
    """
    for together in _turns(lab, cells):
        followers = _followers(lab, together, logged, patience)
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


def _followers(
    lab: Lab, cells: Sequence[Cell], logged: Mapping[str, int], patience: float
) -> list[Iterator[Status]]:
    """Runs that still wait are left out: the command has given up on those that they wait for."""
    with lab.database.transaction() as connection:
        holds.release(connection, wait=True)
        waiting = holds.waiting(connection)
    followers = []
    for _, of_model in groupby(cells, lambda cell: cell.model):
        names = [name for cell in of_model for name in cell.runs if name not in waiting]
        followers += [drive(lab, name, patience, logged[name]) for name in names if name in logged]
        followers.append(_in_turn(lab, [name for name in names if name not in logged], patience))
    return followers


def _in_turn(lab: Lab, names: Sequence[str], patience: float) -> Iterator[Status]:
    """Plain runs have no news to tell, so one follower is enough for all those of a model."""
    for name in names:
        yield from follow(lab, name, patience)


def statuses(lab: Lab, cells: Sequence[Cell]) -> dict[str, RunStatus | None]:
    """Of each of the cells' runs, or of its search's present stage. None if there is neither."""
    return _own(read_status(lab.database), cells)


def ended(lab: Lab, cells: Sequence[Cell], skip_failed: bool = False) -> set[str]:
    """The runs that are done; with `skip_failed`, also those whose other jobs have failed."""
    return _in_state(statuses(lab, cells), ("done", "failed") if skip_failed else ("done",))


def progress(lab: Lab, cells: Sequence[Cell]) -> Progress:
    status = read_status(lab.database)
    found = _own(status, cells)
    known = [run for run in found.values() if run]
    models = {run.model for run in known if run.moving}
    times = [queue.seconds_left for queue in queues(status) if queue.model in models]
    return Progress(
        runs=len(found),
        runs_done=len(_in_state(found, ("done",))),
        jobs=sum(run.items for run in known),
        jobs_done=sum(run.done for run in known),
        seconds_left=max(filter(None, times), default=None) if all(times) else None,
    )


def _own(status: Status, cells: Sequence[Cell]) -> dict[str, RunStatus | None]:
    found = {run.parent if run.kind == "search" else run.name: run for run in status.runs}
    return {name: found.get(name) for cell in cells for name in cell.runs}


def _in_state(found: dict[str, RunStatus | None], states: Sequence[str]) -> set[str]:
    """A search's stage does not count for its baseline."""
    return {
        name for name, run in found.items() if run and run.kind != "search" and run.state in states
    }


def calibration_of(lab: Lab, cell: Cell) -> str | None:
    """The cell's calibration, fitted now if need be. It never changes, so its run must be over."""
    if cell.fit:
        with lab.database.snapshot() as connection:
            is_stored = bool(calibrations.list_calibrations(connection, cell.fit))
        if not is_stored:
            calibrating.calibrate(lab, cell.fit, cell.fit)
    return cell.fit
