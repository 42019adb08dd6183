"""Answers in words: yes or no, and free text."""

import unicodedata

from .lexemes import APOSTROPHES, ARTICLES, CLAUSE_WORDS, END, LINE_ENDS, Lexemes, Reading, words
from .numerals import LONGEST_NUMERAL, read_numeral

YES_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
# Before any other word, "no" is a determiner: "no longer", "no one", "no simple matter".
_AFTER_NO = CLAUSE_WORDS | words("i he she it we they the this that there in for to if")
_EVASIONS = words(
    "not after below above either neither unclear unknown uncertain obvious that to as in based"
)
_ABBREVIATIONS = words("mr mrs ms dr st mt jr sr vs")
_SENTENCE_OPENERS = words("it the this that these so therefore we i he she they there")
_QUOTES = (("**", "**"), ('"', '"'), ("“", "”"), ("`", "`"))
_TRAILING_MARKS = APOSTROPHES | words(". ! , ; :")


def read_yes_no(text: Lexemes, index: int, *, lenient: bool) -> Reading | None:
    index = text.skip(index, ("(", "["))
    if text[index].text in ("a", "b") and text[index + 1].text in (")", "."):
        index += 2  # "A) True"
    elif text[index].text == "a" and text[index + 1].text in ("resounding", "definite", "clear"):
        index += 2
    word = text[index]
    value = YES_NO.get(word.text)
    if value is None:
        return None
    if word.text == "no":
        after = text[index + 1]
        if after.text == "-" and not after.gap:
            return None
        continues = after.is_word and after.written.islower() and after.gap.isspace()
        if continues and after.text not in _AFTER_NO:
            return None
    if not lenient:
        other = text.skip(index + 1, ("or", "and", "/"))
        paired = other > index + 1 and read_yes_no(text, other, lenient=True)
        if paired or text[index + 1].text == "?":
            return None
    return text.reading(value, index, index + 1)


def read_phrase(text: Lexemes, first: int, *, lenient: bool) -> Reading | None:
    """Free text, up to the end of its sentence or line, its closing markup, or its reason."""
    if text[first].text in LINE_ENDS or (not lenient and text[first].text in _EVASIONS):
        return None
    after = first + 1
    while not _ends_phrase(text, first, after):
        after += 1
    if text[after].text == "?" and not lenient:
        return None
    first, after = _trimmed(text, first, after)
    brace = "}" if "}" in text[after].gap else ""  # A LaTeX fraction needs its last one.
    phrase = text.source[text[first].start : text[after - 1].end] + brace if after else ""
    value = phrase_text(phrase)
    return text.reading(value, first, after) if value else None


def _trimmed(text: Lexemes, first: int, after: int) -> tuple[int, int]:
    """The same span without its leading article and trailing marks."""
    while after > first and text[after - 1].text in _TRAILING_MARKS:
        after -= 1
    if after > first + 1 and text[first].text in ARTICLES and text[first + 1].gap:
        first += 1
    return first, after


def _ends_phrase(text: Lexemes, first: int, index: int) -> bool:
    lexeme = text[index]
    if lexeme.text in LINE_ENDS or lexeme.text in ("because", "since", ";", "?"):
        return True
    if any(opener in text[first].gap and closer in lexeme.gap for opener, closer in _QUOTES):
        return True
    if lexeme.text == "<":
        return text[index + 1].text == "/"
    if lexeme.text == ",":
        return text[index + 1].text in ("which", "as", "so", "but", "not")
    if lexeme.text not in (".", "!"):
        return False
    before = text[index - 1]
    initial = len(before.text) == 1 and before.written.isupper()
    if initial or before.text in _ABBREVIATIONS:
        following = text[index + 1]
        return bool(following.gap) and following.text in _SENTENCE_OPENERS
    return text.space_after(index) or bool(text[index + 1].gap) or text[index + 1].text in LINE_ENDS


def phrase_text(phrase: str) -> str | None:
    """Canonical free text: no case, wrapping, leading article or outer punctuation."""
    text = Lexemes(" ".join(unicodedata.normalize("NFC", phrase).split()))
    first, after = text.skip(0, APOSTROPHES), 0
    while text[after].text != END:
        after += 1
    first, after = _trimmed(text, first, after)
    number = read_numeral(text, first) if len(phrase) <= LONGEST_NUMERAL else None
    if number and number.after == after:
        return number.answer.value
    parts = (text[index] for index in range(first, after))
    joined = "".join(part.text if part.glued else f" {part.text}" for part in parts)
    # Postgres refuses NUL and lone surrogates, and answers are stored as text.
    value = "".join(filter(str.isprintable, joined)).strip().replace("\u2019", "'")
    return value if any(map(str.isalnum, value)) else None
