"""`iapctl experiment`, from a config to its files."""

import errno
import json
import signal
from pathlib import Path

import pytest

from benchmarks import standin
from orchestrator.baselines.opro import Opro
from orchestrator.services.experiment.config import SHIPPED, read_config
from orchestrator.services.experiment.running import progress
from orchestrator.tasks import TASK_NAMES
from tests.harness import HandWorker, eventually

CONFIG = """
models = [{models}]
[tasks]
sums = {{ limit = 31, calibrate = 30 }}
demo = {{ limit = 10, baselines = ["self-discover"] }}
[opro]
steps = 1
proposals = 2
"""
TEXTS = ("table-1.md", "table-1.tex", "table-2.md", "table-2.tex", "claims.md", "claims.json")


@pytest.fixture
def config(site, sums, tmp_path):
    sums(train=35, repeats=5)
    file = tmp_path / "trial.toml"
    file.write_text(CONFIG.format(models=json.dumps(str(site.model))))
    return file


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of an experiment's time on the stand-in."""
    monkeypatch.setattr("orchestrator.services.experiment.writing._draw", lambda *_: None)


def test_an_interrupted_experiment_ends_with_its_tables_and_figures(site, config, tmp_path):
    gate, out = site.model / "gate", tmp_path / "out"
    standin.save(site.model, standin.Behaviour(gate=gate.name))
    site.start_worker()
    config.write_text(config.read_text().replace("demo =", "# demo ="))
    process = site.spawn("experiment", config, "--out", out)
    eventually(lambda: site.sql("SELECT FROM search_log"))
    gate.touch()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and "goes on without this command" in process.log.read_text()
    cut_short = progress(site.lab, read_config(str(config)).cells())
    assert cut_short.runs == 4 > cut_short.runs_done and cut_short.jobs_done > 0
    gate.unlink()
    eventually(lambda: progress(site.lab, read_config(str(config)).cells()).runs_done == 4)

    found = site.iapctl("experiment", config, "--out", out, "--format", "json").json
    (report,) = found["reports"]
    assert (report["calibration"], report["questions"]) == ("trial-sums-fit", 31)
    assert all(one["accuracy"] is not None for one in report["strategies"])
    assert [one["name"] for one in report["strategies"][-2:]] == ["opro", "self-discover"]
    assert not site.sql("SELECT FROM results WHERE run = 'trial-sums-fit' AND question ~ 'sum'")
    table = (out / "table-1.md").read_text().replace("**", "")
    for one in report["strategies"]:
        assert f"| {one['name']} | {100 * one['accuracy']:.1f}" in table
    assert "iap-mv: instructive + misleading" in (out / "table-2.tex").read_text()
    assert json.loads((out / "claims.json").read_text()) == found["claims"]
    drawn = {str(path.relative_to(out / "figures")) for path in out.glob("figures/*/*.png")}
    assert {
        "trial-sums/token-map.png",
        "trial-sums/time.png",
        "trial-sums-opro/search.png",
    } <= drawn


def test_the_time_left_counts_other_runs_in_the_same_queue(site, config):
    cells = read_config(str(config)).cells()
    site.submit("--limit", 2, "--name", "trial-demo")
    site.submit("--limit", 5, "--max-new-tokens", 50)
    assert progress(site.lab, cells).seconds_left is None
    worker = HandWorker(site)
    worker.claim(worker.collect()[0])
    site.sql("UPDATE ledger.workers SET jobs_per_second = 3")
    found = progress(site.lab, cells)
    assert (found.jobs, found.seconds_left) == (18, (18 + 45) / 3)


def test_exports_give_the_same_tables_with_no_model(
    site, hand, config, tmp_path, monkeypatch, no_figures
):
    other = standin.save(tmp_path / "other", standin.Behaviour(layers=4))
    models = ("--model", site.model, "--model", other)
    for _ in range(2):
        site.iapctl("experiment", config, *models, "--out", tmp_path / "first", "--export")
    assert len(hand.requests) == site.value("SELECT count(*) FROM ledger.outputs")
    assert not any(
        b"How many is sum" in file.read_bytes() for file in tmp_path.glob("first/**/*.*")
    )

    (site.model / "config.json").unlink()
    monkeypatch.setenv("IAP_DATABASE_URL", site.servers.new_database())
    monkeypatch.delenv("IAP_BROKER_URL")
    again = ("--from", tmp_path / "first" / "exports", "--out", tmp_path / "second")
    assert "no export trial-sums-fit" in site.iapctl("experiment", config, *again, code=1).err
    edited = tmp_path / "first" / config.name
    edited.write_text("seed = 1" + config.read_text())
    assert "has another seed" in site.iapctl("experiment", edited, *models, *again, code=1).err
    site.iapctl("experiment", config, *models, *again)
    for name in TEXTS:
        assert (tmp_path / "second" / name).read_text() == (tmp_path / "first" / name).read_text()
    assert (tmp_path / "second" / "claims.md").read_text().count("| Paper |") == 2


def test_exports_are_not_graded_by_another_experiments_calibration(
    site, hand, config, tmp_path, no_figures, monkeypatch
):
    site.iapctl("experiment", config, "--out", tmp_path / "first", "--export")
    again = ("experiment", config, "--from", tmp_path / "first" / "exports", "--out", tmp_path)
    site.iapctl(*again)
    site.iapctl("submit", "--task", "sums", "--seed", 1, "--limit", 30, "--name", "other")
    site.iapctl("export", "other", "--out", tmp_path / "other")
    monkeypatch.setenv("IAP_DATABASE_URL", site.servers.new_database())
    site.iapctl("import", tmp_path / "other")
    site.iapctl("calibrate", "other", "--name", "trial-sums-fit")
    assert "of another experiment" in site.iapctl(*again, code=1).err


