"""XLSX."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl

from .grid import HEADER_WITHIN, filled_lines, grid_table, layout_score
from .options import FileOptions
from .table import FileProblem, Number, Table, Unusable, check_size, quoted

# openpyxl has no exception of its own for a damaged part; XML errors are SyntaxErrors.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
_UNCALCULATED = Unusable(
    "a formula has no stored result. Open the file in a spreadsheet program and save it again."
)
_MOST_COLUMNS = 16_384  # of a spreadsheet
_MANY_TAGS = 500_000
_ROW_OR_TEXT = re.compile(rb"<(?:\w+:)?(?:row|si|xf)[\s/>]")  # or a cell's style
_UNREAD_PART = re.compile("calcChain|pivotCache|drawings/|media/|externalLinks/|comments")
_TOO_MANY_CELLS = (
    f"it is over the limit of {_MOST_COLUMNS:,} cells in a row, or is padded with a huge number "
    "of empty cells. Copy the questions into a new workbook, or save them as CSV."
)


def read_workbook(path: Path, options: FileOptions) -> Table:
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            _check_archive(zipfile.ZipFile(file))
            with closing(_open(file, results=True)) as book:
                sheet = _choose_sheet(book.worksheets, options)
                lines = filled_lines(_rows(sheet, file))
                table = grid_table(lines, path.stem, options, ragged=True)
        except _DAMAGE as error:
            raise FileProblem(
                f"it is not a readable XLSX workbook ({error}). Save it again as .xlsx, without "
                "a password, or give its real format with --file-format."
            ) from None
    table.sheet = sheet.title
    return table


def _check_archive(archive: zipfile.ZipFile) -> None:
    """openpyxl builds a whole row before it can be counted, so count the XML tags first."""
    check_size(size=sum(part.file_size for part in archive.infolist()))
    for part in archive.infolist():
        if part.file_size < _MANY_TAGS or _UNREAD_PART.search(part.filename):
            continue
        tags = in_one_row = 0
        with archive.open(part) as stream:
            while chunk := stream.read(1 << 16):
                found = chunk.count(b"<")
                tags += found
                in_one_row = found + (0 if _ROW_OR_TEXT.search(chunk) else in_one_row)
                # Cells that differ take about a byte for each tag, even when they are packed.
                if in_one_row > _MANY_TAGS or tags > max(_MANY_TAGS, 20 * part.compress_size):
                    raise FileProblem(_TOO_MANY_CELLS)


def _open(file: BinaryIO, results: bool) -> Any:
    book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs write a wrong size, which would drop rows
    return book


def _choose_sheet(sheets: list[Any], options: FileOptions) -> Any:
    def has_questions(sheet: Any) -> bool:
        head = list(islice(filled_lines(sheet.values), HEADER_WITHIN))
        return layout_score(head, options) > 0

    if options.sheet is not None:
        found = [one for one in sheets if one.title.casefold() == options.sheet.casefold()]
        problem = f"it has no sheet {quoted(options.sheet)}"
    else:
        visible = [one for one in sheets if one.sheet_state == "visible"] or sheets
        found = sheets = [one for one in visible if has_questions(one)] or visible[:1]
        problem = "several sheets hold questions"
    if len(found) != 1:
        titles = ", ".join(quoted(one.title) for one in sheets)
        raise FileProblem(f"{problem}. Give --sheet one of {titles}.")
    return found[0]


def _rows(sheet: Any, file: BinaryIO) -> Iterator[list[object]]:
    # A formula that was never calculated reads as an empty cell. Only a second reading, of the
    # formulas, tells them apart, so it advances no further than the last such cell.
    def formula_rows() -> Iterator[tuple[int, Any]]:
        with closing(_open(file, results=False)) as book:
            yield from enumerate(book[sheet.title].rows)

    formulas = formula_rows()
    size = 0  # a workbook stores a repeated text once
    for index, row in enumerate(sheet.rows):
        if len(row) > _MOST_COLUMNS:
            raise FileProblem(_TOO_MANY_CELLS)
        values = [_value(cell) for cell in row]
        size += sum(len(value) for value in values if isinstance(value, str))
        check_size(size=size)
        if None in values and (doubtful := [cell for cell in row if _is_written_empty(cell)]):
            written = next(cells for at, cells in formulas if at == index)
            for cell in doubtful:
                if written[cell.column - 1].data_type == "f":
                    values[cell.column - 1] = _UNCALCULATED
        yield values


def _is_written_empty(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "column")


def _value(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e":
        return Unusable(f"cell {cell.coordinate} holds the error {value}. Correct it.")
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, date | time | timedelta):
        return Unusable(
            f"cell {cell.coordinate} is a date or time ({value}), which is what spreadsheets make "
            "of 3/4 or 1-2. Format the column as text and type the value again.",
            str(value).removesuffix(" 00:00:00"),
        )
    if value is None or isinstance(value, bool):
        return value
    if cell.number_format.rstrip("_) ").endswith("%") and "\\%" not in cell.number_format:
        return Number(f"{value * 100:.15g}%")
    # Spreadsheets keep 15 digits: the rest of 0.1 + 0.2 is noise.
    return value if isinstance(value, int) else float(f"{value:.15g}")
