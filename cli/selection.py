"""Commands that select, compare and ask."""

import re
from enum import StrEnum
from itertools import zip_longest
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import calibration as calibration_commands
from cli.formatting import accuracy, difference, p_value
from cli.options import (
    PATIENCE,
    CalibrationOption,
    Given,
    PatienceOption,
    RunArgument,
    ScoreOption,
    ThresholdOption,
    UntunedOption,
    flags,
    split_names,
)
from cli.output import Format, FormatOption, print_json, print_records, print_rows, print_table
from cli.progress import watch
from cli.report import PAIRED, print_reasons
from cli.results import print_output
from cli.terminal import open_lab, paragraph, say, write
from orchestrator import services
from orchestrator.candidates import Candidate
from orchestrator.errors import IapError
from orchestrator.spec import JobSettings
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.services.asking import Reply
    from orchestrator.services.selecting import Selected

app = typer.Typer()
app.add_typer(calibration_commands.app)

_COSTS = ("tokens", "seconds")


class AnswerKind(StrEnum):
    number = "number"
    choice = "choice"
    yesno = "yesno"
    text = "text"
    math = "math"


@app.command()
def select(
    run: RunArgument,
    strategy: Annotated[
        str | None,
        typer.Option(help="The strategy that chooses, by its name in the report. Default: iap-mv."),
    ] = None,
    calibration: CalibrationOption = None,
    score: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The score by which iap-mv or iap-ss ranks the answers. Default: the paper's "
            "score.",
        ),
    ] = None,
    lambdas: Annotated[
        str | None,
        typer.Option(
            "--lambdas",
            "--lambda",
            help="The weights of the flows i_qp, i_qr and i_pr in the score, such as "
            "0.5,0.25,0.25.",
        ),
    ] = None,
    layers: Annotated[
        str | None,
        typer.Option(help="The layers that the score uses, counted from 0, such as 0-7,12."),
    ] = None,
    heads: Annotated[
        str | None,
        typer.Option(
            help="The heads that the score uses. 0-3 means those heads in each layer, and 2.5,3.1 "
            "means two heads written as LAYER.HEAD."
        ),
    ] = None,
    k: Annotated[
        int | None,
        typer.Option("--k", "-k", help="How many of the top-scoring prompts vote in iap-mv."),
    ] = None,
    threshold: ThresholdOption = None,
    style: FormatOption = Format.table,
) -> None:
    """Choose an answer for each question of a run, and say why.

    The choices are stored in the SQL view `selections`.
    """
    from orchestrator.selection import Overrides
    from orchestrator.store.selections import StoredChoice

    by_hand = Overrides(
        lambdas=None if lambdas is None else _weights(lambdas),
        layers=None if layers is None else _indices(layers, "--layers"),
        heads=None if heads is None else _indices(heads, "--heads", pairs=True),
        k=k,
        threshold=threshold,
    )
    database = open_lab().database
    made = services.selecting.select(database, run, strategy, calibration, by_hand, score)
    for note in made.notes:
        say(note)
    if style is Format.json:
        print_json(made)
    elif style is Format.csv:
        print_records(StoredChoice, made.choices, style)
    else:
        _print_selection(made)


@app.command()
def compare(
    first: RunArgument,
    second: RunArgument,
    untuned: UntunedOption = False,
    score: ScoreOption = None,
    pair: Annotated[
        list[str] | None,
        typer.Option(
            metavar="S,T",
            help="Compare strategy S of the first run with strategy T of the second, as in "
            "iap-mv,self-consistency. May be repeated.",
        ),
    ] = None,
    style: FormatOption = Format.table,
) -> None:
    """Compare two runs on the questions that they share.

    Each strategy is compared with the same strategy in the other run. A baseline is compared with
    every strategy of the other run. If only one run has several samples, its self-consistency is
    compared with the other run's vote and iap-mv.
    """
    paired = services.comparing.compare(
        open_lab().database, first, second, not untuned, pair or (), split_names(score) or ()
    )
    for note in paired.notes:
        say(note)
    if style is Format.json:
        print_json(paired)
        return
    if style is Format.csv:
        figures = (
            (
                s.name,
                s.first.accuracy,
                s.second.accuracy,
                *(getattr(s.difference, figure, None) for figure in PAIRED),
                *(getattr(side, cost) for side in (s.first, s.second) for cost in _COSTS),
            )
            for s in paired.strategies
        )
        costs = (f"{side}_{cost}" for side in ("first", "second") for cost in _COSTS)
        print_rows(("name", "first", "second", *PAIRED, *costs), figures, style)
        return
    paragraph(
        f"The runs share {counted(paired.questions, 'labelled question')}; {paired.only_first:,} "
        f"more are only in {first}, and {paired.only_second:,} only in {second}. Differences are "
        f"{second} minus {first}, in percentage points, with 95% intervals. The p-values are from "
        "exact McNemar tests, corrected for the number of comparisons. The last column gives the "
        "tokens that each run generates for a question."
    )
    write()
    rows = [
        (
            *(s.name, accuracy(s.first), accuracy(s.second), difference(d), p_value(d)),
            f"{s.first.tokens:.0f} / {s.second.tokens:.0f}",
        )
        for s in paired.strategies
        if (d := s.difference)
    ]
    print_table(("strategy", first, second, "difference", "p", "tokens"), rows)
    print_reasons((s.name, s.first.reason or s.second.reason) for s in paired.strategies)


