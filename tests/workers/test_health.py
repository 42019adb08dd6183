"""While nothing is stored, `doctor`, `status`, /healthz and /metrics all say so, and say why."""

import os
import signal
from contextlib import closing

import pytest
from fastapi.testclient import TestClient
from psycopg2 import connect

from orchestrator.dispatch import stalls
from orchestrator.selector.service import create_app
from orchestrator.store import leases, locks
from tests.harness import HandWorker, eventually


def problems(site):
    """Their descriptions, once every judge has been seen to agree."""
    http = TestClient(create_app(site.lab), base_url="http://localhost")
    status = site.iapctl("status", "--format", "json").json
    found = [one["detail"] for one in status["problems"]]
    checks = site.iapctl("doctor", "--format", "json", code=int(bool(found))).json["checks"]
    assert sum(not check["ok"] for check in checks) == len(found)
    assert http.get("/healthz").status_code == (503 if found else 200)
    assert f"iapctl_healthy {float(not found)}" in http.get("/metrics").text
    assert site.iapctl("status").out.count("PROBLEM") == len(found)
    assert http.get("/livez").status_code == 200
    if found:
        assert all(one["seconds_left"] is None for one in status["runs"] + status["queues"])
    return " ".join(found)


def is_healthy(site):
    return site.iapctl("doctor", code=None).code == 0


def age(site, table, *columns):
    changes = ", ".join(f"{name} = {name} - interval '1 hour'" for name in columns)
    site.sql(f"UPDATE ledger.{table} SET {changes}")


def test_the_last_worker_is_killed_while_it_holds_jobs(drill, monkeypatch):
    monkeypatch.setenv("IAP_LEASE_SECONDS", "6")
    site, worker = drill.site, drill.begin()
    assert is_healthy(site)
    os.killpg(worker.pid, signal.SIGKILL)
    eventually(lambda: not is_healthy(site))
    assert "No live worker serves" in problems(site)
    [run] = site.iapctl("status", "--format", "json").json["runs"]
    assert (run["state"], run["running"]) == ("queued", 0)


def test_the_disk_is_full(drill):
    site, worker = drill.site, drill.begin()
    held = drill.claimed(worker)
    site.sql("""
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN RAISE disk_full USING MESSAGE = 'could not extend file'; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON ledger.flows EXECUTE FUNCTION no_room()
    """)
    drill.open()
    eventually(lambda: not is_healthy(site))
    assert "is full, so nothing can be stored" in problems(site)
    assert "is full" in site.iapctl("wait", "drill", "--patience", 0, code=1).err
    assert held <= drill.claimed(worker)

    site.sql("DROP FUNCTION no_room CASCADE")
    drill.finish()
    eventually(lambda: is_healthy(site))
    assert not drill.blamed()
    assert "Dropped jobs" not in worker.log.read_text()


def test_the_database_is_read_only(outage, monkeypatch):
    def set_read_only(value):
        with closing(connect(outage.site.database_url)) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.cursor().execute("SELECT pg_reload_conf()")

    monkeypatch.setenv("IAP_LEASE_SECONDS", "2")
    site, worker = outage.site, outage.begin()
    set_read_only("on")
    try:
        eventually(lambda: not is_healthy(site))
        outage.open()
        eventually(lambda: "kept until it can" in worker.log.read_text())
        assert "The database is read-only" in problems(site)
        for command in ("submit --task demo --detach", "cancel drill", "wait drill --patience 0"):
            assert "is read-only" in site.iapctl(*command.split(), code=1).err
    finally:
        set_read_only("off")
    outage.finish()
    eventually(lambda: is_healthy(site))
    assert not outage.blamed()
    assert "Dropped jobs" not in worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()


@pytest.mark.parametrize(
    ("column", "words"),
    [("progress_at", "has made no progress"), ("stored_at", "has stored no result")],
)
def test_a_worker_holds_jobs_and_gets_nowhere(site, column, words):
    site.submit("--limit", 1)
    worker = HandWorker(site)
    worker.claim(*worker.collect())
    site.sql("UPDATE ledger.workers SET jobs_per_second = 3.3")
    assert problems(site) == ""
    age(site, "workers", column)
    assert words in problems(site)


def test_a_worker_crashes_on_every_batch(site):
    site.submit("--limit", 9)
    worker = HandWorker(site)
    for _ in range(3):
        [message] = worker.collect()
        worker.claim(message)
        leases.blame(site.database, [message.token], "CUDA error")
    assert problems(site) == ""
    age(site, "workers", "first_crash_at")
    assert "has crashed on its jobs 3 times" in problems(site)
    [message] = worker.collect()
    worker.store(message, worker.claim(message))
    assert problems(site) == ""


def test_a_worker_that_was_idle_for_long_is_not_stalled_when_it_claims(site):
    worker = HandWorker(site)
    site.submit("--limit", 1)
    [message] = worker.collect()
    age(site, "workers", "progress_at", "stored_at")
    assert leases.claim(site.database, worker.id, {message.token: message.job_ids}, 60)
    assert problems(site) == ""


def test_an_idle_worker_takes_no_jobs_for_a_reason_that_nobody_knows(site):
    HandWorker(site)
    age(site, "workers", "progress_at", "stored_at")
    site.submit("--limit", 1)
    assert problems(site) == ""
    age(site, "runs", "waiting_since")
    assert "has started none" in problems(site)


def test_waiting_behind_other_runs_is_no_problem(site):
    site.submit("--limit", 1, "--priority", 1)
    site.submit("--limit", 1, "--max-new-tokens", 5)
    worker = HandWorker(site)
    worker.claim(*worker.collect())
    age(site, "runs", "waiting_since")
    assert problems(site) == ""


def test_a_live_run_is_not_given_its_next_jobs(site):
    site.submit("--limit", 1, "--name", "live", "--strategy", "iap-ss", "--threshold", 1e9)
    site.work_off()
    HandWorker(site)
    assert problems(site) == ""
    age(site, "runs", "waiting_since")
    assert "for its next jobs to be queued" in problems(site)


def test_a_frozen_command_holds_the_catalogue(site, monkeypatch):
    with site.database.transaction() as connection:
        locks.lock_catalogue(connection, "submitting")
        assert problems(site) == ""
        monkeypatch.setattr(stalls, "STALL_SECONDS", 0)
        assert "Nobody can submit" in problems(site)


def test_postgres_goes_away_under_the_service(outage):
    http = TestClient(create_app(outage.site.lab), base_url="http://localhost")
    outage.site.servers.stack.stop()
    assert http.get("/healthz").json() == {"ok": False, "problems": ["postgres"]}
    assert http.get("/livez").status_code == 503
    assert 'iapctl_problems{kind="postgres"} 1.0' in http.get("/metrics").text
