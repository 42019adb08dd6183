"""A lab as one object, for notebooks."""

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
    """The lab that the `IAP_*` settings name, or this machine's private one.

    `notify` gets lines of progress, which otherwise go to standard error.
    """
    return Client(Lab(load_settings(), notify or _say))


def _say(line: str) -> None:
    print(inert(line), file=sys.stderr)


class Client(Material, Notebook, Operation, Selecting, Studies):
    """Each method does what an `iapctl` command does, and raises `IapError` for bad input.

    The methods here start and follow one run. The base classes have the other topics.
    """

    def __init__(self, lab: Lab) -> None:
        self.lab = lab

    @accepts(RunSpec)
    def submit(self, task: str, **options: Any) -> Submitted:
        """Queue a run, and return at once. `rationales` may be a path or a data frame."""
        return submitting.launch(self.lab, spec_of(task, options))

    def runs(self) -> list[RunStatus]:
        """Newest first."""
        return read_status(self.lab.database).runs

    def status(self, run: str) -> RunStatus:
        return managing.status_of(self.lab.database, run)

    def wait(self, run: str, patience: float = PATIENCE) -> RunStatus:
        """Until the run stops. It gives up after `patience` seconds with no worker or server."""
        return deque(follow_any(self.lab, run, patience), maxlen=1)[0].runs[0]

    def cancel(self, run: str) -> RunStatus:
        return managing.set_state(self.lab.database, run, "cancelled")

    def retry(self, run: str) -> RunStatus:
        managing.retry(self.lab.database, run)
        return managing.set_going(self.lab, run)

    def measure(self, run: str, measures: Names) -> RunStatus:
        """Queue more measures of a run's stored rationales, and return at once."""
        return managing.measure(self.lab, run, measures)

    def show(self, run: str, instance: str) -> QuestionResults:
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
        """Search, and wait for the baseline's run. `options` are `submit`'s, from `model` to
        `priority`. The workers finish the baseline even if this call is interrupted. With `detach`
        it returns the status of the search's current stage, whose `parent` names the baseline."""
        spec = RunSpec(task, **options)
        plan = plan_baseline(self.lab, method, spec, proposer, train_split, skip_failed)
        self.lab.broker.check()
        started = searching.start(self.lab.database, plan)
        if detach:
            return searching.set_going(self.lab, started.name)
        return deque(drive(self.lab, started.name, patience, started.logged), maxlen=1)[0].runs[0]

    def baselines(self) -> list[Baseline]:
        """Newest first."""
        return searching.list_baselines(self.lab.database)

    @accepts(Question)
    def ask(self, question: str, *, patience: float = PATIENCE, **options: Any) -> Reply:
        """Wait for the answer to a new question."""
        name, notices = asking.start(self.lab, Question(question, **options))
        self.wait(name, patience)
        return asking.reply(self.lab.database, name, notices)
