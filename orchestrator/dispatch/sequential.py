"""Live runs, which gain a question's next prompt only when it is needed.

An item has the position that it would have in a run of every prompt. A failed job holds its
question up until it is retried: going on without it could choose what no replay would.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from orchestrator.errors import Busy, IapError, Unreachable, described
from orchestrator.identity import job_keys
from orchestrator.prompts.choosing import Prompt
from orchestrator.selection import advance, fields_read
from orchestrator.store import (
    calibrations,
    catalogue,
    demand,
    frontier,
    grids,
    history,
    jobs,
    locks,
    runs,
    selections,
)
from orchestrator.store.database import Database
from orchestrator.store.frontier import Due
from orchestrator.store.grades import grade_due
from orchestrator.store.jobs import NewItem
from orchestrator.store.runs import Run

log = logging.getLogger(__name__)

_AT_ONCE = 500  # questions of a run
_RUNS_AT_ONCE = 50


def advance_runs(database: Database) -> bool:
    """Give growing runs the items that their finished ones call for, and return whether any moved.

    This waits for nobody. What it passes over stays due, for the next call.
    """
    moved = False
    for name in frontier.due_runs(database, _RUNS_AT_ONCE):
        with suppress(Busy), _failing_alone(database, name), database.transaction() as connection:
            if locks.keep_jobs(connection) and locks.try_lock_run(connection, name):
                moved |= _advance(connection, runs.get_run(connection, name))
    if moved:
        demand.settle(database)
    return moved


def catch_up(database: Database, name: str) -> None:
    """Take a run as far as stored results lead."""
    moved = True
    with suppress(Busy), _failing_alone(database, name):  # Workers will do what is left.
        while moved:
            grade_due(database, name)
            with database.transaction() as connection:
                locks.lock_catalogue(connection, "submitting")
                moved = _advance(connection, runs.get_locked(connection, name))
            demand.settle(database)


@contextmanager
def _failing_alone(database: Database, name: str) -> Iterator[None]:
    """Whatever goes wrong in one run's strategy stops that run, and no other."""
    try:
        yield
    except Unreachable:
        raise
    except Exception as error:
        reason = f"The strategy of run {name} failed: {described(error)}"
        log.warning("%s", reason, exc_info=not isinstance(error, IapError))
        with database.transaction() as connection:
            if locks.try_lock_run(connection, name):  # Otherwise it fails again at the next call.
                run = runs.get_run(connection, name)
                runs.set_state(connection, run, "paused", reason)
                history.record(connection, run, "stopped", reason, actor="iapctl")


def _advance(connection: Connection, run: Run) -> bool:
    """One step for some of the run's questions. Hold its lock, and keep jobs from being removed."""
    due = frontier.next_due(connection, run.id, _AT_ONCE) if run.state == "active" else []
    if not due:
        return False
    done = [one for one in due if one.done]
    items = [_next_item(run, *each) for each in _settle(connection, run, done)] if done else []
    if items:
        jobs.add_items(connection, run.id, "saliency", run.settings, items)
    held_up = [one.position for one in due if not one.done]
    old, new = [one.position for one in due], [item.position for item in items]
    frontier.move(connection, run.id, old, new + held_up)
    return True


def _settle(connection: Connection, run: Run, due: list[Due]) -> list[tuple[Due, Prompt, int]]:
    """Store the choices that can be made. Returns the other questions, and what each needs."""
    live = selections.live_selection(connection, run.id)
    if live is None:
        raise IapError("It has lost its strategy. Cancel it, and submit it again.")
    rule, width = live.chooser.rule(connection, run.prompt_ids), len(run.candidates)
    so_far = [one.position - back for one in due for back in range(one.position % width + 1)]
    graded = grids.load_grid(connection, run, fields_read(rule), partial=True, positions=so_far)
    steps = advance(rule, graded.grid, graded.finished)

    choices = {row: step.choice for row, step in enumerate(steps) if step.choice}
    seen = calibrations.fitted_on(connection, live.chooser.calibration, graded.grid.questions)
    selections.add_choices(connection, live.id, graded, choices, seen)
    by_instance = {one.instance_id: one for one in due}
    prompts = catalogue.get_prompts(connection, run.prompt_ids)
    return [
        (by_instance[instance], prompts[step.next_prompt], step.next_sample)
        for instance, step in zip(graded.instance_ids.tolist(), steps, strict=True)
        if step.next_prompt is not None
    ]


def _next_item(run: Run, last: Due, prompt: Prompt, sample: int) -> NewItem:
    (key,) = job_keys("saliency", run.model, run.settings, [last.instance], [(prompt.text, sample)])
    return NewItem(last.position + 1, last.instance_id, last.question_id, prompt.id, key, sample)
