"""Moving a search on by one stage.

One transaction logs a finished stage and queues the next. Any number of workers and commands may
therefore try it at once, and any of them may die at any time.
"""

import logging

from sqlalchemy import Connection

from orchestrator.baselines.opro import Opro
from orchestrator.baselines.stages import Found, Write
from orchestrator.errors import IapError, Unreachable, described
from orchestrator.services.baseline.queueing import Search, queue_next
from orchestrator.store import baselines, grades, history, progress, runs, searches
from orchestrator.store.database import Database
from orchestrator.store.locks import try_lock_catalogue
from orchestrator.store.runs import Run, carrier_name

logger = logging.getLogger(__name__)


def step(database: Database, name: str) -> bool:
    """If all the jobs of a baseline's current stage have ended, log them and queue the next stage.

    Returns whether it did. It waits for no lock, since what is due stays due. If the search cannot
    go on, it is stopped with the reason, and no other search is affected.
    """
    with database.transaction() as connection:
        carrier_id = searches.ended_stage(connection, name)
    if carrier_id is None:
        return False
    try:
        grades.grade_due(database, carrier_name("search", name))
        with database.transaction() as connection:
            is_free = try_lock_catalogue(connection, "advancing a search")
            carrier = searches.lock_ended_stage(connection, name, carrier_id) if is_free else None
            return carrier is not None and _step(connection, name, carrier)
    except Unreachable:
        raise
    except Exception as error:
        reason = (
            f"The search of {name} has stopped. {described(error).rstrip('.')}. "
            f"`iapctl retry {carrier_name('search', name)}` or the same command tries again."
        )
        with database.transaction() as connection:
            if carrier := searches.lock_ended_stage(connection, name, carrier_id):
                _stop(connection, carrier, reason)
        if not isinstance(error, IapError):
            logger.warning("%s", reason, exc_info=True)
        return False


def _step(connection: Connection, name: str, carrier: Run) -> bool:
    baseline = baselines.get_baseline(connection, name)
    plan = searches.load_plan(connection, baseline)
    if plan is None:
        _stop(connection, carrier, baseline.search_error)
        return False
    left = progress.unfinished(connection, [carrier.id])[carrier.id]
    if left.queued or left.running or grades.is_pending(connection, carrier.id):
        return False
    if left.failed and not plan.skip_failed:
        reason = _jobs_failed(connection, baseline.method, carrier, left.failed)
        _stop(connection, carrier, reason)
        return False

    search, log = Search(baseline, plan), baselines.read_log(connection, baseline)
    stage = search.next_stage(log)
    assert not isinstance(stage, Found), "a carrier goes as its stage is logged"
    finished = baselines.take_results(connection, baseline, carrier)
    if isinstance(stage, Write):
        logged = search.searcher.read(stage, finished, log)
    else:
        logged = stage.entries(finished)
    baselines.append_log(connection, baseline, len(log), logged)
    runs.delete_run(connection, carrier)
    queue_next(connection, search, log + logged, carrier.priority)
    return True


def _stop(connection: Connection, carrier: Run, reason: str | None) -> None:
    runs.set_state(connection, carrier, "paused", reason)
    history.record(connection, carrier, "stopped", reason, actor="iapctl")


def _jobs_failed(connection: Connection, method: str, carrier: Run, failed: int) -> str:
    error = progress.failures(connection, [carrier.id])[0].error
    reason = (
        f"The search of {carrier.parent} has stopped, because {failed:,} of its current stage's "
        f"{carrier.items:,} jobs failed: {error.rstrip('.')}. `iapctl retry {carrier.name}` or the "
        "same command tries them again."
    )
    if method == Opro.name:
        reason += " The same command with --skip-failed goes on without them."
    return reason
