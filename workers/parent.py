"""A worker's main process: Celery's consumer, and a heartbeat that no model can hold up."""

import logging
import os
import socket
import threading
import warnings
from contextlib import suppress
from dataclasses import replace

from celery import signals
from celery.exceptions import SecurityWarning

from orchestrator.dispatch.broker import queue_of, silence_celery
from orchestrator.dispatch.dispatcher import reconcile
from orchestrator.errors import IapError, Unreachable
from orchestrator.lab import Lab
from orchestrator.models import files
from orchestrator.store import schema, workers
from orchestrator.store.workers import Identity
from workers import cards, logs
from workers.advancing import advance_until
from workers.grader import grade_until
from workers.options import WorkerOptions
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
    heart = _Heart(lab, Identity(options.id, *place, options.models, url and address_of(url)))
    options.export()
    os.environ.update(IAP_DATABASE_URL=lab.database_url, IAP_BROKER_URL=lab.broker_url)
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    logs.configure(options.id)

    # Celery's worry about root is pickled messages, which are not accepted.
    warnings.filterwarnings("ignore", category=SecurityWarning)

    from workers.tasks import app  # It reads the environment.

    signals.worker_ready.connect(lambda **_: heart.start(), weak=False)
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
        heart.stop()


class _Heart(threading.Thread):
    def __init__(self, lab: Lab, identity: Identity) -> None:
        super().__init__(name="heart", daemon=True)
        self._database, self._broker, self._identity = lab.database, lab.broker, identity
        self._lab = lab
        self._seconds = lab.settings.lease_seconds
        self._stopped = threading.Event()

    def run(self) -> None:
        grading = self._database, self._stopped
        threading.Thread(target=grade_until, args=grading, name="grader", daemon=True).start()
        advancing = self._lab, self._stopped
        threading.Thread(target=advance_until, args=advancing, name="searches", daemon=True).start()
        log.info("Serving %s", ", ".join(self._identity.serves or ["any model"]))
        trouble = None
        while not self._stopped.is_set():
            try:
                self._beat()
                trouble = None
            except Exception as error:
                if str(error) != trouble:
                    log.warning("%s", error, exc_info=not isinstance(error, IapError))
                trouble = str(error)
            self._stopped.wait(min(1.0, self._seconds / 4))

    def _beat(self) -> None:
        with self._database.ledger() as connection:
            # After an upgrade this worker falls silent, and so is given nothing more.
            schema.check(schema.revision(connection))
            workers.heartbeat(connection, self._identity, self._seconds / 2)
        reconcile(self._database, self._broker)

    def stop(self) -> None:
        self._stopped.set()
        if self.is_alive():
            self.join(timeout=5)
        # Without a server, the leases run out instead.
        with suppress(Unreachable):
            with self._database.ledger() as connection:
                workers.remove(connection, self._identity.id)
            self._broker.delete_queues([self._identity.id])
        log.info("Stopped")
