"""`iapctl plot`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cli.options import BaselineOption, CalibrationOption, RunArgument, ScoreOption, split_names
from cli.terminal import open_lab, say, write
from orchestrator import services

app = typer.Typer()


class Picture(StrEnum):
    png = "png"
    pdf = "pdf"
    svg = "svg"


@app.command()
def plot(
    run: RunArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    figure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only this one: accuracy, token-map, flows, layers, heads, time, "
            "calibration or search. May be repeated.",
        ),
    ] = None,
    pictures: Annotated[
        list[Picture] | None,
        typer.Option("--format", help="In place of png and pdf. May be repeated."),
    ] = None,
    instance: Annotated[
        str | None, typer.Option(metavar="ID", help="Draw this question's token map.")
    ] = None,
    prompt: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="With --instance, this prompt's first sample. Repeatable."),
    ] = None,
    job: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", help="Draw this job's token map. May be repeated."),
    ] = None,
    calibration: CalibrationOption = None,
    baseline: BaselineOption = None,
    score: ScoreOption = None,
    tuned: Annotated[
        bool | None,
        typer.Option(
            "--tuned/--untuned",
            help="Fit the tuned and learned strategies.  [default: unless the run is large]",
            show_default=False,
        ),
    ] = None,
    patience: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="How long a token map waits for a worker to appear. "
            "[default: 0; 60 for the private worker]",
        ),
    ] = None,
) -> None:
    """Draw a run's figures, each with its data as CSV."""
    options = services.plotting.PlotOptions(
        instance=instance,
        prompts=prompt or (),
        jobs=job or (),
        calibration=calibration,
        baselines=baseline,
        scores=split_names(score) or (),
        tuned=tuned,
        patience=patience,
    )
    made = services.plotting.plot_run(open_lab(), run, out, figure or (), pictures or (), options)
    for path in made.files:
        write(str(path))
    for note in made.notes:
        say(note)
    if not made.whole:
        raise typer.Exit(1)
