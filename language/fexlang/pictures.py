"""Turns the letters of a date or date-time format into a `strftime` pattern, called a picture.

A picture is a `strftime` pattern. Beyond the usual directives it has `%q` (quarter), `%e` (day, padded with a blank),
`%g`, `%f` and `%n` (3, 6 and 9 digits of a second), and `^` for capitals, as in `%^b`.
"""

import re

from msgspec import Struct

DIRECTIVE = re.compile(r"(%\^?.)")

_WIDTHS = {"Y": 4, "j": 3, "q": 1, "u": 1, "b": 3, "B": 9, "a": 3, "A": 9, "g": 3, "f": 6, "n": 9}
_DIGITS = {"YY": "%Y", "Y": "%y", "M": "%m", "D": "%d", "Q": "%q", "JUL": "%j", "W": "%u"}
_MONTH_NAMES = {"T": "%^b", "t": "%b", "TR": "%^B", "tr": "%B", "Tr": "%B"}
_DAY_NAMES = {"W": "%^a", "w": "%a", "WR": "%^A", "wr": "%A", "Wr": "%A"}
_SEPARATORS = {"B": " ", "|": "", "N": "", "-": "-", ".": ".", "/": "/"}
_ORDERS = re.compile(r"YY?(MD|DM|M|Q|JUL)?|(MD|DM|M|Q)(YY?)?|MYY?D|DYY?M|D|JUL")

_WEEKDAY = r"WR|wr|Wr|W|w"
_DATE = re.compile(rf"({_WEEKDAY})?,?((?:YY|Y|M|D|Q|JUL|TR|tr|Tr|T|t|[B|./-])*?),?({_WEEKDAY})?")
_DATE_TOKEN = re.compile(r"YY|Y|M|D|Q|JUL|TR|tr|Tr|T|t|[B|./-]")
_COARSER = {"Y": ("%Y", "%y"), "Q": ("%Y Q%q", "%y Q%q"), "M": ("%Y/%m", "%y/%m")}
_DATE_TIME = re.compile(r"((?:YY|Y|M(?:TR|tr|T|t)?|D)*)([BN./-]?)([TU]?)([HhIiSsmn]*)([AaBb]?)(Z?)")
_TIME_UNITS = "HISsmn"


class Layout(Struct, frozen=True):
    order: str
    picture: str
    digits: str


def width_of(picture: str) -> int:
    pieces = DIRECTIVE.split(picture)
    return sum(map(len, pieces[::2])) + sum(_WIDTHS.get(directive[-1], 2) for directive in pieces[1::2])


def date(letters: str, *, legacy: bool = False) -> Layout | None:
    if found := re.fullmatch(r"(YY?MD|MDYY?|DMYY?)([yqmQM])|(YY?MD)(Y)", letters):
        return _coarser(found[1] or found[3], (found[2] or found[4]).upper())
    if found := re.fullmatch(rf"({_WEEKDAY})(TR|tr|T|t)?", letters):
        name = _MONTH_NAMES[found[2]].replace("b", "a").replace("B", "A") if found[2] else _DAY_NAMES[found[1]]
        return Layout("W", "%u" if letters == "W" else name, "%u")
    found = _DATE.fullmatch(letters)
    layout = found and _date(_DATE_TOKEN.findall(found[2]), legacy)
    if not found or not layout:
        return None
    before = _DAY_NAMES[found[1]] + ", " if found[1] else ""
    after = ", " + _DAY_NAMES[found[3]] if found[3] else ""
    return Layout(layout.order, before + layout.picture + after, layout.digits)


def date_time(letters: str) -> Layout | None:
    """The layout for what follows the `H` of a date-time format."""
    if letters in ("8", "10", "12", "14", "17", "20", "23"):
        last = {"8": "", "10": "H", "12": "I", "14": "S", "17": "s", "20": "m", "23": "n"}[letters]
        digits = "%Y%m%d" + (_bare(_time("H", last)) if last else "")
        return Layout("YYMD", digits, digits)
    found = _DATE_TIME.fullmatch(letters)
    if not found or not (found[1] or found[4]):
        return None
    date_letters, separator, joiner, units, half_day, zulu = found.groups()
    day = _date(_DATE_TOKEN.findall(date_letters), False, separator) if date_letters else Layout("", "", "")
    units = units.replace("h", "H").replace("i", "I")
    if day is None or list(units) != sorted(set(units), key=_TIME_UNITS.index):
        return None
    time = _time("H" if date_letters else units[0], units[-1]) if units else ""
    digits = day.digits + _bare(time)
    if half_day:
        time = time.replace("%H", "%I") + (" " if half_day in "Bb" else "") + ("%p" if half_day.isupper() else "%P")
    if joiner == "U":
        time = _bare(time)
    between = "T" if joiner else " "
    return Layout(day.order, between.join(filter(None, (day.picture, time))) + zulu, digits)


def _coarser(order: str, smallest: str) -> Layout | None:
    """A full date of which only the year, quarter or month is shown: `YYMDy`, `YYMDq`, `YYMDm`."""
    layout = date(order)
    picture = _COARSER[smallest]["YY" not in order]
    if not order.startswith("Y"):
        picture = " ".join(reversed(picture.split(" "))) if smallest == "Q" else "/".join(reversed(picture.split("/")))
    return layout and Layout(order, picture, layout.digits)


def _date(tokens: list[str], legacy: bool, separator: str = "") -> Layout | None:
    parts = [token for token in tokens if token in _DIGITS]
    order = "".join(parts)
    if not _ORDERS.fullmatch(order):
        return None
    if order == "JUL":
        parts = ["Y", "JUL"]
    month_name = next((_MONTH_NAMES[token] for token in tokens if token in _MONTH_NAMES), "")
    if month_name and "M" not in parts:
        return None
    separators = [_SEPARATORS[token] for token in (*tokens, separator) if token in _SEPARATORS]
    shown = _DIGITS | {"Q": "Q%q"}
    if month_name:
        shown |= {"M": month_name, "D": "%d" if separators or legacy else "%e"}
    picture = shown[parts[0]]
    for index, part in enumerate(parts[1:]):
        if separators:
            picture += separators[min(index, len(separators) - 1)]
        elif month_name:
            picture += ", " if not legacy and "Y" in part + parts[index] else " "
        else:
            picture += " " if "Q" in parts else "/"
        picture += shown[part]
    return Layout(order, picture, "".join(_DIGITS[part] for part in parts))


def _time(first: str, last: str) -> str:
    start, end = _TIME_UNITS.index(first), _TIME_UNITS.index(last)
    clock = ":".join(("%H", "%M", "%S")[start : end + 1])
    return ".".join(filter(None, (clock, ("", "", "", "%g", "%f", "%n")[end])))


def _bare(time: str) -> str:
    return time.replace(":", "").replace(".", "")
