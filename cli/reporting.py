"""Commands that compare strategies: on the lab's runs, and on any table of answers."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.options import BaselineOption, LearnFromOption, ScoreOption, UntunedOption, split_names
from cli.output import Format
from cli.report import print_reports
from cli.selection import AnswerKind
from cli.terminal import open_lab, say, write
from orchestrator import services
from orchestrator.errors import IapError

if TYPE_CHECKING:
    from orchestrator.reporting.reports import Report

app = typer.Typer()


class ReportFormat(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


StyleOption = Annotated[
    ReportFormat,
    typer.Option(
        "--format",
        help="The output format. markdown and latex give one table for a paper, with a column for "
        "each task.",
    ),
]
DetailsOption = Annotated[
    bool,
    typer.Option(
        "--details",
        help="Add tables of p-values, costs, each score's AUROC, and accuracy by prompt group and "
        "by subject.",
    ),
]
ByOption = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Add a table of accuracy for each value of this column of the questions' file.",
    ),
]
RowOption = Annotated[
    list[str] | None,
    typer.Option(
        "--row",
        "--rows",
        metavar="NAME[=LABEL]",
        help="With --format markdown or latex, show only this strategy, under an optional label. "
        "Repeat the option for more rows. The name `prompts` stands for every single prompt.",
    ),
]
PromptTextOption = Annotated[
    bool,
    typer.Option(
        "--prompt-text", help="With --format markdown or latex, label each prompt with its text."
    ),
]


@app.command()
def report(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="The names of one or more runs.")
    ],
    calibration: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[RUN=]C",
            help="Use the fitted parameters that `iapctl calibrate` stored under the name C. "
            "Repeat the option as RUN=C to give each run its own. Default: fit them on the run, "
            "by cross-validation.",
        ),
    ] = None,
    untuned: UntunedOption = False,
    baseline: BaselineOption = None,
    score: ScoreOption = None,
    learn_from: LearnFromOption = None,
    details: DetailsOption = False,
    by: ByOption = None,
    style: StyleOption = ReportFormat.table,
    row: RowOption = None,
    prompt_text: PromptTextOption = False,
) -> None:
    """Compare the accuracy and cost of every strategy on a run.

    A strategy is a way to choose one answer for each question, such as IAP-mv or a majority vote.
    If you name several runs that differ only in a seed, the report adds their mean and standard
    deviation.
    """
    _check_style(style, by, row, prompt_text)
    made = services.comparing.reports(
        open_lab().database,
        runs,
        services.comparing.calibrations_by_run(runs, calibration or (), say),
        *(not untuned, baseline, by),
        scores=split_names(score) or (),
        learn_from=split_names(learn_from),
    )
    _print(made, style, details, by, row, prompt_text)


@app.command()
def evaluate(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="One or more tables, each with the columns question, answer and gold, and prompt "
            "or sample or both.",
        ),
    ],
    score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="A column to use as a score. May be repeated. The name none uses no column. "
            "Default: every numeric column that has no other meaning.",
        ),
    ] = None,
    kind: Annotated[
        AnswerKind | None,
        typer.Option(
            help="Grade the answers as values of this kind. Default: compare them as text."
        ),
    ] = None,
    seed: Annotated[
        int,
        typer.Option(min=0, help="The random seed that chooses the folds for cross-validation."),
    ] = 0,
    untuned: UntunedOption = False,
    encoding: Annotated[str, typer.Option(help="The text encoding of the files.")] = "utf-8",
    details: DetailsOption = False,
    by: ByOption = None,
    style: StyleOption = ReportFormat.table,
    row: RowOption = None,
    prompt_text: PromptTextOption = False,
) -> None:
    """Print the report for answers that another program produced.

    This command needs no servers and no model, and it stores nothing.
    """
    from orchestrator.services import evaluating

    _check_style(style, by, row, prompt_text)
    made = [
        evaluating.evaluate(
            file,
            scores=split_names(score),
            kind=kind.value if kind else None,
            seed=seed,
            tuned=not untuned,
            by=by,
            encoding=encoding,
        )
        for file in files
    ]
    _print(made, style, details, by, row, prompt_text)


def _check_style(
    style: ReportFormat, by: str | None, rows: list[str] | None, prompt_text: bool
) -> None:
    if by is not None and style not in (ReportFormat.table, ReportFormat.json):
        raise IapError(
            f"--format {style} cannot show the table that --by adds. Use --format table or json."
        )
    if (rows or prompt_text) and style not in (ReportFormat.markdown, ReportFormat.latex):
        raise IapError(
            "--row and --prompt-text apply only to a table for a paper. Add --format latex or "
            "markdown."
        )


def _print(
    made: Sequence["Report"],
    style: ReportFormat,
    details: bool,
    by: str | None,
    rows: list[str] | None,
    prompt_text: bool,
) -> None:
    if style is ReportFormat.csv:
        for note in (note for one in made for note in one.notes):
            say(note)
    if style in (ReportFormat.markdown, ReportFormat.latex):
        from orchestrator.reporting import tables

        typeset = tables.latex if style is ReportFormat.latex else tables.markdown
        write(typeset(made, rows=_labels(rows) if rows else None, prompt_text=prompt_text))
    else:
        print_reports(made, Format(style), details, by is not None)


def _labels(rows: list[str]) -> dict[str, str]:
    """Commas may separate several names, but a label runs to the end of its option."""
    labels: dict[str, str] = {}
    for names, _, label in (text.partition("=") for text in rows):
        *others, last = map(str.strip, names.split(","))
        labels |= {name: name for name in others} | {last: label.strip() or last}
    return labels
