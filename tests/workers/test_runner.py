"""What passes between a worker's other threads and its engine."""

from dataclasses import replace

from benchmarks import standin
from orchestrator.settings import load_settings
from orchestrator.store import catalogue
from orchestrator.store.leases import Held
from tests.harness import HandWorker, eventually
from workers.options import WorkerOptions
from workers.runner import Runner


def test_urgent_jobs_interrupt_the_engine_and_its_forecast_is_reported(site, monkeypatch):
    interruptions, events = [], []
    monkeypatch.setattr(standin.StandIn, "interrupt", lambda _: interruptions.append(1))
    monkeypatch.setattr(standin.StandIn, "partial_jobs", lambda _: 2.5)
    standin.save(site.model)
    site.submit("--limit", 1)
    worker = HandWorker(site)
    message = worker.collect()[0]
    first, second, *_ = worker.claim(message)
    with site.database.snapshot() as connection:
        model = catalogue.model_to_load(connection, message.model_id)
    runner = Runner(WorkerOptions(loader=standin.LOADER), load_settings(), events.append)
    runner.load(message.model_id, model)
    eventually(lambda: events)
    assert runner.condition.partial_jobs is None

    runner.add({Held(message.token, first.id): first})
    eventually(lambda: len(events) == 2)
    assert (interruptions, runner.condition.partial_jobs) == ([], 2.5)
    runner.add({Held(message.token, second.id): replace(second, urgent=True)})
    eventually(lambda: len(events) == 3)
    assert interruptions == [1]
    runner.unload()
