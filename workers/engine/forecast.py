"""How far an engine has got with its unfinished jobs, from which the time left is worked out.

Short rationales end first, so the finished jobs alone are a poor guide. Work is counted in tokens.
"""

import time
from collections import deque
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from workers.engine.jobs import Job

_REMEMBERED = 2000  # finished jobs
_LEAST_ENDED = 5  # rationales, before anything is said about the lengths of others
_LEAST_FOLLOWED = 0.4
_SALIENCY = 1.5  # the work of a token in a saliency pass, where decoding it is 1
_REST_SECONDS = 1  # without a job, which end a spell of work
_DOUBT = 2  # times the least possible work that the most possible may be


class Forecast:
    """Over one spell of work. Jobs that come after a rest may be quite unlike the earlier ones."""

    def __init__(self) -> None:
        self._held: dict[Hashable, _Held] = {}
        self._work: deque[float] = deque(maxlen=_REMEMBERED)  # of finished jobs
        self._lengths: deque[int] = deque(maxlen=_REMEMBERED)  # of the rationales that they wrote
        self._question: list[int] = []  # of the last job added
        self._last_finish = 0.0

    def add(self, key: Hashable, job: Job) -> None:
        if not self._held and time.monotonic() - self._last_finish > _REST_SECONDS:
            self._work.clear()
            self._lengths.clear()
        question = job.tokens[: job.spans.p_start]
        self._held[key] = _Held(job, reads_question=not self._held or question != self._question)
        self._question = question

    def drop(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._held.pop(key, None)

    def finish(self, key: Hashable) -> None:
        one = self._held.pop(key)
        self._last_finish = time.monotonic()
        self._work.append(one.work_so_far + one.work_in_sight)
        if one.writes:
            self._lengths.append(one.written)

    def partial_jobs(self) -> float | None:
        """As `records.Engine.partial_jobs`."""
        held = list(self._held.values())
        if not held:
            return 0.0
        done = sum(self._work) + sum(one.work_so_far for one in held)
        left = sum(one.work_in_sight for one in held)
        if writing := [one for one in held if not one.job.done]:
            ended = [*self._lengths, *(one.written for one in held if one.writes and one.job.done)]
            if len(ended) < _LEAST_ENDED:
                return None
            least, likely, most = _tokens_to_come(ended, writing) @ [one.cost for one in writing]
            if done + left + most > _DOUBT * (done + left + least):
                return None
            left += float(likely)
        mean = (done + left) / (len(self._work) + len(held))
        return len(held) - left / mean if mean else 0.0


class _Held:
    def __init__(self, job: Job, reads_question: bool) -> None:
        self.job, self.writes = job, not job.done
        self.cost = 1 + _SALIENCY * bool(job.measures)  # of each token that it writes
        self._given = len(job.tokens)
        self.most_written = job.longest - self._given
        own = self._given - job.spans.p_start
        self._input = job.spans.p_start * reads_question + own * self.writes

    @property
    def written(self) -> int:
        return len(self.job.tokens) - self._given

    @property
    def work_so_far(self) -> int:
        return self._input + self.written if self.job.seconds else 0

    @property
    def work_in_sight(self) -> float:
        """What remains to be done on the tokens that it has."""
        job = self.job
        is_measured = job.read_to if job.done else job.measures
        suffix = len(job.tokens) - job.spans.p_start if is_measured else 0
        return _SALIENCY * suffix + (0 if job.seconds else self._input + self.written)


def _tokens_to_come(ended: Sequence[int], writing: Sequence[_Held]) -> NDArray[np.float64]:
    """[3, writing]: the least, the likely and the most tokens that each is expected yet to write.

    This is the Kaplan-Meier estimate, in which an unfinished rationale counts for as long as it has
    lasted. It holds up to a horizon, past which too few rationales have been followed. The three
    differ in how one goes on from there: not at all, as far again, or to its budget.
    """
    ages = np.array([one.written for one in writing])
    limits = np.array([one.most_written for one in writing])
    size = max(*ended, ages.max()) + 1
    ends, begun = np.bincount(ended, minlength=size), np.bincount(ages[ages > 0], minlength=size)
    at_risk = (ends + begun)[::-1].cumsum()[::-1]
    outlasting = np.cumprod(1 - ends / at_risk)  # the chance of being longer than each length
    # Of the rationales that would reach each length, the share that has had time to.
    followed = at_risk[1:] / (at_risk[0] * outlasting[:-1])
    horizon = np.count_nonzero(followed >= _LEAST_FOLLOWED)
    area = np.concatenate([[0], outlasting.cumsum()])
    inside, outside = np.minimum(ages, horizon), np.maximum(ages, horizon)
    seen = area[np.minimum(limits, horizon)] - area[inside]
    unseen = np.maximum(0, limits - outside)
    beyond = np.stack([0 * unseen, np.minimum(unseen, outside), unseen]) * outlasting[horizon]
    return np.asarray((seen + beyond) / np.maximum(outlasting[inside], 1e-9))
