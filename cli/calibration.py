"""Commands that make and show calibrations."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli.formatting import percent
from cli.options import LearnFromOption, RunArgument, split_names
from cli.output import Format, FormatOption, print_json, print_rows, print_table
from cli.report import print_reasons
from cli.terminal import open_lab, paragraph, say, write
from orchestrator import services
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.services.calibrating import StoredCalibration

app = typer.Typer()
stored = typer.Typer(help="List and show the stored calibrations.", no_args_is_help=True)
app.add_typer(stored, name="calibration")

_CURVE = ("threshold", "accuracy", "prompts", "tokens", "seconds", "fitted")
CurveOption = Annotated[
    str,
    typer.Option(
        metavar="STRATEGY", help="Show this strategy's accuracy and cost at a range of thresholds."
    ),
]


@app.command()
def calibrate(
    run: RunArgument,
    name: Annotated[str, typer.Option(metavar="C", help="The new calibration's name.")],
    score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Fit the threshold of IAP-ss for this score, as well as for the paper's score. "
            "May be repeated. Default: every score that the run has.",
        ),
    ] = None,
    learn_from: LearnFromOption = None,
    style: FormatOption = Format.table,
) -> None:
    """Fit the strategies' parameters on a run, and store them.

    The stored parameters are called a calibration. They include the threshold of IAP-ss and the
    parameters of the tuned and learned strategies. Use them on other questions with --calibration.
    """
    made = services.calibrating.calibrate(
        open_lab(), run, name, split_names(score), split_names(learn_from)
    )
    for note in made.notes:
        say(note)
    _print(made, "iap-ss", style)
    say(f"`iapctl report RUN --calibration {name}` grades it on other questions.")


@stored.command("list")
def list_calibrations(style: FormatOption = Format.table) -> None:
    """List the calibrations, newest first."""

    found = services.calibrating.list_calibrations(open_lab().database)
    if style is Format.json:
        print_json(found)
        return
    print_rows(
        ("name", "owner", "model", "task", "split", "questions", "run", "created"),
        (
            (
                c.name,
                c.owner,
                c.model.name,
                c.task,
                c.split,
                c.questions,
                c.run,
                c.created_at.date(),
            )
            for c in found
        ),
        style,
    )


@stored.command()
def show(
    name: Annotated[str, typer.Argument(metavar="C", help="The calibration's name.")],
    curve: CurveOption = "iap-ss",
    style: FormatOption = Format.table,
) -> None:
    """Show a calibration's parameters, and what it was fitted on."""

    found = services.calibrating.get_calibration(open_lab().database, name)
    with_curves = [one.name for one in found.fitted.strategies if one.curve]
    if curve not in ("iap-ss", *with_curves):
        raise typer.BadParameter(f"Choose among {', '.join(with_curves)}.", param_hint="--curve")
    _print(found, curve, style)


def _print(found: "StoredCalibration", curve: str, style: Format) -> None:
    strategies = found.fitted.strategies
    if style is Format.json:
        print_json(found)
        return
    if style is Format.csv:
        rows = ((s.name, *(getattr(p, c) for c in _CURVE)) for s in strategies for p in s.curve)
        print_rows(("strategy", *_CURVE), rows, style)
        return
    settings = ", ".join(f"{key} {value!r}" for key, value in sorted(found.settings.items()))
    paragraph(
        f"Calibration {found.name}: fitted on {counted(found.questions, 'question')} of "
        f"{found.task} ({found.split}) from run {found.run}, for {found.model.name} in "
        f"{found.model.dtype}, with {settings}."
    )
    write()
    print_table(("strategy", "fitted"), [(s.name, s.rule.describe()) for s in strategies if s.rule])
    print_reasons((one.name, one.reason) for one in strategies)
    if points := next(one.curve for one in strategies if one.name == curve):
        write()
        paragraph(
            f"This table gives the accuracy of {curve}, and its cost per question, at a range of "
            "thresholds. The accuracy is optimistic, because it is measured on the questions that "
            "were used for fitting."
        )
        print_table(
            (*_CURVE[:-1], ""),
            [
                (
                    *(_threshold(p.threshold), percent(p.accuracy), f"{p.prompts:.2f}"),
                    *(f"{p.tokens:.0f}", f"{p.seconds:.2f}", "fitted" if p.fitted else ""),
                )
                for p in points
            ],
        )


def _threshold(value: float | None) -> str:
    return "none" if value is None else f"{value:.4g}"
