"""What a chat template says about thinking.

A submitter has no transformers, so `settle_thinking` renders the template itself. The engine
renders with the tokenizer, and both then use `start_of_reply`.
"""

import json
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from orchestrator.answers.thinking import THOUGHTS, Thought, open_thought
from orchestrator.errors import BadSetting, IapError
from orchestrator.models.revisions import has_processor_template, read_object

Turns = list[dict[str, str]]
# From a conversation, and whether to open a reply after it, to the template's text.
Render = Callable[[Turns, bool], str]

_QUESTION, _REPLY = "0question0", "0reply0"
_TOKENS = {f"{name}_token": "" for name in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")}


def read_template(*folders: Path) -> str:
    """The chat template of the first of these folders that has one. It is empty if none has."""
    for folder in folders:
        if (file := folder / "chat_template.jinja").exists():
            return file.read_text(encoding="utf-8", errors="replace")
        file = folder / "tokenizer_config.json"
        try:
            found = file.exists() and json.loads(file.read_bytes()).get("chat_template")
        except ValueError as error:
            raise IapError(f"{file} is not valid JSON: {error}.") from error
        if isinstance(found, list):  # Cohere's models have several, each with a name.
            found = {one.get("name"): one.get("template") for one in found}
        if isinstance(found, dict):
            found = found.get("default")
        if not found and has_processor_template(folder):
            found = read_object(folder / "chat_template.json").get("chat_template")
        if found:
            return str(found)
    return ""


def switch_for(thinking: str | None) -> dict[str, bool]:
    """The variables to render a template with."""
    return {} if thinking is None else {"enable_thinking": thinking == "on"}


def start_of_reply(render: Render, turns: Turns) -> tuple[str, str]:
    """The text after which a model writes, and the preface of a reply.

    The preface is what the template adds between the two once the reply is finished: a space
    for Llama 2, an empty think block for Qwen3, and the final channel's name for gpt-oss.
    """
    opening = render(turns, True)
    finished = render([*turns, {"role": "assistant", "content": _REPLY}], False)
    preface = re.match(rf"{re.escape(opening)}(.*?){_REPLY}", finished, re.DOTALL)
    return opening, preface[1] if preface else ""


def thought_of(template: str) -> Thought | None:
    """The marks of thinking that a template mentions."""
    mentioned = (
        one for one in THOUGHTS if one.opening_mark in template or one.closing_mark in template
    )
    return next(mentioned, None)


def settle_thinking(template: str, layout: str, given: str | None) -> str | None:
    """The setting that a job stores. `given` is refused if the template cannot honour it."""
    if given is None:
        return "off" if layout == "reply" and _switch_only_writes_preface(template) else None
    if problem := objection_to(given, template, layout):
        raise BadSetting("thinking", problem)
    return given


def objection_to(thinking: str, template: str, layout: str) -> str | None:
    """Why a job cannot have this value of the setting."""
    if layout == "plain":
        return "needs a chat template, and the plain layout uses none. Leave it out."
    try:
        on, off = _start(template, "on"), _start(template, "off")
    except TemplateError as error:
        return f"needs a chat template that works, and this model's does not: {error}"
    if on == off and not off[1].strip():
        always = " Its template always opens a think block." * _thinks(on[0])
        return (
            f"has no effect, because this model's chat template has no switch for thinking.{always}"
        )
    if thinking == "on" and layout == "reply" and not thought_of(template):
        return (
            "on cannot open a think block, because this model's chat template has no thinking "
            "markers that iapctl knows. With --layout user, the model opens the block itself."
        )
    return None


def thinking_notices(template: str, settings: Mapping[str, Any]) -> tuple[str, ...]:
    """A warning if the prompt takes the place of text that the template starts a reply with."""
    if settings["layout"] != "reply" or "thinking" in settings:
        return ()
    try:
        opening, preface = _start(template, None)
    except TemplateError:
        return ()
    if not preface.strip() or _thinks(opening):
        return ()
    return (
        f"This model's chat template starts a reply with {preface!r}, and the reply layout leaves "
        "that out. Give --thinking off to keep it.",
    )


def _switch_only_writes_preface(template: str) -> bool:
    """As Qwen3's does. Turning it off then restores the dropped preface and changes no more."""
    try:
        (opening, preface), off = _start(template, None), _start(template, "off")
    except TemplateError:  # A worker fails each job, with the reason.
        return False
    return bool(preface.strip()) and not _thinks(opening) and off == (opening + preface, "")


def _thinks(opening: str) -> bool:
    """A system message may mention the marks, so only those after the question count."""
    return bool(open_thought(opening.rpartition(_QUESTION)[2]))


@lru_cache(maxsize=32)
def _start(template: str, thinking: str | None) -> tuple[str, str]:
    """`start_of_reply` for a conversation of one question."""

    def render(turns: Turns, reply: bool) -> str:
        given = {"messages": turns, "add_generation_prompt": reply, **switch_for(thinking)}
        return _compiled(template).render(_TOKENS, tools=None, documents=None, **given)

    try:
        return start_of_reply(render, [{"role": "user", "content": _QUESTION}])
    except Exception as error:  # A template is a program, and may raise anything.
        raise TemplateError(str(error)) from error


class _Generation(Extension):
    """transformers' tag around the text that a model is trained on. It writes nothing itself."""

    tags = {"generation"}  # noqa: RUF012 (jinja2 declares it so)

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


@lru_cache(maxsize=8)
def _compiled(template: str) -> Template:
    """With the options and names that transformers gives a template."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, "jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = json.dumps
    return sandbox.from_string(template, {"raise_exception": _refuse, "strftime_now": str})
