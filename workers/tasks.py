"""The Celery app of a worker, imported by its parent and again by each child."""

import logging
from functools import cache
from typing import Any

from celery import signals

from orchestrator.dispatch.broker import TASK, Message, celery_app
from orchestrator.errors import Unreachable
from orchestrator.settings import load_settings
from workers import logs
from workers.options import WorkerOptions
from workers.resident import Resident

log = logging.getLogger(__name__)
app = celery_app(str(load_settings().broker_url))
app.conf.imports = [__name__]


@cache
def _resident() -> Resident:
    return Resident(WorkerOptions.inherited(), load_settings())


def _receive(*batches: dict[str, Any]) -> None:
    try:
        _resident().receive([Message(**batch) for batch in batches])
    except Unreachable as error:
        log.warning("%s The jobs will be sent again.", error)


def _configure_logs(**_: Any) -> None:
    logs.configure(WorkerOptions.inherited().id)


def _start_child(**_: Any) -> None:
    _resident()


def _stop_child(**_: Any) -> None:
    _resident().stop()


app.task(_receive, name=TASK)
signals.setup_logging.connect(_configure_logs)
signals.worker_process_init.connect(_start_child)
signals.worker_process_shutdown.connect(_stop_child)
