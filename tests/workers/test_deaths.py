"""A worker is killed, frozen or asked to stop while it holds jobs."""

import os
import signal

import pytest

from orchestrator.settings import Settings
from orchestrator.store.demand import GRACE_SECONDS
from tests.harness import eventually
from tests.workers.drill import child_of, entries, has_ended


def test_a_killed_workers_jobs_go_to_another(drill, monkeypatch):
    assert Settings().lease_seconds + GRACE_SECONDS < 45, "by default, well within a minute"
    monkeypatch.setenv("IAP_LEASE_SECONDS", "2")
    worker = drill.begin()
    held, child = drill.claimed(worker), child_of(worker)
    worker.kill()

    eventually(lambda: has_ended(child))  # or it would keep the card
    drill.site.start_worker()
    drill.finish()
    assert held <= drill.blamed()


def test_a_killed_child_is_replaced_without_waiting_for_its_leases(drill, monkeypatch):
    monkeypatch.setenv("IAP_LEASE_SECONDS", "3600")
    worker = drill.begin()
    held = drill.claimed(worker)
    child_of(worker).kill()

    drill.finish()
    assert held <= drill.blamed()


def test_a_frozen_worker_wakes_changes_nothing_and_works_on(drill, monkeypatch):
    monkeypatch.setenv("IAP_LEASE_SECONDS", "2")
    site, frozen = drill.site, drill.begin()
    os.killpg(frozen.pid, signal.SIGSTOP)
    other = site.start_worker()
    drill.finish()
    stored = site.sql("SELECT * FROM ledger.outputs ORDER BY job_id")
    other.terminate()
    other.wait()

    os.killpg(frozen.pid, signal.SIGCONT)
    eventually(lambda: "Dropped jobs" in frozen.log.read_text())
    assert site.sql("SELECT * FROM ledger.outputs ORDER BY job_id") == stored
    site.submit("--limit", 5, "--name", "later")
    site.iapctl("wait", "later")


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM), (os.killpg, signal.SIGINT)],
    ids=["SIGTERM", "SIGTERM to the group", "Ctrl-C"],
)
def test_a_stopped_worker_gives_its_jobs_back_unblamed(drill, send, number):
    site, worker = drill.site, drill.begin()
    held = drill.claimed(worker)
    send(worker.pid, number)

    assert worker.wait(60) == 0
    assert site.sql("SELECT DISTINCT state FROM ledger.jobs") == [("queued",)]
    assert not drill.blamed()
    assert site.iapctl("doctor", "--format", "json", code=None).json["workers"] == []
    site.work_off()
    drill.finish()

    log = entries(worker)
    worker_id = site.value("SELECT id::text FROM ledger.workers WHERE pid = :p", p=worker.pid)
    assert {entry["worker"] for entry in log} == {worker_id}
    assert "error" not in {entry["level"] for entry in log}, log
    claims = [entry for entry in log if entry["message"] == "Claimed"]
    assert held <= {job for entry in claims for job in entry["jobs"]}
    assert all(entry["runs"] == ["drill"] for entry in claims)
