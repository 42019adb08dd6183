"""Each row's kind and canonical gold label. A reading must fit the whole column."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import get_args

from orchestrator.answers import Kind, canonical
from orchestrator.answers.kinds import choice_letters

from .drafts import Draft
from .numbers import decimal_mark, is_number, read_number
from .options import AnswerStyle, FileOptions
from .table import FileProblem, Table, quoted

_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
_LETTER = re.compile(r"\(?([A-Za-z])[).]?")
_INDEX = re.compile(r"([0-9]{1,6})(?:[.,]0+)?")
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL)!)")
_BITS = {"1": "yes", "1.0": "yes", "0": "no", "0.0": "no"}
_STYLES: dict[AnswerStyle, str] = {
    "letter": "letters",
    "text": "the text of a choice",
    "from-0": "positions counted from 0",
    "from-1": "positions counted from 1",
}
_KIND_NAMES = {"number": "a number", "yesno": "yes or no", "text": "a word or a number"}


def settle_kinds(drafts: Sequence[Draft], options: FileOptions) -> list[Kind]:
    if options.kind in _KINDS:
        return [_KINDS[options.kind]] * len(drafts)
    if options.kind == "mixed" or any(draft.kind for draft in drafts):
        return [_own_kind(draft) for draft in drafts]
    return [_common_kind(drafts)] * len(drafts)


def settle_golds(
    drafts: Sequence[Draft], kinds: Sequence[Kind], table: Table, options: FileOptions
) -> list[str | None]:
    def labelled(kind: Kind) -> list[Draft]:
        return [one for one, its in zip(drafts, kinds, strict=True) if its == kind and one.label]

    mark = options.decimal_mark or decimal_mark(labelled("number"), table.delimiter, table.notes)
    letters = iter(_choice_golds(labelled("choice"), options.answers_as, table.notes))
    readers: dict[Kind, Callable[[str], str | None]] = {
        "number": lambda label: read_number(label, mark),
        "choice": lambda label: next(letters),
        "yesno": lambda label: _BITS.get(label) or _yes_or_no(label),
        "text": lambda label: (
            None if _SPREADSHEET_ERROR.fullmatch(label) else canonical(label, "text")
        ),
    }
    golds = []
    for draft, kind in zip(drafts, kinds, strict=True):
        gold = readers[kind](draft.label) if draft.label else None
        if draft.label and gold is None:
            flag = "--decimal-mark" if kind == "number" and is_number(draft.label) else "--kind"
            raise FileProblem(
                f"the answer {quoted(draft.label)} is not {_KIND_NAMES[kind]}. Correct it, leave "
                f"it empty for a question with no label, or give another {flag}.",
                draft.row,
            )
        golds.append(gold)
    if worded := [one.label for one in labelled("number") if one.label[-1].isalpha()]:
        read = ", ".join(f"{quoted(label)} as {read_number(label, mark)}" for label in worded[:3])
        more = f", and {len(worded) - 3:,} more likewise" * (len(worded) > 3)
        table.notes.append(f"Read {read}{more}. If the letters matter, give --kind text.")
    return golds


@lru_cache(maxsize=256)
def _yes_or_no(label: str) -> str | None:
    return canonical(label, "yesno") if len(label) < 12 else None


def _label_kind(label: str) -> Kind:
    if not label[-1].isdigit() and _yes_or_no(label):
        return "yesno"
    return "number" if is_number(label) else "text"


def _own_kind(draft: Draft) -> Kind:
    if draft.kind in _KINDS:
        return _KINDS[draft.kind]
    if draft.kind:
        raise FileProblem(
            f"its kind {quoted(draft.kind)} is none of {', '.join(_KINDS)}. Correct it, or give "
            "--ignore-column kind.",
            draft.row,
        )
    if not draft.choices and not draft.label:
        raise FileProblem(
            "it has neither choices nor an answer to show its kind. Add a column named kind.",
            draft.row,
        )
    return "choice" if draft.choices else _label_kind(draft.label)


def _common_kind(drafts: Sequence[Draft]) -> Kind:
    if any(draft.choices for draft in drafts):
        if bare := next((draft for draft in drafts if not draft.choices), None):
            raise FileProblem(
                "it has no choices, but other questions do. Add them, or give --kind mixed.",
                bare.row,
            )
        return "choice"
    labelled = [draft for draft in drafts if draft.label]
    if not labelled:
        raise FileProblem(
            "it has no answers or choices to show what kind of answer to expect. Name their "
            "column with --answer-column, or give --kind number, yesno, text or choice."
        )
    kinds = [_label_kind(draft.label) for draft in labelled]
    if set(kinds) != {"yesno"} and all(_LETTER.fullmatch(draft.label) for draft in labelled):
        raise FileProblem(
            "its answers are letters, but it has no choices. Name their columns with "
            "--choice-column, or give --kind choice if they are part of each question's text."
        )
    if kinds.count("text") * 2 > len(kinds):
        return "text"
    usual: Kind = "number" if kinds.count("number") >= kinds.count("yesno") else "yesno"
    for draft, kind in zip(labelled, kinds, strict=True):
        if kind != usual:
            raise FileProblem(
                f"the answer {quoted(draft.label)} is not {_KIND_NAMES[usual]}, as others are. "
                "Correct it, leave it empty for no label, or give --kind text or --kind mixed.",
                draft.row,
            )
    return usual


def _letter_of(draft: Draft, style: AnswerStyle) -> str | None:
    letters = choice_letters(draft.choices)
    if style == "letter":
        found = _LETTER.fullmatch(draft.label)
        return found[1].upper() if found and found[1].upper() in letters else None
    if style == "text" and draft.label in draft.choices:
        return letters[draft.choices.index(draft.label)]
    found = _INDEX.fullmatch(draft.label)
    if style == "text":  # 2 may mean the choice 2.0, and must not pass for a position unasked
        wholes = [_INDEX.fullmatch(choice) for choice in draft.choices] if found else []
        same = (at for at, one in enumerate(wholes) if one and found and one[1] == found[1])
        return next((letters[at] for at in same), None)
    at = int(found[1]) - (style == "from-1") if found else -1
    return letters[at] if 0 <= at < len(letters) else None


def _choice_golds(
    drafts: Sequence[Draft], asked: AnswerStyle | None, notes: list[str]
) -> list[str | None]:
    if not drafts:
        return []
    readings = {
        style: [_letter_of(draft, style) for draft in drafts]
        for style in ([asked] if asked else _STYLES)
    }
    best = min(readings, key=lambda style: readings[style].count(None))
    golds = readings[best]
    if None not in golds:
        for style, other in readings.items():
            if None not in other and other != golds:
                at = next(at for at, gold in enumerate(golds) if gold != other[at])
                raise FileProblem(
                    f"the answer {quoted(drafts[at].label)} means choice {golds[at]} if answers "
                    f"are {_STYLES[best]}, and {other[at]} if they are {_STYLES[style]}. "
                    f"Give --answers-as {best} or --answers-as {style}.",
                    drafts[at].row,
                )
    for at, draft in enumerate(drafts):
        if golds[at] is None and best in ("letter", "text") and asked != "letter":
            golds[at] = canonical(draft.label, "choice", draft.choices)  # "PARIS", "(B) Paris"
        if golds[at] is None:
            raise FileProblem(
                f"the answer {quoted(draft.label)} names none of its "
                f"{len(draft.choices) or 'possible'} choices, if answers are {_STYLES[best]}. "
                f"Correct it, or give --answers-as one of {', '.join(_STYLES)}.",
                draft.row,
            )
    if best != "letter":
        notes.append(f"Read the answers as {_STYLES[best]}.")
    return golds
