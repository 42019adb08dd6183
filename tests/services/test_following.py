"""A follower says what it is waiting for, and does not wait for ever."""

import pytest

from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services import following
from orchestrator.settings import Settings
from orchestrator.store import workers
from tests.harness import HandWorker


@pytest.fixture(autouse=True)
def _run(site):
    site.submit("--limit", 1, "--name", "mine")


def gives_up(site):
    return site.iapctl("wait", "mine", "--patience", 0, code=1).err


def test_without_a_worker(site):
    assert f"Start one with `iapctl worker --model {site.model}`" in gives_up(site)
    assert site.sql("SELECT DISTINCT state FROM ledger.jobs") == [("queued",)]


def test_with_a_worker_that_gets_no_messages(site):
    HandWorker(site)
    site.sql("UPDATE ledger.workers SET missed_at = now() - interval '1 minute'")
    assert "alive but gets no messages" in gives_up(site)


def test_without_redis(site, monkeypatch):
    HandWorker(site)
    monkeypatch.setenv("IAP_BROKER_URL", f"{site.lab.broker_url}.none")
    assert "Cannot use Redis" in gives_up(site)


def test_a_finished_run_needs_no_redis(site, monkeypatch):
    monkeypatch.setenv("IAP_BROKER_URL", f"{site.lab.broker_url}.none")
    lab = Lab(Settings(), print)
    statuses = following.follow(lab, "mine", patience=60)
    next(statuses)
    site.work_off()
    assert [status.runs[0].state for status in statuses][-1] == "done"
    lab.database.close()


def test_each_new_obstacle_is_said_once(site, monkeypatch):
    monkeypatch.setattr(following, "_QUIET_SECONDS", 0)
    said = []
    monkeypatch.setattr(site.lab, "notify", said.append)
    statuses = following.follow(site.lab, "mine", patience=60)
    for _ in range(4):
        next(statuses)
    worker = HandWorker(site)
    site.sql("UPDATE ledger.workers SET missed_at = now() - interval '1 minute'")
    for _ in range(4):
        next(statuses)
    assert [line.split()[:2] for line in said] == [["No", "live"], ["The", "worker"]]

    workers.refuse(site.database, worker.id, 1, "It does not fit.")
    with pytest.raises(IapError, match=r"cannot run .*: It does not fit\."):
        next(statuses)


def test_a_cancelled_run_ends_the_wait(site):
    site.iapctl("cancel", "mine")
    assert "is cancelled, with 0 of 9 jobs done" in gives_up(site)
