"""Reads date and date-time literals."""

import re
from datetime import UTC, date, datetime, time, timedelta

BASE_DATE = date(1900, 12, 31)
MONTHS = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_LONGEST = 60
_PART = re.compile(r"YY|Y|M|D|Q|JUL")
_WIDTHS = {"YY": 4, "Y": 2, "M": 2, "D": 2, "Q": 1, "JUL": 3}
_TIME = re.compile(
    r"(?:(?<=\d)T|\b)(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,9})|:(\d{1,3}))?)? ?([AP]M)?(Z|[-+]\d\d(?::?\d\d)?)?(?!\S)",
    re.ASCII,
)
_TIME_DIGITS = re.compile(r"(\d{8})T?(\d\d)(\d\d)?(?:(\d\d)\.?(\d{0,9}))?", re.ASCII)
_WORD = re.compile(r"Q\d|[A-Z]+|\d+", re.ASCII)


def read_moment(text: str, order: str, first_year: int) -> datetime | None:
    """What a literal means to a field whose parts come in `order`, such as `DMYY`; None if it is no date.

    Blanks and zeros mean the base date, and so does a time alone. A time with a zone is brought to UTC.
    """
    text = text.strip().upper()
    if len(text) > _LONGEST:
        return None
    try:
        if found := _TIME_DIGITS.fullmatch(text):
            text, clock = found[1], _time(found[2], found[3], found[4], found[5])
        elif found := _TIME.search(text):
            text, clock = text[: found.start()] + text[found.end() :], _time(*found.groups())
        else:
            clock = time()
        moment = datetime.combine(_date(text.strip(), order or "YYMD", first_year), clock)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def has_time(literal: str) -> bool:
    return ":" in literal or _TIME_DIGITS.fullmatch(literal.strip()) is not None


def has_zone(literal: str) -> bool:
    found = _TIME.search(literal.strip().upper())
    return bool(found and found[7])


def number_of(name: str, names: tuple[str, ...]) -> int:
    """The place, from 1, of the month or weekday whose name starts so, with three letters or more; else 0."""
    name = name.strip().title()
    return next((number for number, full in enumerate(names, 1) if len(name) > 2 and full.startswith(name)), 0)


def _time(
    hour: str,
    minute: str | None,
    second: str | None,
    fraction: str | None,
    milliseconds: str | None = None,
    half_day: str | None = None,
    zone: str | None = None,
) -> time:
    hours = int(hour)
    if half_day and hours <= 12:
        hours = hours % 12 + (12 if half_day == "PM" else 0)
    microseconds = int(milliseconds) * 1000 if milliseconds else int((fraction or "").ljust(6, "0")[:6])
    offset = time.fromisoformat("00:00" + zone).tzinfo if zone else None
    return time(hours, int(minute or 0), int(second or 0), microseconds, offset)


def _date(text: str, order: str, first_year: int) -> date:
    if not text.strip("0/-. "):
        return BASE_DATE
    parts = _PART.findall("YJUL" if order == "JUL" else order)
    if not text.isdecimal():
        return _assembled(_spelled(text, parts), first_year)
    other_year = [{"Y": "YY", "YY": "Y"}.get(part, part) for part in parts]
    # The field's own order comes first; yyyymmdd serves any field.
    for layout in (parts, other_year, ["YY", "M", "D"]):
        if found := re.fullmatch("".join(rf"(\d{{{_WIDTHS[part]}}})" for part in layout), text):
            try:
                day = _assembled(dict(zip((part[0] for part in layout), found.groups(), strict=True)), first_year)
            except ValueError:
                continue
            if day.year >= 1000 or layout[0] == "YY":
                return day
    raise ValueError(text)


def _spelled(text: str, order: list[str]) -> dict[str, str]:
    """The parts of a date with words or separators, by their first letter."""
    if _WORD.sub("", text).strip(" ,./-"):
        raise ValueError(text)
    known: dict[str, str] = {}
    numbers: list[str] = []
    wanted = [part[0] for part in order]
    words = [word for word in _WORD.findall(text) if not number_of(word, WEEKDAYS)]
    for word in words:
        if word.isdecimal() and len(word) != 4:
            numbers.append(word)
            continue
        if word.isdecimal():
            part, value = "Y", word
        else:
            part, value = ("Q", word[1]) if word[1:].isdecimal() else ("M", str(number_of(word, MONTHS)))
        if known.setdefault(part, value) is not value:
            raise ValueError(text)
    if len(words) == 3 and (len(words[0]) == 4 or "D" not in wanted):
        wanted = ["Y", "M", "D"]
    elif "M" in known and "Y" not in known and wanted[0] != "Y" and numbers and int(numbers[0]) > 31:
        known["Y"] = numbers.pop(0)
    return known | dict(zip([part for part in wanted if part not in known], numbers, strict=True))


def _assembled(parts: dict[str, str], first_year: int) -> date:
    year = int(parts.get("Y", "2000"))
    if len(parts.get("Y", "2000")) <= 2:
        year = first_year + (year - first_year) % 100
    if "J" in parts:
        day = date(year, 1, 1) + timedelta(int(parts["J"]) - 1)
        if day.year != year:
            raise ValueError(parts["J"])
        return day
    return date(year, int(parts["Q"]) * 3 - 2 if "Q" in parts else int(parts.get("M", 1)), int(parts.get("D", 1)))
