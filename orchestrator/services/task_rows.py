"""Reading a task from rows in memory, by the same rules as from a file."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from orchestrator.errors import IapError
from orchestrator.prompts.texts import UNSTORABLE
from orchestrator.store.database import storable
from orchestrator.tasks.files import FileOptions, TaskFile
from orchestrator.tasks.files.formats import located
from orchestrator.tasks.files.nesting import spread
from orchestrator.tasks.files.reading import SKIP_ADVICE, task_of
from orchestrator.tasks.files.records import record_table
from orchestrator.tasks.files.table import Number

_ONLY_FOR_FILES = ("file_format", "encoding", "delimiter", "no_quoting", "no_header", "sheet")
_SOURCE = "The table"


def read_rows(source: Iterable[Any], options: FileOptions, task: str) -> TaskFile:
    """`source` is a pandas data frame, or rows that are dictionaries. No file is opened."""
    for name in _ONLY_FOR_FILES:
        if getattr(options, name) != getattr(FileOptions(), name):
            raise IapError(f"The option {name} is for a file, and these are rows. Leave it out.")
    for name in (one.name for one in fields(FileOptions)):
        given = getattr(options, name)
        if UNSTORABLE.search("".join(given) if isinstance(given, tuple) else str(given)):
            raise IapError(f"The option {name} has a character that is not valid text. Remove it.")
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise IapError(
            "Give the questions as a path, a data frame, or a list with a dictionary for each row."
        )
    pandas = sys.modules.get("pandas")  # Nobody has a data frame without having imported it.
    records = _records(source) if pandas and isinstance(source, pandas.DataFrame) else source
    with located(_SOURCE, None, SKIP_ADVICE):
        numbered = list(enumerate(map(_plain, records), start=1))
        table = record_table(spread(numbered, options), "row", options.skip_bad_rows)
    with located(_SOURCE, table, SKIP_ADVICE):
        return task_of(table, "json", options, task)


def _records(frame: Any) -> list[dict[str, object]]:
    """An index that has a name, such as id, counts as a column."""
    if named := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(named)
    if len(repeated := frame.columns[frame.columns.duplicated()]):
        raise IapError(f"The data frame has two columns named {repeated[0]!r}. Remove one.")
    columns = (
        [None if missing else cell for cell, missing in zip(one.array, one.isna(), strict=True)]
        for _, one in frame.items()
    )
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain(value: Any) -> object:
    """NumPy's values become Python's, as a file's reader would have given them."""
    if isinstance(value, Mapping):
        return {storable(str(name)): _plain(cell) for name, cell in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(cell) for cell in value]
    if isinstance(value, np.float32) and np.isfinite(value):  # Widened, 0.1 reads 0.10000000149.
        return Number(np.format_float_positional(value, trim="-"))
    return value.item() if isinstance(value, np.generic) else value
