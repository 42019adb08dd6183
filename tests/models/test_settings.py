"""Every way to make jobs gives a model the same settings."""

import json

import pytest

import iapctl
from benchmarks import standin
from orchestrator.services.asking import Question, start
from orchestrator.services.baseline import searching
from orchestrator.services.baseline.planning import plan_baseline
from orchestrator.services.experiment.config import read_config
from orchestrator.services.experiment.exports import check_exports
from orchestrator.spec import RunSpec
from tests.engine.test_adapters import save_adapter
from tests.models.chat_templates import TEMPLATES
from tests.tiny import save_tiny_model, tiny_model, tiny_tokenizer


@pytest.fixture
def qwen3(site):
    (site.model / "chat_template.jinja").write_text(TEMPLATES["qwen3"])
    return site


def stored(site, kind):
    query = "SELECT DISTINCT settings ->> 'thinking' FROM ledger.jobs WHERE kind = :kind"
    return {value for (value,) in site.sql(query, kind=kind)}


def test_qwen3s_default_is_the_same_job_as_thinking_off(qwen3):
    assert qwen3.submit("--limit", "1")["new"] == 9 and stored(qwen3, "saliency") == {"off"}
    assert qwen3.submit("--limit", "1", "--thinking", "off")["new"] == 0
    assert qwen3.submit("--limit", "1", "--thinking", "on")["new"] == 9


def test_a_submission_says_when_the_setting_is_needed_or_useless(site):
    submit = ("submit", "--task", "demo", "--dry-run")
    assert "plain layout" in site.iapctl(*submit, "--thinking", "on", code=1).err
    (site.model / "chat_template.jinja").write_text(TEMPLATES["gpt-oss"])
    assert "<|channel|>final" in site.iapctl(*submit).err
    assert "<|channel|>final" not in site.iapctl(*submit, "--thinking", "on").err


def test_nf4_is_part_of_a_jobs_identity(site):
    counts = [site.submit("--limit", "1", "--dtype", one)["new"] for one in ("bfloat16", "nf4")]
    assert counts == [9, 9]


def test_a_question_follows_its_calibration_unless_its_layout_has_no_switch(qwen3):
    qwen3.submit("--name", "pilot")
    qwen3.work_off()
    qwen3.iapctl("calibrate", "pilot", "--name", "c")
    assert start(qwen3.lab, Question("2 + 2?", calibration="c"))[1] == ()
    [notice] = start(qwen3.lab, Question("2 + 2?", calibration="c", layout="plain"))[1]
    assert "thinking 'off' (here None)" in notice


@pytest.mark.parametrize("given", [None, "on"])
def test_a_baseline_answers_as_a_run_does_and_its_proposer_does_not_think(qwen3, tmp_path, given):
    plan = plan_baseline(qwen3.lab, iapctl.SelfDiscover(), RunSpec("demo", thinking=given))
    assert plan.evaluation.settings["thinking"] == (given or "off")
    searching.start(qwen3.database, plan)
    assert stored(qwen3, "generation") == {"off"}

    other = standin.save(tmp_path / "other")
    (other / "chat_template.jinja").write_text(TEMPLATES["ordinary"])
    plan = plan_baseline(qwen3.lab, plan.searcher, RunSpec("demo", thinking=given), str(other))
    assert plan.proposer_settings == {"layout": "reply"}


def test_an_experiments_exports_match_a_config_that_left_thinking_to_the_model(qwen3, tmp_path):
    file = tmp_path / "trial.toml"
    text = f"models = [{json.dumps(str(qwen3.model))}]\nbaselines = []\ntasks.demo.limit = 2\n"
    file.write_text(text)
    qwen3.submit("--name", "trial-demo", "--limit", "2")
    qwen3.work_off()
    qwen3.iapctl("export", "trial-demo", "--out", tmp_path / "exports" / "trial-demo")
    check_exports(qwen3.lab, read_config(str(file)), tmp_path / "exports")
    file.write_text(f'thinking = "on"\n{text}')
    with pytest.raises(iapctl.IapError, match="has another thinking"):
        check_exports(qwen3.lab, read_config(str(file)), tmp_path / "exports")


def test_a_model_in_this_process_gets_the_same_input(tmp_path):
    save_tiny_model(tmp_path / "base", template=TEMPLATES["qwen3"])
    (base := tiny_model()).name_or_path = str(tmp_path / "base")
    save_adapter(tmp_path / "lora", base)
    model = iapctl.LocalModel(tmp_path / "lora", dtype="float32")
    [one] = model.score("2 + 2?", prompts=["First,"], max_new_tokens=2).prompts
    assert "<think>\n\n</think>\n\nFirst," in tiny_tokenizer().decode(one.result.token_ids)
    with pytest.raises(iapctl.IapError, match="plain layout"):
        model.score("2 + 2?", layout="plain", thinking="on")
