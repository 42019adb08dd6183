"""What every page of a run starts from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from orchestrator.dispatch.status import RunStatus, Status, read_status
from orchestrator.lab import Lab
from orchestrator.selector.pages.memory import Memory, Value
from orchestrator.selector.pages.standing import Standing
from orchestrator.selector.pages.starting import worker_is_starting
from orchestrator.store import baselines, browsing, grids, runs
from orchestrator.store.runs import Run


@dataclass(frozen=True)
class Visit:
    lab: Lab
    memory: Memory
    run: Run
    found: Status  # of this run alone
    standing: Standing
    pooled: bool  # It was imported with each layer's mean in place of its heads.
    rivals: Hashable  # how far the task's baselines are, which reports show too

    @property
    def status(self) -> RunStatus:
        return self.standing.status

    @property
    def starting(self) -> bool:
        return worker_is_starting(self.lab, self.found.workers)

    @property
    def version(self) -> str:
        """An open page of the run loads again when this changes."""
        state = "moving" if self.status.moving else (self.status.state, self.status.failed)
        return repr((state, len(self.found.history), *self._identity))

    def recall(self, what: Hashable, work: Callable[[], Value], *others: "Visit") -> Value:
        """The result of `work`, which is called again only when this run or the others change."""
        visits = self, *others
        return self.memory.recall(
            (*(one._identity for one in visits), what),
            tuple(one._stamp for one in visits),
            any(one.status.moving for one in visits),
            work,
        )

    @property
    def _identity(self) -> tuple[object, ...]:
        # A score can be replaced, and then has a new id. That shows even while the run moves.
        return self.run.id, self.run.created_at.timestamp(), *sorted(self.run.scores.values())

    @property
    def _stamp(self) -> Hashable:
        # Results never change once stored, so their counts tell whether anything is new.
        counts = self.status.items, self.status.done, self.status.failed
        return *counts, self.run.growing, self.rivals, *self.run.measures


def visit_of(request: Request, name: str) -> Visit:
    lab: Lab = request.app.state.lab
    found = read_status(lab.database, name)
    with lab.database.snapshot() as connection:
        run = runs.get_run(connection, name)
        standing = Standing(found.runs[0], browsing.origins(connection, run.name).get(run.name))
        pooled = grids.heads_are_pooled(connection, run)
        rivals = baselines.progress_on(connection, run.task)
    return Visit(lab, request.app.state.memory, run, found, standing, pooled, rivals)


Visiting = Annotated[Visit, Depends(visit_of)]
