"""A question's choices, however a file lists them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from .cells import by_key, is_bracketed, unpacked
from .lettering import lettered_list, without_letters
from .options import MAX_CHOICES, MAX_QUESTION
from .table import FileProblem, cell_text, quoted

_TEXT_FIELDS = ("text", "choices", "content")
_SCORE_FIELDS = ("iscorrect", "correct", "score", "scores", "labels")
_BITS = {"1": 1.0, "1.0": 1.0, "true": 1.0, "0": 0.0, "0.0": 0.0, "false": 0.0}
_SCORE = re.compile(r"-?[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?|true|false")


@dataclass(frozen=True, slots=True)
class Listed:
    choices: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # what the file calls them
    right: tuple[int, ...] | None = None  # the best ones' places, if the file scores them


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
            "all, give the text that separates them with --choice-separator."
        )
    return tuple(map(str, texts))


def from_cell(cell: object, separator: str | None, column: str) -> Listed:
    cell = divided(cell, separator)
    if scored := scored_texts(cell, column):
        texts, scores = scored
        return Listed(from_columns(texts), right=best_places(scores))
    if isinstance(cell, list) and cell and all(isinstance(one, dict) for one in cell):
        cell = _by_field(cell)
        if not any(name in cell for name in _TEXT_FIELDS):
            raise FileProblem('a choice has no "text". Write the choices as a list of texts.')
    if isinstance(cell, list):
        return Listed(without_letters(from_columns(cell), surely=True))
    fields = by_key(cell)
    listed, labels = _first_list(fields, _TEXT_FIELDS), _first_list(fields, ("label", "key"))
    if listed is None:
        labels = list(cell)
        if all(len(label) == 1 for label in labels):
            labels.sort()  # the order of an object's keys means nothing
        listed = [cell[label] for label in labels]
    choices = from_columns(listed)
    return Listed(choices, tuple(map(cell_text, (labels or [])[: len(choices)])))


def divided(cell: object, separator: str | None) -> list[Any] | dict[str, Any]:
    """The items of a cell that holds several."""
    if isinstance(cell, list | dict):
        return cell
    text = cell_text(cell)
    if len(text) > MAX_QUESTION:
        raise FileProblem(f"its choices are longer than {MAX_QUESTION:,} characters. Shorten them.")
    if separator:
        return text.split(separator)
    if isinstance(found := unpacked(text), list | dict):
        return found
    lines = tuple(line.strip() for line in text.split("\n" if "\n" in text else "|"))
    if len(lines) > 1 and without_letters(lines) != lines and not text.startswith("(A) "):
        return list(lines)
    if len(lettered := lettered_list(text)) > 1:
        return lettered
    if is_bracketed(text):
        raise FileProblem(
            f'the choices {quoted(text)} are not a list of texts. Write them as ["one", "two"], '
            "or give the text that separates them with --choice-separator."
        )
    return list(lines)


def scored_texts(cell: object, column: str) -> tuple[list[object], list[float]] | None:
    """Texts with their scores, as in `{"Paris": 1, "Rome": 0}` or `[{"text", "correct"}]`."""
    if isinstance(cell, list) and cell and all(isinstance(one, dict) for one in cell):
        cell = _by_field(cell)
    if not isinstance(cell, dict):
        return None
    fields = by_key(cell)
    if texts := _first_list(fields, _TEXT_FIELDS):
        # A choice's `label` is its name, but an answer's says whether it is right.
        marks = (*_SCORE_FIELDS, "label") if column.startswith("answer") else _SCORE_FIELDS
        scores = as_scores(_first_list(fields, marks))
        return (texts, scores) if scores and len(scores) == len(texts) else None
    # Parquet gives each row the keys of all rows, with nulls for those that it lacks.
    given = {text: score for text, score in cell.items() if score is not None}
    named = "score" in column
    if not named and all(len(text) == 1 for text in given):
        return None
    scores = as_scores(list(given.values()), named)
    return (list(given), scores) if scores else None


def as_scores(cell: object, named: bool = False) -> list[float] | None:
    """Ones and zeros, or true and false. A column `named` for its scores may have any numbers."""
    if not isinstance(cell, list):
        return None
    texts = [str(one).strip().lower() for one in cell]
    if named and (odd := [text for text in texts if not _SCORE.fullmatch(text)]):
        raise FileProblem(f"the score {quoted(odd[0])} is not a number. Correct it.")
    if not named and not all(text in _BITS for text in texts):
        return None
    return [_BITS[text] if text in _BITS else float(text) for text in texts]


def best_places(scores: Sequence[float]) -> tuple[int, ...]:
    """None is best if all have a score of zero."""
    top = max(scores)
    return tuple(at for at, score in enumerate(scores) if score == top) if any(scores) else ()


def _by_field(items: list[dict[str, object]]) -> dict[str, Any]:
    """A list of objects as an object of lists, which is how Hugging Face stores it."""
    keyed = [by_key(one) for one in items]
    return {name: [one.get(name) for one in keyed] for name in keyed[0]}


def _first_list(fields: dict[str, object], names: Sequence[str]) -> list[Any] | None:
    return next((one for name in names if isinstance(one := fields.get(name), list)), None)
