"""Patterns that only good values match, and that both Python and RE2 understand."""

import re
from collections.abc import Mapping

from fexlang.pictures import DIRECTIVE

Shape = str | int
"""A pattern of digits and signs, or the most characters of a text that has no blank at either end."""

NOTHING = r"[^\s\S]"
ISO_DAY = "%Y-%m-%d"
JSON_NUMBER = r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?"
"""One that is surely finite as a double."""

_LEAP = "(?:0[48]|[2468][048]|[13579][26])"
_ANY_YEAR = {"%Y": "[1-9][0-9]{3}", "%y": "[0-9]{2}"}
_LEAP_YEAR = {"%Y": f"[1-9][0-9]{_LEAP}|2000", "%y": _LEAP}
_CLOCK = {
    "%H": "0?[0-9]|1[0-9]|2[0-3]",
    "%I": "0?[1-9]|1[0-2]",
    "%M": "[0-5][0-9]",
    "%S": "[0-5][0-9]",
    "%p": "[AaPp][Mm]",
}
_MONTHS = "0?[1-9]|1[0-2]"
_DAYS = (
    {"%m": _MONTHS, "%d": "0?[1-9]|1[0-9]|2[0-8]"} | _ANY_YEAR,
    {"%m": "0?[13-9]|1[0-2]", "%d": "29|30"} | _ANY_YEAR,
    {"%m": "0?[13578]|1[02]", "%d": "31"} | _ANY_YEAR,
    {"%m": "0?2", "%d": "29"} | _LEAP_YEAR,
)


def number(whole: int, decimals: range, mark: str = ".") -> str:
    """With no needless zero in front, and at most `whole` characters before the mark, a minus among them."""
    positive = f"0|[1-9][0-9]{{0,{whole - 1}}}"
    negative = f"|-[1-9][0-9]{{0,{whole - 2}}}" * (whole > 1)
    shapes = [f"(?:{positive}{negative})"] if 0 in decimals else []
    if decimals.stop > 1:
        fraction = f"[{mark}][0-9]{{{max(decimals.start, 1)},{decimals.stop - 1}}}"
        shapes.append(f"(?:{positive}{negative}{'|-0' * (whole > 1)}){fraction}")
    return "|".join(shapes)


def day(picture: str) -> str:
    """The days that exist, in a picture whose parts have separators. Nothing matches the name of a month."""
    shape = "|".join(_filled(picture, parts) for parts in _DAYS)
    return shape.replace("0?", "0") if picture == ISO_DAY else shape


def day_either_way(picture: str) -> str:
    """Those that exist also with the day and the month exchanged."""
    return _filled(picture, _DAYS[0] | {"%d": _MONTHS})


def iso_moment(longest: int) -> str:
    fraction = rf"(?:\.[0-9]{{1,{min(longest - 20, 6)}}})?" * (longest > 20)
    seconds = f"(?::[0-5][0-9]{fraction})?" * (longest >= 19)
    return f"(?:{day(ISO_DAY)})" + f"(?:[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]{seconds})?" * (longest >= 16)


def _filled(picture: str, parts: Mapping[str, str]) -> str:
    pieces = DIRECTIVE.split(picture)
    return "".join(
        f"(?:{parts.get(piece) or _CLOCK.get(piece, NOTHING)})" if at % 2 else re.escape(piece)
        for at, piece in enumerate(pieces)
    )
