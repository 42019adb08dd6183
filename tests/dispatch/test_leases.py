"""The ledger's rules, with every move of a worker made by hand."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import standin
from orchestrator.store import demand, leases
from orchestrator.store.deliveries import Unstorable
from tests.harness import HandWorker, eventually


def pass_time(site, seconds):
    site.sql(
        """
        UPDATE ledger.batches SET lease_until = lease_until - make_interval(secs => :seconds),
                                  lapsed_at = lapsed_at - make_interval(secs => :seconds)
        """,
        seconds=seconds,
    )


def lose_leases(site):
    for _ in ("seen to be over", "past the grace"):
        pass_time(site, 3600)
        demand.sweep(site.database)


def blame(site):
    return site.value("SELECT sum(lost_leases + errors) FROM ledger.jobs")


@pytest.fixture
def worker(site):
    site.submit("--limit", 1, "--name", "mine")
    return HandWorker(site)


def test_only_the_present_holder_stores_a_result(site, worker):
    [first] = worker.collect()
    jobs = worker.claim(first)
    lose_leases(site)
    [second] = worker.collect()
    assert worker.claim(second) == jobs

    assert worker.store(first, jobs) == 0
    assert worker.store(second, jobs) == 9
    assert worker.store(second, jobs) == 0
    assert site.value("SELECT count(*) FROM results") == 9


def test_a_message_is_good_once_and_for_its_worker_only(site, worker):
    [message] = worker.collect()
    assert HandWorker(site).claim(message) == []
    assert len(worker.claim(message)) == 9
    assert worker.claim(message) == []


def test_a_lost_message_is_sent_again_to_another_worker_and_blames_no_job(site, worker):
    [lost] = worker.collect()
    other = HandWorker(site)
    pass_time(site, 6)
    assert worker.collect() == []
    [again] = other.collect()

    assert again.job_ids == lost.job_ids
    assert worker.claim(lost) == []
    assert blame(site) == 0


def test_a_lease_that_ran_out_unseen_can_still_be_renewed(site, worker):
    [message] = worker.collect()
    worker.claim(message)
    for _outage in range(2):
        pass_time(site, 3600)
        assert worker.collect() == []
        assert len(leases.renew(site.database, worker.id, [message.token], 60)) == 9
    assert blame(site) == 0


def test_leaving_counts_against_no_job(site, worker):
    worker.claim(*worker.collect())
    worker.leave()
    assert worker.collect() == []
    assert len(HandWorker(site).collect()[0].job_ids) == 9
    assert blame(site) == 0


def test_a_job_that_kills_its_workers_is_found_and_fails_alone(site):
    site.submit("--limit", 6, "--name", "mine")
    worker, poison = HandWorker(site, capacity=16), site.value("SELECT min(id) FROM ledger.jobs")
    company = []
    while messages := worker.collect():
        claimed = [(message, worker.claim(message)) for message in messages]
        held = [job.id for _, jobs in claimed for job in jobs]
        if poison in held:
            company.append(len(held))
            lose_leases(site)
        else:
            for message, jobs in claimed:
                worker.store(message, jobs)

    assert company[0] > 8
    assert company[2:] == [8, 1, 1, 1]
    assert site.sql("SELECT id FROM ledger.jobs WHERE state <> 'done'") == [(poison,)]
    assert "died or stopped answering 3 times" in site.iapctl("status", "mine").out


def test_a_submitter_killed_halfway_leaves_nothing_and_after_that_is_not_needed(site):
    command = ("submit", "--task", "demo", "--name", "mine")
    waiting = """
        SELECT FROM pg_stat_activity WHERE wait_event = 'relation' AND datname = current_database()
    """
    with site.database.transaction() as connection:
        connection.exec_driver_sql("LOCK ledger.backlog")  # A submitter writes there last.
        halfway = site.spawn(*command)
        eventually(lambda: site.sql(waiting))
        halfway.kill()
        halfway.wait()
    assert site.sql("SELECT FROM ledger.runs UNION ALL SELECT FROM ledger.jobs") == []

    following = site.spawn(*command)
    eventually(lambda: "Submitted" in following.log.read_text())
    following.kill()
    site.work_off()
    assert site.value("SELECT count(*) FROM results") == site.value("SELECT items FROM ledger.runs")


def answered(**changes):
    """Invents results that have an answer, and these fields."""

    def invent(request):
        while not (result := standin.invent(request, standin.Behaviour())).answer:
            request = replace(request, question=f"{request.question}?")
        measured = replace(result.saliency, **changes.get("saliency", {}))
        return replace(result, **changes | {"saliency": measured})

    return invent


@pytest.mark.parametrize("odds", [-3e38, -800.0, 1e-50, 800.0, 3e38])
def test_awkward_text_and_extreme_numbers_are_stored_and_can_be_read(site, odds):
    site.submit("--limit", 1)
    text = "a\0b\ud83d"
    saliency = {
        "log_odds": odds,
        "flows": np.array([[[1e-45, 3e38, 0]] * 2] * 3, np.float32),
        "top_tokens": ((1, text, -1e-50),),
        "letter_probs": (1e-50, 1.0),
    }
    site.work_off(
        answered(
            output=text * 2,
            rationale=text,
            answer=text,
            answer_logprob=float(-np.logaddexp(0, -odds)),
            token_logprobs=(-1e-50, None, -3e38),
            saliency=saliency,
        )
    )
    rows = site.sql("SELECT * FROM results")
    assert [(row.rationale, row.answer) for row in rows] == [("a\ufffdb\ufffd",) * 2] * 9
    assert all(0 <= row.i_qp < row.i_qr < np.inf for row in rows)
    assert len(site.sql("SELECT * FROM head_flows")) == 9 * 6


def test_nan_is_never_stored_as_a_number(site, worker):
    [message] = worker.collect()
    with pytest.raises(Unstorable, match="Out of range float"):
        worker.store(message, worker.claim(message), answered(token_logprobs=(np.nan,)))
    assert site.sql("SELECT DISTINCT state FROM ledger.jobs") == [("assigned",)]


def test_an_awkward_error_is_kept(site, worker):
    [message] = worker.collect()
    worker.fail(message, worker.claim(message), "a\0\udc00" * 999)
    assert "a\ufffd\ufffda" in site.iapctl("wait", "mine", code=1).err
