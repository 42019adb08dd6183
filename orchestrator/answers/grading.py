"""Gold labels as canonical text, so that grading is a comparison of strings."""

from collections.abc import Sequence

from .choices import Choices
from .kinds import Kind, check_kind, choice_letters
from .lexemes import END, Lexemes, words
from .numerals import LONGEST_NUMERAL, read_numeral
from .phrases import YES_NO, phrase_text

_BRACKETS = words("( ) [ ] .")
_YES_NO_LABELS = YES_NO | {"y": "yes", "n": "no"}
_UNIT_MARKS = words("% \\ ° / .")


def canonical(value: str, kind: Kind, choices: Sequence[str] = ()) -> str | None:
    """The canonical text of a gold label, or None if it is no single value of that kind."""
    check_kind(kind, choices)
    value = value.strip()
    if kind == "text":
        return phrase_text(value)
    if kind == "number":
        return _number(value)
    if kind == "choice":
        return _choice(value, choices)
    text = Lexemes(value)
    index = text.skip(0, _BRACKETS)
    alone = text[text.skip(index + 1, _BRACKETS)].text == END
    return _YES_NO_LABELS.get(text[index].text) if alone else None


def accepted_answers(gold: str, kind: Kind, choices: Sequence[str] = ()) -> tuple[str, ...]:
    """The canonical `gold`, then any other letter whose choice has the same text."""
    check_kind(kind, choices)
    # Case is kept: options such as "Bb" and "bb" differ in nothing else.
    texts = dict(zip(choice_letters(choices), map(str.split, choices), strict=False))
    if kind != "choice" or gold not in texts:
        return (gold,)
    return (gold, *(other for other in texts if other != gold and texts[other] == texts[gold]))


def _number(value: str) -> str | None:
    text = Lexemes(value)
    found = read_numeral(text, 0) if len(value) <= LONGEST_NUMERAL else None
    if found is None:
        return None
    index = found.after
    while text[index].is_word or text[index].text in _UNIT_MARKS:
        if text[index].text == "π" or read_numeral(text, index):
            return None
        index += 1
    return found.answer.value if text[index].text == END else None


def _choice(value: str, choices: Sequence[str]) -> str | None:
    letters = choice_letters(choices)
    if value in letters:
        return value
    for letter, choice in zip(letters, choices, strict=False):
        if value and choice.strip() == value:
            return letter
    found = Choices(choices).read_whole(Lexemes(value.replace("\n", " ")))
    return found.answer.value if found else None
