"""Queueing the measures that stored jobs lack.

An item that lacks a measure returns to the backlog. The SQL function `ledger.settle` then puts a
job of kind `measurement` in its place, which is shared, paused, counted and retried like the item's
own job, and is deleted once it is done.
"""

import json
from collections.abc import Mapping

from sqlalchemy import Connection

from orchestrator.errors import IapError
from orchestrator.store.database import run


def add_to_run(connection: Connection, run_id: int, measures: Mapping[str, int]) -> None:
    # A measure may have been installed after a score took its name. A grid has one place for both.
    query = "SELECT name FROM ledger.scores WHERE run_id = :run AND name = ANY (:names)"
    if taken := run(connection, query, run=run_id, names=list(measures)).scalar():
        raise IapError(
            f"The run has a score named {taken!r}, so it cannot gain the measure of that name. "
            "Remove the score with `iapctl scores delete`, and add it under another name."
        )
    # The update locks the run, so an item that is in the backlog now will see the new measures.
    query = """
        UPDATE ledger.runs SET measures = measures || :measures WHERE id = :run;

        INSERT INTO ledger.backlog (run_id, position, job_id)
        SELECT i.run_id, i.position, i.job_id
        FROM ledger.runs r, ledger.items i, ledger.lacking(i.job_id, r.measures) AS lack
        WHERE r.id = :run AND i.run_id = :run AND lack.measures IS NOT NULL
        ON CONFLICT DO NOTHING
    """
    run(connection, query, run=run_id, measures=json.dumps(measures))
