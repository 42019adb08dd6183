"""A run's results, and the rows of a user's query, as pandas data frames."""

import json
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sqlalchemy import Connection

from orchestrator.errors import IapError, NotFound
from orchestrator.measures import FLOWS, MEASURES
from orchestrator.store import finished, readonly, result_columns, runs
from orchestrator.store.database import Database
from orchestrator.store.grades import grade_due
from orchestrator.store.measures import read_measures, shapes_of
from orchestrator.store.runs import Run
from orchestrator.wording import near_match

_KEYS = ("instance_id", "prompt_id", "sample", "job_id")  # never NULL
# NumPy's integers and booleans cannot be missing, and would turn into floats and objects.
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def results(database: Database, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each finished item, by question, then by sample, then by prompt."""
    with database.snapshot() as connection:
        name = runs.get_run(connection, name).name
    with suppress(IapError):  # A role may only read, and then gets the grades that are stored.
        grade_due(database, name)
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        types = result_columns.column_types(connection)
        measures = {
            f"measure_{one}" if one in types else one: one for one in _numbers(connection, run)
        }
        wanted = _chosen(columns, [*types, *measures])
        read = {one: types[one] for one in (*_KEYS, *wanted) if one in types}
        frame = result_columns.read_columns(connection, run, read).to_pandas(
            types_mapper=_NULLABLE.get, self_destruct=True
        )
        instances = finished.instance_names(connection, run)
        jobs = frame["job_id"].tolist()
        measures = {column: one for column, one in measures.items() if column in wanted}
        stored = read_measures(connection, run, jobs, ()) if measures else {}
    for column, measure in measures.items():
        found = (stored.get(job, {}).get(measure) for job in jobs)
        frame[column] = np.array([one.values.item() if one else np.nan for one in found], float)
    for column, kind in read.items():
        if kind in result_columns.JSON_TYPES:
            frame[column] = _parsed(frame[column])
    frame = frame.astype(dict.fromkeys(_KEYS[1:], np.int64))
    order = np.lexsort(
        (
            pd.Index(run.prompt_ids).get_indexer(frame["prompt_id"]),
            frame["sample"],
            pd.Index(instances).get_indexer(frame["instance_id"]),
        )
    )
    return frame[wanted].take(order).reset_index(drop=True)


def query(database: Database, sql: str) -> pd.DataFrame:
    """The rows of one query that only reads. A repeated column name gains `_2`."""
    with readonly.query(database, sql) as found:
        names, rows = found.columns, list(found.rows)
    columns: dict[str, pd.Series] = {}
    for place, name in enumerate(names):
        free, count = name, 1
        while free in columns or (count > 1 and free in names):
            count += 1
            free = f"{name}_{count}"
        columns[free] = _typed([row[place] for row in rows])
    return pd.DataFrame(columns)


def _numbers(connection: Connection, run: Run) -> list[str]:
    """The run's measures that are one number each. An imported run's need not be known here."""
    shapes = shapes_of(connection, run)
    return [
        name
        for name in sorted(run.measures.keys() - {FLOWS})
        if not shapes.get(name, MEASURES[name].shape if name in MEASURES else ())
    ]


def _chosen(columns: Sequence[str] | None, known: list[str]) -> list[str]:
    if columns is None:
        return known
    wanted = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    for name in wanted:
        if name not in known:
            raise NotFound(
                f"The results have no column {name!r}.{near_match(str(name), known)} Choose among "
                f"{', '.join(known)}."
            )
    return wanted


def _parsed(texts: pd.Series) -> pd.Series:
    """One document is much faster to parse than one for each row."""
    return pd.Series(json.loads(f"[{','.join(texts.fillna('null').tolist())}]"), dtype=object)


def _typed(values: list[Any]) -> pd.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {Decimal}:  # Postgres's numeric, which `avg` of integers gives
        return pd.Series([np.nan if one is None else float(one) for one in values])
    if kinds in ({int}, {bool}) and None in values:
        return pd.Series(values, dtype="Int64" if kinds == {int} else "boolean")
    return pd.Series([bytes(one) if isinstance(one, memoryview) else one for one in values])
