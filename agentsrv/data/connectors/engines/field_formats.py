"""The formats that we give to the columns of a table or of a query's answer."""

from collections.abc import Sequence

from agentsrv.data.connectors.text.headers import field_names
from agentsrv.data.core.relation import Column
from fexlang.formats import MAXIMUM_DECIMALS, MAXIMUM_NUMBER_WIDTH, Format, parse_format, text_format

LONG_TEXT = text_format(255, varying=True)
"""For text with no stated length. Longer values are read whole."""
FLOAT = parse_format("D20.2")
MOST_DIGITS = 38
DIGITS_OF_A_FLOAT = 15


def decimal_format(digits: int, decimals: int) -> Format:
    """The format of such a decimal. Beyond what we can compute with, a number is text."""
    if decimals > MAXIMUM_DECIMALS:
        return text_format(digits + 3, varying=True)
    width = min(max(digits, decimals + 1) + 1 + bool(decimals), MAXIMUM_NUMBER_WIDTH)
    return parse_format(f"P{width}.{decimals}" if decimals else f"P{width}")


def float_format(whole_digits: int, decimals: int) -> Format:
    decimals = min(max(decimals, FLOAT.decimals), MAXIMUM_DECIMALS)
    width = min(max(whole_digits + decimals + 2, FLOAT.width), MAXIMUM_NUMBER_WIDTH)
    return parse_format(f"D{width}.{decimals}")


def decimals_in(text: str, *, significant: bool) -> str:
    """How many decimals a number has, which may be written with an exponent."""
    fraction = f"split_part(split_part(lower({text}), 'e', 1), '.', 2)"
    fraction = f"rtrim({fraction}, '0 ')" if significant else fraction
    written = f"length({fraction}) - coalesce(TRY_CAST(split_part(lower({text}), 'e', 2) AS INT), 0)"
    has_exponent = f"contains({text}, 'e') OR contains({text}, 'E')"
    after_point = f"CASE WHEN contains({text}, '.') THEN length({text}) - strpos({text}, '.') ELSE 0 END"
    unusual = f"{has_exponent} OR suffix({text}, '0') OR suffix({text}, ' ')" if significant else has_exponent
    return f"(CASE WHEN {unusual} THEN {written} ELSE {after_point} END)"


def answer_columns(names: Sequence[str], formats: Sequence[Format]) -> list[Column]:
    """Each can also be named by its position, as E01."""
    named = zip(field_names(names), formats, strict=True)
    return [Column(name, format, True, f"E{number:02}") for number, (name, format) in enumerate(named, 1)]
