"""`iapctl task add`, `list` and `show`."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.output import Format, FormatOption, print_json, print_records, print_rows, print_table
from cli.terminal import open_lab, say, write
from orchestrator import services
from orchestrator.answers.kinds import choice_letters
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.tasks import Instance
    from orchestrator.tasks.files import Understood

app = typer.Typer(help="Add, list and show tasks.", no_args_is_help=True)

_SHOWN = 600  # characters of a sample question
_SHOWN_ANSWERS = 8


def _column(text: str) -> Any:
    return typer.Option(metavar="NAME", help=text)


Text = str | None
Texts = list[str] | None


@app.command()
def add(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="What `submit --task` will call it.")],
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A CSV, TSV, JSON, JSONL, Parquet or XLSX file, or hf:OWNER/NAME for a "
            "Hugging Face data set. Add @REVISION to pin one.",
        ),
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only read the file.")] = False,
    sample: Annotated[int, typer.Option(min=0, help="How many questions to show.")] = 3,
    split: Annotated[
        Text,
        typer.Option(
            help="The split of a file that names none, or the splits to take of a data set."
        ),
    ] = None,
    config: Annotated[Text, typer.Option(help="The config of a Hugging Face data set.")] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave out and list rows that cannot be read.")
    ] = False,
    layout: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take flags from a saved layout.")
    ] = None,
    save_layout: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save these flags as a TOML file.")
    ] = None,
    question_column: Annotated[Text, _column("The column of questions.")] = None,
    question_template: Annotated[
        Text, typer.Option(help="Build each question from columns, as in '{premise} Why?'.")
    ] = None,
    context_column: Annotated[Text, _column("The passage that precedes each question.")] = None,
    answer_column: Annotated[Text, _column("The column of gold answers.")] = None,
    aliases_column: Annotated[Text, _column("The column of other accepted answers.")] = None,
    choice_column: Annotated[Texts, _column("All the choices, or repeated for each.")] = None,
    wrong_column: Annotated[Texts, _column("Wrong answers to offer. May be repeated.")] = None,
    id_column: Annotated[Text, _column("The column of ids.")] = None,
    subject_column: Annotated[Text, _column("The column of subjects.")] = None,
    split_column: Annotated[Text, _column("The column of splits.")] = None,
    kind_column: Annotated[Text, _column("The column of each row's kind.")] = None,
    metadata_column: Annotated[Texts, _column("Keep it as metadata. May be repeated.")] = None,
    ignore_column: Annotated[Texts, _column("Leave it out. May be repeated.")] = None,
    kind: Annotated[Text, typer.Option(help="number, math, choice, yesno, text or mixed.")] = None,
    match: Annotated[
        Text, typer.Option(help="How text answers are graded: exact, contains or f1.")
    ] = None,
    answers_as: Annotated[
        Text, typer.Option(help="How answers name a choice: letter, text, from-0 or from-1.")
    ] = None,
    decimal_mark: Annotated[Text, typer.Option(help="A point or a comma.")] = None,
    answer_separator: Annotated[
        Text, typer.Option(help="What divides the accepted answers in one cell.")
    ] = None,
    choice_separator: Annotated[
        Text, typer.Option(help="What divides the choices in one cell.")
    ] = None,
    fixed_choice: Annotated[
        Texts, typer.Option(metavar="TEXT", help="A choice of every question. Repeat it for each.")
    ] = None,
    shuffle_choices: Annotated[
        bool, typer.Option("--shuffle-choices", help="Put the choices in a seeded order.")
    ] = False,
    shuffle_seed: Annotated[
        int | None, typer.Option(help="Shuffle with this seed instead of 0.")
    ] = None,
    file_format: Annotated[
        Text, typer.Option(help="The format, if the extension is wrong.")
    ] = None,
    encoding: Annotated[Text, typer.Option(help="Such as cp1252. The default is utf-8.")] = None,
    delimiter: Annotated[Text, typer.Option(help="One character, or the word tab.")] = None,
    no_quoting: Annotated[
        bool, typer.Option("--no-quoting", help="Quotes are plain text.")
    ] = False,
    no_header: Annotated[
        bool, typer.Option("--no-header", help="Columns are named 1, 2 and so on.")
    ] = False,
    sheet: Annotated[Text, typer.Option(help="The worksheet to read from an XLSX file.")] = None,
    style: FormatOption = Format.table,
) -> None:
    """Store a file or a data set of questions as a task, and show how it was read."""
    from orchestrator.tasks import Instance
    from orchestrator.tasks.files import FileOptions, layouts

    flags = {field.name: context.params[field.name] for field in fields(FileOptions)}
    options = layouts.options_from(flags, layout)
    added = services.own_tasks.add_source(
        open_lab(),
        name,
        file,
        options,
        config=config,
        save_layout=save_layout,
        dry_run=dry_run,
        sample=sample,
    )
    if style is Format.json:
        print_json(
            {"task": name, "version": added.version, "outcome": added.outcome}
            | asdict(added.understood)
            | {"default_split": added.default_split, "sample": added.sample, "source": added.source}
        )
    elif style is Format.csv:
        print_records(Instance, added.sample, style)
    else:
        write(f"Source:    {added.source}")
        _print_reading(added.understood, added.default_split)
        for instance in added.sample:
            _print_instance(instance)
    for line in services.own_tasks.cautions(added.understood):
        say(line)
    if added.outcome is None:
        say("Nothing was stored. Leave out --dry-run to add the task.")
        return
    outcome = {
        "added": f"Added task {name}, version {added.version}.",
        "unchanged": f"Task {name} is unchanged, at version {added.version}.",
        "restored": f"These questions are version {added.version} of {name}, now current again.",
    }
    say(f"{outcome[added.outcome]} `iapctl submit --task {name}` runs it.")


@app.command("list")
def list_(
    old_versions: Annotated[
        bool, typer.Option("--all", help="Also versions that are not current.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """List the built-in tasks and the lab's own, a row for each split."""
    listed = services.own_tasks.list_tasks(open_lab().database, old_versions)
    if style is not Format.table:
        print_records(services.own_tasks.Listed, listed, style)
        return
    rows = [
        (
            *(one.task, one.version, one.split + " *" * one.default, one.kind),
            *(f"{one.questions:,}", one.source + " (not current)" * (not one.current)),
        )
        for one in listed
    ]
    print_rows(("task", "version", "split", "answers", "questions", "source"), rows, style)
    write("* the default split")


