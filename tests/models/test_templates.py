"""Which value of `thinking` a job stores, from the template alone."""

import json

import pytest

from benchmarks import standin
from orchestrator.errors import BadSetting
from orchestrator.models import files
from orchestrator.models.templates import read_template, settle_thinking, thinking_notices
from tests.models.chat_templates import TEMPLATES


@pytest.mark.parametrize("name", TEMPLATES)
def test_by_default_only_qwen3s_reply_layout_gets_a_new_identity(name):
    found = [settle_thinking(TEMPLATES[name], one, None) for one in ("reply", "user", "plain")]
    assert found == ["off" if name == "qwen3" else None, None, None]


@pytest.mark.parametrize("name", TEMPLATES)
def test_any_other_dropped_preface_gets_a_notice(name):
    assert bool(thinking_notices(TEMPLATES[name], {"layout": "reply"})) == (
        name in ("qwen3", "glm", "gpt-oss")
    )
    assert not thinking_notices(TEMPLATES[name], {"layout": "reply", "thinking": "off"})
    assert not thinking_notices(TEMPLATES[name], {"layout": "user"})


@pytest.mark.parametrize("name", ["qwen3", "qwen3-thinking", "qwen3.5", "smollm3", "gpt-oss"])
@pytest.mark.parametrize("given", ["on", "off"])
def test_a_switch_or_a_preface_allows_the_setting(name, given):
    assert settle_thinking(TEMPLATES[name], "reply", given) == given
    with pytest.raises(BadSetting, match="--thinking needs a chat template"):
        settle_thinking(TEMPLATES[name], "plain", given)


@pytest.mark.parametrize(
    ("name", "message"),
    [("ordinary", r"for thinking\.$"), ("magistral", r"for thinking\.$"), ("r1", "always opens")],
)
def test_a_template_with_neither_refuses_the_setting(name, message):
    for given in ("on", "off"):
        with pytest.raises(BadSetting, match=message):
            settle_thinking(TEMPLATES[name], "reply", given)


def test_marks_of_thinking_are_never_guessed():
    with pytest.raises(BadSetting, match="--layout user"):
        settle_thinking(TEMPLATES["unmarked"], "reply", "on")
    assert settle_thinking(TEMPLATES["unmarked"], "user", "on") == "on"


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{% if %}", "Expected an expression"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ raise_exception('No users.') }}", "No users"),
        ("{{ messages.append(1) }}", "unsafe"),
    ],
)
def test_a_broken_template_stops_only_a_submission_that_depends_on_it(template, reason):
    assert settle_thinking(template, "reply", None) is None
    with pytest.raises(BadSetting, match=reason):
        settle_thinking(template, "reply", "off")


def test_a_template_is_found_where_transformers_finds_it(tmp_path):
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "usual"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert read_template(tmp_path / "empty", tmp_path) == "usual"
    (tmp_path / "chat_template.jinja").write_text("newer")
    assert read_template(tmp_path) == "newer"


@pytest.mark.parametrize(("model_type", "counts"), [("mistral3", True), ("gemma3", False)])
def test_only_mistral3_uses_its_processors_template(tmp_path, model_type, counts):
    (standin.save(tmp_path) / "config.json").write_text(json.dumps({"model_type": model_type}))
    before = files.resolve(str(tmp_path), tmp_path)
    (tmp_path / "chat_template.json").write_text('{"chat_template": "x"}')
    after = files.resolve(str(tmp_path), tmp_path)
    assert after.has_chat_template == (after.revision != before.revision) == counts
