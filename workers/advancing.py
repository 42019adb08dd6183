"""Moves searches and experiments on, so that they need no command to be running.

This runs in the worker's main process. The process that holds the model never sees a gold label.
"""

import logging
import threading
import time

from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services.baseline.stepping import step
from orchestrator.store import holds, schema, searches

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
# A search that reuses stored jobs has many stages due in a row. It gets this long in each call.
_SECONDS_PER_SEARCH = 1.0


def advance(lab: Lab) -> None:
    """Do whatever is due, and wait for nobody. When nothing is due, this is one small query."""
    with lab.database.transaction() as connection:
        due = searches.find_due(connection)
        if due.searches or due.turns:
            # After an upgrade, a worker of the earlier release must not plan anything.
            schema.check(schema.revision(connection))
        if due.turns:
            holds.release(connection)
    for name in due.searches:
        deadline = time.monotonic() + _SECONDS_PER_SEARCH
        while step(lab.database, name) and time.monotonic() < deadline:
            pass


def advance_until(lab: Lab, stopped: threading.Event) -> None:
    trouble = None
    while not stopped.wait(_PAUSE_SECONDS):
        try:
            advance(lab)
            trouble = None
        except Exception as error:
            if str(error) != trouble:
                unexpected = not isinstance(error, IapError)
                log.warning("Cannot move searches on: %s", error, exc_info=unexpected)
            trouble = str(error)
