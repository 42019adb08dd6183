"""A user's own strategy: registering it, loading it, and what happens when it goes wrong."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from fastapi.testclient import TestClient

import iapctl
from orchestrator.selection import Calibration, calibrate, choose, rule_for
from orchestrator.selector.service import create_app
from tests.harness import ROOT
from tests.selection.grids import by_name, gold, graded, noise

PLUGIN = """
import iapctl

@iapctl.strategy("shortest")
class Shortest(iapctl.Rule):
    def values(self, grid):
        return -grid.tokens
"""
TABLE = "question,sample,answer,gold,tokens\nq,0,1,2,9\nq,1,2,2,5\nq,2,,2,1\n"


@pytest.fixture
def grid():
    return noise(np.random.default_rng(0), 40)


def test_a_fitted_strategy_never_sees_the_questions_that_it_is_graded_on(grid):
    @iapctl.strategy("memory")
    class Memory(iapctl.Rule):
        seen: tuple[int, ...] = ()

        @classmethod
        def fit(cls, training):
            return cls(training.grid.prompt_ids, seen=training.grid.questions)

        def values(self, grid):  # It is right on what it has seen, and wrong on all else.
            return (grid.answers == 0) == np.isin(grid.questions, self.seen)[:, None]

    row = by_name(graded(grid, tuned=False))["memory"]
    assert row.accuracy == (grid.answers == 0).all(axis=1).mean()
    assert row.vs_vote.significant and row.vs_vote.difference < 0
    stored = Calibration.from_json(calibrate(grid, *gold(grid)).to_json()).rule("memory")
    assert stored.seen == tuple(range(40))
    assert sum(one.answer == 0 for one in choose(stored, grid)) == gold(grid)[0].any(axis=1).sum()


def test_a_cell_can_be_run_again_but_cannot_replace_a_built_in_strategy(grid):
    for sign in (1, -1):

        @iapctl.strategy("mine")
        class Mine(iapctl.Rule):
            direction: int = sign

            def values(self, grid):
                return self.direction * grid.tokens

        rows = by_name(graded(grid, tuned=False))
        assert rows["mine"].accuracy == rows["prompt-9" if sign > 0 else "prompt-1"].accuracy
    for name in ("vote", "prompt-3", "a:b"):
        with pytest.raises(iapctl.IapError, match=name):
            iapctl.strategy(name)(type("Other", (iapctl.Rule,), {}))


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        ({"values": lambda self, grid: 1 / 0}, r"ZeroDivisionError.*line \d+ of test_plugins.py"),
        ({"values": lambda self, grid: grid.tokens[0]}, r"shape \(9,\), not \(40, 9\)"),
        ({"decide": lambda self, answers, values: answers[:, 0]}, "`decide` must return"),
        ({"fit": classmethod(lambda cls, training: None)}, "`fit` must return a rule"),
        ({"__annotations__": {"k": int}}, "TypeError.*'k'"),
    ],
)
def test_a_faulty_strategy_costs_a_report_only_its_own_row(grid, methods, reason):
    before = graded(grid, tuned=False)
    iapctl.strategy("faulty")(type("Faulty", (iapctl.Rule,), {"__module__": __name__} | methods))
    after = by_name(graded(grid, tuned=False))
    assert re.search(reason, after.pop("faulty").reason)
    assert after == by_name(before)


def test_a_parameter_that_cannot_be_stored_costs_a_calibration_only_that_rule(grid):
    @iapctl.strategy("opaque")
    class Opaque(iapctl.Rule):
        weights: np.ndarray

        @classmethod
        def fit(cls, training):
            return cls(training.grid.prompt_ids, training.correct.mean(axis=0))

        def values(self, grid):
            return np.broadcast_to(self.weights, grid.answers.shape)

    assert by_name(graded(grid, tuned=False))["opaque"].accuracy > 0
    stored = Calibration.from_json(calibrate(grid, *gold(grid)).to_json())
    assert stored.rule("best-prompt")
    with pytest.raises(iapctl.IapError, match="cannot be stored"):
        stored.rule("opaque")


def evaluate(tmp_path, monkeypatch, **environment):
    (tmp_path / "answers.csv").write_text(TABLE)
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    command = ["-m", "cli", "evaluate", tmp_path / "answers.csv", "--format", "json"]
    return subprocess.run([sys.executable, *command], capture_output=True, text=True, cwd=ROOT)


def test_an_installed_package_registers_through_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "own_rules.py").write_text(PLUGIN)
    (info := tmp_path / "own_rules-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: own-rules\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[iapctl.plugins]\nrules = own_rules\n")
    rows = json.loads(evaluate(tmp_path, monkeypatch, PYTHONPATH=tmp_path).stdout)["strategies"]
    assert {one["name"]: one["accuracy"] for one in rows}["shortest"] == 1


def test_a_plugin_that_cannot_be_loaded_is_named_with_its_line(tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text("\nimport no_such_module\n")
    ran = evaluate(tmp_path, monkeypatch, IAP_PLUGINS=tmp_path / "broken.py")
    assert ran.returncode == 1 and "Traceback" not in ran.stderr
    assert "no_such_module" in ran.stderr and "line 2 of broken.py" in ran.stderr


def test_a_name_in_a_request_loads_no_code(site, tmp_path, monkeypatch):
    (tmp_path / "sneaky.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    site.submit("--name", "run", "--limit", 2)
    site.work_off()
    http = TestClient(create_app(site.lab), base_url="http://localhost")
    for name in ("sneaky", "sneaky:Shortest", "iap-mv:sneaky", str(tmp_path / "sneaky.py")):
        assert http.post("/api/runs/run/selections", json={"strategy": name}).is_client_error
        assert http.post("/api/runs/run/measures", json={"measures": name}).is_client_error
    assert "sneaky" not in sys.modules


def test_the_worked_example_prints_what_the_manual_shows(site, monkeypatch, capfd):
    page = (ROOT / "docs/notebook.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(ROOT)
    exec("\n".join(code for kind, code in blocks if kind == "python"), {"__name__": "__main__"})
    assert capfd.readouterr().out == "".join(text for kind, text in blocks if kind != "python")


def test_a_threshold_rule_may_have_a_negative_threshold_whether_fitted_or_given(grid):
    class Sure(iapctl.ThresholdRule):
        def values(self, grid):
            return grid.logprob

        def decide(self, answers, values):
            return iapctl.deciding.first_to_pass(values, self.threshold)

    iapctl.strategy("given")(type("Given", (Sure,), {"__module__": __name__}))

    @iapctl.strategy("fitted")
    class Fitted(Sure):
        @classmethod
        def fit(cls, training):
            return cls(training.grid.prompt_ids, -0.1)

    rows = by_name(graded(grid, tuned=False))
    assert "default threshold" in rows["given"].reason and 1 < rows["fitted"].prompts < 9
    given = rule_for("given", grid.prompt_ids, overrides=iapctl.Overrides(threshold=-0.1))
    stored = calibrate(grid, *gold(grid))
    assert choose(given, grid) == choose(stored.rule("fitted"), grid)
    assert len(next(one.curve for one in stored.strategies if one.name == "fitted")) > 5


def test_a_tuned_strategy_gets_the_flows_of_its_own_questions_wherever_it_is_used(site):
    @iapctl.strategy("best-layer")
    class BestLayer(iapctl.Rule):
        tuned = True
        layer: int

        @classmethod
        def fit(cls, training):
            right = training.grid.flows_by("layer")[training.correct]
            return cls(training.grid.prompt_ids, right.mean(axis=(0, 2)).argmax())

        def values(self, grid):
            return grid.flows_by("layer")[:, :, self.layer, 1]

    site.submit("--name", "run")
    site.work_off()
    iap = iapctl.connect()
    assert by_name(iap.report("run"))["best-layer"].accuracy > 0
    layer = iap.calibrate("run", "c").fitted.rule("best-layer").layer
    flows = iap.flows("run", by="layer", log_odds=True).sel(layer=layer, flow="i_qr", sample=0)
    chosen = [one.prompt_id for one in iap.select("run", "best-layer", calibration="c").choices]
    assert chosen == flows.idxmax("prompt").values.tolist()


def test_the_service_shows_a_calibration_whose_plugin_was_loaded_after_its_routes(site):
    http = TestClient(create_app(site.lab), base_url="http://localhost")
    assert http.get("/openapi.json").is_success

    @iapctl.strategy("late")
    class Late(iapctl.Rule):
        size: int

        @classmethod
        def fit(cls, training):
            return cls(training.grid.prompt_ids, len(training.grid))

    site.submit("--name", "run", "--limit", 12)
    site.work_off()
    made = http.post("/api/calibrations", json={"run": "run", "name": "c"}).json()
    assert made["fitted"]["strategies"][-1]["rule"]["size"] == 12
    assert http.get("/api/calibrations/c").json()["fitted"] == made["fitted"]
