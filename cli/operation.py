"""Commands that manage the servers."""

from dataclasses import asdict
from typing import Annotated

import typer

from cli import database
from cli.output import Format, FormatOption, print_json, print_records, print_table
from cli.status import print_workers
from cli.terminal import open_lab, say, write
from orchestrator import services

app = typer.Typer()
app.add_typer(database.app, name="db")

_NOT_PRIVATE = "IAP_DATABASE_URL is set, so iapctl uses the lab's servers and manages none."


@app.command()
def up() -> None:
    """Start whichever of the private Postgres, Redis and worker is not running."""
    lab = open_lab()
    services.health.bring_up(lab)
    if lab.private:
        say(f"Postgres, Redis and a worker are running, in {lab.settings.home}.")
    else:
        say(f"{_NOT_PRIVATE} Both answer. `iapctl worker` starts a worker.")


@app.command()
def down() -> None:
    """Stop the private worker, Redis and Postgres. Results and queued jobs are kept."""
    lab = open_lab()
    if lab.private is None:
        say(_NOT_PRIVATE)
    elif stopped := lab.private.stop():
        say(f"Stopped: {', '.join(stopped)}.")
    else:
        say(f"Nothing was running in {lab.settings.home}.")


@app.command()
def doctor(
    local_worker: Annotated[
        bool, typer.Option("--local-worker", help="Fail unless a worker is alive on this host.")
    ] = False,
    style: FormatOption = Format.table,
) -> None:
    """Check the servers and the schema, and that work is being stored. It fails if not."""
    health = services.health.examine(open_lab(), local_worker)
    if style is Format.json:
        print_json({"ok": health.ok, **asdict(health)})
    elif style is Format.csv:
        print_records(services.health.Check, health.checks, style)
    else:
        rows = [(one.name, "ok" if one.ok else "PROBLEM", one.detail) for one in health.checks]
        print_table(("check", "result", "detail"), rows)
        if health.workers:
            write()
            print_workers(health.workers)
        for worker in health.workers:
            if worker.kernels:
                write(f"Fast kernels on {worker.host}, {worker.pid}: {', '.join(worker.kernels)}.")
    raise typer.Exit(0 if health.ok else 1)
