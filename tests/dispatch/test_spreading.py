"""A small run is spread over the workers, and an idle one takes over what has not started."""

from benchmarks import standin
from orchestrator.dispatch.sharing import spare_jobs
from orchestrator.store import demand, leases
from tests.harness import HandWorker, eventually


def taken(worker):
    return sum(len(message.job_ids) for message in worker.collect())


def test_the_first_worker_to_ask_leaves_the_others_their_share(site):
    site.submit("--limit", 20)
    first, second = (HandWorker(site, capacity=128, model_id=1) for _ in range(2))
    assert (taken(first), taken(second)) == (108, 72)


def test_a_share_is_left_for_a_worker_that_is_loading_but_not_for_long(site):
    site.submit("--limit", 20)
    first, second = HandWorker(site, capacity=128, model_id=1), HandWorker(site)
    second.load(1, activity="Downloading it")
    assert taken(first) == 108
    site.sql("UPDATE ledger.workers SET model_since = now() - interval '1 minute'")
    assert taken(first) == 72


def test_nothing_is_left_for_workers_that_could_not_take_it(site):
    site.submit("--limit", 20)
    HandWorker(site, serves=["another"])
    HandWorker(site).load(1, trouble="It cannot store its results.")
    HandWorker(site).leave()
    first = HandWorker(site, capacity=128, model_id=1)
    assert taken(first) == 180
    assert demand.surplus(site.database, first.id) == {False: 0, True: 0}


def test_only_whole_questions_that_have_not_started_are_given_up(site):
    site.submit("--limit", 4)
    first = HandWorker(site, capacity=36, model_id=1)
    held = {
        leases.Held(message.token, job.id): job
        for message in first.collect()
        for job in first.claim(message)
    }
    HandWorker(site, capacity=36, model_id=1)
    surplus, order = demand.surplus(site.database, first.id), list(held)
    assert surplus == {False: 18, True: 0}
    assert spare_jobs(held, order, surplus) == set(order[18:])
    assert spare_jobs(held, order[20:], surplus) == set(order[27:])


def test_a_worker_that_joins_later_takes_over_jobs_and_none_runs_twice(site):
    standin.save(site.model, standin.Behaviour(capacity=18, gate="closed"))
    (site.model / "closed").touch()
    site.submit("--limit", 4, "--name", "mine")
    busy = site.start_worker()
    held = "SELECT sum(held) FROM ledger.batches WHERE claimed GROUP BY worker_id"
    eventually(lambda: site.sql(held) == [(36,)])
    site.start_worker()
    eventually(lambda: site.sql(held) == [(18,), (18,)])
    (site.model / "closed").unlink()
    site.iapctl("wait", "mine")
    assert "Gave jobs back, for an idle worker" in busy.log.read_text()
    assert site.value("SELECT sum(lost_leases + errors) FROM ledger.jobs") == 0
