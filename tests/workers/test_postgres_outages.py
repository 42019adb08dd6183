"""Postgres goes away, or is held up, in the middle of a run."""

import signal
import threading
import time
from contextlib import suppress

import psutil
import pytest

from orchestrator.lab import Lab
from orchestrator.services import following
from tests.harness import eventually
from tests.workers.drill import has_ended


def postgres(site):
    pid = next(part.pid for part in site.servers.stack.parts() if part.name == "postgres")
    return psutil.Process(pid)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["restart", "crash"])
def test_an_outage_longer_than_the_lease_costs_no_work(outage, monkeypatch, number):
    monkeypatch.setenv("IAP_LEASE_SECONDS", "2")
    site, worker = outage.site, outage.begin()
    follower = site.spawn("submit", "--task", "demo", "--limit", 4, "--name", "drill")
    eventually(lambda: "Resumed" in follower.log.read_text())
    server = postgres(site)
    server.send_signal(number)
    eventually(lambda: has_ended(server))
    eventually(lambda: "kept until it can" in worker.log.read_text())
    outage.open()
    time.sleep(2.5)  # past the lease
    eventually(lambda: "Cannot use Postgres" in follower.log.read_text())

    site.servers.stack.start_servers()
    outage.finish()
    assert not outage.blamed()
    assert "Dropped jobs" not in worker.log.read_text()
    assert follower.wait(60) == 0, follower.log.read_text()


def test_a_follower_says_when_postgres_is_frozen(outage, monkeypatch):
    monkeypatch.setattr(following, "_SLOW_SECONDS", 0.2)
    site, said = outage.site, []
    site.submit("--limit", 1, "--name", "drill")
    lab = Lab(site.lab.settings, said.append)
    statuses = following.follow(lab, "drill", 60)
    next(statuses)
    said.clear()
    frozen = [postgres(site), *postgres(site).children()]
    follower = threading.Thread(target=next, args=[statuses])
    try:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):  # an earlier test's session, just ending
                process.suspend()
        follower.start()
        eventually(lambda: any("Postgres has not answered" in line for line in said))
    finally:
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.resume()
    follower.join()
    lab.database.close()
