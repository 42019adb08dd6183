"""A question's choices, however a file lists them."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from string import ascii_uppercase

from ..upstream import split_options
from .options import MAX_CHOICES, MAX_QUESTION
from .table import FileProblem, Number, cell_text, column_key, quoted

# Atomic groups, as Python before 3.11.5 mismatches possessive ones (CPython gh-106052).
_STRING = re.compile(r"""'(?>(?:[^'\\]|\\.)*)'|"(?>(?:[^"\\]|\\.)*)\"""")
# Python writes commas between the strings of a list; NumPy, and so `datasets`, writes none.
_STRING_LIST = re.compile(rf"\[\s*+(?>(?:(?:{_STRING.pattern})\s*+,?\s*+)*)\]")
_LETTERED = re.compile(r"\(?([A-Za-z])[).:]\s+(.+)", re.DOTALL)
_INLINE_MARK = re.compile(r"(?:^|(?<=\s))\(([A-Z])\) ")

Listed = tuple[tuple[str, ...], tuple[str, ...]]  # the choices, and the file's labels for them


def from_columns(cells: Sequence[object]) -> tuple[str, ...]:
    texts = [cell_text(cell) for cell in cells]
    while texts and not texts[-1]:
        texts.pop()
    if len(texts) > MAX_CHOICES:
        raise FileProblem(f"it has {len(texts)} choices. Keep at most {MAX_CHOICES}, for A to Z.")
    if "" in texts:
        raise FileProblem(
            f"choice {ascii_uppercase[texts.index('')]} is empty, but a later one is not. "
            "Fill it in (pandas drops a choice that reads None or NA), or close the gap."
        )
    if len(texts) == 1:
        raise FileProblem(
            f"{quoted(texts[0])} is its only choice. Give two or more; if one cell holds them "
            "all, give what stands between them with --choice-separator."
        )
    return tuple(map(str, texts))


def from_cell(cell: object, separator: str | None) -> Listed:
    if not isinstance(cell, list | dict):
        cell = _parsed(cell_text(cell), separator)
    if isinstance(cell, list) and cell and all(isinstance(one, dict) for one in cell):
        items = [_by_key(one) for one in cell]
        if not all("text" in item for item in items):
            raise FileProblem('a choice has no "text". Write the choices as a list of texts.')
        cell = {key: [item.get(key) for item in items] for key in ("label", "text")}
    if isinstance(cell, list):
        return without_letters(from_columns(cell)), ()
    lists = _by_key(cell)
    texts, labels = lists.get("text"), lists.get("label")
    if not isinstance(texts, list):
        labels = list(cell)
        if all(len(label) == 1 for label in labels):
            labels.sort()  # the order of an object's keys means nothing
        texts = [cell[label] for label in labels]
    choices = from_columns(texts)
    return choices, tuple(
        map(cell_text, labels[: len(choices)] if isinstance(labels, list) else ())
    )


def from_question(question: str) -> tuple[str, tuple[str, ...]]:
    """The stem and the choices of a question that ends in `Options:` or `Answer Choices:`."""
    stem, found, listing = question.rpartition("Answer Choices:")
    if found and stem.strip() and (choices := _inline(listing.strip())):
        return stem.strip(), from_columns(choices)
    stem, options = split_options(question)
    return stem, from_columns(options)


def without_listing(question: str, choices: tuple[str, ...]) -> str:
    """The stem of a question that ends in the very choices that its row lists too."""
    with suppress(FileProblem):  # It ends in some other list.
        stem, listed = from_question(question)
        if listed and listed == choices:
            return stem
    return question


def _by_key(item: Mapping[str, object]) -> dict[str, object]:
    return {column_key(name): value for name, value in item.items()}


def _parsed(text: str, separator: str | None) -> list[object] | dict[str, object]:
    if len(text) > MAX_QUESTION:
        raise FileProblem(f"its choices are past {MAX_QUESTION:,} characters. Shorten them.")
    if separator:
        return list(text.split(separator))
    if text.startswith(("[", "{")) and text.endswith(("]", "}")):
        return _literal(text)
    return list(_inline(text) or text.split("\n" if "\n" in text else "|"))


def _literal(text: str) -> list[object] | dict[str, object]:
    try:
        value = json.loads(text, parse_int=Number, parse_float=Number)
        return value if isinstance(value, dict) else list(value)
    except (ValueError, RecursionError):
        pass
    # A list or `{'label': ..., 'text': ...}` as Python prints it.
    lists = _STRING_LIST.findall(text) if text.count("[") <= 2 * MAX_CHOICES else []
    rest = "".join(_STRING_LIST.sub("", text).split()) if lists else text
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as \d
            found = [[ast.literal_eval(one) for one in _STRING.findall(each)] for each in lists]
    except (SyntaxError, ValueError):
        found = []
    if len(found) == 1 and not rest:
        return found[0]
    names = re.findall(r"'(label|text)':", rest)
    if len(found) == 2 and sorted(names) == ["label", "text"]:
        return dict(zip(names, found, strict=True))
    raise FileProblem(
        f'the choices {quoted(text)} are not a list of texts. Write them as ["one", "two"], '
        "or give what stands between them with --choice-separator."
    )


def _inline(text: str) -> list[str]:
    """The choices of `(A) one (B) two`; none if the letters do not run from A."""
    before, *parts = _INLINE_MARK.split(text)
    return parts[1::2] if not before and ascii_uppercase.startswith("".join(parts[::2])) else []


def without_letters(choices: tuple[str, ...]) -> tuple[str, ...]:
    texts = []
    for letter, choice in zip(ascii_uppercase, choices, strict=False):
        found = _LETTERED.fullmatch(choice)
        if not found or found[1].upper() != letter:
            return choices
        texts.append(found[2])
    return tuple(texts)
