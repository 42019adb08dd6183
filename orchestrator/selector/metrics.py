"""The lab's state in Prometheus's text format, read from the ledger."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, generate_latest

from orchestrator.dispatch.stalls import KINDS
from orchestrator.dispatch.status import RunStatus
from orchestrator.errors import Unreachable
from orchestrator.lab import Lab
from orchestrator.services.health import assess
from orchestrator.store import progress
from orchestrator.store.workers import Worker

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


def render(lab: Lab) -> bytes:
    """While Postgres does not answer, that problem is all that there is to report."""
    registry = CollectorRegistry()
    try:
        status = assess(lab)
        with lab.database.snapshot() as connection:
            size = progress.database_bytes(connection)
    except Unreachable:
        _add_problems(registry, ["postgres"])
    else:
        _add_problems(registry, [problem.name for problem in status.problems])
        _add_runs(registry, status.runs)
        _add_workers(registry, status.workers)
        Gauge("iapctl_database_bytes", "The database's size on disk.", registry=registry).set(size)
    return generate_latest(registry)


def _add_problems(registry: CollectorRegistry, kinds: list[str]) -> None:
    healthy = Gauge("iapctl_healthy", "1 unless the lab has a problem.", registry=registry)
    healthy.set(not kinds)
    problems = Gauge("iapctl_problems", "What stalls the lab.", ["kind"], registry=registry)
    for kind in KINDS:
        problems.labels(kind).set(kinds.count(kind))


def _add_runs(registry: CollectorRegistry, runs: list[RunStatus]) -> None:
    # No run's name is a label: months of runs would each leave series behind.
    labels = ("owner", "model", "state")
    by_state = Gauge("iapctl_runs", "Runs.", labels, registry=registry)
    items = Gauge("iapctl_items", "Runs' items.", labels, registry=registry)
    blocked = Gauge("iapctl_blocked_runs", "Runs that are getting no work done.", registry=registry)
    blocked.set(sum(run.obstacle is not None for run in runs))
    for run in runs:
        by_state.labels(run.owner, run.model, run.state).inc()
        waiting = run.state if run.state in ("paused", "cancelled") else "queued"
        counts = {"done": run.done, "running": run.running, "failed": run.failed}
        for state, count in ({"queued": 0} | counts | {waiting: run.queued}).items():
            items.labels(run.owner, run.model, state).inc(count)


def _add_workers(registry: CollectorRegistry, workers: list[Worker]) -> None:
    Gauge("iapctl_workers", "Live workers.", registry=registry).set(len(workers))
    for name, meaning, values in (
        ("jobs", "Jobs that a worker holds.", [one.jobs for one in workers]),
        ("jobs_per_second", "A worker's recent rate.", [one.jobs_per_second for one in workers]),
        ("heartbeat_seconds", "Since its last one.", [one.heartbeat_seconds for one in workers]),
        ("refusals", "Models that a worker cannot run.", [len(one.refusals) for one in workers]),
    ):
        labels = ("host", "pid", "device", "model")
        gauge = Gauge(f"iapctl_worker_{name}", meaning, labels, registry=registry)
        for worker, value in zip(workers, values, strict=True):
            gauge.labels(worker.host, worker.pid, worker.device or "", worker.model or "").set(
                value
            )
