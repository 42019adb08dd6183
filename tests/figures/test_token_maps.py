import csv
import shutil

import numpy as np
import pytest

from orchestrator.errors import IapError
from orchestrator.services import token_maps
from tests.harness import HandWorker

RUNS = "SELECT array_agg(run ORDER BY run) FROM runs"


@pytest.fixture
def job(site):
    site.submit("--limit", 10, "--name", "ten")
    site.work_off()
    return site.value("SELECT min(job_id) FROM results WHERE answer IS NOT NULL")


def test_a_request_can_be_repeated_and_says_that_there_is_no_worker(site, job):
    assert token_maps.status(site.database, job).state == "absent"
    first, second = (token_maps.request(site.lab, job) for _ in range(2))
    assert first == second and first.state == "no_worker" and "iapctl worker" in first.reason
    assert site.value("SELECT count(*) FROM ledger.backlog") == 1

    unanswered = site.value("SELECT min(job_id) FROM results WHERE answer IS NULL")
    with pytest.raises(IapError, match="no recognisable answer"):
        token_maps.request(site.lab, unanswered)


def test_a_shared_jobs_map_is_asked_of_the_named_runs_model(site, job):
    copy = shutil.copytree(site.model, site.folder / "copy")
    assert site.submit("--limit", 10, "--name", "newer", "--model", copy)["new"] == 0
    token_maps.request(site.lab, job, "ten")
    models = dict(site.sql("SELECT name, model_id FROM ledger.runs"))
    assert models[f"token-map~{job}"] == models["ten"] != models["newer"]


def test_a_failure_stands_until_a_retry_and_leaves_no_run(site, job):
    token_maps.request(site.lab, job)
    worker = HandWorker(site)
    while token_maps.status(site.database, job).state == "waiting":
        (message,) = worker.collect()
        (claimed,) = worker.claim(message)
        worker.fail(message, [claimed], "No room.")
    assert token_maps.request(site.lab, job) == token_maps.MapStatus("failed", "No room.")
    assert site.value(RUNS) == ["ten"]
    assert token_maps.request(site.lab, job, retry=True).state == "waiting"


def test_without_a_worker_plot_draws_the_rest_and_says_so(site, job):
    ran = site.iapctl("plot", "ten", "--out", site.folder / "out", "--format", "pdf")
    assert "Skipped token-map" in ran.err and "No live worker" in ran.err
    stems = ["accuracy", "time", "calibration", "flows", "layers", "heads"]
    stems += [f"{stem}-log-odds" for stem in stems[3:]]
    written = sorted(map(str, (site.folder / "out").iterdir()))
    assert written == sorted(ran.out.split())
    assert written == sorted(
        f"{site.folder}/out/{s}.{end}" for s in stems for end in ("pdf", "csv")
    )
    assert site.value(RUNS) == ["ten"]


def test_plot_refuses_slips(site, job):
    def refused(*arguments):
        return site.iapctl(
            "plot", "ten", "--out", site.model / "config.json", *arguments, code=1
        ).err

    instance = site.value("SELECT instance_id FROM results LIMIT 1")
    assert "Give --instance" in refused("--prompt", 1)
    assert "no finished job with prompt 12" in refused("--instance", instance, "--prompt", 12)
    assert "has no finished job" in refused("--job", 10**30)
    assert "no calibration named" in refused("--calibration", "none")
    assert "Cannot write to" in refused("--figure", "accuracy")


def test_a_real_models_map_gives_its_stored_flows_and_leaves_no_run(site, tiny_folder):
    site.start_worker(tiny_folder, real=True)
    settings = ("--model", tiny_folder, "--dtype", "float32", "--max-new-tokens", 4)
    site.submit("--limit", 2, "--name", "real", *settings)
    site.iapctl("wait", "real")
    stored = site.sql("SELECT * FROM results WHERE answer IS NOT NULL")[0]
    chosen = ("--instance", stored.instance_id, "--prompt", stored.prompt_id)
    site.iapctl("plot", "real", "--out", site.folder, *chosen)
    assert site.value(RUNS) == ["real"]
    assert (site.folder / "token-map.png").read_bytes().startswith(b"\x89PNG")

    for name, prefix in (("token-map", "i"), ("token-map-log-odds", "odds")):
        with (site.folder / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        for flow in ("qp", "qr", "pr"):
            block = [r["saliency"] for r in rows if r["key_span"][0] + r["query_span"][0] == flow]
            expected = getattr(stored, f"{prefix}_{flow}")
            assert np.array(block, dtype=float).mean() == pytest.approx(expected, rel=1e-3)
