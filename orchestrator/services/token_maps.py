"""Asking a worker for a stored job's token map.

A request travels as an urgent run of one item, its carrier. That is deleted when its job ends.
"""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from orchestrator.dispatch.dispatcher import reconcile, repair
from orchestrator.dispatch.status import read_status
from orchestrator.errors import IapError, NotFound, Stopped
from orchestrator.lab import Lab
from orchestrator.store import jobs, runs, token_maps, workers
from orchestrator.store.database import Database
from orchestrator.store.jobs import NewItem
from orchestrator.store.locks import lock_catalogue, lock_run
from orchestrator.store.runs import NewRun
from orchestrator.store.token_maps import MappedJob

_POLL_SECONDS = 0.2
_TEND_SECONDS = 5.0


@dataclass(frozen=True)
class MapStatus:
    """`absent`: nobody has asked. `no_worker`: it is queued, and no live worker will take it."""

    state: Literal["absent", "waiting", "no_worker", "failed", "done"]
    reason: str | None = None  # for no_worker and failed


def status(database: Database, job_id: int) -> MapStatus:
    """How a job's map stands. This only reads."""
    try:
        carrier = read_status(database, runs.carrier_name("token_map", str(job_id))).runs[0]
    except NotFound:
        carrier = None
    # Read second, so that a carrier that has just gone is seen with the map that ended it.
    with database.snapshot() as connection:
        if token_maps.has_map(connection, job_id):
            return MapStatus("done")
        if error := token_maps.failure(connection, job_id):
            return MapStatus("failed", error)
    if carrier is None or not carrier.moving:
        return MapStatus("absent")
    return MapStatus("no_worker" if carrier.obstacle else "waiting", carrier.obstacle)


def request(lab: Lab, job_id: int, run: str | None = None, *, retry: bool = False) -> MapStatus:
    """Queue the map unless it is stored or on its way, without waiting for it. Safe to repeat.

    It goes to a worker that serves `run`'s model, as runs that share a job may name it differently.
    A failure, or a worker's refusal of the model, stands until `retry`. A job that cannot be
    mapped raises IapError.
    """
    before = status(lab.database, job_id)
    if before.state == "done":
        return before
    with lab.database.snapshot() as connection:
        mapped = token_maps.get_mappable(connection, job_id, run)
    lab.broker.check()
    if retry or before.state == "absent":
        with lab.database.transaction() as connection:
            lock_catalogue(connection, "asking for a map")
            _queue(connection, mapped, lab.settings.user, retry)
    if retry:
        workers.forget_refusals(lab.database, mapped.model_id)
    if retry or before.state != "failed":
        lab.start_private_parts()
        reconcile(lab.database, lab.broker)
    return status(lab.database, job_id)


def wait(lab: Lab, job_ids: Sequence[int], run: str, patience: float) -> None:
    """Return once these jobs' maps are stored. One that failed before is tried again.

    After a failure, or `patience` seconds without a worker, withdraw the requests and raise.
    """
    pending = [job for job in job_ids if status(lab.database, job).state != "done"]
    try:
        for job_id in pending:
            request(lab, job_id, run, retry=True)
        for job_id in pending:
            _await(lab, job_id, run, patience)
    except Stopped:
        raise
    except IapError:
        _withdraw(lab.database, pending)
        raise
    if pending:
        repair(lab.database, lab.broker)  # This deletes the carriers before anybody lists them.


def _await(lab: Lab, job_id: int, run: str, patience: float) -> None:
    served = tended = time.monotonic()
    while (found := status(lab.database, job_id)).state != "done":
        now = time.monotonic()
        if found.state == "failed":
            raise IapError(f"The token map of job {job_id} failed: {found.reason}")
        if found.state != "no_worker":
            served = now
        elif now - served >= patience:
            raise IapError(f"A token map needs a worker. {found.reason}")
        if found.state == "absent" or now - tended >= _TEND_SECONDS:
            tended = now
            lab.start_private_parts(unless_down=True)
            request(lab, job_id, run)
        time.sleep(_POLL_SECONDS)


def _queue(connection: Connection, mapped: MappedJob, owner: str, retry: bool) -> None:
    """Hold the catalogue's lock. The run's keeps a worker from deleting the carrier meanwhile."""
    parent = str(mapped.job_id)
    carrier = runs.find_carrier(connection, "token_map", parent)
    if carrier and lock_run(connection, carrier.id):
        runs.set_state(connection, carrier, "active")
    else:
        name = runs.carrier_name("token_map", parent)
        new = NewRun(
            name, owner, "token_map", mapped.model_id, [mapped.prompt_id], 1, parent=parent
        )
        carrier = runs.create_run(connection, new)
        key = hashlib.sha256(name.encode()).hexdigest()
        item = NewItem(0, mapped.instance_id, mapped.question_id, mapped.prompt_id, key)
        jobs.add_items(connection, carrier.id, "token_map", {"of": mapped.job_id}, [item])
    if retry:
        jobs.requeue_failed(connection, carrier.id)


def _withdraw(database: Database, job_ids: Sequence[int]) -> None:
    for parent in map(str, job_ids):
        with database.transaction() as connection:
            # Looking first spares a role that only reads, and so has asked for nothing, the lock.
            if runs.find_carrier(connection, "token_map", parent):
                lock_catalogue(connection)
                if carrier := runs.find_carrier(connection, "token_map", parent):
                    runs.delete_run(connection, carrier)