def test_a_failed_search_leaves_the_rest_to_finish(site, config, tmp_path, no_figures):
    standin.save(site.model, standin.Behaviour(poison="have been tried", fault="refuse"))
    site.start_worker()
    ran = site.iapctl("experiment", config, "--out", tmp_path / "out", code=1)
    assert "refuses this job" in ran.err and "Not finished: trial-sums-opro." in ran.err
    table = (tmp_path / "out" / "table-1.md").read_text()
    assert "| self-discover |" in table and "| opro |" not in table
    site.iapctl("experiment", config, "--out", tmp_path / "out", "--skip-failed")
    assert "| opro |" in (tmp_path / "out" / "table-1.md").read_text()


def test_a_dry_run_counts_jobs_and_learns_their_time(site, hand, config, tmp_path, no_figures):
    def estimates():
        found = site.iapctl("experiment", config, "--dry-run", "--format", "json").json
        return {one["run"].removeprefix("trial-"): one for one in found}

    before = estimates()
    assert {run: one["to_do"] for run, one in before.items()} == {
        "sums-fit": 270,
        "sums": 279,
        "sums-opro": 2 + 3 * 7 + 31,
        "sums-self-discover": 3 + 31,
        "demo": 90,
        "demo-self-discover": 3 + 10,
    }
    assert before["sums"]["seconds"] is None and not site.sql("SELECT FROM runs")

    site.iapctl("experiment", config, "--out", tmp_path / "out")
    after = estimates()
    assert not any(one["to_do"] or one["seconds_to_do"] for one in after.values())
    took = site.value("SELECT sum(seconds) FROM results WHERE run = 'trial-sums'")
    assert after["sums"]["basis"] == "stored results" and took < after["sums"]["seconds"] < 2 * took


def test_with_no_results_the_time_follows_the_models_size(site, tmp_path):
    def seconds(layers):
        folder = standin.save(tmp_path / f"model-{layers}")
        sizes = {"hidden_size": 64, "intermediate_size": 256, "vocab_size": 0}
        (folder / "config.json").write_text(json.dumps(sizes | {"num_hidden_layers": layers}))
        file = tmp_path / "one.toml"
        file.write_text("baselines = []\n[tasks.demo]")
        command = ("experiment", file, "--model", folder, "--dry-run")
        assert "One worker would take about" in site.iapctl(*command).err
        return site.iapctl(*command, "--format", "json").json[0]["seconds"]

    assert seconds(6) == pytest.approx(3 * seconds(2)) and seconds(2) > 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("limit = 31", "limt = 31", "no key tasks.sums.limt. Did you mean 'limit'?"),
        ("steps", "step", "no key opro.step. Did you mean 'steps'?"),
        ("models", "model", "Did you mean 'models'?"),
        ("limit = 31", "limit = 0", "tasks.sums.limit: Input should be greater"),
        ("steps = 1", "best_shown = 0", "trial.toml: best_shown 0 is out of range"),
        ("[opro]", "[opro", "is not TOML"),
        ('"self-discover"', '"oppr"', "Input should be 'opro' or 'self-discover'"),
        ("demo = { limit", "demo = { calibrate", "no training split to calibrate on"),
        ("calibrate = 30", "calibrate = 3", "calibrated on 3 distinct labelled questions"),
        ("demo =", "deno =", "Did you mean 'demo'?"),
        ("demo =", "sums-fit =", "two of its runs would be named 'trial-sums-fit'"),
    ],
)
def test_a_slip_in_the_config_is_named_before_anything_runs(site, config, old, new, message):
    config.write_text(config.read_text().replace(old, new, 1))
    assert message in site.iapctl("experiment", config, code=1).err
    assert not site.sql("SELECT FROM runs")


def test_a_config_saved_on_windows_reads_the_same(config):
    clean = read_config(str(config))
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert read_config(str(config)) == clean


def test_the_shipped_configs_cover_the_papers_grid():
    assert set(SHIPPED) == {"paper", "small", "smaller"}
    for config in map(read_config, SHIPPED):
        assert set(config.tasks) == set(TASK_NAMES) - {"demo"}
        assert len({method.name for cell in config.cells() for method in cell.searchers}) == 2
    paper = read_config("paper")
    assert paper.opro == Opro() and not any(task.limit for task in paper.tasks.values())


@pytest.mark.parametrize("failing", ["writing", "renaming"])
def test_an_export_stays_until_its_successor_is_whole(
    site, hand, tmp_path, monkeypatch, no_figures, failing
):
    config, exports = tmp_path / "one.toml", tmp_path / "out" / "exports"
    config.write_text(f'models = ["{site.model}"]\nbaselines = []\ntasks.demo.limit = 3')
    command = ("experiment", config, "--out", exports.parent, "--export")
    site.iapctl(*command)
    before = {file: file.read_bytes() for file in exports.glob("*/*")}
    rename = Path.rename

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        if failing == "writing":
            patch.setattr("os.fsync", fail)
        else:
            patch.setattr(
                Path,
                "rename",
                lambda old, new: (fail if old.name == "export" else rename)(old, new),
            )
        assert "No space left" in site.iapctl(*command, "--pool-heads", code=1).err
    assert len(before) == 2 and {file: file.read_bytes() for file in exports.glob("*/*")} == before

    site.iapctl(*command, "--pool-heads")
    assert set(exports.glob("*/*")) == set(before)
    assert json.loads((exports / "one-demo" / "_manifest.json").read_text())["pooled_heads"]
