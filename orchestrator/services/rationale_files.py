"""Supplied rationales, from a file in any format that a task can have, or from Python's rows."""

import re

from orchestrator.services.user_tables import Source, instance_id, read_columns, whole_number
from orchestrator.spec import Supplied
from orchestrator.tasks.files import FileFormat
from orchestrator.tasks.files.table import Cells, FileProblem, cell_text

_REQUIRED = ("instance_id", "prompt_id", "text")


def read_rationales(source: Source, encoding: str = "utf-8") -> list[Supplied]:
    """`source` is a path, a data frame, or rows that are dictionaries or `Supplied`."""
    table = read_columns(
        source, _REQUIRED, ["sample"], what="The rationales", encoding=encoding, keep_spaces=True
    )
    found = []
    for row, cells in table.rows:
        with table.at(row):
            found.append(_row(cells, table.file_format))
    return found


def _row(cells: Cells, file_format: FileFormat | None) -> Supplied:
    cell = cells["text"]
    text = str(cell if isinstance(cell, str) else cell_text(cell))
    # A null is a generation that failed. Only a sheet cannot tell one from an empty text.
    if not (text or isinstance(cell, str) or file_format in ("csv", "tsv", "xlsx")):
        raise FileProblem("it has no text. Give all that the model wrote.")
    if file_format in ("csv", "tsv"):  # An editor may have changed the line ends in a text too.
        text = re.sub("\r\n?", "\n", text)
    return Supplied(
        instance_id=instance_id(cells),
        prompt_id=whole_number(cells, "prompt_id"),
        text=text,
        sample=whole_number(cells, "sample") if "sample" in cells else 0,
    )