@app.command()
@flags("given", JobSettings)
def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="The question, in quotes.")],
    *,
    kind: Annotated[
        AnswerKind | None,
        typer.Option(
            help="The kind of answer. Default: choice if you give --choice, and otherwise text."
        ),
    ] = None,
    choice: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="One of the question's choices. Repeat the option for each."
        ),
    ] = None,
    strategy: Annotated[
        str, typer.Option(help="The strategy that chooses, by its name in the report.")
    ] = "iap-mv",
    calibration: Annotated[
        str | None,
        typer.Option(
            metavar="C",
            help="The calibration that holds the fitted parameters of --strategy. It also "
            "supplies the model, the prompts and the settings, unless you give them.",
        ),
    ] = None,
    threshold: ThresholdOption = None,
    model: Annotated[
        str | None,
        typer.Option(help="The model, as a Hugging Face id or a folder. Default: IAP_MODEL."),
    ] = None,
    prompts: Annotated[
        str | None,
        typer.Option(help="The prompts to run, as ids, ranges, groups or sets. Default: 1-9."),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(help="How many rationales to sample for each prompt. Default: 1.")
    ] = None,
    given: Given,
    dtype: Annotated[
        str | None,
        typer.Option(
            help="The model's precision: bfloat16, float16, float32 or nf4. The default is the "
            "same as for `submit`."
        ),
    ] = None,
    patience: PatienceOption = PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Answer one new question with IAP or another strategy.

    The workers take the question before the jobs of ordinary runs.
    """
    from orchestrator.store.results import PromptResult

    lab = open_lab()
    asked = services.asking.Question(
        *(question, kind.value if kind else None, choice or (), strategy, calibration, threshold),
        model=model,
        prompts=prompts,
        dtype=dtype,
        samples=samples,
        **given,
    )
    name, notices = services.asking.start(lab, asked)
    for notice in notices:
        say(notice)
    if not watch(lab, name, patience):
        raise typer.Exit(1)
    reply = services.asking.reply(lab.database, name, notices)
    if style is Format.json:
        print_json(reply)
    elif style is Format.csv:
        print_records(PromptResult, reply.prompts, style)
    else:
        _print_reply(reply)


def _print_selection(made: "Selected") -> None:
    rows = (
        (
            *(c.instance_id, c.prompt_id and str(Candidate(c.prompt_id, c.sample)), c.answer),
            *("fitted on" if c.fitted_on else c.correct, c.why),
        )
        for c in made.choices
    )
    print_rows(("instance", "prompt", "answer", "correct", "why"), rows, Format.table)
    write()
    result = made.result
    if result.accuracy is None:
        paragraph(f"{made.strategy} is not graded: {result.reason}.")
    else:
        paragraph(
            f"{made.strategy} was right on {accuracy(result)} of "
            f"{counted(made.questions, 'question')}, for {result.prompts:.2f} prompts and "
            f"{result.tokens:.0f} tokens each."
        )
    paragraph(f"The choices are in the view `selections`, with selection_id {made.id}.")


def _print_reply(reply: "Reply") -> None:
    write(f"Answer: {reply.answer or 'none'}")
    paragraph(f"{reply.strategy}: {reply.why}")
    for job in reply.prompts:
        if job.candidate == (reply.prompt_id, reply.sample):
            print_output(job)
    write()
    rows = [
        (str(j.candidate), j.prompt, j.answer, j.answer_logprob, j.score, value)
        for j, value in zip_longest(reply.prompts, reply.values)
    ]
    columns = ("id", "prompt", "answer", "logprob", "score", "judged by")
    width = len(columns) - all(row[-1] == row[-2] for row in rows)  # if it judged by the score
    print_table(columns[:width], [row[:width] for row in rows])
    say(f"`iapctl show {reply.run} question` shows every rationale.")


def _weights(text: str) -> list[float]:
    from fractions import Fraction

    try:
        return [float(Fraction(part) if "/" in part else part) for part in text.split(",")]
    except (ValueError, ArithmeticError):
        raise IapError(
            f"--lambdas {text!r} cannot be read. Give three numbers, such as 0.5,0.25,0.25."
        ) from None


def _indices(text: str, flag: str, pairs: bool = False) -> list[Any]:
    if pairs and re.fullmatch(r"\d{1,4}\.\d{1,4}(, *\d{1,4}\.\d{1,4})*", text):
        return [tuple(map(int, part.split("."))) for part in text.split(",")]
    found: list[int] = []
    for part in text.split(","):
        ends = re.fullmatch(r" *(\d{1,3})(?:-(\d{1,3}))? *", part)
        numbers = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else ()
        if not numbers:
            also = ", or LAYER.HEAD pairs such as 2.5,3.1" if pairs else ""
            raise IapError(f"{flag} {text!r} cannot be read. Give numbers such as 0-3,7{also}.")
        found += numbers
    return found
