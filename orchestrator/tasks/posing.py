"""A question that belongs to no task."""

from collections.abc import Sequence

from orchestrator.answers import Kind
from orchestrator.answers.kinds import check_kind
from orchestrator.errors import IapError
from orchestrator.prompts.texts import UNSTORABLE
from orchestrator.tasks import Instance, with_choices
from orchestrator.tasks.files.options import MAX_QUESTION

INSTANCE = "question"  # its id within its run


def pose(question: str, kind: Kind | None = None, choices: Sequence[str] = ()) -> Instance:
    """Without a `kind`, the answer is a choice if there are choices, and otherwise any text."""
    kind = kind or ("choice" if choices else "text")
    check_kind(kind, choices)
    if not question.strip():
        raise IapError("The question is empty. Give the text to ask.")
    if choices and kind != "choice":
        raise IapError(
            f"A question of kind {kind!r} has no choices. Leave out the kind or the choices."
        )
    if kind == "choice" and (
        isinstance(choices, str) or len(choices) < 2 or not all(map(str.strip, choices))
    ):
        raise IapError(
            "A choice question needs two or more choices, and none may be empty. Give each choice "
            "separately."
        )
    text = with_choices(question.strip(), choices)
    if len(text) > MAX_QUESTION:
        raise IapError(
            f"The question has {len(text):,} characters. Shorten it to {MAX_QUESTION:,}."
        )
    if UNSTORABLE.search(text):
        raise IapError(
            "The question contains a NUL character or bytes that are not valid text, which "
            "Postgres cannot store. Remove them."
        )
    return Instance(INSTANCE, text, kind, tuple(choices))
