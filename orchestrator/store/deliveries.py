"""Storing what a worker has finished, exactly once and without holding up anybody else.

The results are written first, as rows that nobody else needs. The last message then checks that
each job still carries the worker's token, marks it as ended, and commits. However slow the worker's
link is, the rows that others need are locked only inside that message.
"""

from collections.abc import Mapping

import psycopg2
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from orchestrator.errors import Busy
from orchestrator.store import leases, locks
from orchestrator.store.database import BY_INDEX, Database, array_literal, cause_of, run
from orchestrator.store.leases import Held
from orchestrator.store.outputs import LaterMeasures, Output, store_later, store_outputs
from orchestrator.store.token_maps import StoredMap, store_map

Ending = Output | LaterMeasures | StoredMap | str  # a result, or why there can be none

_OF_VALUES = (ValueError, TypeError, OverflowError, psycopg2.DataError, psycopg2.IntegrityError)
# A worker that meets another's lock gives way before Postgres would look for a deadlock.
_LIMITS = f"""
    SET LOCAL lock_timeout = '500ms'; SET LOCAL application_name = '{locks.DELIVERING}';
    SET LOCAL idle_in_transaction_session_timeout = '{locks.WORKER_FROZEN_SECONDS}s'
"""


class Unstorable(Exception):
    """One of the results holds a value that the database refuses, such as NaN."""


def deliver(database: Database, endings: Mapping[Held, Ending]) -> dict[Held, Ending]:
    """Store the endings of the jobs that the worker still holds, and return those.

    It also leaves out any job that an import is just taking over, which can be offered again.
    """
    ours = dict(sorted(endings.items(), key=lambda entry: entry[0].job_id))
    while ours:
        try:
            with database.transaction() as connection:
                _write(connection, ours)
            break
        except Busy:
            query = "SELECT id FROM ledger.jobs WHERE id = ANY (:jobs) FOR KEY SHARE SKIP LOCKED"
            free = {row.id for row in database.call(query, jobs=[held.job_id for held in ours])}
            if all(held.job_id in free for held in ours):
                locks.end_frozen_copies(database)
                raise
            ours = {held: ending for held, ending in ours.items() if held.job_id in free}
        except (DBAPIError, *_OF_VALUES) as error:
            if not isinstance(cause := cause_of(error), _OF_VALUES):
                raise
            still_held = leases.held_under(database, {held.token for held in ours})
            if ours.keys() <= still_held:
                raise Unstorable(str(cause).partition("\n")[0]) from error
            ours = {held: ending for held, ending in ours.items() if held in still_held}
    return ours


def _write(connection: Connection, endings: Mapping[Held, Ending]) -> None:
    run(connection, _LIMITS)
    outputs = {held.job_id: one for held, one in endings.items() if isinstance(one, Output)}
    store_outputs(connection, outputs)
    store_later(connection, [one for one in endings.values() if isinstance(one, LaterMeasures)])
    for one in endings.values():
        if isinstance(one, StoredMap):
            store_map(connection, one)
    errors = [leases.brief(one) if isinstance(one, str) else None for one in endings.values()]
    fence = "SELECT ledger.finish(:tokens, :jobs, CAST(:errors AS text[]))"
    run(
        connection,
        f"{BY_INDEX} {fence}; COMMIT AND CHAIN",
        tokens=array_literal(held.token for held in endings),
        jobs=array_literal(held.job_id for held in endings),
        errors=errors if any(error is not None for error in errors) else [],
    )
