"""A live run takes from its calibration whatever it is not given."""

import json
import shlex

import pytest
from fastapi.testclient import TestClient

from benchmarks import standin
from orchestrator.selector.service import create_app

LIVE = ("--strategy", "iap-ss", "--calibration", "c", "--limit", 2)


@pytest.fixture
def design(site):
    """Makes calibration "c", with nothing at its default. Gives what a run is made of."""
    model = standin.save(site.folder / "other", standin.Behaviour(layers=4))
    site.submit(
        *("--name", "pilot", "--model", model, "--dtype", "float16", "--prompts", "2,5"),
        *("--samples", 2, "--temperature", 0.7, "--top-p", 0.9, "--max-new-tokens", 40),
        *("--system", "Be brief.", "--trigger", "So:"),
    )
    site.work_off()
    site.iapctl("calibrate", "pilot", "--name", "c")
    query = "SELECT model, dtype, samples, settings, prompt_ids FROM runs WHERE run = :run"
    return lambda run: (*(row := site.sql(query, run=run)[0])[:4], set(row.prompt_ids))


def test_a_live_run_has_its_calibrations_model_and_settings(site, design):
    site.submit("--name", "cli", *LIVE)
    body = {"task": "demo", "name": "http", "strategy": "iap-ss", "calibration": "c"}
    http = TestClient(create_app(site.lab), base_url="http://127.0.0.1")
    assert http.post("/api/runs", json=body).is_success
    assert design("cli") == design("http") == design("pilot")
    site.submit("--name", "more", *LIVE, "--samples", 3)
    assert design("more")[2:4] == (3, design("pilot")[3])


def test_given_defaults_win_and_stay_in_an_exports_command(site, design):
    usual = ("--samples", 1, "--temperature", 0, "--top-p", 1, "--system", "", "--trigger", "")
    site.submit("--name", "greedy", *LIVE, *usual)
    assert design("greedy")[2:4] == (1, {"layout": "plain", "max_new_tokens": 40})
    site.iapctl("export", "greedy", "--out", site.folder / "out")
    command = json.loads((site.folder / "out" / "_manifest.json").read_text())["submit"]
    site.iapctl(*shlex.split(command)[1:], "--name", "again", "--detach")
    assert design("again") == design("greedy")
