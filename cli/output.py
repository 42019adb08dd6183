"""Data on standard output, as a table, JSON or CSV."""

import csv
import json
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

import typer

from orchestrator.escaping import as_text, inert
from orchestrator.reporting.json_values import as_json, json_value

_JSON = json.JSONEncoder(ensure_ascii=False)


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


FormatOption = Annotated[Format, typer.Option("--format", help="The output format.")]


def print_json(value: object) -> None:
    print(as_json(value), flush=True)


def print_records(kind: type, records: Iterable[Any], style: Format) -> None:
    """Dataclasses of one kind, a column for each field."""
    columns = [field.name for field in fields(kind)]
    print_rows(columns, ([getattr(record, name) for name in columns] for record in records), style)


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], style: Format) -> None:
    """Rows are printed as they come."""
    if style is Format.csv:
        _print_csv(columns, rows)
    elif style is Format.json:
        keys, opening = _distinct(columns), "["
        for row in rows:
            record = json.dumps(dict(zip(keys, map(json_value, row), strict=True)))
            sys.stdout.write(f"{opening}\n{record}")
            opening = ","
        print("[]" if opening == "[" else "\n]")
    else:
        print_table(columns, rows)
    sys.stdout.flush()  # A closed pipe is met here, and not while Python exits.


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Fitted to a terminal. Nothing is wrapped to fit a file or a pipe."""
    from cli.table import lay_out

    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    cells = ([_table_cell(value) for value in row] for row in rows)
    for line in lay_out([_table_cell(name) for name in columns], cells, room):
        sys.stdout.write(f"{line}\n")


def _print_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    shown = inert if sys.stdout.isatty() else str

    def cell(value: Any) -> object:
        if value is None or type(value) in (int, float, Decimal):
            return value
        text = shown(_text(value))
        return as_text(text)

    # With its usual line ending, the writer also quotes a cell that holds a lone carriage return.
    writer = csv.writer(_UnixLines())
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


class _UnixLines:
    def write(self, row: str) -> None:
        sys.stdout.write(row.removesuffix("\r\n") + "\n")


def _text(value: Any) -> str:
    plain = json_value(value)
    if plain is None:
        return ""
    return str(plain) if type(plain) is int or isinstance(plain, str) else _JSON.encode(plain)


def _table_cell(value: Any) -> str:
    plain = json_value(value)
    if isinstance(plain, float):
        return f"{plain:.1f}" if 1000 <= abs(plain) < 1e15 else f"{plain:.4g}"
    return inert(_text(plain)).expandtabs(4)


def _distinct(columns: Sequence[str]) -> list[str]:
    """A JSON object would keep only the last of two columns with one name."""
    keys: list[str] = []
    for name in columns:
        key, number = name, 1
        while key in keys or (key != name and key in columns):
            number += 1
            key = f"{name}_{number}"
        keys.append(key)
    return keys


def print_counts(counts: list[dict[str, Any]], style: Format) -> None:
    """Rows with the same keys. In JSON, one is an object and several are a list."""
    if style is Format.json:
        print_json(counts[0] if len(counts) == 1 else counts)
    else:
        print_rows(list(counts[0]), [list(each.values()) for each in counts], style)
