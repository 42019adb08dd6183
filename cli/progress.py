"""Following a run on standard error: a bar on a terminal, and a line now and then elsewhere."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from cli.terminal import console, say
from orchestrator.escaping import inert
from orchestrator.wording import counted, duration

if TYPE_CHECKING:
    from orchestrator.dispatch.status import RunStatus, Status
    from orchestrator.lab import Lab

_LINE_SECONDS = 15


def watch(lab: "Lab", name: str, patience: float) -> bool:
    """Follow a run until it stops, say how it ended, and return whether it is whole."""
    from orchestrator.services.baseline.driving import follow_any

    try:
        status = show_progress(follow_any(lab, name, patience))
    except KeyboardInterrupt:
        say(
            f"\nThe run goes on. `iapctl wait {name}` follows it, and `iapctl cancel {name}` "
            "stops it."
        )
        raise typer.Exit(130) from None
    return tell_ending(status)


def show_progress(statuses: Iterator["Status"]) -> "Status":
    """Returns the last."""
    show = _bar if console(stderr=True).is_terminal else _lines
    return show(_with_notices(statuses))


def tell_ending(status: "Status") -> bool:
    """Say what a run that has stopped lacks, and return whether it is whole."""
    run, name = status.runs[0], status.runs[0].name
    for failure in status.failures:
        say(f"{counted(failure.items, 'job')} failed, such as {failure.instance}: {failure.error}")
    if run.error:
        say(f"{run.error}\nOnce that is put right, `{run.next_command}` carries on.")
    elif run.state == "failed":
        say(f"{run.failed:,} of {run.items:,} jobs failed. `iapctl retry {name}` tries them again.")
    elif run.state != "done":
        done = f"{run.done:,} of {run.items:,} jobs done"
        say(f"Run {name} is {run.state}, with {done}. `{run.next_command}` carries on.")
    return run.state == "done"


def rate(jobs_per_second: float) -> str:
    if not jobs_per_second:
        return ""
    if jobs_per_second >= 1:
        return f"{jobs_per_second:.1f} jobs/s"
    return f"{60 * jobs_per_second:.1f} jobs/min"


def _with_notices(statuses: Iterator["Status"]) -> Iterator["Status"]:
    told = set()
    for status in statuses:
        for worker in status.workers:
            if worker.notice and worker.model == status.runs[0].model and worker.notice not in told:
                told.add(worker.notice)
                say(worker.notice)
        yield status


def _activity(status: "Status") -> tuple[str, float | None] | None:
    """What the run is waiting for, when none of its jobs is running."""
    run = status.runs[0]
    if run.state != "queued" or run.obstacle:
        return None
    for worker in status.workers:
        if worker.activity and worker.model == run.model:
            return worker.activity, worker.progress
    if any(worker.jobs for worker in status.workers):
        return "Waiting for workers that are busy with other runs", None
    return None


def _pace(run: "RunStatus") -> str:
    parts = [f"{run.done:,}/{run.items:,} jobs"]
    parts += [f"{run.failed:,} failed"] * bool(run.failed)
    if run.seconds_left is not None:
        parts += [rate(run.jobs_per_second), f"about {duration(run.seconds_left)} left"]
    return ", ".join(parts)


def _bar(statuses: Iterator["Status"]) -> "Status":
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console(stderr=True), refresh_per_second=2) as bars:
        waiting = bars.add_task("", total=1, detail="", visible=False)
        working = bars.add_task("", total=None, detail="")
        for status in statuses:
            run, activity = status.runs[0], _activity(status)
            what, part = activity or ("", None)
            detail = "" if part is None else f"{part:.0%}"
            bars.update(waiting, description=inert(what), detail=detail, visible=bool(activity))
            bars.update(waiting, completed=min(part or 0, 0.999))
            bars.update(working, description=run.name, detail=_pace(run), total=run.items)
            bars.update(working, completed=run.done + run.failed)
    return status


def _lines(statuses: Iterator["Status"]) -> "Status":
    last_line, last_activity = time.monotonic(), None
    for status in statuses:
        run = status.runs[0]
        what, part = _activity(status) or (None, None)
        is_new = what is not None and what.split()[0] != last_activity
        if is_new or (time.monotonic() - last_line >= _LINE_SECONDS and not run.obstacle):
            share = "" if part is None else f": {part:.0%}"
            say(f"{what}{share}" if what else f"{run.name}: {_pace(run)}")
            last_line, last_activity = time.monotonic(), what and what.split()[0]
    return status
