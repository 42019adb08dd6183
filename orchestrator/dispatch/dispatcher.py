"""Keeping the queue moving. Every step depends on the ledger's state alone, and is safe to repeat.

Each worker asks for its own jobs. One that is slow, frozen or cut off thus delays only itself.
"""

from orchestrator.dispatch import sequential
from orchestrator.dispatch.broker import Broker, Message
from orchestrator.store import demand, workers
from orchestrator.store.database import Database


def top_up(database: Database, broker: Broker, worker_id: str, only_urgent: bool = False) -> None:
    """Send a worker as many jobs as it has room for."""
    # If these are never sent, their batches expire and are made again.
    if batches := demand.hand_out(database, worker_id, only_urgent):
        broker.publish([(worker_id, Message(*batch)) for batch in batches])


def repair(database: Database, broker: Broker) -> None:
    """Queue again what was lost, and forget the workers that are long gone."""
    demand.sweep(database)
    demand.settle(database, seconds=1)
    if gone := workers.long_gone(database):
        broker.delete_queues(gone)
        workers.forget(database, gone)


def reconcile(database: Database, broker: Broker) -> None:
    """For a command that waits: do what workers would soon do, and send out urgent jobs at once."""
    repair(database, broker)
    sequential.advance_runs(database)
    for worker_id in demand.takers_of_urgent(database):
        top_up(database, broker, worker_id, only_urgent=True)
