"""Corrected gold labels, from a newer version of a task or from a small file."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.answers import canonical
from orchestrator.errors import IapError
from orchestrator.prompts.texts import clean_text, read_small_file

from .files.options import MAX_ANSWER
from .files.table import column_key, quoted
from .instances import Instance

_ID_COLUMNS = ("id", "instanceid")
_LABEL_COLUMNS = ("gold", "answer", "label")


def counterparts(old: Sequence[Instance], newer: Sequence[Instance]) -> list[Instance | None]:
    """For each old instance, the newer one that asks the same, if its label is beyond doubt.

    Ids only settle repeats: where they are row numbers, one inserted row shifts them all.
    """
    by_question: dict[Instance, dict[str, Instance]] = {}
    for one in newer:
        by_question.setdefault(_asked(one), {})[one.id] = one

    def counterpart(one: Instance) -> Instance | None:
        same = by_question.get(_asked(one), {})
        if one.id in same:
            return same[one.id]
        labels = {(other.gold, other.also, other.match) for other in same.values()}
        return next(iter(same.values())) if len(labels) == 1 else None

    return [counterpart(one) for one in old]


def _asked(one: Instance) -> Instance:
    return Instance("", one.question, one.kind, one.choices)


def read_corrections(path: Path, encoding: str) -> dict[str, str]:
    """Labels as written, by instance id. An empty one takes the label away."""
    text = read_small_file(path, encoding)
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    try:
        table = list(csv.reader(io.StringIO(text), delimiter=delimiter, strict=True))
    except csv.Error as error:
        raise IapError(f"{path} is not valid CSV: {error}. Check its quotes.") from None
    rows = [(number, row) for number, row in enumerate(table, start=1) if "".join(row).strip()]
    header = [column_key(name) for name in rows[0][1]] if rows else []
    ids, labels = (
        [header.index(name) for name in names if name in header]
        for names in (_ID_COLUMNS, _LABEL_COLUMNS)
    )
    if not (ids and labels and rows[1:]):
        raise IapError(
            f"{path} holds no corrections. Give a CSV file with the header id,gold and a row for "
            "each label, such as chal-680,5."
        )
    corrections: dict[str, str] = {}
    for number, row in rows[1:]:
        place = f"{path}, row {number},"
        if len(row) != len(header):
            raise IapError(
                f"{place} has {len(row)} cells and the header {len(header)}. Put a label that "
                f"contains {delimiter!r} in quotes."
            )
        name, label = row[ids[0]].strip(), clean_text(row[labels[0]], place, MAX_ANSWER)
        if delimiter == ";" and re.search(r"[0-9],[0-9]", label):
            raise IapError(
                f"{place} has a comma in {quoted(label)}, which may be a decimal mark. Write the "
                "number with a decimal point and no separators."
            )
        if corrections.setdefault(name, label) != label:
            raise IapError(f"{place} gives {quoted(name)} a second label. Keep one of them.")
    return corrections


def corrected(one: Instance, corrections: Mapping[str, str]) -> Instance:
    """A correction takes the place of all the answers that were accepted."""
    if (label := corrections.get(one.id)) is None:
        return one
    gold = canonical(label, one.kind, one.choices) if label else None
    if label and gold is None:
        raise IapError(
            f"The correction {quoted(label)} for {quoted(one.id)} is not a valid {one.kind} "
            "answer to that question. Write a number with a decimal point, a choice's letter, or "
            "yes or no."
        )
    return replace(one, gold=gold, also=())
