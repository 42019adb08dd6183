"""The options that name scores and measures."""

from typing import Annotated

import typer

ScoreOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Add IAP-ss and IAP-mv with this score: block-sums, log-odds, log-odds-sums, a "
        "measure that is one number, or one of your own. May be repeated.",
    ),
]
LearnFromOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Give the learned strategies this measure or score, or none; repeat it for more. "
        "Default: hidden-states, if the run has it.",
    ),
]


def split_names(values: list[str] | None) -> list[str] | None:
    """From a repeated option whose values may hold commas. The name `none` gives an empty list."""
    names = (part.strip() for each in values or () for part in each.split(","))
    return [name for name in dict.fromkeys(names) if name not in ("", "none")] if values else None
