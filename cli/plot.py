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
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the files to.")],
    figure: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Draw only this figure: accuracy, token-map, flows, layers, heads, time, "
            "calibration or search. May be repeated.",
        ),
    ] = None,
    pictures: Annotated[
        list[Picture] | None,
        typer.Option("--format", help="A file format. May be repeated. Default: png and pdf."),
    ] = None,
    instance: Annotated[
        str | None, typer.Option(metavar="ID", help="Draw this question's token map.")
    ] = None,
    prompt: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", help="With --instance, map this prompt's first sample. May be repeated."
        ),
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
            help="Whether to fit the tuned and learned strategies. Default: fit them unless the "
            "run is large.",
            show_default=False,
        ),
    ] = None,
    patience: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="How long to wait for a worker that can compute a token map. Default: 60 with the "
            "private servers, and 0 in a lab.",
        ),
    ] = None,
) -> None:
    """Draw a run's figures, and write each figure's data as CSV."""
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
