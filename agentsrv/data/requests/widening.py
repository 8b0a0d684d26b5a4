"""Formats that hold more than a field's own: for sums, and for fields that several files share."""

from agentsrv.data.display import portable
from agentsrv.data.requests.fields import Field
from agentsrv.data.sql import Sql
from agentsrv.data.types import cast
from fexlang.errors import Code, FexError
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, Format, Kind, parse_format, text_format

_NUMBER_AS_TEXT = 40
_NUMBER_KINDS = [Kind.INTEGER, Kind.PACKED, Kind.FLOAT]


def is_amount(format: Format) -> bool:
    """Whether it is a number that can be added up, which a date held as a number is not."""
    return format.numeric and not format.date_order


def resized(format: Format, width: int, decimals: int | None = None) -> Format:
    """The same kind of number, at least that wide."""
    decimals = format.decimals if decimals is None else decimals
    width = min(max(width, format.width), MAXIMUM_NUMBER_WIDTH)
    options = format.options if "C" in format.options or format.kind is not Kind.FLOAT else f"c{format.options}"
    return parse_format(f"{format.spelling[0].upper()}{width}{f'.{decimals}' if decimals else ''}{options}")


def common_format(left: Field, right: Field, code: Code, offset: int) -> Format:
    """One that holds the values of both."""
    one, other = left.format, right.format
    if one == other:
        return one
    if one.numeric and other.numeric:
        widest = max(one, other, key=lambda format: _NUMBER_KINDS.index(format.kind))
        decimals = max(one.decimals, other.decimals)
        whole = max(format.width - (format.decimals + 1 if format.decimals else 0) for format in (one, other))
        return widest if widest.date_order else resized(widest, whole + (decimals + 1 if decimals else 0), decimals)
    if one.kind is other.kind is Kind.TEXT:
        return text_format(max(one.width, other.width), varying=one.varying or other.varying)
    if one.temporal and other.temporal and (one.kind is other.kind or left.inferred or right.inferred):
        return max(one, other, key=lambda format: (format.kind is Kind.DATETIME, format.width))
    # In a file with no Master, a column of codes is numeric only until the first code with a letter in it.
    text, rest = (left, right) if one.kind is Kind.TEXT else (right, left)
    if text.format.kind is Kind.TEXT and (rest.inferred or text.inferred):
        width = max(text.format.width, min(rest.format.display_width + 1, _NUMBER_AS_TEXT))
        return text_format(width, varying=text.format.varying)
    message = f"{left.name} is {one.spelling} and {right.name} in the other file is {other.spelling}"
    raise FexError(code, f"{message}; DEFINE one of them again, so that they agree", offset=offset)


def widened(field: Field, format: Format) -> Sql:
    """The field's value in a format that `common_format` gave."""
    if format.kind is Kind.TEXT:
        return field.typed.sql if field.format.kind is Kind.TEXT else portable(field.typed)
    return field.typed.sql if format == field.format else cast(field.typed.sql, format)
