"""A run's flows: all of them as one labelled array, or a page of jobs at a time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from sqlalchemy import Connection

from orchestrator.errors import IapError, NotFound
from orchestrator.measures import FLOWS
from orchestrator.selection.scoring import FLOW_NAMES
from orchestrator.store import exports, finished, grids, runs
from orchestrator.store.arrays import Flows, read_flows
from orchestrator.store.database import Database
from orchestrator.store.finished import Finished
from orchestrator.store.grades import grade_due
from orchestrator.store.runs import Run

if TYPE_CHECKING:
    from xarray import DataArray

Level = Literal["job", "layer", "head"]
Flow = float | list[float] | list[list[float]] | None
MOST_NUMBERS = 500_000  # in one page
_DIMENSIONS = {"job": (), "layer": ("layer",), "head": ("layer", "head")}


@dataclass(frozen=True)
class JobFlows:
    """Each flow is one number, a list by layer, or a list by layer of lists by head.

    It is null for a job that gave no recognisable answer.
    """

    instance_id: str
    prompt_id: int
    sample: int
    job_id: int
    correct: bool | None
    i_qp: Flow
    i_qr: Flow
    i_pr: Flow


def labelled(
    database: Database, name: str, by: Level | None = None, log_odds: bool = False
) -> "DataArray":
    """By default, as fine as the run has them: by head, or by layer if its heads were pooled."""
    from xarray import DataArray

    _grade(database, name)
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        by, sizes = _layout(connection, run, by)
        if not grids.layer_count(connection, run):
            raise IapError(
                f"No job of run {name!r} has flows. They need a finished job with a recognised "
                f"answer. `iapctl status {name}` shows how far the run is."
            )
        instances = finished.instance_names(connection, run)
        items = finished.list_finished(connection, run)
        row_of = {instance: row for row, instance in enumerate(instances)}
        shape = len(instances), len(run.prompt_ids), run.samples
        cells = []
        for item in items:
            sample, prompt = divmod(item.position % len(run.candidates), len(run.prompt_ids))
            cells.append((row_of[item.instance_id] * shape[1] + prompt) * shape[2] + sample)
        values = np.full((prod(shape), *sizes.values(), 3), np.nan, dtype=np.float32)
        _fill(connection, values, cells, items, by, log_odds)
    job_ids, correct = np.full(shape, -1), np.full(shape, np.nan)
    job_ids.flat[cells] = [item.job_id for item in items]
    correct.flat[cells] = np.array([item.correct for item in items], dtype=float)
    jobs = ("instance", "prompt", "sample")
    axes: dict[str, Any] = {
        "instance": instances,
        "prompt": list(run.prompt_ids),
        "sample": np.arange(run.samples),
        **{axis: np.arange(size) for axis, size in sizes.items()},
        "flow": list(FLOW_NAMES),
    }
    return DataArray(
        values.reshape(*shape, *values.shape[1:]),
        dims=list(axes),
        coords=axes | {"job_id": (jobs, job_ids), "correct": (jobs, correct)},
        name="flows",
        attrs={
            "run": run.name,
            "model": run.model.name,
            "loss": "log-odds" if log_odds else "cross-entropy",
        },
    )


def page(
    database: Database,
    name: str,
    by: Level,
    log_odds: bool,
    instance: str | None,
    offset: int,
    limit: int,
) -> tuple[list[JobFlows], int, int]:
    """Some finished jobs, how many there are, and the limit that kept the page small enough."""
    _grade(database, name)
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        _, sizes = _layout(connection, run, by)
        limit = min(limit, max(1, MOST_NUMBERS // max(1, 3 * prod(sizes.values()))))
        total = finished.count_finished(connection, run, instance)
        if not total and instance not in (None, *finished.instance_names(connection, run)):
            raise NotFound(
                f"Run {name!r} has no instance {instance!r}. `iapctl show {name}` lists its "
                "instances."
            )
        items = finished.list_finished(connection, run, instance, offset, limit)
        values = np.full((len(items), *sizes.values(), 3), np.nan, dtype=np.float32)
        _fill(connection, values, range(len(items)), items, by, log_odds)
    found = []
    for item, flows in zip(items, values, strict=True):
        prompt_id, sample = run.candidates[item.position % len(run.candidates)]
        has_flows = flows.size and np.isfinite(flows).all()
        each = np.moveaxis(flows, -1, 0).tolist() if has_flows else [None] * 3
        found.append(
            JobFlows(item.instance_id, prompt_id, sample, item.job_id, item.correct, *each)
        )
    return found, total, limit


def _grade(database: Database, name: str) -> None:
    with database.snapshot() as connection:
        name = runs.get_run(connection, name).name
    with suppress(IapError):  # A role may only read, and then gets the grades that are stored.
        grade_due(database, name)


def _layout(connection: Connection, run: Run, by: Level | None) -> tuple[Level, dict[str, int]]:
    """The level to read, and the size of each dimension that it gives a job."""
    if by is not None and by not in _DIMENSIONS:
        raise IapError(f"Flows cannot be given by {by!r}. Choose among {', '.join(_DIMENSIONS)}.")
    if FLOWS not in run.measures:
        raise IapError(
            f"Run {run.name!r} was made without saliency. "
            f"`iapctl measure {run.name} --measures flows` adds it."
        )
    if by == "head":
        grids.require_heads(connection, run, "Ask for its flows by layer.")
    by = by or ("layer" if grids.heads_are_pooled(connection, run) else "head")
    sizes = {"layer": grids.layer_count(connection, run), "head": exports.heads_of(connection, run)}
    return by, {axis: sizes[axis] for axis in _DIMENSIONS[by]}


def _fill(
    connection: Connection,
    values: Flows,
    cells: Sequence[int],
    items: Sequence[Finished],
    by: Level,
    log_odds: bool,
) -> None:
    """Put each item's flows in its cell of `values`, if it has any."""
    wanted: dict[int, list[tuple[int, float]]] = {}  # Identical questions share their jobs.
    for cell, item in zip(cells, items, strict=True):
        if item.doubt is not None:
            wanted.setdefault(item.job_id, []).append((cell, 1.0 if log_odds else item.doubt))

    def take(job_id: int, flows: Flows) -> None:
        exact = flows.mean(axis=0, dtype=np.float64) if by == "job" else flows.astype(np.float64)
        for cell, factor in wanted[job_id]:
            values[cell] = exact * factor

    read_flows(connection, wanted, "head" if by == "head" else "layer", take)
