"""The client's methods for looking after runs and the lab."""

from dataclasses import dataclass

from orchestrator.dispatch.status import Queue, RunStatus, Status, queues
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services import administering, health, managing
from orchestrator.services.health import Health
from orchestrator.store.pruning import Unused


@dataclass(frozen=True)
class Overview(Status):
    queues: list[Queue]


class Operation:
    lab: Lab

    def overview(self, run: str | None = None) -> Overview:
        """Return what `iapctl status` shows: runs, workers, failures, queues and problems.

        For one run, it also has that run's history.
        """
        found = health.assess(self.lab, run)
        return Overview(**vars(found), queues=queues(found))

    def pause(self, run: str) -> RunStatus:
        """Give a run's workers to other runs, until it is resumed."""
        return managing.set_state(self.lab.database, run, "paused")

    def resume(self, run: str) -> RunStatus:
        """Carry on with a paused or cancelled run. Failed jobs stay failed."""
        managing.set_state(self.lab.database, run, "active")
        return managing.set_going(self.lab, run)

    def set_priority(self, run: str, priority: int) -> RunStatus:
        """Among one owner's runs, a higher priority goes first."""
        administering.set_priority(self.lab, run, priority)
        return managing.status_of(self.lab.database, run)

    def delete(self, run: str, *, yes: bool = False) -> None:
        """Remove a run or a baseline. Another owner's needs `yes`. Results stay until `prune`."""
        owner = managing.owner_of(self.lab.database, run)
        if owner != self.lab.settings.user and not yes:
            raise IapError(f"Run {run} belongs to {owner}. Give yes=True to delete it anyway.")
        managing.delete(self.lab.database, run)

    def preview_prune(self) -> list[Unused]:
        """The results and unfinished jobs that no run uses, by kind."""
        return administering.find_unused(self.lab)

    def prune(self) -> int:
        """Remove what `preview_prune` lists, for good. Returns the number of jobs removed."""
        return administering.prune(self.lab, self.preview_prune())

    def doctor(self, *, local_worker: bool = False) -> Health:
        """Check the servers, the schema and the workers. `ok` says whether all is well."""
        return health.examine(self.lab, local_worker)
