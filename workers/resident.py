"""A worker's child process: claims batches, keeps their leases, and stores their results.

A Celery task cannot see the next message, so a batch run inside its task would leave the device
nearly idle on its longest rationale. The task only claims; `Runner` keeps one batch full of
whatever has been claimed, and a third thread talks to Postgres.
"""

import logging
import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlalchemy import Connection

from orchestrator.dispatch.broker import Broker, Message
from orchestrator.dispatch.dispatcher import reconcile
from orchestrator.errors import Unreachable
from orchestrator.plugins import load_plugins
from orchestrator.settings import Settings
from orchestrator.store import catalogue, leases, workers
from orchestrator.store.database import Database
from orchestrator.store.leases import Held, Job
from orchestrator.store.outputs import LaterMeasures, Output, store_later, store_outputs
from orchestrator.store.token_maps import StoredMap, store_map
from workers import logs
from workers.options import WorkerOptions
from workers.rate import Rate
from workers.runner import (
    Crashed,
    Ending,
    Event,
    Finished,
    LoadEnded,
    Returned,
    Runner,
    ServerChanged,
)
from workers.translation import objection

log = logging.getLogger(__name__)

_IDLE_SECONDS = 900  # after which a worker for any model gives its memory back
_GATHER_SECONDS = 0.02  # for results that finished together to be stored together
_DIED_TWICE = "Its process died twice while loading the model, most likely for lack of memory."


