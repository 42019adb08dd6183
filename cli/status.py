"""`iapctl status`."""

from dataclasses import asdict
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated

import typer

from cli.output import Format, FormatOption, print_json, print_records, print_table
from cli.progress import rate
from cli.terminal import open_lab, paragraph, say, write
from orchestrator import services
from orchestrator.wording import counted, duration

if TYPE_CHECKING:
    from orchestrator.dispatch.status import Queue, RunStatus, Status
    from orchestrator.store.history import Event
    from orchestrator.store.progress import Failure
    from orchestrator.store.workers import Worker

app = typer.Typer()
_RECENT = 10
_GROUPS = 5  # of a run's failures


@app.command()
def status(
    run: Annotated[
        str | None,
        typer.Argument(metavar="[RUN]", help="One run to show, with its history. Default: all."),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="List old runs and rarer failures too.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """Show the queue, the runs, the workers, the failed jobs and anything that stalls the lab."""
    from orchestrator.dispatch.status import RunStatus, queues

    found = services.health.assess(open_lab(), run)
    if style is Format.json:
        print_json(asdict(found) | {"queues": queues(found)})
    elif style is Format.csv:
        print_records(RunStatus, found.runs, style)
    else:
        _print_status(found, None if run else queues(found), every)


def _print_status(found: "Status", queues: list["Queue"] | None, every: bool) -> None:
    shown = [
        run
        for age, run in enumerate(found.runs)
        if every or age < _RECENT or run.moving or run.state == "paused"
    ]
    if not shown:
        write("There are no runs yet. `iapctl submit --task demo` starts one.\n")
    for model in dict.fromkeys(run.model for run in shown):
        if queues is None:
            run = shown[0]
            paragraph(f"{run.task or 'No task'} on {model} in {run.dtype}, priority {run.priority}")
        else:
            queue = next((one for one in queues if one.model == model), None)
            paragraph(f"{model}: {_describe(queue) if queue else 'nothing is queued'}")
        _print_runs([run for run in shown if run.model == model])
        write()
    if found.workers:
        print_workers(found.workers)
    else:
        write("No worker is alive.")
    notes = [f"PROBLEM: {problem.detail}" for problem in found.problems]
    notes += [run.error for run in shown if run.error]
    told = " ".join(notes)
    notes += [note for one in found.workers for note in _server_notes(one) if note not in told]
    paused = [run for run in shown if run.state == "paused"]
    notes += [f"`{run.next_command}` carries on." for run in paused if not run.on_hold]
    if on_hold := ", ".join(run.name for run in paused if run.on_hold):
        notes.append(f"These start by themselves when earlier models are done: {on_hold}.")
    for note in dict.fromkeys(notes):
        write()
        paragraph(note)
    for run in shown:
        if failures := [one for one in found.failures if one.run == run.name]:
            _print_failures(run, failures, None if every else _GROUPS)
    if found.history:
        write()
        _print_history(found.history)
    if older := len(found.runs) - len(shown):
        say(f"--all shows {counted(older, 'older run')} too.")


def _describe(queue: "Queue") -> str:
    parts = [f"{counted(queue.jobs, 'job')} to do", counted(queue.workers, "worker")]
    if queue.seconds_left is not None:
        parts.append(f"about {duration(queue.seconds_left)} left")
    return ", ".join(parts)


def _print_runs(runs: list["RunStatus"]) -> None:
    print_table(
        ("run", "state", "owner", "done", "running", "queued", "failed", "left"),
        [
            (
                *(run.name, run.state, run.owner, f"{run.done:,}/{run.items:,}"),
                *(f"{count:,}" for count in (run.running, run.queued, run.failed)),
                duration(run.seconds_left),
            )
            for run in runs
        ],
    )


def _print_history(events: list["Event"]) -> None:
    print_table(
        ("when", "who", "what"),
        [
            (
                f"{one.at.astimezone():%Y-%m-%d %H:%M:%S}",
                f"{one.actor} on {one.host}{', over HTTP' if one.over_http else ''}",
                f"{one.action}: {one.detail}" if one.detail else one.action,
            )
            for one in events
        ],
    )


def _print_failures(run: "RunStatus", failures: list["Failure"], most: int | None) -> None:
    write()
    paragraph(f"Failed in {run.name}, until `iapctl retry {run.name}`:")
    for one in failures[:most]:
        paragraph(f"{counted(one.items, 'job')}, such as {one.instance}: {one.error}", indent=2)
    if rest := sum(one.items for one in failures[len(failures[:most]) :]):
        paragraph(f"{rest:,} more, which --all shows.", indent=2)


def print_workers(workers: list["Worker"]) -> None:
    print_table(
        ("worker", "pid", "device", "model", "doing", "rate", "heartbeat"),
        [
            (
                *(worker.host, worker.pid, worker.device),
                ", ".join(PurePath(name).name for name in _models(worker)),
                _doing(worker),
                rate(worker.jobs_per_second),
                f"{duration(worker.heartbeat_seconds)} ago",
            )
            for worker in workers
        ],
    )


def _server_notes(worker: "Worker") -> list[str]:
    if not worker.server:
        return []
    troubles = [trouble.reason for trouble in worker.server_troubles.values()]
    notes = [*troubles, *filter(None, [worker.notice])]
    return notes or [f"The generation server at {worker.server} has not been used yet."]


def _models(worker: "Worker") -> list[str]:
    return [worker.model] if worker.model else worker.serves or ["any"]


def _doing(worker: "Worker") -> str:
    from orchestrator.dispatch.stalls import of_worker

    if of_worker(worker):
        return "stalled"
    if worker.activity:
        verb = worker.activity.split()[0].lower()  # The rest names the model.
        return verb if worker.progress is None else f"{verb} {worker.progress:.0%}"
    return counted(worker.jobs, "job") if worker.jobs else "idle"
