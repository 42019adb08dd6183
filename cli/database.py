"""`iapctl db`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from cli.output import Format, FormatOption, print_counts
from cli.terminal import open_lab, say, write
from orchestrator import services

app = typer.Typer(
    help="Upgrade, back up and restore the database, and add readers.", no_args_is_help=True
)


@app.command()
def upgrade(style: FormatOption = Format.table) -> None:
    """Create the database's tables, or upgrade them for this release."""
    from orchestrator.store import schema

    before, after = schema.upgrade(open_lab().unchecked_database)
    if before == after:
        say(f"The schema is up to date ({after}).")
    elif before:
        say(f"Upgraded the schema from {before} to {after}.")
    else:
        say(f"Created schema {after}.")
    if style is not Format.table:
        print_counts([{"before": before, "after": after}], style)


@app.command()
def backup(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="The file to write. Default: iapctl-DATE-TIME.dump."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite FILE if it exists.")
    ] = False,
) -> None:
    """Copy the whole database to a file. Workers can keep running."""
    from orchestrator.store.backup import back_up

    lab = open_lab()
    file = file or Path(time.strftime("iapctl-%Y%m%d-%H%M%S.dump"))
    back_up(lab.unchecked_database, file, lab.postgres_program, replace)
    say(f"Backed up to {file} ({file.stat().st_size / 1e6:,.1f} MB).")


@app.command()
def restore(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A file that `iapctl db backup` wrote.")
    ],
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Replace everything that the database holds now with the backup."
        ),
    ] = False,
) -> None:
    """Load a backup into an empty database. If it fails, nothing changes."""
    runs = services.administering.restore(open_lab(), file, replace)
    if runs is None:
        say(f"Restored {file}, which an older iapctl made. Run `iapctl db upgrade`.")
    else:
        say(f"Restored {file}. Runs: {runs:,}.")


@app.command()
def analyst(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name of the Postgres role.")],
    new_password: Annotated[
        bool, typer.Option("--new-password", help="Replace the role's password.")
    ] = False,
    remove: Annotated[
        bool, typer.Option("--remove", help="Remove the role's access to this database.")
    ] = False,
) -> None:
    """Create or update a read-only Postgres role, and print its URL."""
    lab = open_lab()
    if remove:
        services.administering.dismiss_analyst(lab, name)
        say(f"{name} can no longer read this database.")
        return
    if url := services.administering.admit_analyst(lab, name, new_password):
        say(f"{name} can read everything with this IAP_DATABASE_URL, which is not shown again:")
        write(url)
    else:
        say(
            f"{name} can read everything. Its password is unchanged. Give --new-password to "
            "replace it."
        )
    if lab.private:
        say("Other users cannot reach private servers. To share results, use a lab's servers.")
