"""USAGE formats: a field's logical type and how it is displayed."""

import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache

from msgspec import Struct, structs

from fexlang import pictures
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

MAXIMUM_TEXT_WIDTH = 32_767
MAXIMUM_NUMBER_WIDTH = 40
MAXIMUM_DECIMALS = 31
INFERENCES = ("ON", "NUMBERS", "DATES", "CODES")
"""The last three are text that is mostly digits: numbers or dates with a word among them, or codes such as 007."""


class Kind(Enum):
    TEXT = "text"
    INTEGER = "integer"
    PACKED = "packed"
    FLOAT = "float"
    DATE = "date"
    DATETIME = "date-time"


class DataType(Enum):
    """What a value is where it came from, as far as a USAGE cannot say. A new column gets the nearest type to it."""

    BOOLEAN = "1 or 0"
    SMALLINT = "an integer of 16 bits"
    INTEGER = "an integer of 32 bits"
    DECIMAL = "a decimal of just the format's size"
    NUMERIC = "a decimal of any size, which is text if it has more digits than we compute with"
    REAL = "a float of 32 bits"
    INSTANT = "a date-time with a zone, held in UTC"
    LOCAL_TIME = "a date-time by the agent's clock"
    CHAR = "text of just the format's width"
    VARCHAR = "text of at most the format's width"
    TEXT = "text of any length"
    TIME = "a time of day"
    DURATION = "a length of time"
    BYTES = "bytes, in Base64 or after \\x in hexadecimal"
    UTF8_BYTES = "text that was stored as bytes"
    UUID = "a UUID"
    JSON = "JSON, as it was spelt"
    JSONB = "JSON, as a database has parsed it"


_KINDS_OF_DATA_TYPES = {
    **dict.fromkeys((DataType.BOOLEAN, DataType.SMALLINT, DataType.INTEGER), (Kind.INTEGER,)),
    DataType.DECIMAL: (Kind.PACKED,),
    DataType.NUMERIC: (Kind.PACKED, Kind.TEXT),
    DataType.REAL: (Kind.FLOAT,),
    **dict.fromkeys((DataType.INSTANT, DataType.LOCAL_TIME), (Kind.DATETIME,)),
}


class Format(Struct, frozen=True):
    spelling: str
    """As a Master File writes it: `A8`, `D12.2M`, `YYMD`."""
    kind: Kind
    width: int
    """The characters that it takes in a fixed-width extract: 12 for `D12.2M`, 8 for `YYMD`, 14 for `HYYMDS`."""
    decimals: int = 0
    varying: bool = False
    """Text whose trailing blanks count: AnV, TX and STRING."""
    options: str = ""
    """The edit letters of a number. D and M have `C` unless they say `c`."""
    date_order: str = ""
    """The parts of a date, a date-time, or a legacy date held as text or a number: `YYMD` in `I8YYMD`."""
    picture: str = ""
    """How a date or time is displayed: see `fexlang.pictures`."""
    digits: str = ""
    """The picture of its bare digits, such as `%Y%m%d`."""
    inferred: str = ""
    """One of `INFERENCES`, if the day's data chose it. A request must then mean the same under a like format."""
    why_text: str = ""
    """For inferred text that is mostly numbers or dates: which value, on which line, makes it text."""
    data_type: DataType | None = None
    source_zone: str = ""
    """For an instant: the zone of the database session that it was read in, unless that is UTC."""

    def typed_as(self, data_type: DataType | None, source_zone: str = "") -> "Format":
        """This format with that data type, or with none if its values cannot have it."""
        suits = data_type is not None and self.kind in _KINDS_OF_DATA_TYPES.get(data_type, (Kind.TEXT,))
        data_type = data_type if suits and self.temporal == bool(self.date_order) else None
        source_zone = (source_zone or self.source_zone) if data_type is DataType.INSTANT else ""
        return structs.replace(self, data_type=data_type, source_zone=source_zone)

    def without_size(self) -> "Format":
        """This format, less a data type that would hold a new column to its size."""
        if self.data_type in (DataType.CHAR, DataType.VARCHAR):
            return self.typed_as(DataType.TEXT)
        return (
            self.typed_as(None) if self.data_type in (DataType.SMALLINT, DataType.INTEGER, DataType.DECIMAL) else self
        )

    def for_values_of(self, sources: Iterable["Format"]) -> "Format":
        """This format, for a value that is worked out from others. A date-time keeps what they tell of its zone."""
        zoned = [each for each in (self, *sources) if each.data_type in (DataType.INSTANT, DataType.LOCAL_TIME)]
        if self.kind is not Kind.DATETIME or not zoned:
            return self
        chosen = max(zoned, key=lambda each: (each.is_instant, bool(each.source_zone)))
        return self.typed_as(chosen.data_type, chosen.source_zone)

    @property
    def is_instant(self) -> bool:
        return self.data_type is DataType.INSTANT

    def explained(self, otherwise: str = "") -> str:
        """Give the end of a message that refuses it: why it is text, or else some other advice."""
        advice = self.why_text or otherwise
        return f"; {advice}" if advice else ""

    @property
    def misordered(self) -> bool:
        """Whether it is text that stands for values with another order."""
        return self.inferred in ("NUMBERS", "DATES")

    @property
    def numeric(self) -> bool:
        return self.kind in (Kind.INTEGER, Kind.PACKED, Kind.FLOAT)

    @property
    def temporal(self) -> bool:
        return self.kind in (Kind.DATE, Kind.DATETIME)

    @property
    def date_part(self) -> bool:
        """Whether it is one of `Y`, `YY`, `M`, `D`, `Q` and `W`: a number that is taken out of a date."""
        return self.kind is Kind.INTEGER and self.date_order in _PARTS

    @property
    def legacy_date(self) -> bool:
        return bool(self.date_order) and not self.temporal and not self.date_part

    @property
    def unit(self) -> str:
        """What a date counts in: `day`, `month` or `quarter`."""
        if "%d" in self.digits or "%j" in self.digits:
            return "day"
        return "quarter" if "%q" in self.digits else "month"

    @property
    def display_width(self) -> int:
        """The characters that it takes in a report, with separators, commas and signs."""
        if self.picture:
            return pictures.width_of(self.picture)
        whole_digits = self.width - (self.decimals + 1 if self.decimals else 0)
        commas = max(whole_digits - 1, 0) // 3 if "C" in self.options else 0
        return self.width + commas + sum(_OPTION_WIDTHS.get(letter, 0) for letter in self.options)


