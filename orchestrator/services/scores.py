"""Adding a user's own scores to a run, listing them and deleting them. Higher values are better."""

from collections.abc import Mapping
from math import isnan

from orchestrator.candidates import Candidate
from orchestrator.errors import IapError, NotFound
from orchestrator.measures import MEASURES
from orchestrator.services.listing import KnownIds
from orchestrator.services.user_tables import (
    Columns,
    Source,
    instance_id,
    read_columns,
    whole_number,
)
from orchestrator.spec import is_score_name
from orchestrator.store import readonly, runs
from orchestrator.store import scores as store
from orchestrator.store.database import Database
from orchestrator.store.locks import lock_catalogue
from orchestrator.store.runs import Run
from orchestrator.store.scores import StoredScore as StoredScore
from orchestrator.tasks.files.table import Cells, FileProblem, quoted
from orchestrator.wording import counted, near_match

# The built-in scores, the other rows of a report's AUROCs, and the learned selectors' features.
RESERVED = (
    *("paper", "block-sums", "log-odds", "log-odds-sums", "score", "log-odds-score"),
    *("confidence", "length", "mean-logprob", "min-logprob", "i_qp", "i_qr", "i_pr"),
    *("flows", "bands", "fluency", "ending", "none"),
)
_REQUIRED, _OPTIONAL = ("instance_id", "prompt_id", "value"), ("sample",)


def add(
    database: Database,
    run: str,
    name: str,
    source: Source,
    *,
    replace: bool = False,
    encoding: str = "utf-8",
) -> StoredScore:
    """Store all of the values or none. `source` is a path, a data frame, or rows.

    A text is taken as a path, so a service must never pass one on from a request.
    """
    _check_before_reading(database, run, name, replace)
    table = read_columns(source, _REQUIRED, _OPTIONAL, what="The scores", encoding=encoding)
    return _store(database, run, name, table, replace)


def add_query(
    database: Database, run: str, name: str, sql: str, *, replace: bool = False
) -> StoredScore:
    """From the rows of a query, which can read anything and write nothing."""
    _check_before_reading(database, run, name, replace)
    with readonly.query(database, sql) as found:
        for column in (*_REQUIRED, *_OPTIONAL):
            if found.columns.count(column) > 1:
                raise IapError(f"The query gives two columns named {column}. Remove one.")
        rows = (dict(zip(found.columns, row, strict=True)) for row in found.rows)
        table = read_columns(rows, _REQUIRED, _OPTIONAL, what="The query's result")
    return _store(database, run, name, table, replace)


def list_scores(database: Database, run: str) -> list[StoredScore]:
    with database.snapshot() as connection:
        return store.list_scores(connection, runs.get_run(connection, run))


def delete(database: Database, run: str, name: str) -> None:
    with database.transaction() as connection:
        lock_catalogue(connection, "scoring")
        own = runs.get_run(connection, run).scores
        if name not in own:
            raise NotFound(
                f"Run {run!r} has no score named {name[:100]!r}.{near_match(name[:100], own)} "
                f"`iapctl scores list {run}` lists its scores."
            )
        store.delete(connection, own[name])


def check_score_name(name: str) -> None:
    if not is_score_name(name):
        raise IapError(
            f"{name[:120]!r} cannot name a score. Use up to 100 letters, digits and _ . + @ - and "
            "start with a letter or digit."
        )
    if name in RESERVED or name in MEASURES:
        raise IapError(f"{name!r} is the name of a built-in score or a measure. Choose another.")


def _check_before_reading(database: Database, run: str, name: str, replace: bool) -> None:
    check_score_name(name)
    with database.snapshot() as connection:
        _check_run(runs.get_run(connection, run), name, replace)


def _check_run(run: Run, name: str, replace: bool) -> None:
    if name in run.measures:
        raise IapError(f"Run {run.name!r} has a measure named {name!r}. Choose another name.")
    if name in run.scores and not replace:
        raise IapError(
            f"Run {run.name!r} already has a score named {name!r}. Choose another name, or give "
            "--replace to replace all of its values."
        )


def _store(
    database: Database, run_name: str, name: str, table: Columns, replace: bool
) -> StoredScore:
    with database.snapshot() as connection:
        run = runs.get_run(connection, run_name)
        positions = store.item_positions(connection, run)
    values = _by_position(table, run, positions)  # This takes a while, and needs no lock.
    with database.transaction() as connection:
        lock_catalogue(connection, "scoring")
        now = runs.get_run(connection, run_name)
        if now.id != run.id:
            raise IapError(f"Run {run_name!r} was replaced meanwhile. Add the score again.")
        _check_run(now, name, replace)
        if name in now.scores:
            store.delete(connection, now.scores[name])
        store.add_values(connection, store.create(connection, run, name), values)
        return next(one for one in store.list_scores(connection, run) if one.name == name)


def _by_position(
    table: Columns, run: Run, positions: Mapping[str, Mapping[Candidate, int]]
) -> dict[int, float]:
    with table.at():
        if not table.rows:
            raise FileProblem("it has no rows. Give a row for each job that has a value.")
        if run.samples > 1 and "sample" not in table.names:
            raise FileProblem(
                f"it has no column sample, and run {run.name} has {run.samples:,} samples of each "
                "prompt. Add that column, with numbers from 0."
            )
    known, values = KnownIds(positions), {}
    seen: dict[tuple[str, Candidate], int] = {}
    for (row, cells), value in zip(table.rows, table.numbers("value"), strict=True):
        with table.at(row):
            instance, candidate = job = _job(cells, run, known)
            if seen.setdefault(job, row) != row:
                raise FileProblem(
                    f"{_described(run, *job)} was already given in {table.table.place(seen[job])}. "
                    f"Give one row for each job of run {run.name}, and no rows of other runs."
                )
            if isnan(value):
                continue
            if candidate not in positions[instance]:
                raise FileProblem(
                    f"run {run.name} has no job for {_described(run, *job)}. Remove the row, or "
                    "leave its value empty."
                )
            values[positions[instance][candidate]] = value
    with table.at():
        if not values:
            raise FileProblem("every value is empty. Give a number for one or more jobs.")
    return values


def _job(cells: Cells, run: Run, known: KnownIds) -> tuple[str, Candidate]:
    if (instance := known.find(written := instance_id(cells))) is None:
        raise FileProblem(
            f"run {run.name} has no question {quoted(written)}.{known.advice(written)} "
            f"`iapctl show {run.name}` lists its ids."
        )
    if (prompt_id := whole_number(cells, "prompt_id")) not in run.prompt_ids:
        raise FileProblem(
            f"run {run.name} has no prompt {prompt_id}. Its prompts are "
            f"{','.join(map(str, run.prompt_ids))}."
        )
    if (sample := whole_number(cells, "sample") if "sample" in cells else 0) >= run.samples:
        raise FileProblem(
            f"run {run.name} has no sample {sample}. It has {counted(run.samples, 'sample')} of "
            "each prompt, numbered from 0."
        )
    return instance, Candidate(prompt_id, sample)


def _described(run: Run, instance: str, candidate: Candidate) -> str:
    sample = f", sample {candidate.sample}" if run.samples > 1 else ""
    return f"question {quoted(instance)} with prompt {candidate.prompt_id}{sample}"
