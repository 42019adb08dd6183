"""The state of the lab's runs and workers at one moment."""

from dataclasses import KW_ONLY, dataclass, field, replace

from orchestrator.dispatch import stalls
from orchestrator.dispatch.stalls import Problem
from orchestrator.store import history, locks, progress, runs, workers
from orchestrator.store.database import Database
from orchestrator.store.history import Event
from orchestrator.store.progress import Failure, Unfinished
from orchestrator.store.runs import Run, RunKind
from orchestrator.store.workers import Worker


@dataclass(frozen=True)
class RunStatus:
    name: str
    state: str  # queued, running, done, failed, paused or cancelled
    owner: str
    priority: int
    task: str | None
    model: str
    dtype: str
    items: int
    done: int
    running: int
    queued: int
    failed: int
    jobs_per_second: float
    seconds_left: float | None
    obstacle: str | None  # why it has work to do and is not getting any done
    refused: bool  # the obstacle is that every worker for its model refuses it
    _: KW_ONLY
    kind: RunKind = "task"
    parent: str | None = None  # what a carrier works for: a baseline's name, or a job's id
    error: str | None = None  # why a live run's strategy failed, or a search has stopped
    on_hold: bool = False  # It is paused until its turn in an experiment, and then starts itself.

    @property
    def moving(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def next_command(self) -> str:
        """The command that takes an unfinished run further."""
        verb = "wait" if self.moving else "resume" if self.state == "paused" else "retry"
        return f"iapctl {verb} {self.name}"


@dataclass(frozen=True)
class Status:
    runs: list[RunStatus]
    workers: list[Worker]
    failures: list[Failure]
    _: KW_ONLY
    problems: list[Problem] = field(default_factory=list)  # The lab is healthy if there are none.
    history: list[Event] = field(default_factory=list)  # given only for a single run


@dataclass(frozen=True)
class Queue:
    """What a model's active runs are waiting for. Runs that share a job each count it."""

    model: str
    jobs: int
    workers: int  # that have the model loaded
    jobs_per_second: float
    seconds_left: float | None


def queues(status: Status) -> list[Queue]:
    found = []
    for model in dict.fromkeys(run.model for run in status.runs if run.moving):
        jobs = sum(r.queued + r.running for r in status.runs if r.moving and r.model == model)
        rates = [worker.jobs_per_second for worker in status.workers if worker.model == model]
        rate = sum(rates, 0.0)
        found.append(Queue(model, jobs, len(rates), rate, jobs / rate if rate else None))
    return found


def read_status(database: Database, name: str | None = None, only_active: bool = False) -> Status:
    """Of one run, or of all, newest first. The active runs are enough to find every problem."""
    with database.snapshot() as connection:
        if name is not None:
            found = [runs.get_run(connection, name)]
        else:
            found = runs.list_active(connection) if only_active else runs.list_runs(connection)
        counts = progress.unfinished(connection, [run.id for run in found])
        live = workers.live_workers(connection)
        with_failures = [run.id for run in found if counts[run.id].failed]
        failures = progress.failures(connection, with_failures) if with_failures else []
        events = [] if name is None else history.events_of(connection, found[0])
        read_only = progress.is_read_only(connection)
        holder = locks.catalogue_holder(connection)
    if read_only:
        database.close()  # After a failover, new connections may reach the new primary server.
    # A rate from before a stall says nothing about the time that is left.
    live = [
        replace(one, jobs_per_second=0.0) if read_only or stalls.of_worker(one) else one
        for one in live
    ]
    statuses = [_run_status(run, counts[run.id], live, read_only) for run in found]
    problems = stalls.problems(read_only, holder, live, [run.obstacle for run in statuses])
    return Status(statuses, live, failures, problems=problems, history=events)


def _run_status(run: Run, count: Unfinished, live: list[Worker], read_only: bool) -> RunStatus:
    pending = count.queued + count.running
    if run.error:
        state = "failed"
    elif not pending and not run.growing:
        state = "failed" if count.failed else "done"
    elif run.state != "active":
        state = run.state
    else:
        state = "running" if count.running else "queued"

    # The run gets the share of its model's workers that its jobs have of theirs.
    busy = [worker for worker in live if worker.model_id == run.model_id and worker.jobs]
    share = min(1.0, count.running / max(1, sum(worker.jobs for worker in busy)))
    rate = share * sum(worker.jobs_per_second for worker in busy)

    is_moving = state in ("queued", "running")
    obstacle, refused = stalls.of_run(run, count, live, read_only) if is_moving else (None, False)
    return RunStatus(
        name=run.name,
        state=state,
        owner=run.owner,
        priority=run.priority,
        task=run.task,
        model=run.model.name,
        dtype=run.model.dtype,
        items=run.items,
        done=run.items - pending - count.failed,
        running=count.running,
        queued=count.queued,
        failed=count.failed,
        jobs_per_second=rate,
        seconds_left=pending / rate if rate else None,
        obstacle=obstacle,
        refused=refused,
        kind=run.kind,
        parent=run.parent,
        error=run.error,
        on_hold=run.on_hold,
    )
