"""The values of FOR EACH NUMBER, DAY, MONTH and ITEM."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date

from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

MAXIMUM_VALUES = 10_000_000
_WHOLE = r"[+-]?[0-9]{1,18}"


def values_between(
    unit: str, first: str, last: str, stride: str, is_business_day: Callable[[date], bool] | None = None
) -> Iterator[str]:
    """Give the values from first to last, both included. There are none if the stride leads away from the last.

    With `is_business_day`, the other days are left out, and the stride does not count them.
    """
    read, spell, example = _UNITS[unit]
    ends = []
    for text in (first, last):
        try:
            ends.append(read(text.strip()))
        except ValueError:
            raise FexError(Code.BAD_FLOW, f"FOR EACH {unit} needs {example}, not {shortened(text)!r}") from None
    if not re.fullmatch(_WHOLE, stride.strip()) or not int(stride):
        raise FexError(Code.BAD_FLOW, f"BY needs a whole number other than 0, not {shortened(stride)!r}")
    direction = 1 if int(stride) > 0 else -1
    values: Sequence[int] = range(ends[0], ends[1] + direction, direction)
    if is_business_day:
        values = [day for day in values if is_business_day(date.fromordinal(day))]
    values = values[:: abs(int(stride))]
    if len(values) > MAXIMUM_VALUES:
        raise FexError(Code.LIMIT_EXCEEDED, f"FOR EACH {unit} may have {MAXIMUM_VALUES:,} values at most")
    return map(spell, values)


def items_of(text: str, separator: str) -> list[str]:
    """Split text into items, without the blanks round them and without the empty ones."""
    return [item.strip() for item in text.split(separator) if item.strip()]


def _number(text: str) -> int:
    if not re.fullmatch(_WHOLE, text):
        raise ValueError(text)
    return int(text)


def _date(text: str, day: str) -> date:
    """Parse a date from digits or ISO 8601, ignoring a time of day such as &RUN_TIME's."""
    found = re.fullmatch(r"(\d{4})[-/]?(\d\d)(?:[-/]?(\d\d)(?:[T ].*)?)?", text)
    if not found:
        raise ValueError(text)
    return date(int(found[1]), int(found[2]), int(found[3] or day))


def _month(text: str) -> int:
    day = _date(text, "1")
    return day.year * 12 + day.month - 1


_UNITS: dict[str, tuple[Callable[[str], int], Callable[[int], str], str]] = {
    "NUMBER": (_number, str, "a whole number"),
    "DAY": (
        lambda text: _date(text, "0").toordinal(),
        lambda day: date.fromordinal(day).isoformat().replace("-", ""),
        "a date such as 20310307",
    ),
    "MONTH": (_month, lambda month: f"{month // 12:04}{month % 12 + 1:02}", "a month such as 203103"),
}
