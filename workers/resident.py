"""A worker's child process: gets batches, keeps their leases, and stores their results.

A Celery task cannot see the next message, so a batch run inside its task would leave the device
nearly idle on its longest rationale. The task only claims. `Runner` keeps one batch full of
whatever has been claimed, the keeper stores results, and another thread asks for more jobs.
"""

import logging
import os
import queue
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.dispatch.broker import Broker, Message
from orchestrator.dispatch.dispatcher import top_up
from orchestrator.errors import IapError, described
from orchestrator.plugins import load_plugins
from orchestrator.settings import Settings
from orchestrator.store import catalogue, demand, leases, workers
from orchestrator.store.database import Database
from orchestrator.store.deliveries import Unstorable, deliver
from orchestrator.store.leases import Held, Job
from orchestrator.store.outputs import LaterMeasures, Output
from workers import logs
from workers.options import WorkerOptions
from workers.rate import Rate
from workers.routine import POLL_SECONDS, Routine
from workers.runner import Crashed, Event, Finished, LoadEnded, Returned, Runner, ServerChanged
from workers.translation import objection

log = logging.getLogger(__name__)

_IDLE_SECONDS = 900  # after which a worker for any model gives its memory back
_GATHER_SECONDS = 0.02  # between two deliveries, so that each has many results
_DIED_TWICE = "Its process died twice while loading the model, most likely for lack of memory."


