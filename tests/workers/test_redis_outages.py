"""Redis loses everything, or stops serving, in the middle of a run."""

import os
import signal

import pytest
import redis

from orchestrator.dispatch.broker import Message, queue_of
from orchestrator.dispatch.dispatcher import reconcile
from tests.harness import HandWorker, eventually


@pytest.fixture
def client(outage):
    url = outage.site.lab.broker_url
    with redis.Redis(unix_socket_path=url.removeprefix("redis+socket://")) as opened:
        yield opened


def redis_pid(site):
    return next(part.pid for part in site.servers.stack.parts() if part.name == "redis")


def test_a_flush_and_a_restart_lose_nothing(outage, client):
    site, worker = outage.site, outage.begin()
    client.flushall()
    outage.finish()

    site.submit("--limit", 5, "--name", "later", "--max-new-tokens", 9)
    os.kill(redis_pid(site), signal.SIGKILL)
    eventually(lambda: redis_pid(site) is None)
    site.servers.stack.start_servers()
    site.iapctl("wait", "later")
    assert site.value("SELECT count(*) FROM results WHERE run = 'later'") == 45
    assert worker.poll() is None
    assert not outage.blamed()


@pytest.mark.parametrize("fault", ["frozen", "full"])
def test_results_are_stored_meanwhile_and_the_run_goes_on_after(outage, client, fault):
    site, worker = outage.site, outage.begin()
    held, pid = outage.claimed(worker), redis_pid(site)
    try:
        os.kill(pid, signal.SIGSTOP) if fault == "frozen" else client.config_set("maxmemory", 1)
        outage.open()
        eventually(lambda: held <= {row.job_id for row in site.sql("SELECT job_id FROM results")})
        eventually(lambda: "Cannot use Redis" in worker.log.read_text())
    finally:
        os.kill(pid, signal.SIGCONT)
        client.config_set("maxmemory", 0)
    outage.finish()
    assert not outage.blamed()


def test_dead_workers_leave_no_keys(outage, client):
    client.flushall()
    site, worker = outage.site, outage.begin()
    os.killpg(worker.pid, signal.SIGKILL)
    deaf = HandWorker(site)
    for _ in range(260):
        site.lab.broker.publish([(deaf.id, Message("late", 1, [1]))])
    assert client.llen(queue_of(deaf.id)) == 256
    deaf.leave()
    site.sql("UPDATE ledger.batches SET claimed = false, lease_until = now()")
    site.sql("UPDATE ledger.workers SET alive_until = now() - interval '2 hours'")

    reconcile(site.database, site.lab.broker)
    assert client.keys("*iapctl*") == []
    assert site.sql("SELECT FROM ledger.workers") == []


def test_no_log_shows_a_password(outage, client, monkeypatch):
    site = outage.site
    monkeypatch.setenv("IAP_BROKER_URL", site.lab.broker_url.replace("://", "://:sesame@"))
    monkeypatch.setenv("IAP_DATABASE_URL", site.lab.database_url.replace("@", ":sesame@"))
    client.config_set("requirepass", "sesame")
    worker = outage.begin()
    site.servers.stack.stop()

    eventually(lambda: "Cannot use Postgres" in worker.log.read_text())
    eventually(lambda: "Cannot connect to redis" in worker.log.read_text())
    worker.terminate()
    worker.wait(60)
    assert "sesame" not in worker.log.read_text()
