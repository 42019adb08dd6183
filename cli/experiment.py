"""`iapctl experiment`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.options import PATIENCE, PatienceOption, SkipFailedOption
from cli.output import Format, FormatOption, print_counts, print_json, print_records, print_table
from cli.terminal import open_lab, say, write
from orchestrator.errors import IapError
from orchestrator.wording import duration

if TYPE_CHECKING:
    from orchestrator.services.experiment.estimating import Forecast

app = typer.Typer()


@app.command()
def experiment(
    config: Annotated[
        str,
        typer.Argument(
            metavar="CONFIG", help="A TOML file, or a shipped one: paper, small or smaller."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the tables and figures. Default: NAME.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(help="In place of the config's; repeat it for more.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The start of its runs' names. Default: the config's.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the jobs and their time.")
    ] = False,
    export: Annotated[
        bool, typer.Option("--export", help="Also export every run without text, to DIR/exports.")
    ] = False,
    pool_heads: Annotated[
        bool, typer.Option("--pool-heads", help="With --export: keep each layer's mean only.")
    ] = False,
    exports: Annotated[
        Path | None,
        typer.Option("--from", metavar="DIR", help="Import these exports, and run no model."),
    ] = None,
    skip_failed: SkipFailedOption = False,
    priority: Annotated[
        int, typer.Option(help="Among your own runs, a higher one goes first.")
    ] = 0,
    patience: PatienceOption = PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Run the paper's whole grid, and write its tables and figures.

    After an interruption, the same command carries on.
    """
    from orchestrator.services.experiment import starting
    from orchestrator.services.experiment.config import read_config

    starting.check_exporting(export, pool_heads)
    if dry_run and exports:
        raise IapError("--from runs no job, so there is nothing to estimate. Leave out --dry-run.")
    chosen = read_config(config, name, model)
    if dry_run:
        _print_estimates(starting.forecast(open_lab(), chosen, priority), style)
        return
    try:
        written = starting.carry_out(
            open_lab(),
            chosen,
            out,
            exports=exports,
            export=export,
            pool_heads=pool_heads,
            skip_failed=skip_failed,
            priority=priority,
            patience=patience,
        )
    except KeyboardInterrupt:
        say("\nThe jobs that are queued go on. The same command carries on from there.")
        raise typer.Exit(130) from None
    if style is Format.table:
        write(written.summary)
    elif style is Format.json:
        print_json({"reports": written.reports, "claims": written.claims})
    else:
        print_counts(written.claims, style)
    say(f"The tables, the claims and the figures are in {written.folder}.")
    raise typer.Exit(0 if written.finished else 1)


def _print_estimates(found: Sequence["Forecast"], style: Format) -> None:
    from orchestrator.services.experiment.estimating import Forecast

    if style is not Format.table:
        print_records(Forecast, found, style)
        return
    print_table(
        ("run", "questions", "jobs", "to do", "time", "time to do", "from"),
        (
            (
                *(one.run, one.questions, one.jobs, one.to_do),
                *(duration(one.seconds), duration(one.seconds_to_do), one.basis),
            )
            for one in found
        ),
    )
    jobs, to_do = sum(one.jobs for one in found), sum(one.to_do for one in found)
    line = f"{jobs:,} jobs at most, {to_do:,} to do."
    if all(one.seconds is not None for one in found):
        whole, left = (
            duration(sum(getattr(one, field) for one in found))
            for field in ("seconds", "seconds_to_do")
        )
        line += f" One worker would take about {left}, or {whole} with nothing stored."
    say(line)
