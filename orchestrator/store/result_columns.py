"""A run's rows of the view `results`, as Arrow columns.

They travel by COPY, and Arrow parses them. The driver would make a Python object of every token
id, which takes several times the time and the memory.
"""

import tempfile
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sqlalchemy import Connection

from orchestrator.store.database import driver_cursor
from orchestrator.store.database import run as execute
from orchestrator.store.runs import Run

JSON_TYPES = ("jsonb", "text[]")  # Columns of these types come as JSON text.
_ARRAYS = {"integer[]": pa.int32(), "real[]": pa.float32()}
_SCALARS = {
    "boolean": pa.bool_(),
    **dict.fromkeys(("smallint", "integer", "bigint"), pa.int64()),
    **dict.fromkeys(("real", "double precision"), pa.float64()),
}
_BLOCK_BYTES = 2**24  # parsed at a time; a row must fit in one


def column_types(connection: Connection) -> dict[str, str]:
    """Each column's type as Postgres names it, in the view's order."""
    query = """
        SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
        WHERE attrelid = CAST('public.results' AS regclass) AND attnum > 0 ORDER BY attnum
    """
    return {row[0]: row[1] for row in execute(connection, query)}


def read_columns(connection: Connection, run: Run, types: Mapping[str, str]) -> Any:
    """An Arrow table of these columns of `column_types`, with its rows in no fixed order."""
    selected = ", ".join(f'{_sent(name, kind)} AS "{name}"' for name, kind in types.items())
    converting = csv.ConvertOptions(
        column_types={name: _SCALARS.get(kind, pa.string()) for name, kind in types.items()},
        true_values=["t"],
        false_values=["f"],
        # Postgres writes NULL as nothing, and an empty text as two quotes.
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    with driver_cursor(connection) as cursor, tempfile.TemporaryFile() as file:
        query = cursor.mogrify(f"SELECT {selected} FROM public.results WHERE run = %s", [run.name])
        cursor.copy_expert(f"COPY ({query.decode()}) TO STDOUT (FORMAT csv, HEADER)", file)
        file.seek(0)
        table = csv.read_csv(
            file,
            csv.ReadOptions(block_size=_BLOCK_BYTES),
            csv.ParseOptions(newlines_in_values=True),
            converting,
        )
    for place, (name, kind) in enumerate(types.items()):
        if kind in _ARRAYS:
            listed = pa.list_(_ARRAYS[kind])
            parts = [_as_lists(part, listed) for part in table[name].chunks]
            table = table.set_column(place, name, pa.chunked_array(parts, listed))
    return table


def _sent(name: str, kind: str) -> str:
    if kind in _ARRAYS:
        return f"""array_to_string("{name}", ' ', 'NaN')"""
    return f'to_json("{name}")' if kind == "text[]" else f'"{name}"'


def _as_lists(texts: Any, listed: Any) -> Any:
    is_empty = pc.equal(texts, "")
    lists = pc.split_pattern(pc.if_else(is_empty, None, texts), " ").cast(listed)
    return pc.if_else(is_empty, pa.scalar([], listed), lists) if is_empty.true_count else lists
