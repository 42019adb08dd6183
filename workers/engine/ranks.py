"""The one order in which jobs get memory, places in a step, and saliency passes."""

from collections.abc import Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from workers.engine.jobs import Job

_TOKENS_PER_PLACE = 8
by_rank = attrgetter("rank")


class Rank(NamedTuple):
    """The lower, the sooner."""

    ordinary: bool  # not urgent
    place: int
    arrival: int
    tokens: int  # that the job came with

    @classmethod
    def of(cls, job: Job, urgent: bool, arrival: int) -> "Rank":
        """Jobs go in order of arrival, but a long urgent job lets later, shorter ones pass.

        How many is limited by its length, so a stream of short jobs cannot hold it up for good.
        """
        delay = len(job.tokens) // _TOKENS_PER_PLACE if urgent else 0
        return cls(not urgent, arrival + delay, arrival, len(job.tokens))


@dataclass(frozen=True, eq=False)
class Waiting:
    """A job that holds no memory."""

    key: Hashable
    job: Job
    rank: Rank