class Resident:
    def __init__(self, options: WorkerOptions, settings: Settings) -> None:
        load_plugins(settings.plugins)
        self._id, self._options, self._settings = options.id, options, settings
        self._interval = min(1.0, settings.lease_seconds / 4)
        self._database = Database(str(settings.database_url))
        self._broker = Broker(str(settings.broker_url))
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._runner = Runner(options, settings, self._events.put)
        self._lock = threading.Lock()  # orders claims against renewals and unloading
        self._held: dict[Held, Job] = {}
        self._settled = False  # whether what an earlier child left has been dealt with
        self._stopping = False
        self._trouble: str | None = None  # why results cannot be stored
        self._idle_since = self._stored_at = time.monotonic()
        self._stored = 0  # results since the last report
        self._rate = Rate(self._idle_since)
        self._rated_model: int | None = None  # the model whose jobs the rate counts
        self._asker = Routine("get jobs", self._ask_for_jobs, POLL_SECONDS)
        self._keeper = threading.Thread(target=self._keep, name="keeper", daemon=True)
        self._keeper.start()
        self._asker.start()

    def receive(self, messages: Sequence[Message]) -> None:
        """Claim batches. If their model is not loaded, load it instead: the jobs come again."""
        with self._lock:
            self._settle()
            for model_id in dict.fromkeys(message.model_id for message in messages):
                batches = {one.token: one.job_ids for one in messages if one.model_id == model_id}
                if claimed := self._claim(model_id, batches):
                    self._start(model_id, claimed)

    def stop(self) -> None:
        """Store what is finished, and release the rest."""
        self._asker.stop()
        self._stopping = True
        self._events.put(None)
        self._keeper.join(timeout=5)

    def _ask_for_jobs(self) -> None:
        if self._settled and not self._trouble:
            top_up(self._database, self._broker, self._id)

    def _settle(self) -> None:
        """What an earlier child of this worker held died with it: do not wait for its leases."""
        if self._settled:
            return
        leases.blame(self._database, leases.tokens_of(self._database, self._id, claimed=True))
        last = workers.last_report(self._database, self._id)
        workers.end_server_trouble(self._database, self._id, last.model_id)
        if last.activity and last.model_id and not self._runner.condition.model_id:
            if last.second_try:
                log.error(_DIED_TWICE)
                workers.refuse(self._database, self._id, last.model_id, _DIED_TWICE)
            else:
                self._load(last.model_id, second_try=True)
        workers.report(self._database, self._id, self._runner.condition)
        self._settled = True

    def _claim(self, model_id: int, batches: dict[str, list[int]]) -> dict[Held, Job]:
        condition = self._runner.condition
        if condition.model_id != model_id or condition.activity:
            self._change_model(model_id, set(batches))
            return {}
        jobs = leases.claim(self._database, self._id, batches, self._settings.lease_seconds)
        if reason := next(filter(None, map(objection, jobs.values())), None):
            log.error("%s", reason)
            workers.refuse(self._database, self._id, model_id, reason)
            leases.release(self._database, batches)
            return {}
        return jobs

    def _start(self, model_id: int, claimed: dict[Held, Job]) -> None:
        now = time.monotonic()
        rested = not self._held and now - self._idle_since > 1
        if rested or model_id != self._rated_model:
            self._rate, self._rated_model = Rate(now), model_id
        log.info("Claimed", extra=logs.about(claimed))
        self._held |= claimed
        self._runner.add(claimed)

    def _change_model(self, model_id: int, tokens: set[str]) -> None:
        tokens.intersection_update(leases.tokens_of(self._database, self._id, claimed=False))
        if not tokens:
            return
        if not self._runner.condition.activity:
            self._held.clear()
            self._idle_since = time.monotonic()
            self._load(model_id)
        # In this order, the same jobs cannot come straight back.
        workers.report(self._database, self._id, self._runner.condition)
        leases.release(self._database, tokens)

    def _load(self, model_id: int, second_try: bool = False) -> None:
        with self._database.snapshot() as connection:
            model = catalogue.model_to_load(connection, model_id)
        if model:
            self._runner.load(model_id, model, second_try)

    def _keep(self) -> None:
        events: list[Event] = []
        failure, check_in_at = None, 0.0
        while True:
            started, last = time.monotonic(), self._stopping
            # Results alone need no word from the worker, unless they are the last that it has.
            has_news = last or not all(isinstance(event, Finished) for event in events)
            try:
                try:
                    self._record(events)
                    self._trouble = None
                finally:
                    if has_news or events or started >= check_in_at or not self._held:
                        check_in_at = started + self._interval / 2
                        self._check_in(last)
            except Exception as error:
                earlier, failure = failure, f"It cannot store its results. {described(error)}"
                if failure != earlier:
                    unexpected = not isinstance(error, IapError)
                    log.warning("%s They are kept until it can.", failure, exc_info=unexpected)
                self._trouble = earlier and failure
                time.sleep(self._interval)
            else:
                failure = None
                if last:
                    return
            self._asker.wake()
            self._runner.check_for_hang()
            events += self._gather(started)

    def _gather(self, not_before: float) -> list[Event]:
        try:
            events = [self._events.get(timeout=self._interval)]
        except queue.Empty:
            return []
        time.sleep(max(0, not_before + _GATHER_SECONDS - time.monotonic()))
        while not self._events.empty():
            events.append(self._events.get())
        return [event for event in events if event]

    def _record(self, events: list[Event]) -> None:
        """Write events to the ledger, and take each off the list once it is there."""
        endings = {
            event.held: event.ending
            for event in events
            if isinstance(event, Finished) and event.held in self._held
        }
        try:
            stored = deliver(self._database, endings)
        except Unstorable as error:
            # As suspects they run again apart, and the one that is bad fails alone.
            reason = f"Its result cannot be stored: {error}"
            log.error(
                "%s", reason, extra=logs.about({held: self._held.get(held) for held in endings})
            )
            events.append(Crashed(frozenset(endings), reason, fatal=False))
            endings = stored = {}
        events[:] = [event for event in events if not isinstance(event, Finished)]
        for held, ending in stored.items():
            job = self._held.pop(held, None)
            self._stored += isinstance(ending, Output | LaterMeasures)
            self._stored_at = self._idle_since = time.monotonic()
            if isinstance(ending, str):
                log.warning("Job failed: %s", ending, extra=logs.about({held: job}))
        while events:
            self._act_on(events[0])
            del events[0]
        # The next check-in tells whether these are still ours.
        events += [Finished(held, endings[held]) for held in endings.keys() - stored.keys()]

    def _act_on(self, event: Event) -> None:
        if isinstance(event, Crashed):
            leases.blame(self._database, {held.token for held in event.held}, event.error)
            if event.fatal:
                os._exit(1)  # Celery starts another child.
            self._forget(event.held)
        elif isinstance(event, Returned):
            leases.give_back(self._database, event.held)
            log.info("Gave jobs back, %s", event.why, extra=logs.about(self._forget(event.held)))
        elif isinstance(event, LoadEnded) and event.refusal:
            workers.refuse(self._database, self._id, event.model_id, event.refusal)
        elif isinstance(event, ServerChanged) and event.trouble:
            workers.refuse(self._database, self._id, event.model_id, event.trouble)
        elif isinstance(event, LoadEnded | ServerChanged):
            workers.end_server_trouble(self._database, self._id, event.model_id)

    def _forget(self, jobs: frozenset[Held]) -> dict[Held, Job | None]:
        return {held: self._held.pop(held, None) for held in jobs}

    def _check_in(self, last: bool) -> None:
        """Say how we are, renew the leases, and offer idle workers the jobs that we can spare."""
        with self._lock:
            self._settle()
            now, stored, self._stored = time.monotonic(), self._stored, 0
            condition = self._runner.condition
            rate = self._rate.after(stored, now, condition.partial_jobs)
            if not self._held:
                rate, self._stored_at = 0.0, now
            condition = replace(
                condition,
                jobs_per_second=rate,
                trouble=self._trouble or self._asker.trouble,
                unstored_seconds=now - self._stored_at,
            )
            workers.report(self._database, self._id, condition)
            tokens = set() if last else {held.token for held in self._held}
            ours = leases.renew(self._database, self._id, tokens, self._settings.lease_seconds)
            if taken := frozenset(self._held.keys() - ours):
                self._runner.drop(set(taken))
                why = "the worker is stopping" if last else "cancelled, or their lease is over"
                log.info("Dropped jobs: %s", why, extra=logs.about(self._forget(taken)))
            self._note_idleness(busy=bool(self._held or condition.activity))
        if self._held and any((surplus := demand.surplus(self._database, self._id)).values()):
            self._runner.shed(surplus)

    def _note_idleness(self, busy: bool) -> None:
        if busy:
            self._idle_since = time.monotonic()
        elif self._options.models is None and time.monotonic() - self._idle_since > _IDLE_SECONDS:
            self._idle_since = time.monotonic()
            self._runner.unload()
