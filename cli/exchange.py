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
    out: Annotated[Path, typer.Option(metavar="PATH", help="A new or empty folder.")],
    no_text: Annotated[
        bool, typer.Option("--no-text", help="Leave out questions, rationales and tokens.")
    ] = False,
    pool_heads: Annotated[
        bool,
        typer.Option(
            "--pool-heads",
            help="With --no-text: keep each layer's mean, and no heads or hidden states.",
        ),
    ] = False,
) -> None:
    """Write a run as Parquet, for pandas or for another lab."""
    from orchestrator.services import exchanging

    exchanging.export(open_lab(), run, out, not no_text, pool_heads)


@app.command("import")
def import_(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The folder that export wrote.")],
    name: Annotated[
        str | None, typer.Option(metavar="RUN", help="Default: its name in the export.")
    ] = None,
) -> None:
    """Restore an exported run. Importing it again changes nothing."""
    from orchestrator.services import exchanging

    exchanging.restore(open_lab(), path, name)
