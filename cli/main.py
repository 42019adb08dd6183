"""`iapctl`. Commands import what they need when they run, so that `--help` is instant."""

import io
import os
import sys

import typer

from cli import (
    baseline,
    exchange,
    experiment,
    material,
    operation,
    plot,
    results,
    runs,
    selection,
    serve,
    sql,
    status,
    submit,
    worker,
)
from cli.terminal import say
from orchestrator.errors import IapError

app = typer.Typer(
    help="Instance-adaptive chain-of-thought prompting. Start with: iapctl submit --task demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (
    *(submit, status, runs, results, selection, baseline, experiment, material),
    *(sql, plot, exchange, operation, worker, serve),
):
    app.add_typer(group.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as standard error has
    try:
        app(prog_name="iapctl")
    except IapError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except BrokenPipeError:
        # The reader has what it wanted, as with `| head`. Python would complain again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
