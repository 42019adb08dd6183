"""A plugin adds a strategy and a measure, and a copy of the source gains a setting."""

import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch

from tests.harness import ROOT
from workers.engine.loading import load_model

PLUGIN = re.search(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[1]
# One process serves a test's commands, requests and calls, since starting Python is slow.
PREAMBLE = """
import contextlib, dataclasses, io, json, sys
import iapctl
from cli.main import app
from fastapi.testclient import TestClient
from orchestrator.selector.service import create_app

iap = iapctl.connect()
http = TestClient(create_app(iap.lab), base_url="http://localhost")
found = {}

def command(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert not app(line.split(), standalone_mode=False)
    return out.getvalue()
"""


@pytest.fixture
def source(site, tiny_folder, tmp_path, monkeypatch):
    """The copy, which every process that the test starts will import."""
    copy = tmp_path / "source"
    for package in ("cli", "iapctl", "migrations", "orchestrator", "workers"):
        shutil.copytree(ROOT / package, copy / package)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(copy))
    monkeypatch.setenv("IAP_MODEL", str(tiny_folder))
    return copy


def use(script):
    ran = subprocess.run(
        [sys.executable, "-c", f"{PREAMBLE}{script}\nprint(json.dumps(found))"],
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_the_manuals_plugin_adds_a_measure_and_a_strategy(site, tiny_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "margins.py").write_text(PLUGIN)
    monkeypatch.setenv("IAP_PLUGINS", str(tmp_path / "margins.py"))
    monkeypatch.setenv("IAP_MODEL", str(tiny_folder))
    site.start_worker(tiny_folder, real=True)
    found = use("""
run = "submit --task demo --dtype float32 --max-new-tokens 12 --prompts 1-4 --format json"
found["before"] = json.loads(command(f"{run} --limit 12 --name old --measures none"))
found["cli"] = json.loads(command(f"{run} --name new --measures flows,margin"))
command("measure old --measures margin")
found["after"] = json.loads(command("report old --format json"))
found["tables"] = command("report new --details") + command("report new --format latex")
found["http"] = http.get("/api/runs/new/report").json()
found["page"] = http.get("/runs/new").text
found["python"] = dataclasses.asdict(iap.report("new"))
chosen = iap.select("new", "widest-margin").choices[0].instance_id
found["jobs"] = [one.measures for one in iap.show("new", chosen).prompts]
found["http jobs"] = http.get(f"/api/runs/new/questions/{chosen}").json()["prompts"]
found["asked"] = iap.ask("What is 2 plus 2?", kind="number", strategy="widest-margin",
                         dtype="float32", max_new_tokens=12).why
command("export new --out export")
""")

    def row(report):
        return next(one for one in report["strategies"] if one["name"] == "widest-margin")

    widest = """
        SELECT DISTINCT ON (instance_id) job_id, correct
        FROM results JOIN measures USING (run, instance_id, prompt_id, job_id)
        WHERE run = 'new' AND name = 'margin' ORDER BY instance_id, value DESC, prompt_id
    """
    best = site.sql(widest)
    stored = "SELECT job_id FROM selections WHERE run = 'new' AND job_id IS NOT NULL"
    assert {job for job, _ in best} == {job for (job,) in site.sql(stored)}
    accuracy = sum(correct for _, correct in best) / 36
    for way in ("cli", "http", "python"):
        assert row(found[way])["accuracy"] == pytest.approx(accuracy)
        assert row(found[way])["vs_vote"]["p_adjusted"] is not None
        assert "margin" in [one["name"] for one in found[way]["aurocs"]]
    assert found["tables"].count("widest-margin") >= 3 and "widest-margin" in found["page"]
    assert "needs the measure margin" in row(found["before"])["reason"]
    assert row(found["after"])["accuracy"] is not None
    assert found["jobs"] == [one["measures"] for one in found["http jobs"]]
    assert any("margin" in one for one in found["jobs"]) and "was chosen" in found["asked"]

    # The first twelve questions were measured from their stored tokens, and the rest as written.
    assert site.value("SELECT count(DISTINCT job_id) FROM results WHERE task = 'demo'") == 36 * 4
    model, _ = load_model(tiny_folder, "float32")
    exported = pd.read_parquet("export").dropna(subset="answer")
    assert len(exported) > 72 and exported.score.notna().all()
    for job in exported.itertuples():
        logits = model(torch.tensor(job.token_ids[None, : int(job.answer_step)])).logits[0, -1]
        first, second = logits.topk(2).values.tolist()
        assert job.measure_margin == pytest.approx(first - second, abs=1e-3)


def test_a_new_setting_touches_the_spec_and_the_code_that_uses_it(site, source, tiny_folder):
    def insert(file, before, text):
        old = (source / file).read_text()
        assert old.count(before) == 1
        (source / file).write_text(old.replace(before, text + before))

    declared = '    ending: str | None = option(None, "Ends each question.", usual="", longest=9)\n'
    insert("orchestrator/spec.py", "\n    def over(", declared)
    used = """    ending: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "question", self.question + self.ending)
"""
    insert("workers/engine/records.py", "\n    @property\n    def saliency(", used)
    site.start_worker(tiny_folder, real=True)
    found = use(f"""
same = dict(limit=1, prompts="1", dtype="float32", max_new_tokens=4)
flags = "--task demo --limit 1 --dtype float32 --max-new-tokens 4"
command(f"submit {{flags}} --prompts 1 --name plain")
command(f"submit {{flags}} --prompts 1 --name usual --ending=")
command(f"submit {{flags}} --prompts 1 --name cli --ending Now.")
iap.submit("demo", name="python", ending="Now.", **same)
assert http.post("/api/runs", json=same | dict(task="demo", name="http", ending="Now.")).is_success
found["refused"] = http.post("/api/runs", json=dict(task="demo", ending="Much too long")).json()
iap.ask("What is 2 plus 2?", prompts="1", dtype="float32", max_new_tokens=4, ending="Now.")
command(f"baseline opro {{flags}} --steps 0 --train-limit 1 --name baseline --ending Now.")
open("trial.toml", "w").write('''models = ["{tiny_folder}"]
ending = "Now."
prompts = "1"
dtype = "float32"
max_new_tokens = 4
tasks.demo = {{ limit = 1, baselines = [] }}''')
found["to do"] = json.loads(command("experiment trial.toml --dry-run --format json"))[0]["to_do"]
command("export cli --out export")
command("import export --name imported")
""")
    with_it = {"cli", "python", "http", "ask-1", "baseline", "imported"}
    endings = dict(site.sql("SELECT run, settings ->> 'ending' FROM runs"))
    assert endings == dict.fromkeys(with_it, "Now.") | {"plain": None, "usual": None}
    jobs = dict(site.sql("SELECT run, job_id FROM results"))
    assert jobs["plain"] == jobs["usual"] != jobs["cli"]
    assert jobs["cli"] == jobs["python"] == jobs["http"] == jobs["imported"] and not found["to do"]
    assert found["refused"]["detail"].startswith("--ending has 13 characters")
    assert (
        "--ending=Now."
        in json.loads((source.parent / "export/_manifest.json").read_text())["submit"]
    )

    decode = load_model(tiny_folder, "float32")[1].encoder.vocabulary.decode
    for run, tokens in site.sql("SELECT run, token_ids[q_start + 1 : q_end] FROM results"):
        assert decode(tokens).endswith("Now.") == (run in with_it)
