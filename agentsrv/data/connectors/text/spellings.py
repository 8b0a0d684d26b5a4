"""How numbers and dates are spelt in files, as patterns that both Python and DuckDB understand."""

import re

from agentsrv.data.core.duckdb_session import literal
from agentsrv.data.core.zones import OFFSET, instant_in
from fexlang.errors import Code, FexError
from fexlang.pictures import DIRECTIVE

POINT, COMMA = "COMMAS_DOT", "DOTS_COMMA"
NOTATIONS = {
    POINT: (",", "."),
    COMMA: (".", ","),
    "SPACES_COMMA": (" ", ","),
    "SPACES_DOT": (" ", "."),
    "QUOTES_COMMA": ("'", ","),
    "QUOTES_DOT": ("'", "."),
}
"""For each value of CDN, the sign between thousands and the decimal mark."""
OLD_NOTATIONS = {"OFF": POINT, "ON": COMMA, "SPACE": "SPACES_COMMA", "SPACEP": "SPACES_DOT"} | {
    "QUOTE": "QUOTES_COMMA",
    "QUOTEP": "QUOTES_DOT",
}
ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
ISO_TIME = r"[ T](?:[01][0-9]|2[0-3]):[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6}0*)?)?"
ISO_INSTANT = ISO_DATE + ISO_TIME + OFFSET

_BLANKS = " \u00a0\u202f"
_MINUS = "\u2212"
_SHAPES = {"Y": "[0-9]{4}", "y": "[0-9]{2}", "q": "[1-4]", "j": "[0-9]{3}", "u": "[1-7]", "p": "[AaPp][Mm]"}
_SHAPES |= {"g": "[0-9]{3}", "f": "[0-9]{1,6}", "n": "[0-9]{9}", "%": "%"}
_SHAPES |= dict.fromkeys("ab", "[A-Za-z]{3}") | dict.fromkeys("AB", "[A-Za-z]{3,9}")
_PATTERN_PARTS = {
    "YYYY": "%Y",
    "YY": "%y",
    "MM": "%m",
    "DD": "%d",
    "DDD": "%j",
    "Q": "%q",
    "MON": "%b",
    "MONTH": "%B",
    "BM": "%m",
    "BD": "%d",
    "BY": "%y",
    "WD": "%u",
    "DAY": "%a",
    "WDAY": "%A",
    "HH": "%H",
    "HH12": "%I",
    "MI": "%M",
    "SS": "%S",
    "FF": "%f",
    "AM": "%p",
}


def number_shape(notation: str, *, lossless: bool = False) -> str:
    """A number, with any usual sign. A `lossless` one cannot be a code such as `007`, `+49` or `0E0`."""
    thousands, mark = _between_thousands(notation), re.escape(NOTATIONS[notation][1])
    grouped = f"[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+"
    if lossless:
        digits = f"(?:(?:0|[1-9][0-9]*|{grouped})(?:{mark}[0-9]+)?|{mark}[0-9]+)"
        scientific = f"[0-9](?:{mark}[0-9]+[eE][-+]?|[eE][-+])[0-9]{{1,3}}"
        return rf"[-{_MINUS}]?(?:{digits}|{scientific})|{digits}-|\({digits}\)"
    digits = f"(?:(?:[0-9]+|{grouped})(?:{mark}[0-9]*)?|{mark}[0-9]+)"
    return rf"[-+{_MINUS}]?{digits}(?:[eE][-+]?[0-9]{{1,3}})?|{digits}-|\({digits}\)"


def plain_number(text: str, notation: str) -> str:
    """SQL for text of that shape, spelt as SQL spells numbers."""
    signs = {"(": "-", _MINUS: "-", NOTATIONS[notation][1]: "."}
    dropped = ")" + NOTATIONS[notation][0] + _BLANKS
    translated = f"translate({text}, {literal(''.join(signs) + dropped)}, {literal(''.join(signs.values()))})"
    return rf"regexp_replace({translated}, '^(.*)-$', '-\1')"


