"""Following a baseline to its end, and telling its news.

Workers move a search on by themselves. A follower does so too, which saves up to a second a stage.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from orchestrator.baselines.opro import PROPOSE
from orchestrator.baselines.stages import SCORE, Entry
from orchestrator.dispatch.status import Status
from orchestrator.errors import IapError, NotFound, Unreachable
from orchestrator.lab import Lab
from orchestrator.services.baseline.stepping import step
from orchestrator.services.following import follow
from orchestrator.store import baselines
from orchestrator.store.baselines import Baseline
from orchestrator.store.runs import carrier_name
from orchestrator.wording import counted


def drive(lab: Lab, name: str, patience: float, told: int = 0) -> Iterator[Status]:
    """Yield the status of each stage's jobs, and last of the baseline's own run.

    Each stage after the first `told` entries of the log is announced, whoever logged it. A search
    that has stopped raises. How the baseline's own run ended is in its status.
    """
    follower = _Follower(lab, name, told)
    while (baseline := follower.catch_up()).searching:
        if hindrance := why_not_moving(baseline):
            raise IapError(hindrance)
        # The carrier is gone once the search has ended.
        with suppress(NotFound):
            for status in follow(lab, carrier_name("search", name), patience):
                yield status
                if follower.has_news():
                    break
    yield from follow(lab, name, patience)


def follow_any(lab: Lab, name: str, patience: float) -> Iterator[Status]:
    """Follow a run. If the name is a baseline's or its carrier's, follow the whole baseline."""
    name, database, told = name.removeprefix(carrier_name("search", "")), lab.database, None
    with suppress(Unreachable), database.snapshot() as connection:  # `follow` waits for Postgres.
        for baseline in baselines.list_baselines(connection, name):
            told = len(baselines.read_log(connection, baseline))
    return follow(lab, name, patience) if told is None else drive(lab, name, patience, told)


def why_not_moving(baseline: Baseline) -> str | None:
    """Why an unfinished search is not going on, and what would carry it on."""
    name, state = baseline.name, baseline.search_state
    resume = f"`iapctl resume {carrier_name('search', name)}`"
    if state == "waiting":
        return (
            f"The search of {name} starts by itself when its experiment's earlier models are done. "
            f"{resume} starts it now."
        )
    if state in ("paused", "cancelled"):
        return f"The search of {name} is {state}. {resume} or the same command carries it on."
    return baseline.search_error


class _Follower:
    def __init__(self, lab: Lab, name: str, told: int) -> None:
        self._lab, self._name, self._told = lab, name, told
        with lab.database.snapshot() as connection:
            self._baseline = baselines.get_baseline(connection, name)

    def catch_up(self) -> Baseline:
        """Take the search as far as stored results lead."""
        while self.has_news():
            pass
        return self._baseline

    def has_news(self) -> bool:
        """Move the search on if it is due, and announce the stages that anybody has logged."""
        try:
            step(self._lab.database, self._name)
            with self._lab.database.snapshot() as connection:
                baseline = baselines.get_baseline(connection, self._name)
                new = baselines.read_log(connection, baseline, start=self._told)
        except Unreachable:
            return False  # `follow` waits for the server, and says so.
        if baseline.id != self._baseline.id:
            raise IapError(f"Baseline {self._name!r} was deleted, and another now has its name.")
        for _, stage in groupby(new, lambda entry: (entry.step, entry.stage)):
            self._lab.notify(f"{self._name}: {_news(list(stage))}")
        self._baseline, self._told = baseline, self._told + len(new)
        return bool(new)


def _news(logged: Sequence[Entry]) -> str:
    first = logged[0]
    if first.stage == SCORE:
        best = max(logged, key=lambda one: one.accuracy)
        return (
            f"step {first.step} scored {counted(len(logged), 'prompt')}. The best was right on "
            f"{best.right_answers} of {counted(best.jobs, 'question')}. {best.note or ''}"
        ).strip()
    notes = ", ".join(dict.fromkeys(one.note for one in logged if one.note))
    if first.stage != PROPOSE:
        return f"step {first.step}, {first.stage}, is done. {notes}".strip()
    dropped = sum(bool(one.note) for one in logged)
    return f"step {first.step} proposed {counted(len(logged), 'prompt')}" + (
        f", and dropped {dropped} ({notes})." if dropped else "."
    )
