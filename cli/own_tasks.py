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

app = typer.Typer(
    help="Add, list and show tasks, which are sets of questions.", no_args_is_help=True
)

_SHOWN = 600  # characters of a sample question
_SHOWN_ANSWERS = 8


def _column(text: str) -> Any:
    return typer.Option(metavar="NAME", help=text)


Text = str | None
Texts = list[str] | None


@app.command()
def add(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="The task's name, which `submit --task` will accept."),
    ],
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A CSV, TSV, JSON, JSONL, Parquet or XLSX file, or hf:OWNER/NAME for a Hugging "
            "Face data set. Add @REVISION to choose a data set's branch, tag or commit.",
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the file is read, and store nothing.")
    ] = False,
    sample: Annotated[int, typer.Option(min=0, help="How many questions to show.")] = 3,
    split: Annotated[
        Text,
        typer.Option(
            help="For a file with no split column, the name of its one split. For a Hugging Face "
            "data set, the splits to read, such as train,test."
        ),
    ] = None,
    config: Annotated[
        Text, typer.Option(help="Which config of a Hugging Face data set to read.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave out and list rows that cannot be read.")
    ] = False,
    layout: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read options from a file that --save-layout wrote."),
    ] = None,
    save_layout: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Save the options that describe the file as TOML, for use with --layout.",
        ),
    ] = None,
    question_column: Annotated[Text, _column("The column of questions.")] = None,
    question_template: Annotated[
        Text, typer.Option(help="Build each question from columns, as in '{premise} Why?'.")
    ] = None,
    context_column: Annotated[
        Text, _column("The column of passages to put before the questions.")
    ] = None,
    answer_column: Annotated[Text, _column("The column of gold answers.")] = None,
    aliases_column: Annotated[Text, _column("The column of other accepted answers.")] = None,
    choice_column: Annotated[
        Texts,
        _column(
            "The column that holds all the choices. If each choice has its own column, repeat the "
            "option for each one, in order."
        ),
    ] = None,
    wrong_column: Annotated[
        Texts,
        _column(
            "A column of wrong answers, which are shuffled with the right one to make the "
            "choices. May be repeated."
        ),
    ] = None,
    id_column: Annotated[Text, _column("The column of question ids.")] = None,
    subject_column: Annotated[Text, _column("The column of subjects.")] = None,
    split_column: Annotated[Text, _column("The column that names each question's split.")] = None,
    kind_column: Annotated[
        Text, _column("The column that gives each question's kind of answer.")
    ] = None,
    metadata_column: Annotated[
        Texts,
        _column("Store this column as metadata, which the model does not see. May be repeated."),
    ] = None,
    ignore_column: Annotated[
        Texts, _column("Ignore this column, and do not store it. May be repeated.")
    ] = None,
    kind: Annotated[
        Text,
        typer.Option(
            help="The kind of answer: number, math, choice, yesno, text, or mixed to decide for "
            "each row. Default: detected from the answers."
        ),
    ] = None,
    match: Annotated[
        Text,
        typer.Option(help="How text answers are graded: exact, contains or f1. Default: exact."),
    ] = None,
    answers_as: Annotated[
        Text,
        typer.Option(
            help="How the answer column names a choice: by its letter, by its text, or by its "
            "position. Give letter, text, from-0 or from-1."
        ),
    ] = None,
    decimal_mark: Annotated[
        Text, typer.Option(help="The decimal mark in the answers: a point or a comma.")
    ] = None,
    answer_separator: Annotated[
        Text, typer.Option(help="The text that separates several accepted answers in one cell.")
    ] = None,
    choice_separator: Annotated[
        Text, typer.Option(help="The text that separates the choices in one cell.")
    ] = None,
    fixed_choice: Annotated[
        Texts,
        typer.Option(
            metavar="TEXT",
            help="A choice that every question offers, such as a class name. Repeat the option "
            "for each choice.",
        ),
    ] = None,
    shuffle_choices: Annotated[
        bool,
        typer.Option(
            "--shuffle-choices", help="Shuffle each question's choices, in a reproducible order."
        ),
    ] = False,
    shuffle_seed: Annotated[
        int | None, typer.Option(help="The random seed for shuffling the choices. Default: 0.")
    ] = None,
    file_format: Annotated[
        Text,
        typer.Option(
            help="The file's format: csv, tsv, json, jsonl, parquet or xlsx. Default: taken from "
            "its extension."
        ),
    ] = None,
    encoding: Annotated[
        Text, typer.Option(help="The file's text encoding, such as cp1252. Default: utf-8.")
    ] = None,
    delimiter: Annotated[
        Text,
        typer.Option(
            help="The character between the cells of a CSV file, or the word tab. Default: "
            "detected."
        ),
    ] = None,
    no_quoting: Annotated[
        bool,
        typer.Option(
            "--no-quoting", help="Treat quotation marks in a CSV or TSV file as ordinary text."
        ),
    ] = False,
    no_header: Annotated[
        bool,
        typer.Option(
            "--no-header",
            help="Read the first row as data. The columns are then named 1, 2 and so on.",
        ),
    ] = False,
    sheet: Annotated[Text, typer.Option(help="The worksheet to read from an XLSX file.")] = None,
    style: FormatOption = Format.table,
) -> None:
    """Add your own questions as a task, and show how they were read.

    Columns with common names, such as question and answer, are recognised without any option.
    """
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
        bool, typer.Option("--all", help="Also list the older versions of each task.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """List the built-in tasks and your own, with a row for each split."""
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
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="The name of a built-in task, or of one that you added."
        ),
    ],
    split: Annotated[
        Text,
        typer.Option(help="The split of the task. Default: the one that `iapctl task list` marks."),
    ] = None,
    style: FormatOption = Format.table,
) -> None:
    """List a task's questions, with their ids and gold answers.

    Each question is printed as the model will see it.
    """
    instances = services.own_tasks.find_split(open_lab(), name, split).instances
    rows = ((one.id, one.question, one.gold) for one in instances)
    print_rows(("id", "question", "gold"), rows, style)


def _print_reading(read: "Understood", default_split: str) -> None:
    details = [f"separated by {read.delimiter!r}"] * bool(read.delimiter)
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
