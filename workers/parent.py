"""A worker's main process: Celery's consumer, and the chores that no model may hold up.

Whatever needs a gold label is done here. The process that holds the model never sees one.
"""

import logging
import os
import socket
import warnings
from contextlib import suppress
from dataclasses import replace

from celery import signals
from celery.exceptions import SecurityWarning

from orchestrator.dispatch.broker import queue_of, silence_celery
from orchestrator.dispatch.dispatcher import repair, top_up
from orchestrator.dispatch.sequential import advance_runs
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.models import files
from orchestrator.store import demand, schema, workers
from orchestrator.store.grades import grade_due
from orchestrator.store.workers import Identity
from workers import cards, logs
from workers.advancing import advance
from workers.options import WorkerOptions
from workers.routine import POLL_SECONDS, Routine
from workers.server.client import address_of

log = logging.getLogger(__name__)


def checked(lab: Lab, options: WorkerOptions) -> WorkerOptions:
    """Raise what would keep a worker from starting, and name its models as runs do."""
    cards.check_device(options.device)
    if options.models is not None:
        names = [files.resolve(name, lab.settings.cache_dir).name for name in options.models]
        options = replace(options, models=names)
    _ = lab.database
    lab.broker.check()
    return options


def serve(lab: Lab, options: WorkerOptions) -> None:
    """Work until SIGTERM or Ctrl-C, then give unfinished jobs back."""
    options = checked(lab, options)
    url = lab.settings.generator_url
    place = socket.gethostname(), os.getpid()
    chores = _Chores(lab, Identity(options.id, *place, options.models, url and address_of(url)))
    options.export()
    os.environ.update(IAP_DATABASE_URL=lab.database_url, IAP_BROKER_URL=lab.broker_url)
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    logs.configure(options.id)

    # Celery's worry about root is pickled messages, which are not accepted.
    warnings.filterwarnings("ignore", category=SecurityWarning)

    from workers.tasks import app  # It reads the environment.

    signals.worker_ready.connect(lambda **_: chores.start(), weak=False)
    worker = app.Worker(
        queues=[queue_of(options.id)],
        hostname=f"{options.id}@%h",
        pool_cls="prefork",
        concurrency=1,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    silence_celery()  # The log is JSON alone.
    try:
        worker.start()
    finally:
        chores.stop()


class _Chores:
    """Each chore has a thread, so that none waits for another, and the heartbeat for nothing."""

    def __init__(self, lab: Lab, identity: Identity) -> None:
        self._database, self._broker, self._identity = lab.database, lab.broker, identity
        self._seconds = lab.settings.lease_seconds
        pace = min(1.0, self._seconds / 4)
        self._heart = Routine("send a heartbeat", self._beat, pace)
        self._others = [
            Routine("repair the queue", lambda: repair(self._database, self._broker), pace),
            Routine("advance live runs", self._advance, POLL_SECONDS),
            Routine("advance searches and experiments", lambda: advance(lab), pace),
            # With these stored, SQL has every grade even when no command is running.
            Routine("grade", lambda: grade_due(self._database), pace),
        ]

    def start(self) -> None:
        log.info("Serving %s", ", ".join(self._identity.serves or ["any model"]))
        for routine in (self._heart, *self._others):
            routine.start()

    def stop(self) -> None:
        for routine in (self._heart, *self._others):
            routine.stop()
        if self._heart.is_alive():
            self._heart.join(timeout=5)
        # Without a server, the leases run out instead.
        with suppress(IapError):
            workers.remove(self._database, self._identity.id)
            demand.settle(self._database)
            self._broker.delete_queues([self._identity.id])
        log.info("Stopped")

    def _beat(self) -> None:
        # After an upgrade this worker falls silent, and so is given nothing more.
        with self._database.transaction() as connection:
            schema.check(schema.revision(connection))
        workers.heartbeat(self._database, self._identity, self._seconds / 2)

    def _advance(self) -> None:
        while advance_runs(self._database):
            top_up(self._database, self._broker, self._identity.id)
