"""Moves searches and experiments on, so that they need no command to be running.

This runs in the worker's main process. The process that holds the model never sees a gold label.
"""

import time

from orchestrator.errors import Unreachable
from orchestrator.lab import Lab
from orchestrator.services.baseline.stepping import step
from orchestrator.store import holds, schema, searches

# A search that reuses stored jobs has many stages due in a row. It gets this long in each call.
_SECONDS_PER_SEARCH = 1.0


def advance(lab: Lab) -> None:
    """Do whatever is due, and wait for nobody. When nothing is due, this is one small query."""
    due = searches.find_due(lab.database)
    if not (due.searches or due.holds):
        return
    with lab.database.transaction() as connection:
        # After an upgrade, a worker of the earlier release must not plan anything.
        schema.check(schema.revision(connection))
        if due.holds:
            holds.release(connection)
    trouble = None
    for name in due.searches:
        deadline = time.monotonic() + _SECONDS_PER_SEARCH
        try:
            while step(lab.database, name) and time.monotonic() < deadline:
                pass
        except Unreachable as error:
            trouble = error  # It may concern this search only, as a timeout does.
    if trouble:
        raise trouble
