"""Telling a private worker that is still starting from one that is missing."""

import time
from collections.abc import Sequence

import psutil

from orchestrator.lab import Lab
from orchestrator.store.workers import Worker

_SECONDS = 60  # A worker that has not registered by then is stuck.


def worker_is_starting(lab: Lab, live: Sequence[Worker]) -> bool:
    """A new worker's process runs for some seconds before it is among the `live` ones."""
    if lab.private is None:
        return False
    pid = next(part.pid for part in lab.private.parts() if part.name == "worker")
    if pid is None or any(worker.pid == pid for worker in live):
        return False
    try:
        return bool(time.time() - psutil.Process(pid).create_time() < _SECONDS)
    except psutil.Error:
        return False
