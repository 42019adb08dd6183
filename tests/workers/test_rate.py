"""A worker's rate, and so the time left."""

from benchmarks import standin
from tests.harness import eventually
from workers.rate import Rate


def test_a_batchs_first_result_gives_no_rate():
    rate = Rate(start=100)
    assert rate.after(1, now=280) == 0
    assert rate.after(19, now=300) == 20 / 200


def test_a_slow_worker_has_a_rate_after_five_minutes():
    rate = Rate(start=0)
    assert rate.after(3, now=200) == 0
    assert rate.after(0, now=300) == 3 / 300


def test_the_rate_forgets_what_is_older_than_five_minutes():
    rate = Rate(start=0)
    assert rate.after(500, now=10) == 50
    assert rate.after(0, now=100) == 5
    assert rate.after(30, now=400) == 30 / 300


def test_work_on_unfinished_jobs_counts_once_the_engine_can_judge_it():
    rate = Rate(start=0)
    assert rate.after(12, now=20, partial_jobs=None) == 0
    assert rate.after(0, now=30, partial_jobs=48) == 2
    assert rate.after(60, now=40, partial_jobs=8) == 2


def test_the_rate_falls_to_nothing_when_work_stops():
    rate = Rate(start=0)
    assert rate.after(0, now=10, partial_jobs=50) == 5
    assert rate.after(0, now=310, partial_jobs=50) == 0


def test_one_models_rate_does_not_count_for_the_next(site, tmp_path):
    standin.save(site.model)
    slow = standin.save(tmp_path / "slow", standin.Behaviour(gate="closed"))
    (slow / "closed").touch()
    site.spawn("worker", "--model", site.model, "--model", slow, "--loader", standin.LOADER)
    site.submit("--limit", 2)
    eventually(lambda: site.value("SELECT count(*) FROM results") == 18)

    site.submit("--limit", 1, "--model", slow)
    leases = "SELECT max(lease_until) FROM ledger.batches WHERE claimed"
    eventually(lambda: site.value(leases))
    claimed = site.value(leases)
    # The worker reports its rate in the transaction that renews its leases.
    eventually(lambda: site.value(leases) > claimed)
    assert site.value("SELECT jobs_per_second FROM ledger.workers") == 0
