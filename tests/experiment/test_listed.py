"""An experiment whose config names its questions."""

import json

import pytest

from orchestrator.services.experiment.config import read_config
from orchestrator.services.own_tasks import find_split
from tests.harness import ROOT


@pytest.fixture
def write(site, sums, tmp_path, monkeypatch):
    """Writes a config. A slice stands for those ids of the task."""
    monkeypatch.setattr("orchestrator.services.experiment.writing._draw", lambda *_: None)
    ids = [one.id for one in find_split(site.lab, sums(), None).instances]

    def config(**keys):
        lines = [f'models = ["{site.model}"]', "prompts = [1, 8, 9]", 'measures = ["flows"]']
        lines += ['baselines = ["self-discover"]', "[tasks.sums]"]
        for key, value in keys.items():
            lines.append(f"{key} = {json.dumps(ids[value] if type(value) is slice else value)}")
        (tmp_path / "trial.toml").write_text("\n".join(lines))
        return tmp_path / "trial.toml"

    return config


def test_listed_questions_are_run_exported_and_read_back(site, hand, write, tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    config = write(calibrate=slice(30), instances=slice(39, 31, -1))
    for _ in range(2):
        ran = site.iapctl("experiment", config, "--out", first, "--export", "--format", "json")
    (report,) = ran.json["reports"]
    assert (report["calibration"], report["questions"]) == ("trial-sums-fit", 8)
    site.iapctl("delete", "trial-sums-fit")
    config = write(calibrate=slice(1, 31), instances=slice(39, 31, -1))
    assert "of another experiment" in site.iapctl("experiment", config, "--dry-run", code=1).err

    monkeypatch.setenv("IAP_DATABASE_URL", site.servers.new_database())
    again = ("experiment", config, "--from", first / "exports", "--out", second)
    assert "has another list of questions" in site.iapctl(*again, code=1).err
    write(calibrate=slice(30), instances=slice(39, 31, -1))
    site.iapctl(*again)
    assert (second / "table-1.md").read_text() == (first / "table-1.md").read_text()


def test_lists_that_cannot_work_are_refused(site, write):
    for keys, message in (
        ({"calibrate": slice(30), "instances": slice(28, 40)}, "2 questions that it also reports"),
        ({"calibrate": slice(30)}, "30 questions that it also reports"),
        ({"instances": slice(5), "limit": 5}, "both `instances` and `limit`"),
        ({"instances": ["nope"]}, "no question 'nope'"),
        ({"calibrate": []}, "tasks.sums.calibrate: "),
    ):
        assert message in site.iapctl("experiment", write(**keys), "--dry-run", code=1).err


def test_the_confirmations_config_is_valid():
    for task in read_config(str(ROOT / "docs/results/confirm.toml")).tasks.values():
        assert (len(task.calibrate), len(task.instances)) == (40, 150)
