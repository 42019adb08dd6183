"""A user's table, from a file, a data frame or rows, as named columns."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, is_dataclass
from decimal import Decimal
from math import isinf, nan
from os import PathLike
from pathlib import Path
from typing import Any

from orchestrator.tasks.files import FileFormat, FileOptions, formats
from orchestrator.tasks.files.names import NoHeader
from orchestrator.tasks.files.records import record_table
from orchestrator.tasks.files.table import (
    Cells,
    FileProblem,
    Number,
    Table,
    cell_text,
    check_size,
    column_key,
    quoted,
)

# A path, a data frame, or rows that are dictionaries or dataclasses.
Source = str | PathLike[str] | Iterable[Any]

_NUMBER = re.compile(r"[+-]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = ("", "nan", "-nan", "na", "<na>")  # as Python, C, R and pandas write it
_INFINITE = ("inf", "infinity")


@dataclass(frozen=True)
class Columns:
    """Every row has a cell for each of `names`. `cell_text` turns a cell into text."""

    names: list[str]
    rows: list[tuple[int, Cells]]  # each with the number by which a user finds it
    source: object
    file_format: FileFormat | None
    table: Table

    @contextmanager
    def at(self, row: int | None = None) -> Iterator[None]:
        """Turns a `FileProblem` into an `IapError` that names the source and this row."""
        with formats.located(self.source, self.table):
            try:
                yield
            except FileProblem as problem:
                raise FileProblem(str(problem), problem.row or row) from None

    def numbers(self, name: str) -> list[float]:
        """A column of finite numbers, with NaN for an empty cell. Decimal commas are read too."""
        found, marked = [], []
        for row, cells in self.rows:
            with self.at(row):
                found.append(_number(cell := cells[name], name))
            if isinstance(cell, str) and not isinstance(cell, Number) and set(cell) & {".", ","}:
                marked.append((row, cell.strip().replace("\N{MINUS SIGN}", "-")))
        with self.at():
            _check_decimal_mark(marked, name, self.table.delimiter)
        return found


def read_columns(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    others: bool = False,
    what: str = "The table",
    encoding: str = "utf-8",
    keep_spaces: bool = False,
    file_format: FileFormat | None = None,
) -> Columns:
    """The columns that are asked for, whatever the case, spaces and punctuation of their names.

    With `others`, the remaining columns come too, under the names that the table gives them.
    A file's header is the row that has the first required name. `what` stands for a source that
    is no file, in messages.
    """
    wanted = {column_key(name): name for name in (*required, *optional)}
    kept = None if others else wanted
    advice = f"Give the column{'s' * (len(required) > 1)} {_and(required)}"
    advice += f", and optionally {_and(optional)}." if optional else "."
    named = source if isinstance(source, str | PathLike) else what
    with formats.located(named):
        if isinstance(source, str | PathLike):
            options = FileOptions(file_format, encoding, question_column=required[0])
            file_format = formats.format_of(Path(source), options)
            try:
                table = _of_file(Path(source), file_format, options, kept, keep_spaces)
            except NoHeader:
                raise FileProblem(f"it has no column {required[0]}. {advice}") from None
        else:
            table = _of_memory(source, kept)
        names = {key: name for key, name in wanted.items() if key in table.names}
        names |= {key: name for key, name in table.names.items() if others and key not in names}
        for key in table.repeated & names.keys():
            raise FileProblem(f"it has two columns named {names[key]}. Remove one.")
        for name in required:
            if table.names and name not in names.values():
                raise FileProblem(f"it has no column {name}. {advice}")
    rows = [(row, {name: one.get(key) for key, name in names.items()}) for row, one in table.rows]
    return Columns(list(names.values()), rows, named, file_format, table)


def instance_id(cells: Cells) -> str:
    if not (written := str(cell_text(cells["instance_id"]))):
        raise FileProblem("its instance_id is empty. Give the question's id.")
    return written


def whole_number(cells: Cells, name: str) -> int:
    """From 0 up. A column that once had an empty cell is often saved as 1.0, or as 1,0."""
    written = cell_text(cells[name])
    with suppress(ValueError):
        number = float(re.sub(r",0{1,2}\Z", "", written))
        if number.is_integer() and 0 <= number < 2**31:
            return int(number)
    raise FileProblem(f"its {name} is {quoted(written)}. Give a whole number, such as 1.")


def _and(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _of_file(
    path: Path,
    file_format: FileFormat,
    options: FileOptions,
    kept: Collection[str] | None,
    keep_spaces: bool,
) -> Table:
    if file_format == "parquet" and kept is not None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        # An export's flows would take it past the limit on cells, so they are never read. The
        # usual reader says what is wrong with a file that fails here.
        with suppress(pa.ArrowException, OSError, ValueError), pq.ParquetFile(path) as file:
            check_size(rows=file.metadata.num_rows)
            if names := [name for name in file.schema_arrow.names if column_key(name) in kept]:
                return _of_memory(file.read(names).to_pylist(), kept)
    return formats.read_table(path, file_format, options, keep_spaces)


def _of_memory(source: Any, kept: Collection[str] | None) -> Table:
    rows = _frame_rows(source, kept) if hasattr(source, "reset_index") else source
    return record_table(((n, _record(n, one, kept)) for n, one in enumerate(rows, start=1)), "row")


def _frame_rows(frame: Any, kept: Collection[str] | None) -> Iterator[dict[str, object]]:
    """A named index counts as columns, as after `groupby`."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = list(map(str, frame.columns))
    for name in names:
        if names.count(name) > 1 and (kept is None or column_key(name) in kept):
            raise FileProblem(f"it has two columns named {name}. Remove one.")
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None):
        yield dict(zip(names, row, strict=True))


