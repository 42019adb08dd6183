"""`iapctl baseline list`, `show` and `adopt`."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from cli.formatting import percent
from cli.output import Format, FormatOption, print_json, print_records, print_rows, print_table
from cli.terminal import open_lab, paragraph, print_block, say, write
from orchestrator.baselines.opro import PROPOSE, Opro, ranked
from orchestrator.baselines.stages import Entry
from orchestrator.wording import counted, duration

if TYPE_CHECKING:
    from orchestrator.store.baselines import Baseline

app = typer.Typer()
NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The baseline's name.")]
_COLUMNS = ("name", "method", "task", "split", "model", "owner", "search_state", "search_jobs")


@app.command("list")
def list_(style: FormatOption = Format.table) -> None:
    """List the baselines, newest first."""
    from orchestrator.services.baseline.driving import why_not_moving
    from orchestrator.services.baseline.searching import list_baselines
    from orchestrator.store.baselines import Baseline

    found = list_baselines(open_lab().database)
    if style is Format.table:
        print_table(_COLUMNS, ([getattr(one, name) for name in _COLUMNS] for one in found))
        for note in filter(None, map(why_not_moving, found)):
            write()
            paragraph(note)
    else:
        print_records(Baseline, found, style)


@app.command()
def show(
    name: NameArgument,
    top: Annotated[int, typer.Option(min=1, help="How many of OPRO's best prompts to list.")] = 10,
    inputs: Annotated[
        bool, typer.Option("--inputs", help="Also show the model's input at each stage.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """Show a baseline's search, finished or not. JSON and CSV hold its whole log."""
    from orchestrator.services.baseline.searching import read_search

    baseline, log = read_search(open_lab().database, name, inputs)
    if style is Format.json:
        print_json(asdict(baseline) | {"log": log})
        return
    if style is Format.csv:
        print_records(Entry, log, style)
        return
    _print_summary(baseline)
    if baseline.method == Opro.name:
        _print_opro(baseline, log, top)
    else:
        for one in log:
            _print_input(one)
            print_block(f"{one.stage.title()}. {one.note or ''}".strip(), one.text or "")
    if baseline.prompt is not None:
        print_block("The prompt that it found:", baseline.prompt)


@app.command()
def adopt(
    name: NameArgument,
    top: Annotated[int, typer.Option(min=1, help="How many of the best prompts to add.")] = 3,
    group: Annotated[
        str, typer.Option(help="The group to add them to. --prompts accepts its name.")
    ] = "opro",
    style: FormatOption = Format.table,
) -> None:
    """Add OPRO's best prompts to the lab's prompts, so that IAP can choose among them."""
    from orchestrator.services.baseline import adopting

    added = adopting.adopt(open_lab().database, name, top, group)
    rows = [(prompt.id, prompt.group, share, prompt.text) for prompt, share in added]
    print_rows(("id", "group", "training_accuracy", "text"), rows, style)
    ids = ",".join(str(prompt.id) for prompt, _ in added)
    say(f"Use `--prompts paper,{ids}`. Reports leave out the questions that the search trained on.")


def _print_summary(baseline: "Baseline") -> None:
    from orchestrator.services.baseline.driving import why_not_moving

    took = "has taken" if baseline.searching else "took"
    paragraph(
        f"Baseline {baseline.name}: {baseline.method} for {baseline.task} ({baseline.split}) on "
        f"{baseline.model}. Its search on {counted(len(baseline.training_ids), 'question')} of "
        f"the split {baseline.settings.get('train_split')} {took} "
        f"{counted(baseline.search_jobs, 'job')}, {counted(baseline.search_tokens, 'token')} and "
        f"{duration(baseline.search_seconds)} of workers' time."
    )
    if baseline.searching:
        paragraph(
            why_not_moving(baseline)
            or "The search is not over, and the workers carry it on. "
            f"`iapctl status search~{baseline.name}` shows its current stage."
        )


def _print_opro(baseline: "Baseline", log: list[Entry], top: int) -> None:
    proposed = [one for one in log if one.stage == PROPOSE]
    dropped = Counter(one.note for one in proposed if one.note)
    reasons = ", ".join(f"{count:,} {note}" for note, count in dropped.most_common())
    paragraph(
        f"In {log[-1].step if log else 0:,} of its {baseline.settings.get('steps')} steps it made "
        f"{counted(len(proposed), 'proposal')}, and dropped {reasons or 'none'}."
    )
    for one in {one.step: one for one in proposed}.values():
        _print_input(one)
    write()
    rows = [(one.step, percent(one.accuracy), one.text) for one in ranked(log)[:top]]
    print_table(("step", "training accuracy", "prompt"), rows)


def _print_input(entry: Entry) -> None:
    if entry.input is not None:
        print_block(f"The input of step {entry.step}:", entry.input)
