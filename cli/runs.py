"""Commands that follow and manage runs."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from cli.options import PATIENCE, DetachOption, PatienceOption, RunArgument
from cli.output import Format, FormatOption, print_counts, print_rows
from cli.progress import watch
from cli.terminal import open_lab, say
from orchestrator import services
from orchestrator.errors import IapError
from orchestrator.escaping import inert
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.lab import Lab
    from orchestrator.store.runs import RunState

app = typer.Typer()
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]


@app.command()
def wait(
    run: RunArgument, patience: PatienceOption = PATIENCE, style: FormatOption = Format.table
) -> None:
    """Follow a run to its end. Exits non-zero unless every job is done."""
    lab = open_lab()
    whole = watch(lab, run, patience)
    run = run.removeprefix("search~")  # A search ends in its baseline's run.
    _print_status(lab, run, style)
    if not whole:
        raise typer.Exit(1)
    say(f"Run {run} is done. `iapctl report {run}` compares the strategies.")


@app.command()
def cancel(run: RunArgument, yes: YesOption = False, style: FormatOption = Format.table) -> None:
    """Stop a run. Its results stay, and jobs that another run needs go on."""
    lab = _open_to("Cancel", run, yes)
    _stop(lab, run, "cancelled")
    _print_status(lab, run, style)


@app.command()
def pause(run: RunArgument, yes: YesOption = False) -> None:
    """Give a run's workers to other runs, until it is resumed."""
    _stop(_open_to("Pause", run, yes), run, "paused")


@app.command()
def resume(run: RunArgument, yes: YesOption = False) -> None:
    """Carry on with a paused or cancelled run. Failed jobs stay failed."""
    lab = _open_to("Resume", run, yes)
    now = services.managing.set_state(lab.database, run, "active")
    say(f"Run {run} is active, with {counted(now.queued + now.running, 'job')} to do.")
    if now.failed:
        say(f"`iapctl retry {run}` queues its {counted(now.failed, 'failed job')} too.")
    set_going(lab, run)


@app.command()
def measure(
    run: RunArgument,
    measures: Annotated[
        str, typer.Option(metavar="NAME,...", help="The measures to add, such as flows.")
    ],
    yes: YesOption = False,
    detach: DetachOption = False,
    patience: PatienceOption = PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Add measures to a run. Its stored rationales are measured, and none is generated again."""
    lab = _open_to("Add measures to", run, yes)
    now = services.managing.measure(lab, run, measures)
    say(f"Run {run} has {counted(now.queued + now.running, 'job')} to do.")
    if not detach:
        return wait(run, patience, style)
    set_going(lab, run)
    return _print_status(lab, run, style)


@app.command()
def retry(run: RunArgument, yes: YesOption = False, style: FormatOption = Format.table) -> None:
    """Queue a run's failed and cancelled jobs again."""
    lab = _open_to("Retry", run, yes)
    failed = services.managing.retry(lab.database, run)
    say(f"Run {run} is active, with {counted(failed, 'failed job')} queued again.")
    set_going(lab, run)
    _print_status(lab, run, style)


@app.command()
def delete(run: RunArgument, yes: YesOption = False) -> None:
    """Remove a run or a baseline. Its results stay for reuse until `iapctl prune`."""
    lab = open_lab()
    if (owner := services.managing.owner_of(lab.database, run)) != lab.settings.user:
        _confirm(f"Run {run} belongs to {owner}. Delete it?", yes)
    services.managing.delete(lab.database, run)
    say(f"Deleted run {run}. Its results stay for reuse; `iapctl prune` removes the unused ones.")


@app.command()
def prune(
    yes: YesOption = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what would be removed.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """Remove the results and unfinished jobs that no run uses, after showing them."""
    lab = open_lab()
    unused = services.administering.find_unused(lab)
    if unused or style is not Format.table:
        columns = ("kind", "results", "unfinished", "bytes", "first_stored", "last_stored")
        print_rows(columns, [[getattr(one, name) for name in columns] for one in unused], style)
    jobs = sum(len(one.job_ids) for one in unused)
    if not jobs:
        say("Nothing to prune: every job belongs to a run. `iapctl delete RUN` frees a run's.")
    elif not dry_run:
        _confirm(f"Remove {counted(jobs, 'job')} and their results for good?", yes)
        removed = services.administering.prune(lab, unused)
        say(f"Removed {counted(removed, 'job')}.")
        if removed < jobs:
            say(f"The other {jobs - removed:,} came into use meanwhile, or had already gone.")


def mind_owner(lab: "Lab", verb: str, name: str, owner: str, yes: bool) -> None:
    """Before changing another user's run, say whose it is. On a terminal, also ask."""
    if owner == lab.settings.user:
        return
    if yes or not sys.stdin.isatty():
        say(f"Run {name} belongs to {owner}. Its history will show that you changed it.")
    else:
        _confirm(f"Run {name} belongs to {owner}. {verb} it?", yes)


def _open_to(verb: str, name: str, yes: bool) -> "Lab":
    lab = open_lab()
    mind_owner(lab, verb, name, services.managing.status_of(lab.database, name).owner, yes)
    return lab


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise IapError(f"{question} There is no terminal to ask on, so add --yes to go ahead.")
    typer.confirm(inert(question), abort=True, err=True)


def _print_status(lab: "Lab", name: str, style: Format) -> None:
    """For a program. A person has been told already, on standard error."""
    if style is not Format.table:
        print_counts([vars(services.managing.status_of(lab.database, name))], style)


def _stop(lab: "Lab", name: str, state: "RunState") -> None:
    run = services.managing.set_state(lab.database, name, state)
    if run.state == state:
        say(f"{state.title()} run {name}. `{run.next_command}` carries on from where it stopped.")
    else:
        say(f"Run {name} had already ended, with {run.done:,} of {run.items:,} jobs done.")


def set_going(lab: "Lab", name: str) -> None:
    """For a command that does not wait: say so if nothing is going to happen."""
    run = services.managing.set_going(lab, name)
    if run.obstacle and not lab.private:
        say(run.obstacle)
    if run.moving:
        say(f"`iapctl wait {name}` follows it.")
