"""One number, in digits, LaTeX or English words, and its canonical text."""

import re
from fractions import Fraction

from .lexemes import DASHES, Lexemes, Reading, words

LONGEST_NUMERAL = 240  # characters
_PLACES = 6
_MOST_DIGITS = 200

_SMALL_NAMES = """zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen"""
_TENS_NAMES = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {name: value for value, name in enumerate(_SMALL_NAMES.split())}
_TENS = {name: 10 * value for value, name in enumerate(_TENS_NAMES.split(), start=2)}
_SCALES = {"dozen": 12, "hundred": 100} | {
    name: 1000**power
    for power, name in enumerate(("thousand", "million", "billion", "trillion"), start=1)
}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_VULGAR = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_LATEX_FRACTIONS = words(r"\frac \dfrac \tfrac")
_TIMES = words("x \u00d7 \\times \\cdot")
_AFTER_PRONOUN_ONE = words("of that which who where we you i can could would might must with")

_Parsed = tuple[Fraction, int]  # a value, and the index of the lexeme after it


def number_text(value: Fraction) -> str:
    """Plain decimal text: six places, or six significant digits where that is finer."""
    places = _PLACES
    while 0 < abs(value) * 10**places < 10 ** (_PLACES - 1):
        places += 1
    scaled = round(value * 10**places)
    whole, part = divmod(abs(scaled), 10**places)
    digits = f"{whole}.{part:0{places}d}".rstrip("0").rstrip(".")
    return f"-{digits}" if scaled < 0 else digits


def read_numeral(text: Lexemes, first: int) -> Reading | None:
    """The signed number at `first`."""
    lead = text[first].text
    negative = lead in ("minus", "negative") or (lead in DASHES and text[first + 1].glued)
    index = first + 1 if negative or lead == "+" else first
    parsed = _fraction(text, index) or _in_digits(text, index) or _in_words(text, index)
    if parsed is None:
        return None
    value, after = parsed
    return text.reading(number_text(-value if negative else value), first, after)


def _in_digits(text: Lexemes, index: int) -> _Parsed | None:
    parsed = _decimal(text, index)
    if parsed is None:
        return None
    value, index = parsed
    if text.joined_digits(index, (".", ",", ":")):
        return None  # a date, a list, a time or a ratio
    mixed = _fraction(text, index) if value.denominator == 1 else None
    if mixed and 0 < mixed[0] < 1 and "*" not in text[index].gap:
        value, index = value + mixed[0], mixed[1]
    if text[index].written == "k" and not text[index].gap:
        return value * 1000, index + 1
    if text[index].text in _TIMES and text.spell(index + 1, "10", "^"):
        return _times_power_of_ten(text, value, index + 3)
    while text[index].text in _SCALES:
        value, index = value * _SCALES[text[index].text], index + 1
    return _and_a_half(text, value, index)


def _times_power_of_ten(text: Lexemes, value: Fraction, index: int) -> _Parsed | None:
    """Apply the exponent at `index`. Two digits are enough, and keep the number printable."""
    negative = text[index].text in DASHES
    index += negative or text[index].text == "+"
    if not text[index].is_digits or len(text[index].text) > 2:
        return None
    return value * (Fraction(1, 10) if negative else 10) ** int(text[index].text), index + 1


def _decimal(text: Lexemes, index: int) -> _Parsed | None:
    digits = ""
    if text[index].is_digits:
        digits, index = text[index].text, index + 1
        while group := _thousands_group(text, index):
            digits, index = digits + text[group].text, group + 1
    if (
        text[index].text == "."
        and (not text[index].gap or not digits)
        and not text.space_after(index)
    ):
        decimals = text[index + 1]
        if decimals.is_digits and not decimals.gap:
            digits, index = f"{digits}.{decimals.text}", index + 2
    if not digits or len(digits) > _MOST_DIGITS:
        return None
    if text[index].text == "e" and not text[index].gap:
        return _times_power_of_ten(text, Fraction(digits), index + 1)
    return Fraction(digits), index


def _thousands_group(text: Lexemes, index: int) -> int | None:
    """The index of the three digits that continue a number at `index`."""
    if text.joined_digits(index, (",",)):
        index += 1
    elif (
        text[index].gap not in (" ", "\\,", "\xa0", "\u2009", "\u202f")
        or len(text[index - 1].text) > 3
    ):
        return None
    return index if text[index].is_digits and len(text[index].text) == 3 else None


def _fraction(text: Lexemes, index: int) -> _Parsed | None:
    if text[index].text in _VULGAR:
        return Fraction(_VULGAR[text[index].text]), index + 1
    latex = text[index].text in _LATEX_FRACTIONS
    if latex and re.fullmatch("[0-9][1-9]", text[index + 1].text) and not text[index + 1].gap:
        return Fraction("/".join(text[index + 1].text)), index + 2  # \frac12
    negative = latex and text[index + 1].text in DASHES
    above = _decimal(text, index + latex + negative)
    if above is None:
        return None
    index = above[1]
    if not ("}" in text[index].gap if latex else text[index].text == "/"):
        return None
    below = _decimal(text, index if latex else index + 1)
    if below is None or below[0] == 0 or (latex and "}" not in text[below[1]].gap):
        return None
    return (-above[0] if negative else above[0]) / below[0], below[1]


def _in_words(text: Lexemes, first: int) -> _Parsed | None:
    if text[first].text == "one" and text[first + 1].text in _AFTER_PRONOUN_ONE:
        return None
    if text[first].text == "a" and text[first + 1].text in (*_SCALES, "half"):
        group: tuple[int, int] | None = (1, first + 1)
    else:
        group = _below_hundred(text, first)
    if group is None:
        return None
    total, (current, index) = 0, group
    while text[index].text in _SCALES:
        scale = _SCALES[text[index].text]
        total, current = (total, current * scale) if scale < 1000 else (total + current * scale, 0)
        index += 1
        if group := _below_hundred(text, text.skip(index, ("and", "-"))):
            current, index = current + group[0], group[1]
    return _spoken_fraction(text, Fraction(total + current), index)


def _below_hundred(text: Lexemes, index: int) -> tuple[int, int] | None:
    name = text[index].text
    if name in _SMALL:
        return _SMALL[name], index + 1
    if name not in _TENS:
        return None
    last = text.skip(index + 1, ("-",))
    units = _SMALL.get(text[last].text, 0)
    return (_TENS[name] + units, last + 1) if 0 < units < 10 else (_TENS[name], index + 1)


def _spoken_fraction(text: Lexemes, value: Fraction, index: int) -> _Parsed:
    last = text.skip(index, ("-",))
    parts = _PARTS.get(text[last].text.removesuffix("s"))
    if parts and text[index].text != "quarters":  # without a hyphen, those are coins
        return value / parts, last + 1
    if text[index].text == "point":
        place = Fraction(1)
        while (digit := _SMALL.get(text[index + 1].text, 10)) < 10:
            place /= 10
            value, index = value + digit * place, index + 1
        return value, index + (place < 1)
    return _and_a_half(text, value, index)


def _and_a_half(text: Lexemes, value: Fraction, index: int) -> _Parsed:
    if text.spell(index, "and", "a", "half"):
        return value + Fraction(1, 2), index + 3
    return value, index
