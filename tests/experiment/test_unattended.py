"""Experiments with no command running."""

import json
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from benchmarks import standin
from orchestrator.services.experiment import running, starting
from orchestrator.services.experiment.config import read_config
from tests.harness import eventually
from workers.advancing import advance

CONFIG = """
models = {models}
baselines = ["self-discover"]
tasks.demo.limit = 2
"""


@pytest.fixture
def config(site, tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.services.experiment.writing._draw", lambda *_: None)
    models = [site.model, *(standin.save(tmp_path / f"m{n}", standin.Behaviour(n)) for n in (4, 5))]
    file = tmp_path / "t.toml"
    file.write_text(CONFIG.format(models=json.dumps(list(map(str, models)))))
    return file


@pytest.fixture
def alone(site, config, tmp_path):
    """Runs the experiment as on a single machine, whose worker the test starts itself."""
    assert site.lab.broker
    site.lab.private = Mock(parts=lambda: [SimpleNamespace(name="worker", log="its log")])
    usual = {"exports": None, "export": False, "pool_heads": False, "skip_failed": False}
    usual |= {"priority": None, "patience": 60}
    return lambda detach=True: starting.carry_out(
        site.lab, read_config(str(config)), tmp_path / "out", **usual, detach=detach
    )


def states(site, config):
    found = running.statuses(site.lab, read_config(str(config)).cells())
    return [run.state for run in found.values()]


def models_in_order(site):
    """Of the stored results, with an entry for each change of model."""
    rows = site.sql(
        """
        SELECT coalesce(b.model, r.model) FROM ledger.outputs o
        LEFT JOIN ledger.search_jobs s USING (job_id) LEFT JOIN results r USING (job_id)
        LEFT JOIN ledger.baselines b ON b.id = s.baseline_id ORDER BY o.stored_at
        """
    )
    return [row[0] for before, row in zip([None, *rows], rows, strict=False) if row != before]


def test_a_labs_models_run_together_and_the_command_then_only_writes(site, config, tmp_path):
    command = ("experiment", config, "--out", tmp_path / "out", "--format", "json")
    queued = site.iapctl(*command, "--detach", "--priority", 9)
    assert [run["state"] for run in queued.json] == ["queued"] * 6
    assert "No live worker" in queued.err and not (tmp_path / "out").exists()
    for _ in range(4):
        site.work_off()
        advance(site.lab)
    jobs = site.value("SELECT count(*) FROM ledger.jobs")
    assert len(site.iapctl(*command, "--patience", 0).json["reports"]) == 3
    assert site.value("SELECT count(*) FROM ledger.jobs") == jobs
    assert site.sql("SELECT DISTINCT priority FROM ledger.runs") == [(9,)]
    site.iapctl(*command, "--detach", "--priority", 0)
    assert site.sql("SELECT DISTINCT priority FROM ledger.runs") == [(0,)]
    assert "Leave out --detach" in site.iapctl(*command, "--detach", "--from", tmp_path, code=1).err


def test_one_machine_takes_the_models_in_turn_and_passes_one_that_cannot_load(
    site, config, alone, tmp_path
):
    assert [run.state for run in alone().runs] == ["queued"] * 2 + ["paused"] * 4
    assert [run.on_hold for run in alone().runs] == [False] * 2 + [True] * 4
    site.lab.private.start_worker.assert_called()
    standin.save(tmp_path / "m4", standin.Behaviour(tokens=1))  # It is no longer the same model.
    models = [word for model in read_config(str(config)).models for word in ("--model", model)]
    site.spawn("worker", "--loader", standin.LOADER, *models)
    eventually(lambda: states(site, config) == ["done"] * 2 + ["queued"] * 2 + ["done"] * 2)
    assert models_in_order(site) == [str(site.model), str(tmp_path / "m5")]


def test_the_command_follows_every_turn(site, hand, config, alone):
    assert alone(detach=False).finished
    assert len(models_in_order(site)) == 3
    alone()
    assert not site.sql("SELECT FROM runs WHERE state <> 'active'")


def test_what_a_user_does_to_a_waiting_run_stands(site, config, alone):
    alone()
    assert site.sql("SELECT search_state FROM baselines ORDER BY name") == [
        *(("active",), ("waiting",), ("waiting",))
    ]
    site.iapctl("pause", "t-demo-2")
    site.iapctl("cancel", "search~t-demo-2-self-discover")
    site.iapctl("resume", "t-demo-3")
    advance(site.lab)
    assert states(site, config) == ["queued", "queued", "paused", "cancelled", "queued", "paused"]
    site.iapctl("cancel", "t-demo-1")
    site.iapctl("delete", "t-demo-1-self-discover")
    advance(site.lab)
    later = site.sql("SELECT state FROM runs WHERE run ~ 'demo-[23]' ORDER BY created_at")
    assert [row.state for row in later] == ["paused", "cancelled", "active", "active"]
