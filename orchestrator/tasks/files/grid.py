"""Rows of cells, from delimited text or a sheet, into a table: finds the header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from .names import header_score, no_question_column
from .options import FileOptions
from .table import Table, check_size, column_key, quoted

Line = tuple[int, Sequence[object]]  # a row's number from 1, and its cells

HEADER_WITHIN = 30  # rows that are not empty
_MMLU_COLUMNS = ("question", "A", "B", "C", "D", "answer")
_MMLU_FILE = re.compile(r"(.+)_(?:test|val|dev)")


def filled_lines(rows: Iterable[Sequence[object]]) -> Iterator[Line]:
    """The rows that hold something, without their trailing empty cells."""
    cells = 0
    for number, row in enumerate(rows, start=1):
        end = len(row)
        cells += end
        check_size(rows=number, cells=cells)
        while end and _is_blank(row[end - 1]):
            end -= 1
        if end:
            yield number, row[:end]


def layout_score(head: Sequence[Line], options: FileOptions) -> int:
    """How well the first rows are understood; 0 if not at all."""
    if options.no_header:
        return min((len(row) for _, row in head), default=0)
    return max(_header_scores(head, options), default=0) or int(_is_mmlu(head))


def grid_table(lines: Iterator[Line], file_stem: str, options: FileOptions, ragged: bool) -> Table:
    """Cells to the right of the header are ignored if `ragged`, and otherwise refused."""
    head = list(islice(lines, HEADER_WITHIN))
    table = Table(skips_bad_rows=options.skip_bad_rows)
    if not head:
        return table
    header, start = _header(head, options, table.notes)
    keys = [column_key(name) or f"column{at}" for at, name in enumerate(header, start=1)]
    for at, (key, name) in enumerate(zip(keys, header, strict=True), start=1):
        if key in table.names:
            table.repeated.add(key)
        table.names[key] = name.strip() or f"column {at}"
    for number, row in chain(head[start:], lines):
        if len(row) > len(keys) and not ragged:
            table.add_broken(
                number,
                f"it has {len(row)} cells under {len(keys)} column names; the last is "
                f"{quoted(str(row[-1]))}. Put quotes around text that contains the delimiter, "
                "name every column, or give --delimiter.",
            )
        elif start and row[0] == header[0] and _names(row) == header:
            table.notes.append(f"Row {number} repeats the header and was skipped.")
        else:
            table.rows.append((number, dict(zip(keys, row, strict=False))))
    if header == list(_MMLU_COLUMNS) and not start and (found := _MMLU_FILE.fullmatch(file_stem)):
        table.names["subject"] = "the file's name"
        for _, cells in table.rows:
            cells["subject"] = found[1]
    return table


def _header(head: Sequence[Line], options: FileOptions, notes: list[str]) -> tuple[list[str], int]:
    """The columns' names, and the index in `head` of the first question."""
    if options.no_header:
        return [str(at + 1) for at in range(max(len(row) for _, row in head))], 0
    scores = _header_scores(head, options)
    if max(scores) > _is_mmlu(head):  # one of MMLU's choices may read "goal" or "input"
        at = scores.index(max(scores))
        if at:
            notes.append(f"The header is row {head[at][0]}; what is above it was skipped.")
        return _names(head[at][1]), at + 1
    if _is_mmlu(head):
        notes.append(
            "No header was found, so the columns are read as in MMLU: a question, four choices "
            "and an answer letter."
        )
        return list(_MMLU_COLUMNS), 0
    widest = max((row for _, row in head), key=len)
    more = " If there is no header, add --no-header and give columns by number, from 1."
    if "\0" in str(widest[0]):
        more = " The NUL characters suggest UTF-16: try --encoding utf-16-le."
    elif str(widest[0]).startswith('{"'):
        more = " The text looks like JSON: try --file-format jsonl."
    raise no_question_column(_names(widest), options, more)


def _header_scores(head: Sequence[Line], options: FileOptions) -> list[int]:
    return [header_score(_names(row), options) for _, row in head]


def _is_mmlu(head: Sequence[Line]) -> bool:
    return bool(head) and all(len(row) == 6 and row[5] in tuple("ABCD") for _, row in head)


def _names(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
