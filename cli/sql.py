"""`iapctl sql`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from cli.output import Format, FormatOption, print_rows
from cli.terminal import open_lab, write
from orchestrator.errors import IapError

app = typer.Typer()


@app.command()
def sql(
    query: Annotated[
        str | None,
        typer.Argument(
            metavar="[QUERY]", help="The query, in quotes. Default: read it from standard input."
        ),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", help="Read the query from this file.")
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Describe the views and functions, and run no query.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """Run a read-only SQL query on the stored results.

    The view `results` has a row for each finished job of each run, and `head_flows` has the flows
    of each attention head.
    """
    from orchestrator.store import readonly

    if schema:
        from orchestrator.reporting.schema_reference import schema_reference

        write(schema_reference(open_lab().database))
        return
    text = _read(query, file)
    with readonly.query(open_lab().database, text) as found:
        print_rows(found.columns, found.rows, style)


def _read(query: str | None, file: Path | None) -> str:
    if query is not None and file is not None:
        raise IapError("Give a query or --file, not both.")
    if query is not None and query != "-":
        return query
    if query is None and file is None and sys.stdin.isatty():
        raise IapError("Give a query, such as `iapctl sql 'SELECT * FROM results LIMIT 3'`.")
    try:
        return (file.read_bytes() if file else sys.stdin.buffer.read()).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        source = file or "standard input"
        raise IapError(f"Cannot read a query from {source} as UTF-8: {error}.") from error
