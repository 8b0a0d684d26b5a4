"""Formats that hold more than a field's own: for sums, and for fields that several files share."""

from msgspec import structs

from agentsrv.data.core.wider_formats import wider_format
from agentsrv.data.requests.fields import Field
from fexlang.errors import Code, FexError
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, Format, Kind, parse_format


def is_amount(format: Format) -> bool:
    """Whether it is a number that can be added up, which a date held as a number is not."""
    return format.numeric and not format.date_order


def resized(format: Format, width: int, decimals: int | None = None) -> Format:
    """The same kind of number, at least that wide."""
    decimals = format.decimals if decimals is None else decimals
    width = min(max(width, format.width), MAXIMUM_NUMBER_WIDTH)
    options = format.options if "C" in format.options or format.kind is not Kind.FLOAT else f"c{format.options}"
    wider = parse_format(f"{format.spelling[0].upper()}{width}{f'.{decimals}' if decimals else ''}{options}")
    return structs.replace(wider, inferred=format.inferred)


def shared_format(left: Field, right: Field, code: Code, offset: int) -> Format:
    """A format that holds the values of both fields. Fails if they are of unlike kinds."""
    one, other = left.format, right.format
    alike = one.kind is other.kind or (one.numeric and other.numeric)
    # In a file with no Master, a column of codes is numeric only until the first code with a letter in it.
    guessed = (left.inferred or right.inferred) and (
        Kind.TEXT in (one.kind, other.kind) or one.temporal == other.temporal
    )
    if alike or guessed:
        return wider_format(one, other)
    message = f"{left.name} is {one.spelling} and {right.name} in the other file is {other.spelling}"
    advice = one.explained(other.why_text or "DEFINE one of them again, so that they agree")
    raise FexError(code, message + advice, offset=offset)
