"""`iapctl scores add`, `list` and `delete`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cli.options import RunArgument
from cli.output import Format, FormatOption, print_counts, print_records
from cli.terminal import open_lab, say
from orchestrator import services
from orchestrator.errors import IapError
from orchestrator.wording import counted

app = typer.Typer()
commands = typer.Typer(
    help="Add, list and delete your own scores for a run's jobs.", no_args_is_help=True
)
app.add_typer(commands, name="scores")

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="The score's name.")]


@commands.command()
def add(
    run: RunArgument,
    name: NameArgument,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A CSV, TSV, JSON, JSONL, Parquet or XLSX file."),
    ] = None,
    sql: Annotated[
        str | None,
        typer.Option(
            metavar="QUERY", help="Take the rows from this read-only SQL query, instead of a file."
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Replace the score if the run already has one of this name."
        ),
    ] = False,
    encoding: Annotated[str, typer.Option(help="The text encoding of the file.")] = "utf-8",
    style: FormatOption = Format.table,
) -> None:
    """Add your own score to a run, from a file or a query.

    The table needs the columns instance_id, prompt_id and value. A run with several samples of each
    prompt also needs the column sample. A higher value is better. A job whose value is empty has no
    score, and cannot be chosen by it.
    """
    if file is not None and sql is None:
        database = open_lab().database
        added = services.scores.add(database, run, name, file, replace=replace, encoding=encoding)
    elif sql is not None and file is None:
        added = services.scores.add_query(open_lab().database, run, name, sql, replace=replace)
    else:
        raise IapError("Give either a file of scores, or --sql with a query.")
    say(f"Stored the score {name} for {counted(added.values, 'job')} of run {run}.")
    if added.missing:
        say(
            f"It has no value for {counted(added.missing, 'answered job')}, which it cannot choose."
        )
    else:
        say("Every answered job has a value.")
    if style is not Format.table:
        print_counts([asdict(added)], style)


@commands.command("list")
def list_(run: RunArgument, style: FormatOption = Format.table) -> None:
    """List the scores that were added to a run.

    The column `missing` counts the jobs that have an answer but no value.
    """
    found = services.scores.list_scores(open_lab().database, run)
    if found or style is not Format.table:
        print_records(services.scores.StoredScore, found, style)
    else:
        say(f"Run {run} has no scores of your own. `iapctl scores add` adds one.")


@commands.command()
def delete(run: RunArgument, name: NameArgument) -> None:
    """Remove a score from a run."""
    services.scores.delete(open_lab().database, run, name)
    say(f"Deleted the score {name} of run {run}.")