class Resident:
    def __init__(self, options: WorkerOptions, settings: Settings) -> None:
        load_plugins(settings.plugins)
        self._id, self._options, self._settings = options.id, options, settings
        self._database = Database(str(settings.database_url))
        self._broker = Broker(str(settings.broker_url))
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._runner = Runner(options, settings, self._events.put)
        self._lock = threading.Lock()  # orders claims against renewals and unloading
        self._held: dict[Held, Job] = {}
        self._settled = False  # whether what an earlier child left has been dealt with
        self._stopping = False
        self._idle_since = time.monotonic()
        self._rate = Rate(self._idle_since)
        self._rated_model: int | None = None  # the model whose jobs the rate counts
        self._keeper = threading.Thread(target=self._keep, name="keeper", daemon=True)
        self._keeper.start()

    def receive(self, message: Message) -> None:
        """Claim a batch. If its model is not loaded, load it instead: the jobs will come again."""
        with self._lock:
            with self._ledger() as connection:
                jobs = self._claim(connection, message)
            if jobs:
                rested = not self._held and time.monotonic() - self._idle_since > 1
                if rested or message.model_id != self._rated_model:
                    self._rate, self._rated_model = Rate(time.monotonic()), message.model_id
                claimed = {Held(message.token, job.id): job for job in jobs}
                log.info("Claimed", extra=logs.about(claimed))
                self._held |= claimed
                self._runner.add(message.token, jobs)

    def stop(self) -> None:
        """Store what is finished, and release the rest."""
        self._stopping = True
        self._events.put(None)
        self._keeper.join(timeout=5)

    @contextmanager
    def _ledger(self) -> Iterator[Connection]:
        if not self._settled:
            with self._database.ledger() as connection:
                self._settle(connection)
            self._settled = True
        with self._database.ledger() as connection:
            yield connection

    def _settle(self, connection: Connection) -> None:
        """What an earlier child of this worker held died with it: do not wait for its leases."""
        leases.blame(connection, leases.tokens_of(connection, self._id, claimed=True))
        last = workers.last_report(connection, self._id)
        workers.end_server_trouble(connection, self._id, last.model_id)
        if last.activity and last.model_id and not self._runner.condition.model_id:
            if last.second_try:
                log.error(_DIED_TWICE)
                workers.refuse(connection, self._id, last.model_id, _DIED_TWICE)
            elif model := catalogue.model_to_load(connection, last.model_id):
                self._runner.load(last.model_id, model, second_try=True)
        workers.report(connection, self._id, self._runner.condition)

    def _claim(self, connection: Connection, message: Message) -> list[Job]:
        condition = self._runner.condition
        if condition.model_id != message.model_id or condition.activity:
            self._change_model(connection, message)
            return []
        seconds = self._settings.lease_seconds
        jobs = leases.claim(connection, self._id, message.token, message.job_ids, seconds)
        if reason := next(filter(None, map(objection, jobs)), None):
            log.error("%s", reason)
            leases.release(connection, [message.token])
            workers.refuse(connection, self._id, message.model_id, reason)
            return []
        return jobs

    def _change_model(self, connection: Connection, message: Message) -> None:
        if message.token not in leases.tokens_of(connection, self._id, claimed=False):
            return
        leases.release(connection, [message.token])
        model = catalogue.model_to_load(connection, message.model_id)
        if model and not self._runner.condition.activity:
            self._held.clear()
            self._idle_since = time.monotonic()
            self._runner.load(message.model_id, model)
        workers.report(connection, self._id, self._runner.condition)

    def _keep(self) -> None:
        events: list[Event] = []
        interval = min(1.0, self._settings.lease_seconds / 4)
        away = False
        while True:
            last = self._stopping
            try:
                self._record(events, last)
            except Unreachable as error:
                if not away:
                    log.warning("%s Finished results are kept until it is back.", error)
                away = True
                time.sleep(interval)
            except Exception as error:
                log.exception("Could not record results")
                events = [_unstorable(event, error) for event in events]
                time.sleep(interval)
            else:
                if any(isinstance(event, Crashed) and event.fatal for event in events):
                    os._exit(1)  # Celery starts another child.
                if last:
                    return
                if events:
                    # This only saves waiting for the parent's turn, and the parent logs failures.
                    with suppress(Exception):
                        reconcile(self._database, self._broker)
                events, away = [], False
            self._runner.check_for_hang()
            events += self._gather(interval)

    def _gather(self, seconds: float) -> list[Event]:
        try:
            events = [self._events.get(timeout=seconds)]
        except queue.Empty:
            return []
        time.sleep(_GATHER_SECONDS)
        while not self._events.empty():
            events.append(self._events.get())
        return [event for event in events if event]

    def _record(self, events: list[Event], last: bool) -> None:
        """One transaction: fence and store results, renew the leases, and say how we are."""
        endings = {event.held: event.ending for event in events if isinstance(event, Finished)}
        crashed = {held for event in events if isinstance(event, Crashed) for held in event.held}
        returned = [event.held for event in events if isinstance(event, Returned)]
        with self._lock:
            with self._ledger() as connection:
                ours = _store(connection, endings)
                if returned:
                    leases.give_back(connection, returned)
                for event in events:
                    self._act_on(connection, event)
                still_held = self._renew(connection, set() if last else set(self._held))
                stored = sum(isinstance(ending, Output | LaterMeasures) for ending in ours.values())
                rate = self._rate.after(stored, time.monotonic()) if self._held else 0.0
                condition = replace(self._runner.condition, jobs_per_second=rate)
                workers.report(connection, self._id, condition)
            for held, ending in ours.items():
                if isinstance(ending, str):
                    about = logs.about({held: self._held.get(held)})
                    log.warning("Job failed: %s", ending, extra=about)
            if taken := self._held.keys() - still_held - ours.keys():
                self._runner.drop(taken)
            if unwritten := {held: self._held[held] for held in taken & set(returned)}:
                log.info("Gave jobs back, for want of a server", extra=logs.about(unwritten))
            if given_up := {held: self._held[held] for held in taken - crashed - set(returned)}:
                why = "the worker is stopping" if last else "cancelled, or their lease is over"
                log.info("Dropped jobs: %s", why, extra=logs.about(given_up))
            self._note_idleness(busy=bool(self._held or condition.activity))
            self._held = {held: job for held, job in self._held.items() if held in still_held}

    def _act_on(self, connection: Connection, event: Event) -> None:
        if isinstance(event, Crashed):
            leases.blame(connection, [held.token for held in event.held], event.error)
        elif isinstance(event, LoadEnded) and event.refusal:
            workers.refuse(connection, self._id, event.model_id, event.refusal)
        elif isinstance(event, ServerChanged) and event.trouble:
            workers.refuse(connection, self._id, event.model_id, event.trouble)
        elif isinstance(event, LoadEnded | ServerChanged):
            workers.end_server_trouble(connection, self._id, event.model_id)

    def _renew(self, connection: Connection, wanted: set[Held]) -> set[Held]:
        """Any other batch is released, such as one whose claim was committed and never answered."""
        tokens = {held.token for held in wanted}
        if others := set(leases.tokens_of(connection, self._id, claimed=True)) - tokens:
            leases.release(connection, list(others))
        return leases.renew(connection, list(tokens), self._settings.lease_seconds)

    def _note_idleness(self, busy: bool) -> None:
        if busy:
            self._idle_since = time.monotonic()
        elif self._options.models is None and time.monotonic() - self._idle_since > _IDLE_SECONDS:
            self._idle_since = time.monotonic()
            self._runner.unload()


def _store(connection: Connection, endings: dict[Held, Ending]) -> dict[Held, Ending]:
    """Store the endings that pass the fence, and return them."""
    if not endings:
        return {}
    errors = {held: end if isinstance(end, str) else None for held, end in endings.items()}
    ours = {held: endings[held] for held in leases.finish(connection, errors)}
    outputs = {held.job_id: end for held, end in ours.items() if isinstance(end, Output)}
    store_outputs(connection, outputs)
    later = {held.job_id: end for held, end in ours.items() if isinstance(end, LaterMeasures)}
    store_later(connection, later)
    for ending in ours.values():
        if isinstance(ending, StoredMap):
            store_map(connection, ending)
    return ours


def _unstorable(event: Event, error: Exception) -> Event:
    """One of some results is bad. As suspects they run again apart, and that one fails alone."""
    if isinstance(event, Finished):
        return Crashed(frozenset([event.held]), f"Its result cannot be stored: {error}", False)
    return event
