"""The one judgement of a lab's health: whether the work that it has is being done and stored.

A known cause is named as soon as it is seen. Whatever else stops the work is caught by the clock.
"""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.dispatch.sharing import can_serve
from orchestrator.store.database import READ_ONLY
from orchestrator.store.locks import Holder
from orchestrator.store.progress import Unfinished
from orchestrator.store.runs import Run
from orchestrator.store.workers import Worker
from orchestrator.wording import counted, duration

KINDS = ("postgres", "storage", "disk", "worker", "generator", "catalogue")
STALL_SECONDS = 45  # without progress, so that a stall is reported within its first minute
_DEAF_SECONDS = 20
_CRASHES = 3
# A worker that is computing may take minutes over its first result, but not as long as this.
_UNSTORED_SECONDS = 1800
_READ_ONLY = f"The database {READ_ONLY}"


@dataclass(frozen=True)
class Problem:
    name: str  # one of KINDS
    detail: str  # what is wrong, and what to do


def problems(
    read_only: bool, holder: Holder | None, live: list[Worker], obstacles: Iterable[str | None]
) -> list[Problem]:
    """`holder` has the catalogue's lock, and `obstacles` are those of the runs."""
    if read_only:
        return [Problem("storage", _READ_ONLY)]  # Every other symptom follows from this.
    found = [
        Problem("storage" if worker.trouble else "worker", stall)
        for worker in live
        if (stall := of_worker(worker))
    ]
    found += [
        Problem("generator", trouble.reason)
        for worker in live
        for trouble in worker.server_troubles.values()
    ]
    if holder and (holder.silent_seconds or 0) > STALL_SECONDS:
        found.append(
            Problem("catalogue", f"Nobody can submit: the catalogue is locked by {holder}")
        )
    for obstacle in dict.fromkeys(filter(None, obstacles)):
        # An obstacle that begins with a worker's problem takes its place, as it says more.
        same = [one for one in found if obstacle.startswith(one.detail)]
        found = [one for one in found if one not in same]
        found.append(Problem(same[0].name if same else "worker", obstacle))
    return list(dict.fromkeys(found))


def of_worker(worker: Worker) -> str | None:
    """Why a worker that is alive is not storing results, although it should be."""
    which = f"The worker on {worker.host} (pid {worker.pid})"
    if worker.trouble:
        return f"{which} is stalled. {worker.trouble}"
    if _keeps_crashing(worker):
        return (
            f"{which} has crashed on its jobs {worker.crashes} times in "
            f"{duration(worker.first_crash_seconds)}, and has finished none. Its log says why."
        )
    if worker.jobs and worker.quiet_seconds > STALL_SECONDS:
        cause = worker.notice if worker.server else None
        return (
            f"{which} holds {counted(worker.jobs, 'job')} and has made no progress for "
            f"{duration(worker.quiet_seconds)}. "
            f"{cause or 'Its model is hanging or very slow. Its log may say which.'}"
        )
    if worker.jobs and worker.unstored_seconds > _UNSTORED_SECONDS:
        return (
            f"{which} is computing, but has stored no result for "
            f"{duration(worker.unstored_seconds)}. Its log may say why."
        )
    return None


def _keeps_crashing(worker: Worker) -> bool:
    """Each new process of such a worker starts its clocks afresh, so only this count shows it."""
    is_trying = worker.jobs or worker.activity or (worker.last_crash_seconds or 0) < STALL_SECONDS
    has_lasted = (worker.first_crash_seconds or 0) > STALL_SECONDS
    return worker.crashes >= _CRASHES and has_lasted and bool(is_trying)


def of_run(
    run: Run, count: Unfinished, live: list[Worker], read_only: bool
) -> tuple[str | None, bool]:
    """Why an active, unfinished run is getting nothing done, and whether only a retry can help."""
    if read_only:
        return _READ_ONLY, False
    serving = [worker for worker in live if can_serve(worker.serves, run.model.name)]
    willing = [worker for worker in serving if run.model_id not in worker.refusals]
    if willing and all(worker.trouble for worker in willing):
        return of_worker(willing[0]), False
    if count.running:
        return None, False
    if not willing:
        return _why_nobody(run, serving), bool(serving)
    able = [one for one in willing if not run.needs_server or _can_use_server(one, run)]
    if not able:
        return _server_obstacle(run, willing)
    if all(worker.deaf_seconds > _DEAF_SECONDS for worker in able):
        return (
            f"The worker on {able[0].host} is alive but gets no messages. Check that Redis is "
            "running and not full, and that IAP_BROKER_URL names the same one on every machine."
        ), False
    return _unexplained(run, count, able), False


def _unexplained(run: Run, count: Unfinished, able: list[Worker]) -> str | None:
    if run.waiting_seconds <= STALL_SECONDS:
        return None
    if not count.queued:
        return (
            f"Run {run.name} has waited {duration(run.waiting_seconds)} for its next jobs to be "
            "queued. The workers' logs may say why."
        )
    if all(not one.jobs and one.quiet_seconds > STALL_SECONDS for one in able):
        return (
            f"Jobs for {run.model.name} are waiting, but the worker on {able[0].host} has started "
            f"none for over {STALL_SECONDS} s. Its log may say why."
        )
    return None


def _can_use_server(worker: Worker, run: Run) -> bool:
    return worker.server is not None and run.model_id not in worker.server_troubles


def _server_obstacle(run: Run, willing: list[Worker]) -> tuple[str, bool]:
    troubles = [worker.server_troubles[run.model_id] for worker in willing if worker.server]
    if not troubles:
        return (
            f"No live worker for {run.model.name} has a generation server. Set IAP_GENERATOR_URL "
            "for the private worker, or start a lab's worker with --generator-url."
        ), False
    trouble = max(troubles, key=lambda one: one.passing)
    if trouble.passing:
        return f"{trouble.reason} No job is lost, and the run goes on when the server works.", False
    return f"{trouble.reason} Once that is put right, `iapctl retry {run.name}`.", True


def _why_nobody(run: Run, serving: list[Worker]) -> str:
    if not serving:
        return (
            f"No live worker serves {run.model.name}. Start one with "
            f"`iapctl worker --model {shlex.quote(run.model.name)}`."
        )
    worker = serving[0]
    remedy = "ask for the map again" if run.kind == "token_map" else f"`iapctl retry {run.name}`"
    return (
        f"The worker on {worker.host} cannot run {run.model.name}: "
        f"{worker.refusals[run.model_id]} Once that is put right, {remedy}."
    )
