"""The kind of each question's answer. Unless the file is mixed, one kind fits all its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import get_args

from orchestrator.answers import Kind, canonical

from .accepted import BOX
from .cells import most, sampled
from .drafts import LETTER, Draft, Habits
from .numbers import is_number
from .options import FileOptions
from .table import FileProblem, Table, quoted

KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
KIND_NAMES = {"number": "a number", "yesno": "yes or no"}
_VERDICT = re.compile(r"(yes|no|true|false)[.,:;!]\s+[^\W\d]", re.IGNORECASE)
_NOTATION = re.compile(r"\\[A-Za-z{(\[]|[\w)}]\^[\w({-]|[0-9]_[0-9{]|[√π∞]")
# Sums and products of numbers and single letters, such as 2x + 1. Not A-1, 3:30 or 2024-01-05.
_ALGEBRA = re.compile(
    r"(?!.*[a-z]{3}|n/a)(?=.*(?:[0-9][xyz](?![0-9])|[a-z)] ?[+=*/]|[+=] ?[0-9]*[a-z]|[a-z] - ))"
    r"[-+=*/(),. 0-9a-z]*[0-9a-z)]"
)
# Dollars that enclose a formula touch it. Those of "$5 and $6" do not.
_LATEX = re.compile(r"\\(?:[(\[]|(?!boxed)[a-z]{2,}\{)|\$[^\s$](?:[^$]{0,300}[^\s$])?\$(?![0-9])")


def settle_kinds(
    drafts: list[Draft], table: Table, habits: Habits, options: FileOptions
) -> list[Draft]:
    """The rows that have a kind, with `kind` set."""
    if options.kind in (None, "yesno") and not options.match:
        _keep_verdicts(drafts, table)
    if options.kind not in KINDS and (options.kind or any(draft.kind for draft in drafts)):
        return [draft for draft in drafts if _set_own_kind(draft, table)]
    if options.kind is None:
        drafts = _with_or_without_choices(drafts, table)
    kind = options.kind or _common_kind(drafts, table, habits, options)
    kept = [one for one in drafts if options.kind or _is_like_the_others(one, kind, table)]
    for draft in kept:
        draft.kind = kind
    return kept


@lru_cache(maxsize=256)
def yes_or_no(label: str) -> str | None:
    return canonical(label, "yesno") if len(label) < 12 else None


def _keep_verdicts(drafts: Sequence[Draft], table: Table) -> None:
    """Scored choices that are only Yes and No, or `Yes. Because…`, make a yes-or-no task."""
    if all(one.marked and set(map(yes_or_no, one.choices)) == {"yes", "no"} for one in drafts):
        for draft in drafts:
            draft.labels = tuple(draft.choices[ascii_uppercase.index(one)] for one in draft.labels)
            draft.choices, draft.marked = (), False
    labelled = [draft for draft in drafts if draft.label and not draft.choices]
    if not all(_VERDICT.match(draft.label) or yes_or_no(draft.label) for draft in labelled):
        return
    explained = [(draft, found[1]) for draft in labelled if (found := _VERDICT.match(draft.label))]
    for draft, verdict in explained[:1]:
        table.notes.append(
            f"The explanations in the answers are left out: {quoted(draft.label)} is read as "
            f"{verdict}."
        )
    for draft, verdict in explained:
        draft.labels = (verdict,)


def _label_kind(label: str) -> Kind:
    if not label[-1].isdigit() and yes_or_no(label):
        return "yesno"
    return "number" if is_number(label) else "text"


def _kind_of_labels(draft: Draft) -> Kind:
    kind = _label_kind(draft.label)
    same = kind == "text" or all(_label_kind(other) == kind for other in draft.labels[1:])
    return kind if same else "text"


def _set_own_kind(draft: Draft, table: Table) -> bool:
    if draft.kind and draft.kind not in KINDS:
        table.reject(
            draft.row,
            f"its kind {quoted(draft.kind)} is none of {', '.join(KINDS)}. Correct it, or give "
            "--ignore-column kind.",
        )
    elif not (draft.kind or draft.choices or draft.label):
        table.reject(
            draft.row,
            "it has neither choices nor an answer to show its kind. Add a column named kind.",
        )
    elif not draft.kind:
        draft.kind = "choice" if draft.choices else _kind_of_labels(draft)
    return draft.kind in KINDS


def _with_or_without_choices(drafts: list[Draft], table: Table) -> list[Draft]:
    usual = sum(bool(draft.choices) for draft in drafts) * 2 >= len(drafts)
    fault = (
        "no choices, but other questions do. Add" if usual else "choices, but others do not. Remove"
    )
    for draft in drafts:
        if bool(draft.choices) != usual:
            table.reject(draft.row, f"it has {fault} them, or give --kind mixed.")
    return [draft for draft in drafts if bool(draft.choices) == usual]


def _common_kind(
    drafts: Sequence[Draft], table: Table, habits: Habits, options: FileOptions
) -> Kind:
    if drafts[0].choices:
        return "choice"
    if options.match:
        return "text"
    labelled = [draft for draft in drafts if draft.label]
    if not labelled:
        raise FileProblem(
            "it has no answers or choices to show what kind of answer to expect. Name their "
            "column with --answer-column, or give --kind number, math, yesno, text or choice."
        )
    for draft in labelled:
        draft.kind = _kind_of_labels(draft)
    counts = Counter(draft.kind for draft in labelled)
    if set(counts) != {"yesno"} and all(LETTER.fullmatch(draft.label) for draft in labelled):
        raise FileProblem(
            "its answers are letters, but it has no choices. Name their columns with "
            "--choice-column, or give --kind choice if they are part of each question's text."
        )
    if set(counts) != {"yesno"} and (sign := _sign_of_mathematics(labelled, habits)):
        table.notes.append(f"Read the answers as mathematics, because {sign}. --kind changes that.")
        return "math"
    # Lists of accepted answers come from question answering, where some answers are years.
    listed = habits.packed or any(draft.labels[1:] for draft in labelled)
    if counts["text"] * 2 > len(labelled) or (listed and len(counts) > 1):
        return "text"
    return "number" if counts["number"] >= counts["yesno"] else "yesno"


def _is_like_the_others(draft: Draft, usual: str, table: Table) -> bool:
    if usual not in KIND_NAMES or draft.kind in ("", usual):
        return True
    table.reject(
        draft.row,
        f"the answer {quoted(draft.label)} is not {KIND_NAMES[usual]}, as others are. Correct it, "
        "leave it empty for no label, or give --kind text, --kind math or --kind mixed.",
    )
    return False


def _sign_of_mathematics(drafts: Sequence[Draft], habits: Habits) -> str | None:
    worded = [draft.label for draft in drafts if draft.kind == "text"]
    formulas = [label for label in worded if _NOTATION.search(label) or _ALGEBRA.fullmatch(label)]
    values = sum(draft.kind == "number" for draft in drafts) + len(formulas)
    some = sampled(drafts)
    if values * 2 < len(drafts) and not habits.boxed:
        return None
    if most([any(_is_solution(cell, one) for cell in one.cells.values()) for one in some]):
        return r"the solutions end in \boxed{}"
    # One formula among hundreds of numbers is more likely to be a slip.
    if len(formulas) * 50 >= len(drafts):
        return f"some are formulas, such as {quoted(formulas[0])}"
    if most([_LATEX.search(draft.stem) for draft in some]):
        return "the questions are written in LaTeX"
    return None


def _is_solution(cell: object, draft: Draft) -> bool:
    """A box with working before it. One in the question is an instruction to the model."""
    return isinstance(cell, str) and bool(BOX.search(cell, 1)) and draft.stem[-30:] not in cell
