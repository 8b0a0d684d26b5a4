"""The formats that we give to the columns of a table or of a query's answer."""

from collections.abc import Sequence

from msgspec import structs

from agentsrv.data.core.relation import Column
from agentsrv.data.core.types import whole_digits
from fexlang.formats import (
    MAXIMUM_DECIMALS,
    MAXIMUM_NUMBER_WIDTH,
    MAXIMUM_TEXT_WIDTH,
    UNDECIDED,
    DataType,
    Format,
    Kind,
    number_as_text,
    parse_format,
    text_format,
)
from fexlang.synonyms.model import field_names

LONG_TEXT = text_format(255, varying=True)
"""For text with no stated length. Longer values are read whole."""
FLOAT = parse_format("D20.2")
MOST_DIGITS = 38
DIGITS_OF_A_FLOAT = 15


def decimal_format(digits: int, decimals: int) -> Format:
    """The format of such a decimal. With more decimals than we can compute with, a number is text."""
    if decimals > MAXIMUM_DECIMALS:
        return long_decimal(digits)
    width = min(max(digits, decimals + 1) + 1 + bool(decimals), MAXIMUM_NUMBER_WIDTH)
    return parse_format(f"P{width}.{decimals}" if decimals else f"P{width}")


def long_decimal(digits: int) -> Format:
    why = f"a decimal with more than {MOST_DIGITS} digits or {MAXIMUM_DECIMALS} decimals is read as text"
    return number_as_text(digits + 3, f"{why}; SQL can round it").typed_as(DataType.NUMERIC)


def without_trailing_zeros(number: str) -> str:
    """SQL for a decimal's text, spelt alike for all that are equal."""
    return f"CASE WHEN contains({number}, '.') THEN rtrim(rtrim({number}, '0'), '.') ELSE {number} END"


def float_format(whole: int, decimals: int) -> Format:
    decimals = min(max(decimals, FLOAT.decimals), MAXIMUM_DECIMALS)
    width = min(max(whole + decimals + 2, FLOAT.width), MAXIMUM_NUMBER_WIDTH)
    return parse_format(f"D{width}.{decimals}")


def widened(format: Format, length: int, decimals: int, *, exact: bool) -> Format:
    """The format, or a wider one if values of that length and so many decimals need it.

    Numbers that are not `exact` were stored as floats, and may be read as such.
    """
    if format == UNDECIDED and length:
        format = LONG_TEXT
    if format.kind is Kind.TEXT:
        longest = min(length, MAXIMUM_TEXT_WIDTH)
        wider = structs.replace(format, spelling=f"A{longest}V", width=longest, varying=True)
        return wider if longest > format.width else format
    if decimals <= format.decimals and length <= whole_digits(format):
        return format
    whole, decimals = max(length, whole_digits(format)), max(decimals, format.decimals)
    is_too_long = decimals > MAXIMUM_DECIMALS or length + decimals > MOST_DIGITS
    if format.kind is Kind.FLOAT or (is_too_long and not exact):
        return float_format(length, decimals).typed_as(format.data_type)
    if is_too_long:
        return long_decimal(length + decimals)
    return decimal_format(min(whole + decimals, MOST_DIGITS), decimals).typed_as(format.data_type)


def decimals_in(text: str, *, significant: bool) -> str:
    """SQL for how many decimals a number has, which may be written with an exponent."""
    fraction = f"split_part(split_part(lower({text}), 'e', 1), '.', 2)"
    fraction = f"rtrim({fraction}, '0 ')" if significant else fraction
    written = f"length({fraction}) - coalesce(TRY_CAST(split_part(lower({text}), 'e', 2) AS INT), 0)"
    has_exponent = f"contains({text}, 'e') OR contains({text}, 'E')"
    after_point = f"CASE WHEN contains({text}, '.') THEN length({text}) - strpos({text}, '.') ELSE 0 END"
    unusual = f"{has_exponent} OR suffix({text}, '0') OR suffix({text}, ' ')" if significant else has_exponent
    return f"(CASE WHEN {unusual} THEN {written} ELSE {after_point} END)"


def answer_columns(names: Sequence[str], formats: Sequence[Format]) -> list[Column]:
    """The columns of a query's answer. Each can also be named by its position, as E01."""
    named = zip(field_names(names), formats, strict=True)
    return [Column(name, format, True, f"E{number:02}") for number, (name, format) in enumerate(named, 1)]
