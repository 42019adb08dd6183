"""Jobs that a generation server writes go only to workers whose server can write them."""

from collections import Counter

from benchmarks import standin
from orchestrator.store import leases, workers
from orchestrator.store.workers import ServerTrouble
from tests.harness import HandWorker

SERVED = ("--generator", "server")


def with_server(site, **options):
    worker = HandWorker(site, **options)
    site.sql("UPDATE ledger.workers SET server = 'http://gpu' WHERE id = :id", id=worker.id)
    return worker


def fill(worker):
    """The messages and jobs that a worker takes until it has no room."""
    held = []
    while messages := worker.collect():
        held += [(message, worker.claim(message)) for message in messages]
    return held


def runs_of(held):
    return Counter(job.run for _, jobs in held for job in jobs)


def status(site, name):
    return site.iapctl("status", name, "--format", "json").json["runs"][0]


def trouble(site, worker, passing):
    model_id = site.value("SELECT model_id FROM ledger.runs WHERE name = 'served'")
    workers.refuse(site.database, worker.id, model_id, ServerTrouble("It is away.", passing))


def test_a_worker_without_a_server_gets_only_local_jobs(site):
    site.submit("--name", "served", "--priority", 9, *SERVED)
    site.submit("--name", "local")
    assert runs_of(fill(HandWorker(site))).keys() == {"local"}
    assert "has a generation server. Set IAP_GENERATOR_URL" in status(site, "served")["obstacle"]

    worker = with_server(site)
    assert status(site, "served")["obstacle"] is None
    assert "served" in runs_of(fill(worker))


def test_jobs_that_wait_for_a_server_leave_room_for_local_ones(site):
    site.submit("--name", "served", "--priority", 9, *SERVED)
    worker = with_server(site, capacity=9)
    assert runs_of(fill(worker)) == {"served": 18}
    site.submit("--name", "local")
    assert runs_of(fill(worker)) == {"local": 18}


def test_a_worker_holds_enough_jobs_to_fill_a_large_server(site):
    site.submit("--name", "served", *SERVED)
    worker = with_server(site, capacity=1, model_id=site.value("SELECT id FROM ledger.models"))
    site.sql("UPDATE ledger.workers SET server_requests = 36")
    assert sum(len(message.job_ids) for message in worker.collect()) == 72


def test_a_servers_trouble_stops_only_its_own_models_server_jobs(site):
    site.submit("--name", "served", "--limit", 1, *SERVED)
    worker = with_server(site, capacity=100)
    trouble(site, worker, passing=True)
    assert fill(worker) == []
    assert status(site, "served")["obstacle"].startswith("It is away. No job is lost")
    assert not status(site, "served")["refused"]
    trouble(site, worker, passing=False)
    assert "`iapctl retry served`" in site.iapctl("wait", "served", code=1).err

    other = standin.save(site.folder / "other", standin.Behaviour(layers=2))
    site.submit("--name", "other", "--limit", 1, "--model", other, *SERVED)
    [(message, jobs)] = fill(worker)
    assert jobs[0].run == "other" and worker.store(message, jobs) == 9
    site.iapctl("retry", "served")
    assert runs_of(fill(worker)) == {"served": 9}


def test_jobs_that_are_given_back_bear_no_mark_and_their_batch_goes_on(site):
    site.submit("--name", "served", "--limit", 1, *SERVED)
    worker = with_server(site, capacity=100)
    [(message, jobs)] = fill(worker)
    leases.give_back(site.database, [leases.Held(message.token, job.id) for job in jobs[:4]])
    assert worker.store(message, jobs) == 5
    query = "SELECT state, lost_leases + errors, count(*) FROM ledger.jobs GROUP BY 1, 2 ORDER BY 1"
    assert site.sql(query) == [("queued", 0, 4), ("done", 0, 5)]


def test_measuring_a_server_runs_stored_jobs_needs_no_server(site):
    site.submit("--name", "served", "--limit", 2, "--measures", "none", *SERVED)
    worker = with_server(site)
    worker.store(*fill(worker)[0])
    worker.leave()
    site.iapctl("measure", "served", "--measures", "flows", "--detach")
    site.work_off()
    assert (status(site, "served")["done"], status(site, "served")["queued"]) == (9, 9)
