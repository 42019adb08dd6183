"""A run's state and progress, as the pages show them."""

from dataclasses import dataclass

from orchestrator.dispatch.status import RunStatus
from orchestrator.store.browsing import Origin

STATES = ("running", "queued", "paused", "failed", "cancelled", "incomplete", "done")


@dataclass(frozen=True, slots=True)
class Standing:
    """The queue knows only the jobs that this lab has. An import may have come without some."""

    status: RunStatus
    origin: Origin | None  # None unless the run was imported

    @property
    def jobs(self) -> int:
        return max(self.status.items, self.origin.jobs if self.origin else 0)

    @property
    def left_out(self) -> int:
        """The unfinished jobs of an export without text. They can never be run here."""
        return self.jobs - self.status.items

    @property
    def state(self) -> str:
        # An import's unfinished jobs are held back by cancelling it, though nobody asked for that.
        held_back = self.origin is not None and self.status.state == "cancelled"
        return "incomplete" if held_back or self.left_out else self.status.state
