import csv
import shutil
import socket
import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import uvicorn

from benchmarks import standin
from orchestrator.exchange.importing import import_run
from orchestrator.lab import Lab
from orchestrator.selector.service import create_app
from orchestrator.services import submitting
from orchestrator.services.planning import plan_run
from orchestrator.settings import Settings
from orchestrator.spec import RunSpec
from orchestrator.store.database import run
from tests.harness import ROOT, HandWorker, Site, eventually

EXPORTS = (
    *("smaller-gsm8k", "smaller-gsm8k-opro", "smaller-gsm8k-self-discover", "smaller-mmlu"),
    *("fresh-360m-svamp", "fresh-1.7b-svamp"),
)
LONG_NAME = "W" * 100
# The pages poll every two seconds, which would add up over the tests.
_HURRY = """{
    const later = setTimeout;
    window.setTimeout = (act, ms, ...rest) => later(act, ms >= 2000 ? 400 : ms, ...rest);
}"""


def finish_some(site, jobs):
    worker = HandWorker(site, capacity=1000)
    for message in worker.collect():
        some = worker.claim(message)[:jobs]
        jobs -= worker.store(message, some) if some else 0
    worker.leave()
    assert jobs == 0


@contextmanager
def serving(lab):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(lab), log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="package")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=program)
        yield launched
        launched.close()


@contextmanager
def visiting(browser, url, **options):
    """A tab on a service. A script's error, or a breach of the policy, fails the test."""
    complaints = []
    with browser.new_context(base_url=url, **options) as context:
        context.add_init_script(_HURRY)
        tab = context.new_page()
        tab.on("pageerror", complaints.append)
        tab.on("console", lambda line: "Security Policy" in line.text and complaints.append(line))
        tab.on(
            "request",
            lambda sent: sent.url.startswith((url, "data:")) or complaints.append(sent.url),
        )
        yield tab
    assert not complaints


@pytest.fixture
def page(browser, site):
    """A tab on an empty lab of the test's own."""
    with serving(site.lab) as url, visiting(browser, url) as tab:
        yield tab


@pytest.fixture(scope="package")
def prepared(servers, tmp_path_factory):
    """A lab that is only to be read, with its service's address.

    It has the imports in `EXPORTS`, and then 60 queued runs, sweep-00 to sweep-59, of which every
    third is ada's. The oldest of these, sweep-00, is from 2020. Last comes the run `LONG_NAME`.
    """
    urls = {"database_url": servers.new_database(), "broker_url": servers.stack.broker_url}
    lab = Lab(Settings(**urls), lambda line: None)
    for name in EXPORTS:
        import_run(lab.database, ROOT / "docs/results" / name)
    model = str(standin.save(tmp_path_factory.mktemp("model")))
    plan = plan_run(lab, RunSpec("demo", model=model, limit=1, prompts="1"))
    for n, name in enumerate([*(f"sweep-{n:02}" for n in range(60)), LONG_NAME]):
        submitting.submit(lab.database, replace(plan, name=name, owner="bo" if n % 3 else "ada"))
    with lab.database.transaction() as connection:
        run(connection, "UPDATE ledger.runs SET created_at = '2020-06-15' WHERE name = 'sweep-00'")
    with serving(lab) as url:
        yield SimpleNamespace(lab=lab, url=url)
    lab.database.close()
    servers.drop_database(urls["database_url"])


@pytest.fixture
def reader(browser, prepared):
    """A tab on the prepared lab."""
    with visiting(browser, prepared.url) as tab:
        yield tab


@pytest.fixture
def command(prepared, monkeypatch, capfd):
    """Runs a command on the prepared lab, and gives what it printed."""
    monkeypatch.setenv("IAP_DATABASE_URL", prepared.lab.database_url)
    monkeypatch.setenv("COLUMNS", "300")
    return partial(Site.iapctl, SimpleNamespace(_monkeypatch=monkeypatch, _capfd=capfd))


@pytest.fixture
def finished(site):
    """Run "a": the whole demo task."""
    site.submit("--name", "a")
    site.work_off()


@pytest.fixture
def own_run(site):
    """Submit run "a" on a task of these rows."""

    def submit(*rows):
        path = site.folder / "quiz.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        site.iapctl("task", "add", "quiz", path, "--kind", "text")
        site.iapctl("submit", "--task", "quiz", "--name", "a", "--prompts", "1,2", "--detach")

    return submit
