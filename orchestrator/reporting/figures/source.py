"""What a run's figures are made from. Each part is read once, when a figure first needs it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from orchestrator.errors import IapError
from orchestrator.reporting import reports
from orchestrator.reporting.figures.means import GroupMeans
from orchestrator.selection.grid import Bools, Ints
from orchestrator.store import baselines, runs
from orchestrator.store.arrays import Flows, read_flows
from orchestrator.store.database import Database
from orchestrator.store.grids import GradedGrid, load_grid

Level = Literal["job", "layer", "head"]
RIGHT, WRONG, ALL = range(3)  # the groups of jobs
# Tuned strategies hold every head's flows in memory. Past this, they are drawn only on request.
TUNING_BYTES = 2**28
_BYTES_AT_ONCE = 2**23  # of flows


class Source:
    """`tuned` says whether to fit the tuned and learned strategies; None leaves it to the run's
    size. `jobs` are the token map's, in place of a right and a wrong one. `rivals` name the
    baselines to show, in place of those that suit the run. `scores` are as for a report."""

    def __init__(
        self,
        database: Database,
        name: str,
        *,
        calibration: str | None = None,
        tuned: bool | None = None,
        jobs: Sequence[int] = (),
        rivals: Sequence[str] | None = None,
        scores: Sequence[str] = (),
    ) -> None:
        self.database, self.calibration, self.jobs = database, calibration, jobs
        self._tuned, self._rivals, self.scores = tuned, rivals, tuple(scores)
        self._means: dict[Level, dict[bool, GroupMeans]] = {}
        with database.snapshot() as connection:
            self.run = runs.get_run(connection, name)
            self.baseline = baselines.baseline_of(connection, self.run)

    @cached_property
    def stored(self) -> GradedGrid:
        """Every question that has a result."""
        with self.database.snapshot() as connection:
            return load_grid(connection, self.run, partial=True)

    @cached_property
    def complete(self) -> Bools:
        """[N]: the questions that count. In the others, quick jobs would be overrepresented."""
        with self.database.snapshot() as connection:
            reports.require_every_prompt(connection, self.run, "drawn this way")
        complete: Bools = np.asarray(self.stored.finished.all(axis=1))
        if not complete.any():
            raise IapError(
                f"Run {self.run.name!r} has no complete question yet. "
                f"`iapctl status {self.run.name}` shows how far it is."
            )
        return complete

    @cached_property
    def groups(self) -> Bools:
        """[N, 3, P]: the jobs with flows that are RIGHT, that are WRONG, and ALL of them."""
        stored = self.stored
        usable = self.complete[:, None] & np.isfinite(stored.grid.flows).all(axis=2)
        if not usable.any() and stored.grid.answered[self.complete].any():
            raise IapError(
                f"Run {self.run.name!r} was made without saliency. "
                f"`iapctl measure {self.run.name} --measures flows` adds it."
            )
        if not usable.any():
            raise IapError(
                f"No job of run {self.run.name!r} has flows, which need a recognised answer. "
                f"`iapctl show {self.run.name} --unparsed` shows what the model wrote."
            )
        graded = usable & stored.labelled[:, None]
        return np.stack([graded & stored.correct, graded & ~stored.correct, usable], axis=1)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The model's layers and heads; zeros if no job has flows."""
        shapes: list[tuple[int, ...]] = [(0, 0)]
        one = self.stored.job_ids[np.isfinite(self.stored.grid.flows).all(axis=2)][:1]
        with self.database.snapshot() as connection:
            read_flows(connection, one.tolist(), "head", lambda _, got: shapes.append(got.shape))
        return shapes[-1][0], shapes[-1][1]

    @cached_property
    def tuned(self) -> bool:
        if self._tuned is not None:
            return self._tuned
        return self.stored.job_ids.size * self.shape[0] * self.shape[1] * 12 <= TUNING_BYTES

    @cached_property
    def report(self) -> reports.Report:
        return reports.report(
            self.database,
            self.run.name,
            self.calibration,
            self.tuned,
            self._rivals,
            None,
            self.scores,
        )

    def means(self, level: Level, log_odds: bool) -> GroupMeans:
        """Of the flows [3], [L, 3] or [L, H, 3], flattened. One pass gives both kinds."""
        if level not in self._means:
            self._means[level] = self._sum(level)
        return self._means[level][log_odds]

    def _sum(self, level: Level) -> dict[bool, GroupMeans]:
        grid, groups = self.stored.grid, self.groups
        layers, heads = self.shape
        size = 3 * {"job": 1, "layer": layers, "head": layers * heads}[level]
        doubt = np.nan_to_num(grid.doubt())
        means = {log_odds: GroupMeans(3, size) for log_odds in (False, True)}
        # Identical questions are one question, so they must be added together.
        order = np.argsort(grid.questions, kind="stable")
        starts = np.unique(grid.questions[order], return_index=True)[1]
        step = max(1, _BYTES_AT_ONCE // (4 * size * len(grid.candidates)))
        for first, rows in enumerate(np.split(order, starts[step::step])):
            own = starts[first * step : (first + 1) * step] - starts[first * step]
            flows, members = self._log_odds_flows(rows, level, size), groups[rows]
            counts = np.add.reduceat(members.sum(axis=2), own)
            for log_odds, weights in ((True, members * 1.0), (False, members * doubt[rows, None])):
                means[log_odds].add(np.add.reduceat(weights @ flows, own), counts)
        return means

    def _log_odds_flows(self, rows: Ints, level: Level, size: int) -> np.ndarray:
        """[rows, P, size], and 0 for a job that has none."""
        job_ids, cell = np.unique(self.stored.job_ids[rows], return_inverse=True)
        place = {job_id: index for index, job_id in enumerate(job_ids.tolist())}
        found = np.zeros((len(job_ids), size))

        def take(job_id: int, flows: Flows) -> None:
            # A mean of layers' means, rather than the paper's flow over a doubt that may be 0.
            found[place[job_id]] = flows.mean(0, np.float64) if level == "job" else flows.ravel()

        with self.database.snapshot() as connection:
            read_flows(connection, place, "head" if level == "head" else "layer", take)
        return found[cell.reshape(len(rows), -1)]
