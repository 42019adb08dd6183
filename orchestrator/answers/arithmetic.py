"""The number that a statement settles on: the result of its working, unless it hedges."""

from fractions import Fraction

from .lexemes import CLAUSE_WORDS, DASHES, END, LINE_ENDS, Lexemes, Reading, words
from .numerals import read_numeral

_EQUALS = words(r"= ≈ \approx equals")
_SIGNS = words("+ / ^ \u00d7 ÷ · \\times \\cdot \\div")
_OPERATORS = DASHES | _SIGNS | words("x plus minus times of")
_WORKING = _OPERATORS | words("( ) . ,")  # what stands between the digits of a sum
_UNIT_MARKS = words("% \\ ° /")
_NOT_UNITS = CLAUSE_WORDS | _EQUALS | (_OPERATORS - {"/"}) | words("to for in if when is divided")
_SYMBOLS = words(r"\pi π \sqrt √ ^ ² ³")
_MOST_UNIT_WORDS = 3


def read_number(text: Lexemes, index: int, *, lenient: bool) -> Reading | None:
    """The last side of `a = b = c` that is a lone number. `lenient` accepts hedges too."""
    if text[index].is_word and len(text[index].text) == 1 and text[index + 1].text in _EQUALS:
        index += 2
    first = index
    result, index = _side(text, index)
    if index == first:
        return None
    while text[index].text in _EQUALS:
        lone, index = _side(text, _skip_calculator_note(text, index + 1))
        result = lone or result
    if _breaks_off(text, index):
        return None
    if lenient:
        return result or read_numeral(text, first)
    return None if result is None or _hedged(text, result, index) else result


def _breaks_off(text: Lexemes, index: int) -> bool:
    """Whether the text ends in the middle of working, as in `6 + 12 =` or `64 /`."""
    index += text[index].text in _SIGNS
    return text[index].text == END and text[index - 1].text in _SIGNS | _EQUALS


def _skip_calculator_note(text: Lexemes, index: int) -> int:
    """Pass over `<<16-3=13>>`, which models learn from GSM8K."""
    if not text.spell(index, "<", "<"):
        return index
    while text[index].text not in (">", *LINE_ENDS):
        index += 1
    return text.skip(index, (">",))


def _side(text: Lexemes, index: int) -> tuple[Reading | None, int]:
    """One side of an equation: its number if it has just one, and the index after it."""
    operand = _operand(text, index)
    if operand is None:
        return _unread_side(text, index)
    lone: Reading | None = operand
    index = _skip_units(text, operand.after)
    if text[operand.after].text in _SYMBOLS:
        lone = None
    while (start := _after_operator(text, index)) and (operand := _operand(text, start)):
        # "3 of 5 apples" is working only if a result follows.
        joined_by_of = text[index].text == "of"
        index = _skip_units(text, operand.after)
        if not joined_by_of or text[index].text in _EQUALS:
            lone = None
    return lone, index


def _unread_side(text: Lexemes, first: int) -> tuple[None, int]:
    r"""Pass over LaTeX working, such as `\frac{3 + 5}{2}`, if a result follows it."""
    index = first
    if text[first].text in (r"\frac", r"\dfrac", r"\sqrt"):
        index += 1
        while text[index].is_digits or text[index].text in _WORKING:
            index += 1
    return None, index if text[index].text in _EQUALS else first


def _operand(text: Lexemes, index: int) -> Reading | None:
    return read_numeral(text, text.skip(index, ("(", "[")))


def _after_operator(text: Lexemes, index: int) -> int | None:
    if text[index].text in _OPERATORS:
        return index + 1
    if text.spell(index, "divided", "by"):
        return index + 2
    if text[index].text == "(" and (not text[index].gap or _leads_to_result(text, index)):
        return index  # 2(3 + 4)
    # An asterisk is wrapping to the lexer; alone between two operands it multiplies.
    return index if text[index].gap.count("*") == 1 else None


def _leads_to_result(text: Lexemes, index: int) -> bool:
    """Whether a bracket is a factor, as in `2 (3 + 4) = 14`, and no aside, as in `14 (7 + 7)`."""
    depth = 0
    while text[index].is_digits or text[index].text in _WORKING:
        if depth == 0 and text[index].text in (".", ","):
            break
        depth += (text[index].text == "(") - (text[index].text == ")")
        index += 1
    return depth == 0 and text[index].text in _EQUALS


def _skip_units(text: Lexemes, index: int) -> int:
    """Pass over what follows an operand: closing brackets and units such as `km/h`."""
    index = text.skip(index, (")", "]"))
    for _ in range(_MOST_UNIT_WORDS):
        unit = text[index]
        if unit.text in _NOT_UNITS or not (unit.is_word or unit.text in _UNIT_MARKS):
            break
        if unit.text == "/" and not text[index + 1].is_word:
            break
        index += 1
        if unit.is_word and text[index].text == "^":
            index += 2
    return text.skip(index, (")", "]"))


def _hedged(text: Lexemes, result: Reading, index: int) -> bool:
    if text[index].text == "?":
        return True
    if text.spell(index, ",", "or"):
        index += 1
    if text[index].text == ",":
        listed = read_numeral(text, index + 1)
        return listed is not None and text[listed.after].text in (",", ".", "or", "and", *LINE_ENDS)
    if text[index].text not in ("or", "to", "and"):
        return False
    other = read_numeral(text, text.skip(index + 1, words("maybe perhaps possibly")))
    if other is None:
        return False
    # "0.5 or 50%" and "2 hours or 120 minutes" say one thing twice.
    if text[index].text == "or" and index > result.after + (text[index - 1].text == ","):
        unit = text[result.after].text
        if unit not in (")", "]") and unit != text[other.after].text:
            return False
    value = Fraction(result.answer.value)
    return Fraction(other.answer.value) not in (value, value * 100)
