"""`iapctl`. Commands import what they need when they run, so that `--help` is instant."""

import io
import os
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from cli import (
    baseline,
    exchange,
    experiment,
    material,
    operation,
    plot,
    reporting,
    results,
    runs,
    scores,
    selection,
    serve,
    sql,
    status,
    submit,
    worker,
)
from cli.terminal import say
from orchestrator.errors import IapError


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """The last value of a repeated option counts, which scripts rely on, so only say so."""
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        for one, times in Counter(order).items():
            if times > 1 and isinstance(one, TyperOption) and not (one.multiple or one.is_flag):
                say(
                    f"Warning: {one.opts[0]} takes one value, and was given {times} times. Only "
                    f"the last, {values[str(one.name)]!r}, is used."
                )
        return super().parse_args(ctx, args)


def _warn_of_repeats(group: typer.Typer) -> None:
    for command in group.registered_commands:
        command.cls = _Command
    for inner in group.registered_groups:
        _warn_of_repeats(inner.typer_instance or typer.Typer())


app = typer.Typer(
    help="Run instance-adaptive chain-of-thought prompting (IAP): try several prompts on each "
    "question, and choose among their answers by attention saliency. To begin, run: iapctl submit "
    "--task demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (
    *(submit, status, runs, reporting, results, selection, scores, baseline, experiment, material),
    *(sql, plot, exchange, operation, worker, serve),
):
    app.add_typer(group.app)
_warn_of_repeats(app)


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
