"""What every page of a run starts from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from orchestrator.dispatch.status import RunStatus, read_status
from orchestrator.lab import Lab
from orchestrator.selector.pages.memory import Memory, Value
from orchestrator.store import baselines, runs
from orchestrator.store.progress import Failure
from orchestrator.store.runs import Run


@dataclass(frozen=True)
class Visit:
    lab: Lab
    memory: Memory
    run: Run
    status: RunStatus
    failures: list[Failure]
    rivals: Hashable = ()  # how far the task's baselines are, which reports show too

    def recall(self, what: Hashable, work: Callable[[], Value]) -> Value:
        # Results never change once stored, so their counts tell whether anything is new.
        stamp = (self.status.items, self.status.done, self.status.failed, self.run.growing)
        # A score can be replaced, and then has a new id. That shows even while the run moves.
        key = (self.run.id, self.run.created_at, *sorted(self.run.scores.values()), what)
        return self.memory.recall(
            key, (stamp, self.rivals, *self.run.measures), self.status.moving, work
        )


def _visit(request: Request, name: str) -> Visit:
    lab: Lab = request.app.state.lab
    status = read_status(lab.database, name)
    with lab.database.snapshot() as connection:
        run = runs.get_run(connection, name)
        rivals = baselines.progress_on(connection, run.task)
    return Visit(lab, request.app.state.memory, run, status.runs[0], status.failures, rivals)


Visiting = Annotated[Visit, Depends(_visit)]
