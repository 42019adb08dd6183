"""What Prometheus reads."""

from prometheus_client.parser import text_string_to_metric_families

from orchestrator.selector import metrics
from tests.harness import HandWorker


def scrape(site, name, by=None):
    families = text_string_to_metric_families(metrics.render(site.lab).decode())
    samples = next(family.samples for family in families if family.name == name)
    return {sample.labels[by]: sample.value for sample in samples} if by else samples[0].value


def test_an_empty_lab_has_zeros_to_alert_on(site):
    assert scrape(site, "iapctl_workers") == 0
    assert scrape(site, "iapctl_blocked_runs") == 0
    assert scrape(site, "iapctl_database_bytes") > 1e6


def test_items_and_workers_are_counted(site):
    site.submit("--limit", 1, "--name", "finished")
    site.work_off()
    site.submit("--limit", 3, "--name", "going")
    assert scrape(site, "iapctl_blocked_runs") == 1

    worker = HandWorker(site, capacity=9)
    held = len(worker.claim(worker.collect()[0]))
    assert scrape(site, "iapctl_items", by="state") == {
        "done": 18,
        "running": held,
        "queued": 18 - held,
        "failed": 0,
    }
    assert scrape(site, "iapctl_runs", by="state") == {"done": 1, "running": 1}
    assert scrape(site, "iapctl_worker_jobs", by="host") == {"hand": held}
    assert scrape(site, "iapctl_blocked_runs") == 0


def test_a_stopped_run_is_not_a_queue(site):
    site.submit("--limit", 1, "--name", "stopped")
    site.iapctl("cancel", "stopped")
    items = scrape(site, "iapctl_items", by="state")
    assert (items["queued"], items["cancelled"]) == (0, 9)


def test_an_owner_stays_a_label(site, monkeypatch):
    owner = 'a"} 1\niapctl_workers 7\\'
    monkeypatch.setenv("IAP_OWNER", owner)
    site.submit("--limit", 1)
    assert scrape(site, "iapctl_runs", by="owner") == {owner: 1}
    assert scrape(site, "iapctl_workers") == 0
