"""A file in any format, into a table. Nothing here depends on what the columns mean."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from orchestrator.errors import IapError

from .delimited import read_delimited
from .options import FileFormat, FileOptions
from .records import read_json
from .table import BadRow, FileProblem, Table, check_size

EXTENSIONS: dict[str, FileFormat] = {
    **{name: name for name in get_args(FileFormat)},
    "txt": "tsv",
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
    "xlsm": "xlsx",
}


def format_of(path: Path, options: FileOptions) -> FileFormat:
    check_size(size=path.stat().st_size)
    if not path.is_file():
        raise FileProblem("it is not a file. Give the path of a single file.")
    if found := options.file_format or EXTENSIONS.get(path.suffix.lower().lstrip(".")):
        return found
    raise FileProblem(
        f"its extension is none of {', '.join(get_args(FileFormat))}. Unpack it or save it as "
        "one of those; if it is one already, give --file-format."
    )


def read_table(
    path: Path, file_format: FileFormat, options: FileOptions, keep_spaces: bool = False
) -> Table:
    """The header is the row that has the question column, which `options` may name."""
    if file_format == "xlsx":
        from .workbook import read_workbook

        return read_workbook(path, options)
    if file_format == "parquet":
        from .parquet import read_parquet

        return read_parquet(path)
    if file_format in ("json", "jsonl"):
        return read_json(path, options)
    return read_delimited(path, options, "," if file_format == "csv" else "\t", keep_spaces)


@contextmanager
def located(source: object, table: Table | None = None, bad_row_advice: str = "") -> Iterator[None]:
    """Turns a problem into an `IapError` that names the file, and the row of `table`."""
    try:
        yield
    except FileProblem as problem:
        place = f", {(table or Table()).place(problem.row)}" if problem.row else ""
        advice = bad_row_advice if isinstance(problem, BadRow) else ""
        raise IapError(f"{source}{place}: {problem}{advice}") from None
    except RecursionError:
        raise IapError(f"{source}: it is nested too deeply. Write a list of objects.") from None
    except OSError as error:
        raise IapError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
