"""`iapctl experiment`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.options import PATIENCE, DetachOption, PatienceOption, SkipFailedOption
from cli.output import Format, FormatOption, print_counts, print_json, print_records, print_table
from cli.runs import YesOption, mind_owner
from cli.terminal import open_lab, say, write
from orchestrator.errors import IapError
from orchestrator.wording import duration

if TYPE_CHECKING:
    from orchestrator.dispatch.status import RunStatus
    from orchestrator.lab import Lab
    from orchestrator.services.experiment.estimating import Forecast

app = typer.Typer()


@app.command()
def experiment(
    config: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG", help="A TOML file, or a built-in config: paper, small or smaller."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The folder for the tables and figures. Default: the experiment's name.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to use in place of the config's models. Repeat it for more."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            help="The experiment's name, which starts its runs' names. Default: the config's."
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the jobs and their time.")
    ] = False,
    export: Annotated[
        bool, typer.Option("--export", help="Also export every run without text, to DIR/exports.")
    ] = False,
    pool_heads: Annotated[
        bool,
        typer.Option(
            "--pool-heads", help="With --export, keep only the mean of each layer's heads."
        ),
    ] = False,
    exports: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Import these exports, and run no model."),
    ] = None,
    skip_failed: SkipFailedOption = False,
    priority: Annotated[
        int | None,
        typer.Option(
            help="Among one owner's runs, a higher priority goes first. Default: 0 for a new run, "
            "and no change for a run that is resumed."
        ),
    ] = None,
    yes: YesOption = False,
    detach: DetachOption = False,
    patience: PatienceOption = PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Run every model, task and baseline of a config, and write the tables and figures.

    The workers finish the experiment even if you stop this command. Run it again to get the files.
    """
    from orchestrator.services.experiment import running, starting
    from orchestrator.services.experiment.config import read_config

    starting.check_exporting(export, pool_heads)
    if dry_run and exports:
        raise IapError("--from runs no job, so there is nothing to estimate. Leave out --dry-run.")
    chosen = read_config(config, name, model)
    lab = open_lab()
    if dry_run:
        _print_estimates(starting.forecast(lab, chosen, priority), style)
        return
    if not exports:
        stored = running.statuses(lab, chosen.cells()).values()
        unfinished = {run.owner: run.name for run in stored if run and run.state != "done"}
        for owner, run_name in unfinished.items():
            mind_owner(lab, "Resume", run_name, owner, yes)
    try:
        written = starting.carry_out(
            lab,
            chosen,
            out,
            exports=exports,
            export=export,
            pool_heads=pool_heads,
            skip_failed=skip_failed,
            priority=priority,
            patience=patience,
            detach=detach,
        )
    except KeyboardInterrupt:
        say("The same command carries on from here, and writes the files.")
        raise typer.Exit(130) from None
    if detach:
        _print_queued(lab, written.runs, style)
        return
    if style is Format.table:
        write(written.summary)
    elif style is Format.json:
        print_json({"reports": written.reports, "claims": written.claims})
    else:
        print_counts(written.claims, style)
    say(f"The tables, the claims and the figures are in {written.folder}.")
    raise typer.Exit(0 if written.finished else 1)


def _print_queued(lab: "Lab", runs: Sequence["RunStatus"], style: Format) -> None:
    from orchestrator.dispatch.status import RunStatus

    if style is Format.table:
        rows = ((run.name, run.state, f"{run.done:,}/{run.items:,}") for run in runs)
        print_table(("run", "state", "jobs done"), rows)
    else:
        print_records(RunStatus, runs, style)
    if not lab.private:  # The private worker has only just been started.
        for obstacle in dict.fromkeys(run.obstacle for run in runs if run.obstacle):
            say(obstacle)
    say("The same command without --detach waits for these runs, and writes the files.")


def _print_estimates(found: Sequence["Forecast"], style: Format) -> None:
    from orchestrator.services.experiment.estimating import Forecast

    if style is not Format.table:
        print_records(Forecast, found, style)
        return
    print_table(
        ("run", "questions", "jobs", "to do", "time", "time to do", "speed from"),
        (
            (
                *(one.run, one.questions, one.jobs, one.to_do),
                *(duration(one.seconds), duration(one.seconds_to_do), one.basis),
            )
            for one in found
        ),
    )
    jobs, to_do = sum(one.jobs for one in found), sum(one.to_do for one in found)
    line = f"The experiment has at most {jobs:,} jobs, of which {to_do:,} are still to do."
    if all(one.seconds is not None for one in found):
        whole, left = (
            duration(sum(getattr(one, field) for one in found))
            for field in ("seconds", "seconds_to_do")
        )
        line += f" One worker would take about {left}, or {whole} with nothing stored."
    say(line)
