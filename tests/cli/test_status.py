"""`iapctl status`."""

import csv
import io

import pytest

from tests.harness import HandWorker

NAME = "tracking_shuffled_objects-1"
MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@pytest.fixture
def busy(site):
    """Of 27 jobs, 3 have failed in two ways, 4 are done and 20 are with a worker."""
    site.submit("--limit", 3, "--name", NAME)
    worker = HandWorker(site, capacity=100)
    held = [(message, job) for message in worker.collect() for job in worker.claim(message)]
    errors = ["It needs 9,001 tokens.", "It needs 812 tokens.", "\x1b[2JOut of memory. " * 20]
    for (message, job), error in zip(held, errors, strict=False):
        worker.fail(message, [job], error)
    for message, job in held[3:7]:
        worker.store(message, [job])
    site.sql("UPDATE ledger.models SET name = :name", name=MODEL)
    site.sql(
        "UPDATE ledger.workers SET host = 'gpu-node-07', pid = 1234567, device = 'cuda:0', "
        "jobs_per_second = 2"
    )


@pytest.mark.usefixtures("busy")
def test_the_figures_add_up(site):
    found = site.iapctl("status", "--format", "json").json
    [run], [queue] = found["runs"], found["queues"]
    assert [run[key] for key in ("done", "running", "queued", "failed")] == [4, 20, 0, 3]
    assert run["seconds_left"] == queue["seconds_left"] == 10
    assert (queue["model"], queue["jobs"], queue["workers"]) == (MODEL, 20, 1)
    assert [failure["items"] for failure in found["failures"]] == [2, 1]
    [row] = csv.DictReader(io.StringIO(site.iapctl("status", "--format", "csv").out))
    assert (row["name"], row["done"]) == (NAME, "4")


@pytest.mark.usefixtures("busy")
@pytest.mark.parametrize("arguments", [(), (NAME,)])
@pytest.mark.parametrize("columns", [80, 200])
def test_the_page_has_it_all_within_100_columns(site, monkeypatch, arguments, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    site.sql("UPDATE ledger.runs SET items = 126378, owner = 'margarethe'")
    page = site.iapctl("status", *arguments).out
    assert max(map(len, page.splitlines())) <= 100, page
    for part in (MODEL, "gpu-node-07", "cuda:0", "2.0 jobs/s", " s ago", "10 s", "2 jobs, such as"):
        assert part in page
    assert "\x1b" not in page and f"`iapctl retry {NAME}`" in page


def test_an_empty_lab_and_an_unserved_run_say_what_to_do(site):
    assert "iapctl submit" in site.iapctl("status").out
    site.submit("--limit", 1)
    assert "No live worker serves" in site.iapctl("status").out


def test_old_runs_are_left_out_unless_they_are_unfinished(site):
    site.submit("--limit", 1, "--name", "forgotten", "--prompts", 2)
    site.iapctl("pause", "forgotten")
    for number in range(11):
        site.submit("--limit", 1, "--name", f"pilot-{number:02}", "--prompts", 1)
    site.work_off()
    page = site.iapctl("status")
    assert "`iapctl resume forgotten`" in page.out
    assert "pilot-00" not in page.out and "1 older run" in page.err
    assert "pilot-00" in site.iapctl("status", "--all").out