def _record(row: int, given: Any, kept: Collection[str] | None) -> dict[str, object]:
    """With Python's own types. A column that is not kept has only its name."""
    if is_dataclass(given) and not isinstance(given, type):
        given = asdict(given)
    if not isinstance(given, Mapping):
        raise FileProblem("it is not a dictionary of columns. Give one for each row.", row)
    cells: dict[str, object] = {}
    for name, cell in given.items():
        unwanted = kept is not None and column_key(str(name)) not in kept
        cells[str(name)] = None if unwanted else cell.tolist() if hasattr(cell, "tolist") else cell
    return cells


def _number(cell: object, name: str) -> float:
    written = str(cell) if isinstance(cell, float | Decimal) else cell_text(cell)
    plain = written.replace("\N{MINUS SIGN}", "-").lower()
    if plain in _MISSING:
        return nan
    if not (_NUMBER.fullmatch(plain) or plain.lstrip("+-") in _INFINITE):
        raise FileProblem(
            f"its {name} is {quoted(written)}. Give a plain number, such as -1234.5, or leave "
            "the cell empty."
        )
    if isinf(number := float(plain.replace(",", "."))):
        raise FileProblem(
            f"its {name} is {quoted(written)}, which is infinite. Give a finite number, or leave "
            "the cell empty."
        )
    return number


def _check_decimal_mark(marked: list[tuple[int, str]], name: str, delimiter: str | None) -> None:
    """`marked` are the rows whose number has a point or a comma, with its text."""
    if not marked:
        return
    first_row, first = marked[0]
    for row, text in marked:
        if ("," in text) != ("," in first):
            raise FileProblem(
                f"its {name} {quoted(text)} has another decimal mark than the earlier "
                f"{quoted(first)}. Write all of them one way, without thousands separators.",
                row,
            )
    # Spreadsheets write semicolons where the comma is the decimal mark, and points group digits.
    in_doubt = "," in first or delimiter == ";"
    if in_doubt and all(_MAYBE_THOUSANDS.fullmatch(text) for _, text in marked):
        raise FileProblem(
            f"its {name} {quoted(first)} could be {first.replace(',', '.')} or "
            f"{re.sub('[.,]', '', first)}. Save the numbers without thousands separators, and "
            "with four or more decimal places if they have any.",
            first_row,
        )
