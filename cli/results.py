"""`iapctl show`, which reads a run's results."""

from typing import TYPE_CHECKING, Annotated

import typer

from cli.options import RunArgument
from cli.output import Format, FormatOption, print_json, print_records, print_table
from cli.terminal import open_lab, print_block, write
from orchestrator import services
from orchestrator.candidates import Candidate
from orchestrator.errors import IapError
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.store.results import PromptResult, QuestionResults, UnparsedJob

app = typer.Typer()

_FIGURES = ("answer", "correct", "stop_reason", "answer_logprob", "i_qp", "i_qr", "i_pr", "score")


@app.command()
def show(
    run: RunArgument,
    instance: Annotated[
        str | None,
        typer.Argument(
            metavar="[INSTANCE]",
            help="A question's id, or the start of it. Leave it out to list the run's questions.",
        ),
    ] = None,
    unparsed: Annotated[
        bool, typer.Option("--unparsed", help="List the jobs with no recognised answer.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """Show one question's rationales, answers and flows."""
    from orchestrator.store import results

    if unparsed and instance is not None:
        raise IapError("--unparsed lists a whole run's jobs. Leave out the instance, or the flag.")
    database = open_lab().database
    if unparsed:
        _print_unparsed(services.showing.unparsed(database, run), style)
        return
    if instance is None:
        listed, _ = services.showing.questions(database, run)
        print_records(results.QuestionSummary, listed, style)
        return
    question = services.showing.question(database, run, instance)
    if style is Format.json:
        print_json(question)
    elif style is Format.csv:
        print_records(results.PromptResult, question.prompts, style)
    else:
        _print_question(question)


def print_output(one: "PromptResult") -> None:
    text = one.output if one.state == "done" else f"({one.error or one.state})"
    print_block(f"Prompt {one.candidate}: {one.prompt}", text or "")


def _print_question(question: "QuestionResults") -> None:
    write(f"{question.question}\nInstance: {question.instance_id}")
    write(f"Gold: {question.gold or 'none'}")
    if chosen := question.choice:
        write(f"Chosen: {chosen.answer or 'no answer'}. {chosen.why}")
    write()
    jobs = question.prompts
    numbers = sorted({k for one in jobs for k, v in one.measures.items() if isinstance(v, float)})
    figures = ("sample", *_FIGURES) if any(one.sample for one in jobs) else _FIGURES
    rows = [
        (one.prompt_id, *(getattr(one, name) for name in figures), *map(one.measures.get, numbers))
        for one in jobs
    ]
    print_table(("prompt", *figures, *numbers), rows)
    for one in question.prompts:
        print_output(one)


def _print_unparsed(jobs: list["UnparsedJob"], style: Format) -> None:
    from orchestrator.store.results import UnparsedJob

    if style is not Format.table:
        print_records(UnparsedJob, jobs, style)
        return
    write(f"{counted(len(jobs), 'job')} gave no recognisable answer.")
    for job in jobs:
        candidate = Candidate(job.prompt_id, job.sample)
        print_block(f"{job.instance_id}, prompt {candidate} ({job.stop_reason}):", job.output)