@app.command()
def show(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A built-in task, or your own.")],
    split: Annotated[Text, typer.Option(help="The task's split. Default: its usual one.")] = None,
    style: FormatOption = Format.table,
) -> None:
    """List a task's questions as the model sees them, with their ids and gold answers."""
    instances = services.own_tasks.find_split(open_lab(), name, split).instances
    rows = ((one.id, one.question, one.gold) for one in instances)
    print_rows(("id", "question", "gold"), rows, style)


def _print_reading(read: "Understood", default_split: str) -> None:
    details = [f"divided by {read.delimiter!r}"] * bool(read.delimiter)
    details += [f"sheet {read.sheet!r}"] * bool(read.sheet)
    splits = (
        f"{name} {count:,}" + " (default)" * (name == default_split)
        for name, count in read.splits.items()
    )
    write(f"Format:    {', '.join([read.format, *details])}")
    write(f"Found:     {counted(read.questions, 'question')}, {read.labelled:,} with an answer")
    write(f"Answers:   {', '.join(f'{kind} {count:,}' for kind, count in read.kinds.items())}")
    write(f"Splits:    {', '.join(splits)}\n")
    ignored = [name for name in read.ignored_columns if name not in read.metadata_columns]
    columns = {**read.columns, "metadata": read.metadata_columns, "ignored": ignored}
    print_table(
        ("role", "columns"), [(role, ", ".join(its)) for role, its in columns.items() if its]
    )
    for note in read.notes:
        write(f"Note: {note}")


def _print_instance(one: "Instance") -> None:
    question = one.question
    if len(question) > _SHOWN:
        question = f"{question[: _SHOWN // 2]} [...] {question[-_SHOWN // 2 :]}"
    choice = dict(zip(choice_letters(one.choices), one.choices, strict=False)).get(str(one.gold))
    write(f"\n[{one.id}] {question}")
    write(f"Gold: {one.gold or '(none)'}" + (f" ({choice[:_SHOWN]})" if choice else ""))
    if one.also:
        more = f", and {len(one.also) - _SHOWN_ANSWERS} more" if one.also[_SHOWN_ANSWERS:] else ""
        write(f"Also accepted: {' | '.join(one.also[:_SHOWN_ANSWERS])}{more}")
