"""The client, through which Python code uses the database and the workers."""

import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from iapctl.material import Material
from iapctl.notebook import Notebook
from iapctl.operation import Operation
from iapctl.selecting import Selecting
from iapctl.studies import Studies, spec_of
from orchestrator.baselines.opro import Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.dispatch.status import RunStatus, read_status
from orchestrator.escaping import inert
from orchestrator.lab import Lab
from orchestrator.options import Names, accepts
from orchestrator.services import (
    asking,
    managing,
    showing,
    submitting,
)
from orchestrator.services.asking import Question, Reply
from orchestrator.services.baseline import searching
from orchestrator.services.baseline.driving import drive, follow_any
from orchestrator.services.baseline.planning import plan_baseline
from orchestrator.services.submitting import Submitted
from orchestrator.settings import load_settings
from orchestrator.spec import PATIENCE, RunSpec
from orchestrator.store.baselines import Baseline
from orchestrator.store.results import QuestionResults


def connect(notify: Callable[[str], None] | None = None) -> "Client":
    """Return a client for the servers that the `IAP_*` settings name.

    With no settings, the client uses this machine's private servers, and starts them when it needs
    them. Notices go to standard error, unless you give a function `notify` to receive each line.
    """
    return Client(Lab(load_settings(), notify or _say))


def _say(line: str) -> None:
    print(inert(line), file=sys.stderr)


class Client(Material, Notebook, Operation, Selecting, Studies):
    """A connection to the database and the workers. Get one from `iapctl.connect()`.

    Each method does what an `iapctl` command does, and raises `IapError` for bad input.
    """

    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    @accepts(RunSpec)
    def submit(self, task: str, **options: Any) -> Submitted:
        """Queue a run of a task's questions with each prompt, and return at once.

        The options are those of `iapctl submit`. `rationales` may be a path or a data frame, and
        `instances` may be a list of ids or a `Path`. Call `wait` to wait for the results.
        """
        return submitting.launch(self.lab, spec_of(task, options))

    def runs(self) -> list[RunStatus]:
        """Return the state and progress of every run, newest first."""
        return read_status(self.lab.database).runs

    def status(self, run: str) -> RunStatus:
        """Return the state and progress of one run."""
        return managing.status_of(self.lab.database, run)

    def wait(self, run: str, patience: float = PATIENCE) -> RunStatus:
        """Wait until a run ends, and return its status.

        It also returns if the run has failed or been stopped, so check `state`. It gives up after
        `patience` seconds with no worker or no server.
        """
        return deque(follow_any(self.lab, run, patience), maxlen=1)[0].runs[0]

    def cancel(self, run: str) -> RunStatus:
        """Stop a run. Its results are kept, and `retry` continues it."""
        return managing.set_state(self.lab.database, run, "cancelled")

    def retry(self, run: str) -> RunStatus:
        """Queue a run's failed and cancelled jobs again, and return at once."""
        managing.retry(self.lab.database, run)
        return managing.set_going(self.lab, run)

    def measure(self, run: str, measures: Names) -> RunStatus:
        """Queue more measures for a run's stored rationales, and return at once."""
        return managing.measure(self.lab, run, measures)

    def show(self, run: str, instance: str) -> QuestionResults:
        """Return each prompt's rationale, answer and flows for the question `instance`."""
        return showing.question(self.lab.database, run, instance)

    def baseline(
        self,
        method: Opro | SelfDiscover,
        task: str,
        *,
        proposer: str | None = None,
        train_split: str | None = None,
        skip_failed: bool = False,
        detach: bool = False,
        patience: float = PATIENCE,
        **options: Any,
    ) -> RunStatus:
        """Search for one prompt for the whole task, run the task with it, and wait.

        `method` is `iapctl.Opro()` or `iapctl.SelfDiscover()`. `proposer` is the model that writes
        the prompt, and `train_split` is the split that the search uses. The other options are those
        of `submit`, except the ones about prompts, sampling, measures and live runs.

        The workers finish the baseline even if this call is interrupted. With `detach`, the call
        returns at once with the status of the search's current stage, whose `parent` names the
        baseline.
        """
        spec = RunSpec(task, **options)
        plan = plan_baseline(self.lab, method, spec, proposer, train_split, skip_failed)
        self.lab.broker.check()
        started = searching.start(self.lab.database, plan)
        if detach:
            return searching.set_going(self.lab, started.name)
        return deque(drive(self.lab, started.name, patience, started.logged), maxlen=1)[0].runs[0]

    def baselines(self) -> list[Baseline]:
        """Return the baselines, newest first."""
        return searching.list_baselines(self.lab.database)

    @accepts(Question)
    def ask(self, question: str, *, patience: float = PATIENCE, **options: Any) -> Reply:
        """Answer one new question through the workers, and wait for the reply.

        The options are those of `iapctl ask`. Check the reply's `state`, because its run can fail.
        """
        name, notices = asking.start(self.lab, Question(question, **options))
        self.wait(name, patience)
        return asking.reply(self.lab.database, name, notices)