UNDECIDED = Format("A0V", Kind.TEXT, 1, varying=True)
"""A column that has no Master and no values. It is text until it is used as a number or a date."""

_PARTS = ("Y", "YY", "M", "D", "Q", "W")
_OPTION_WIDTHS = {"M": 1, "N": 1, "B": 1, "R": 3, "%": 1, "p": 1}
_NUMBER_KINDS = {"I": Kind.INTEGER, "P": Kind.PACKED} | dict.fromkeys("DFMX", Kind.FLOAT)
_TEXT = re.compile(r"A([0-9]{1,9})([VW]?)(.*)|TX([0-9]{0,9})F?|STRING")
_NUMBER = re.compile(r"([IPDFMX])([0-9]{1,9})(?:\.([0-9]{1,9}))?(.*)")
_OPTIONS = re.compile(r"[CcMNLBRESp%-]*")


@lru_cache(maxsize=2048)
def parse_format(text: str) -> Format:
    """Parse a USAGE format. Raises a `FexError` with no offset if the text is none."""
    found = find_format(text)
    if found is None:
        message = f"{shortened(text.strip())} is not a format; formats look like A20, I9, P12.2, D12.2, YYMD and HYYMDS"
        raise FexError(Code.BAD_FORMAT, message)
    return found


def find_format(text: str) -> Format | None:
    spelling = text.strip()
    if len(spelling) > 40:
        return None
    # Small letters have meanings of their own, so the spelling as written is tried first.
    return _read(spelling) or _read(spelling[:1].upper() + spelling[1:]) or _read(spelling.upper())


def text_format(width: int, *, varying: bool = False) -> Format:
    """An or AnV of any width."""
    return Format(f"A{width}{'V' if varying else ''}", Kind.TEXT, width, varying=varying)


def _read(spelling: str) -> Format | None:
    if found := _TEXT.fullmatch(spelling):
        return _text(spelling, found)
    if found := _NUMBER.fullmatch(spelling):
        return _number(spelling, found)
    if spelling.startswith("H"):
        return _dated(spelling, Kind.DATETIME, pictures.date_time(spelling[1:]))
    layout = pictures.date(spelling)
    if layout and layout.order in ("MD", "DM"):
        return None
    return _dated(spelling, Kind.INTEGER if layout and layout.order in _PARTS else Kind.DATE, layout)


def _text(spelling: str, found: re.Match[str]) -> Format | None:
    if not found[1]:
        return Format(spelling, Kind.TEXT, int(found[4] or MAXIMUM_TEXT_WIDTH), varying=True)
    width = int(found[1])
    if not width:
        return UNDECIDED if spelling == UNDECIDED.spelling else None
    if found[3]:
        return _legacy(spelling, Kind.TEXT, width, found[3])
    return Format(spelling, Kind.TEXT, width, varying=bool(found[2]))


def _number(spelling: str, found: re.Match[str]) -> Format | None:
    letter, width, decimals, options = found[1], int(found[2]), int(found[3] or 0), found[4]
    # `:C` shows the site's currency sign, which is ours for M.
    options = options.replace(":C", "M")
    if not 0 < width <= MAXIMUM_NUMBER_WIDTH or decimals > min(width, MAXIMUM_DECIMALS):
        return None
    if not _OPTIONS.fullmatch(options):
        return None if decimals else _legacy(spelling, _NUMBER_KINDS[letter], width, options)
    if "c" in options:
        options = options.replace("C", "")
    elif "C" not in options and (letter in "DMX" or "M" in options or "N" in options):
        options += "C"
    return Format(spelling, _NUMBER_KINDS[letter], width, decimals, options=options)


def _legacy(spelling: str, kind: Kind, width: int, order: str) -> Format | None:
    layout = pictures.date(order, legacy=True)
    if layout is None or (kind is Kind.TEXT and layout.order in _PARTS and layout.order not in ("Y", "YY")):
        return None
    return Format(spelling, kind, width, date_order=layout.order, picture=layout.picture, digits=layout.digits)


def _dated(spelling: str, kind: Kind, layout: pictures.Layout | None) -> Format | None:
    if layout is None:
        return None
    width = pictures.width_of(layout.digits)
    return Format(spelling, kind, width, date_order=layout.order, picture=layout.picture, digits=layout.digits)


def number_as_text(width: int, why: str) -> Format:
    """The format of numbers that we cannot compute with. Requests refuse to add them up or to put them in order."""
    return structs.replace(text_format(width, varying=True), inferred="NUMBERS", why_text=why)
