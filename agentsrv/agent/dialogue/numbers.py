"""Text as numbers and numbers as text. In Dialogue Manager a number is only text that looks like one."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache

from fexlang.errors import Code, FexError
from fexlang.numerals import PLAIN_NUMERAL, is_number
from fexlang.secrets import shortened
from fexlang.values import Value, plain

Number = int | float
Operand = Value | Number

_MOST_DIGITS = 308
_LARGEST = 10**_MOST_DIGITS
_WIDE = Context(prec=330, rounding=ROUND_HALF_UP)


@lru_cache(maxsize=1024)
def number_in(text: str) -> Number | None:
    """Parse text as a number, or give None. A blank is 0. Codes such as 0E8 are not numbers, or 0E0 would equal it."""
    text = text.strip(" ")
    if not text:
        return 0
    whole, point, _ = text.lstrip("+-").partition(".")
    if len(whole) > _MOST_DIGITS or not PLAIN_NUMERAL.fullmatch(text):
        return None
    return float(text) if point else int(text)


def as_number(operand: Operand, offset: int) -> Number:
    if isinstance(operand, int | float):
        return operand
    text = plain(operand)
    number = number_in(text)
    if number is not None:
        return number
    if text.strip() == ".":
        return 0
    if is_number(text):  # with an exponent
        return float(text)
    raise FexError(Code.NUMBER_REQUIRED, f"a number is needed here, not {shortened(text)!r}", offset=offset)


def truncated(number: Number) -> int:
    if not -_LARGEST < number < _LARGEST:
        raise too_large()
    return math.trunc(number)


def finished(number: Number, precision: str) -> int | str:
    """Fit a result to a variable: cut it to a whole number, or round it as DMPRECISION says."""
    whole = truncated(number)
    if precision == "OFF" or isinstance(number, int):
        return whole
    rounded = _WIDE.quantize(Decimal(repr(number)), Decimal(1).scaleb(-int(precision)))
    return int(rounded) if rounded == int(rounded) else f"{rounded:f}".rstrip("0")


def spelled(number: Number) -> str:
    """Write a number in full, for a function's argument."""
    whole = truncated(number)
    return str(whole) if whole == number else repr(number)


def too_large(offset: int | None = None) -> FexError:
    return FexError(Code.ARITHMETIC_ERROR, "the result is too large, or is not a real number", offset=offset)