def if_present(item: str, value: str) -> str:
    """SQL for a value that is worked out from an item, and is NULL where that is."""
    return f"CASE WHEN {item} IS NOT NULL THEN {value} END"


def matches(text: str, shape: str) -> str:
    return f"regexp_full_match({text}, {literal(shape)})"


def is_padded(text: str) -> str:
    return f"(starts_with({text}, ' ') OR ends_with({text}, ' '))"


def is_iso(text: str, shape: str) -> str:
    """SQL for whether text has that ISO shape and is a day that exists; NULL for NULL."""
    return f"({matches(text, shape)} AND ({text} IS NULL OR TRY_CAST({text} AS DATE) IS NOT NULL))"


def parsed_instant(text: str) -> str:
    """SQL for the instant that ISO text with a zone spells, or NULL."""
    return f"CASE WHEN {matches(text, ISO_INSTANT)} THEN {instant_in(text)} END"


def picture_of(date_pattern: str) -> str:
    """A DATEPATTERN such as `[DD].[MM].[YYYY]` as a picture: see `fexlang.pictures`."""

    def translate(found: re.Match[str]) -> str:
        if found[2] is None:
            return (found[1] or "%").replace("%", "%%")
        if found[2].upper() not in _PATTERN_PARTS:
            known = " ".join(f"[{part}]" for part in _PATTERN_PARTS)
            raise FexError(Code.BAD_SYNONYM, f"a DATEPATTERN has no part [{found[2]}]; the parts are {known}")
        return _PATTERN_PARTS[found[2].upper()]

    return re.sub(r"\\(.)|\[(\w*)\]|%", translate, date_pattern)


def date_shape(picture: str, group: str = "") -> str:
    """The texts that a picture could have made. With `group`, three groups: before that directive, it, and after."""
    pieces = DIRECTIVE.split(picture)
    shape = ""
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            shape += re.escape(piece).replace("\\ ", " ")
            continue
        touches = (index > 1 and not pieces[index - 1]) or (index < len(pieces) - 2 and not pieces[index + 1])
        part = _SHAPES.get(piece[-1].replace("P", "p"), "[0-9]{2}" if touches else " ?[0-9]{1,2}")
        shape += f")({part})(" if piece == group else part
    return f"({shape})" if group else shape


def parsed_date(text: str, picture: str, first_year: int) -> str:
    """SQL for the TIMESTAMP that the text spells in that picture, or NULL."""
    test = matches(text, date_shape(picture))
    picture = picture.replace("%^", "%").replace("%e", "%d").replace("%P", "%p")
    if "%y" in picture:
        shape = literal(f"^{date_shape(picture, '%y')}$")
        century = (
            f"{first_year // 100} + CAST(CAST(regexp_extract({text}, {shape}, 2) AS INT) < {first_year % 100} AS INT)"
        )
        text = rf"regexp_replace({text}, {shape}, concat('\1', {century}, '\2\3'))"
        picture = picture.replace("%y", "%Y")
    if "%q" in picture:
        shape = literal(f"^{date_shape(picture, '%q')}$")
        month = f"['01', '04', '07', '10'][CAST(regexp_extract({text}, {shape}, 2) AS INT)]"
        text = rf"regexp_replace({text}, {shape}, concat('\1', {month}, '\3'))"
        picture = picture.replace("%q", "%m")
    if not re.search("%[Ymdjb]", picture):
        text, picture = f"'19001231 ' || {text}", "%Y%m%d " + picture
    return f"CASE WHEN {test} THEN try_strptime({text}, {literal(picture)}) END"


def _between_thousands(notation: str) -> str:
    # Blanks between thousands are usual wherever the mark is a comma; elsewhere they part the pieces of a code.
    sign, mark = NOTATIONS[notation]
    return f"[{sign}{_BLANKS if sign == ' ' else _BLANKS[1:] if mark == ',' else ''}]"
