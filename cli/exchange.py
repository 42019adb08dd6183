"""`iapctl export` and `iapctl import`."""

from pathlib import Path
from typing import Annotated

import typer

from cli.options import RunArgument
from cli.terminal import open_lab

app = typer.Typer()


@app.command()
def export(
    run: RunArgument,
    out: Annotated[
        Path, typer.Option(metavar="PATH", help="The folder to write to. It must be new or empty.")
    ],
    no_text: Annotated[
        bool, typer.Option("--no-text", help="Leave out questions, rationales and tokens.")
    ] = False,
    pool_heads: Annotated[
        bool,
        typer.Option(
            "--pool-heads",
            help="Make the export smaller by averaging the flows over each layer's heads, and "
            "leaving out hidden states. It needs --no-text.",
        ),
    ] = False,
) -> None:
    """Write a run to a Parquet file, to analyse or share it."""
    from orchestrator.services import exchanging

    exchanging.export(open_lab(), run, out, not no_text, pool_heads)


@app.command("import")
def import_(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A folder that `iapctl export` wrote.")
    ],
    name: Annotated[
        str | None,
        typer.Option(
            metavar="RUN", help="The name to give the run. Default: its name in the export."
        ),
    ] = None,
) -> None:
    """Load an exported run into the database.

    Importing the same export again changes nothing.
    """
    from orchestrator.services import exchanging

    exchanging.restore(open_lab(), path, name)
