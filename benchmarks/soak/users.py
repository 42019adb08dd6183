"""The soak's users. Each keeps the lab supplied with one kind of run, through real commands."""

import threading
from collections.abc import Sequence
from itertools import count

from sqlalchemy.exc import OperationalError

from benchmarks.rig import TASK, Rig, holds_within

TASK_QUESTIONS = 300
THRESHOLD = 2.5e-5  # About three in ten of the stand-in's scores exceed it.
STEPS, PROPOSALS = 2, 3  # of an OPRO search
SERVER, SEARCH = "server", "search"
_SUBMIT = ("submit", "--detach")
# A user's commands, which it gives in turn.
COMMANDS: dict[str, Sequence[tuple[object, ...]]] = {
    "plain": [(*_SUBMIT, "--limit", 40)],
    "sampled": [(*_SUBMIT, "--limit", 30, "--prompts", "1-3", "--samples", 3, "--temperature", 1)],
    "live": [(*_SUBMIT, "--limit", 60, "--strategy", "iap-ss", "--threshold", THRESHOLD)],
    SERVER: [(*_SUBMIT, "--limit", 30, "--generator", "server")],
    SEARCH: [
        (
            *("baseline", "opro", "--limit", 10, "--preset", "small"),
            *("--steps", STEPS, "--proposals", PROPOSALS),
        ),
        ("baseline", "self-discover", "--limit", 10),
    ],
}
_LOW = 90  # unfinished jobs of a run, below which its user submits the next
_LEFT = "SELECT items - done - failed FROM runs WHERE run = :name"
_SEARCHING = "SELECT searching FROM baselines WHERE name = :name"


class User:
    """It repeats a command that fails, as a person would, until the run is accepted."""

    def __init__(self, rig: Rig, kind: str) -> None:
        self.kind = kind
        self.accepted: list[str] = []  # names of runs and searches
        self.leaving, self.left = threading.Event(), threading.Event()
        self._rig = rig

    def work(self, over: threading.Event) -> None:
        for number in count():
            name, commands = f"{self.kind}-{number}", COMMANDS[self.kind]
            command = (*commands[number % len(commands)], *sample(number), "--name", name)
            while not self._is_accepted(name, command, over):
                if over.wait(1):
                    return
            self.accepted.append(name)
            while not (self.leaving.is_set() or self._is_nearly_done(name)):
                if over.wait(1):
                    return
            if self.leaving.is_set():
                self.left.set()
                return

    def _is_accepted(self, name: str, command: Sequence[object], over: threading.Event) -> bool:
        """A search's command is killed once the search is stored. It has to go on without it."""

        def has_begun() -> bool:
            return self.kind == SEARCH and bool(self._read(_SEARCHING, name))

        process = self._rig.spawn(f"user-{self.kind}", "cli", *command)
        while not holds_within(0.3, lambda: process.poll() is not None):
            if over.is_set() or has_begun():
                break
        self._rig.end(process)
        return process.returncode == 0 or has_begun()

    def _is_nearly_done(self, name: str) -> bool:
        if self.kind == SEARCH:
            return self._read(_SEARCHING, name) == [False]
        low = _LOW // 6 if self.kind == "live" else _LOW  # It has one job a question at a time.
        return any(left < low for left in self._read(_LEFT, name))

    def _read(self, query: str, name: str) -> list[int]:
        try:
            return [row[0] for row in self._rig.rows(query, name=name)]
        except OperationalError:
            return []


def sample(number: int) -> tuple[object, ...]:
    """Runs with nearby numbers have the same settings, and so share some of their jobs."""
    return "--task", TASK, "--seed", number, "--max-new-tokens", 100 + number // 3
