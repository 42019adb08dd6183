"""What every format is read into: named columns, and numbered rows of cells."""

from bisect import bisect_left
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from math import isfinite, isnan
from pathlib import Path
from typing import NoReturn

from .options import MAX_BYTES, MAX_CELLS, MAX_ROWS


class FileProblem(Exception):
    """What is wrong and what to do. `read_task_file` adds the names of the file and the row."""

    def __init__(self, message: str, row: int | None = None) -> None:
        super().__init__(message)
        self.row = row


class BadRow(FileProblem):
    """A fault of one row, without which the rest of the file can be read."""


class Number(str):
    """The text of a value that the file stores as a number, so no decimal mark is in doubt."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Unusable:
    """A cell that is a problem only if its column is used."""

    reason: str
    shown: str | None = None  # what to keep of it as metadata


Cells = dict[str, object]  # by column key
BROKEN = " "  # the only key of a row that could not be divided into cells; no column has it


@dataclass(frozen=True, slots=True)
class Part:
    """One of several files in a table. `offset` has been added to the numbers of its rows."""

    name: str
    split: str
    offset: int


@dataclass(slots=True)
class Table:
    """`names` maps each column's key to its name as written; `repeated` keys occur twice."""

    names: dict[str, str] = field(default_factory=dict)
    rows: list[tuple[int, Cells]] = field(default_factory=list)
    repeated: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    delimiter: str | None = None
    sheet: str | None = None
    row_word: str = "row"
    parts: list[Part] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skips_bad_rows: bool = False
    left_out: list[tuple[int, str]] = field(default_factory=list)  # rows, with the reasons

    def part_of(self, row: int) -> Part:
        return self.parts[bisect_left(self.parts, row, key=lambda part: part.offset) - 1]

    def place(self, row: int) -> str:
        """Where a user finds a row, such as `line 7`."""
        if not self.parts:
            return f"{self.row_word} {row}"
        part = self.part_of(row)
        return f"{self.row_word} {row - part.offset} of {part.name}"

    def reject(self, row: int, reason: str) -> None:
        """Stop at a bad row, or else record that it is left out."""
        if not self.skips_bad_rows:
            raise BadRow(reason, row) from None
        self.left_out.append((row, reason))

    def add_broken(self, row: int, reason: str) -> None:
        """A skipped row keeps its place, so that mending it does not renumber the others."""
        if not self.skips_bad_rows:
            raise BadRow(reason, row) from None
        self.rows.append((row, {BROKEN: Unusable(reason)}))


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold())) or name.strip()


def quoted(text: str) -> str:
    """A short, printable form of a user's text."""
    return repr(str(text) if len(text) <= 60 else f"{text[:57]}...")


def cell_text(cell: object) -> str:
    """One value as trimmed text with Unix line ends; empty for a missing one."""
    if isinstance(cell, str):
        if isinstance(cell, Number):
            return cell
        return (cell.replace("\r\n", "\n").replace("\r", "\n") if "\r" in cell else cell).strip()
    if cell is None or (isinstance(cell, float) and isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return str(cell)
    if isinstance(cell, float) and isfinite(cell):
        return Number(format(Decimal(repr(cell)).normalize(), "f"))
    if isinstance(cell, int | Decimal):
        return Number(cell)
    if isinstance(cell, Unusable):
        raise FileProblem(cell.reason)
    if isinstance(cell, dict):
        raise FileProblem(
            f"an object with the fields {', '.join(map(quoted, list(map(str, cell))[:12]))} was "
            "found where a text was expected. Name the field that you want as COLUMN.FIELD."
        )
    raise FileProblem(
        f"{quoted(str(cell))} is a {type(cell).__name__}, where one text or number was expected. "
        "Make it text, or name another column."
    )


def decoded(path: Path, encoding: str) -> str:
    try:
        return path.read_bytes().decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise FileProblem(
            f"--encoding {quoted(encoding)} is not a text encoding. Try utf-8, utf-16 or cp1252."
        ) from None
    except UnicodeError as error:
        raise FileProblem(
            f"it is not {encoding} text ({error}). Save it as UTF-8, or give --encoding: Excel "
            "writes cp1252 for CSV in Western Europe and the Americas, and utf-16 for Unicode Text."
        ) from None


def check_size(size: int = 0, rows: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES:
        _too_large(f"{MAX_BYTES // 10**6} MB, on disk or unpacked")
    if rows > MAX_ROWS:
        _too_large(f"{MAX_ROWS:,} rows")
    if cells > MAX_CELLS:
        _too_large(f"{MAX_CELLS:,} cells")


def _too_large(limit: str) -> NoReturn:
    raise FileProblem(
        f"it is over the limit of {limit}. Drop unused columns, or split the rows among several "
        "files."
    )
