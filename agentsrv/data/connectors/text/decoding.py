"""Turns an item's text into its field's value, in SQL, without rounding or guessing."""

import re
import string
from functools import lru_cache

from msgspec import Struct

from agentsrv.data.connectors.text.records import item
from agentsrv.data.connectors.text.spellings import (
    COMMA,
    ISO_DATE,
    ISO_INSTANT,
    ISO_TIME,
    NOTATIONS,
    POINT,
    if_present,
    is_iso,
    matches,
    number_shape,
    parsed_date,
    parsed_instant,
    picture_of,
    plain_number,
)
from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.types import default_value, type_name
from fexlang import pictures
from fexlang.formats import DataType, Format, Kind, find_format
from fexlang.synonyms.model import Field

EXACT_DIGITS = 15
"""So many survive in a double."""
_TIMES = (" %H:%M:%S", " %I:%M:%S %p", "", " %H:%M", " %I:%M %p")


class Habits(Struct, frozen=True):
    """How one file spells its values."""

    notation: str = POINT
    first_year: int = 1900
    """The earliest that two digits can mean."""
    missing_mark: str = "."
    padded: bool = False
    """Whether items are padded to a width, so that trailing blanks mean nothing and text may hold the missing mark."""
    doubled_quotes: bool = False
    forgives_dates: bool = False

    @property
    def decimal_mark(self) -> str:
        return NOTATIONS[self.notation][1]


class Decoder(Struct, frozen=True):
    """An item is plain if a cast gives its value. Most are, and they are much faster to read than the others."""

    field: Field
    position: int
    habits: Habits

    @property
    def item(self) -> str:
        return item(self.position)

    @property
    def type(self) -> str:
        return type_name(self.field.usage)

    @property
    def can_be_plain(self) -> bool:
        """Whether a number or a date that is spelt as SQL spells it, but for the decimal mark, means the same here."""
        field = self.field
        is_other = field.date_pattern or field.actual.startswith("Z") or self._coarse or "%Y%d%m" in self.stored.digits
        return not is_other

    def is_plain(self) -> str:
        """For a number or a date. The SQL is NULL for an empty item."""
        usage, item = self.field.usage, self.item
        if not self.can_be_plain:
            return "false"
        if usage.temporal:
            return is_iso(item, ISO_DATE if usage.kind is Kind.DATE else f"{ISO_DATE}(?:{ISO_TIME})?")
        return matches(item, self._digits("."))

    def value(self, *, plain: bool = False) -> str:
        """SQL that is NULL for an empty or a bad item. With `plain`, all items are known to be plain or empty."""
        if self.field.usage.kind is Kind.TEXT:
            return self._text()
        if plain:
            return f"CAST({self.item} AS {self.type})"
        general = f"coalesce({usual}, {self._general()})" if (usual := self._usual()) else self._general()
        value = f"CASE WHEN {self.is_plain()} THEN CAST({self.item} AS {self.type}) ELSE {general} END"
        return if_present(self.item, value)

    def is_bad(self) -> str:
        usage = self.field.usage
        if usage.kind is Kind.TEXT or not self.field.name or (usage.temporal and self.habits.forgives_dates):
            return "false"
        empty = f"coalesce(trim({self.item}, ' '), '') IN ('', {literal(self.habits.missing_mark)})"
        usual = f" WHEN {usual} IS NOT NULL THEN false" if (usual := self._usual()) else ""
        unread = f"{self._general()} IS NULL"
        return f"CASE WHEN {self.is_plain()} THEN false{usual} WHEN {empty} THEN false ELSE {unread} END"

    def finished(self, value: str) -> str:
        """The value with its default in place of NULL, unless it may be missing."""
        return value if self.field.missing else f"coalesce({value}, {default_sql(self.field.usage)})"

    def advice(self) -> str:
        """SQL for the end of a bad item's message, where the Access File could make it good."""
        quoted = f"""WHEN starts_with({self.item}, '"') THEN '; for quotes, the Access File needs ENCLOSURE="'"""
        if self.field.usage.kind is Kind.DATETIME and not self.field.usage.is_instant:
            zoned = matches(self.item, ISO_INSTANT)
            return f"CASE {quoted} WHEN {zoned} THEN '; for a time with a zone, the field needs DATA_TYPE=INSTANT' END"
        if not self.field.usage.numeric or self.habits.notation != POINT:
            return f"CASE {quoted} END"
        comma = matches(self.item, "[-0-9. ]*,[0-9]+")
        return f"CASE {quoted} WHEN {comma} THEN '; for decimal commas, the Access File needs CDN={COMMA}' END"

    def expectation(self) -> str:
        usage = self.field.usage
        if usage.temporal:
            example = self.field.date_pattern or self.stored.spelling
            return f"is not a {usage.kind.value} in the form {example}; DATEPATTERN describes any other"
        if self.field.actual.startswith("Z"):
            kind = "an unsigned" if self.field.actual.endswith("U") else "a"
            return f"is not {kind} zoned number that fills {self.field.actual} and fits {usage.spelling}"
        if usage.kind is Kind.PACKED:
            return f"is not a number that fits {usage.spelling} without rounding"
        return "is not a whole number of up to 18 digits" if usage.kind is Kind.INTEGER else "is not a number"

    @property
    def pictures(self) -> list[str]:
        """Those that a date may have in the file."""
        return [picture_of(self.field.date_pattern)] if self.field.date_pattern else _spellings(self.stored)

    @property
    def _coarse(self) -> bool:
        return self.field.usage.kind is Kind.DATE and self.field.usage.unit != "day"

    @property
    def stored(self) -> Format:
        """The format whose order the parts of a date have in the file: `A8DMYY` overrules the USAGE."""
        found = re.fullmatch(r"[AIPZ]([0-9]+)V?([A-Z]*)", self.field.actual)
        usage = self.field.usage
        if not found or usage.kind is not Kind.DATE:
            return usage
        order = found[2] or usage.date_order
        if found[1] == "6" and len(order) == 4:
            order = order.replace("YY", "Y")
        stored = find_format(order)
        return stored if stored and stored.temporal and order != usage.date_order else usage

    def _digits(self, mark: str) -> str:
        """The shape of a number that fits, with no sign but a minus. It has a fraction if that is the file's mark."""
        usage = self.field.usage
        decimals = {Kind.INTEGER: 0, Kind.PACKED: usage.decimals, Kind.FLOAT: 99}[usage.kind]
        whole = (38 if "38" in self.type else 18) - (decimals if usage.kind is Kind.PACKED else 0)
        digits, fraction = f"[0-9]{{1,{whole}}}", f"[{mark}][0-9]{{1,{decimals}}}"
        if decimals and self.habits.decimal_mark == mark:
            digits = f"(?:{digits}(?:{fraction})?|{fraction})"
        return f" *-?{digits} *" if self.habits.padded else f"-?{digits}"

    def _general(self) -> str:
        if self.field.usage.temporal:
            return self._date(f"trim({self.item}, ' ')")
        text = f"trim({self.item}, {literal(string.whitespace)})"  # as DuckDB's own cast does
        if self.field.usage.data_type is DataType.BOOLEAN:
            return f"CASE lower({text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {self._number(text)} END"
        return self._number(text)

    def _usual(self) -> str:
        """A short cut for the spelling that the synonym leads one to expect, where that is not plain; else NULL."""
        field, item = self.field, self.item
        if field.usage.is_instant:
            return parsed_instant(item)
        if field.usage.temporal:
            picture = picture_of(field.date_pattern) if field.date_pattern else self.stored.picture
            return self._as_stored(parsed_date(item, picture, self._first_year))
        if not self.can_be_plain or self.habits.decimal_mark != ",":
            return ""
        number = f"CAST(replace({item}, ',', '.') AS {self.type})"
        return f"CASE WHEN {matches(item, self._digits(','))} THEN {number} END"

    @property
    def _first_year(self) -> int:
        return self.field.first_year or self.habits.first_year

    def _as_stored(self, moment: str) -> str:
        unit = literal(self.field.usage.unit)
        return f"CAST({f'date_trunc({unit}, {moment})' if self._coarse else moment} AS {self.type})"

    def _text(self) -> str:
        text = self.item
        if self.habits.doubled_quotes:
            text = f"""replace({text}, '""', '"')"""
        if not self.field.usage.varying or (self.habits.padded and not self.field.actual.endswith("W")):
            text = right_trimmed(text)
        if self.field.missing and self.habits.padded:
            return f"nullif({text}, {literal(self.habits.missing_mark)})"
        return f"nullif({text}, '')" if self.field.missing else text

    def _number(self, text: str) -> str:
        usage = self.field.usage
        number, shape = plain_number(text, self.habits.notation), number_shape(self.habits.notation)
        if self.field.actual.startswith("Z"):
            is_unsigned = self.field.actual.endswith("U")
            text = f"CASE WHEN {self._ends_in_place()} THEN {text if is_unsigned else _sign_first(text)} END"
            number = f"({text} || 'e-{usage.decimals * (usage.kind is not Kind.INTEGER)}')"
            shape = "[0-9]+" if is_unsigned else "[-+]?[0-9]+"
        value = f"TRY_CAST({number} AS {self.type})"
        if usage.kind is Kind.FLOAT:
            exact = f"isfinite({value})"
        else:
            decimals = usage.decimals if usage.kind is Kind.PACKED else 0
            unrounded = f"CAST(CAST({value} AS VARCHAR) AS DOUBLE) = TRY_CAST({number} AS DOUBLE)"
            fits = matches(number, rf"[-+]?[0-9]*(?:\.[0-9]{{0,{decimals}}}0*)?")
            exact = f"CASE WHEN contains(lower({number}), 'e') THEN {unrounded} ELSE {fits} END"
        return f"CASE WHEN {matches(text, shape)} THEN CASE WHEN {exact} THEN {value} END END"

    def _ends_in_place(self) -> str:
        """A zoned number that stops short was cut or shifted, and its digits would get the wrong weights."""
        width = re.match("Z([0-9]+)", self.field.actual)
        fills = f" AND length({self.item}) >= {width[1]}" if width and self.habits.padded else ""
        return f"NOT ends_with({self.item}, ' '){fills}"

    def _date(self, text: str) -> str:
        usage, stored, spellings = self.field.usage, self.stored, self.pictures
        if usage.kind is Kind.DATETIME:
            spellings = list(dict.fromkeys([*spellings, *_with_any_time(spellings[-1])]))
        tries = [parsed_date(text, picture, self._first_year) for picture in spellings]
        time = ISO_TIME if usage.kind is Kind.DATETIME else r"[ T]00:00(?::00(?:\.0+)?)?"
        if "%Y%d%m" not in stored.digits:
            tries.append(f"CASE WHEN {matches(text, f'{ISO_DATE}(?:{time})?')} THEN TRY_CAST({text} AS TIMESTAMP) END")
        if usage.is_instant:
            tries.append(parsed_instant(text))
        tries.append(f"CASE WHEN {matches(text, '0[-0/.: ]*')} THEN {default_sql(usage)} END")
        return self._as_stored(f"coalesce({', '.join(tries)})")


@lru_cache(maxsize=256)
def default_sql(format: Format) -> str:
    return sql_of(default_value(format))


def _sign_first(text: str) -> str:
    """A zoned number may have its sign in its last digit, or after it."""
    last, rest = f"right({text}, 1)", f"left({text}, -1)"
    digit = f"translate({last}, '{{ABCDEFGHI}}JKLMNOPQRpqrstuvwxy+-', '{string.digits * 3}')"
    return f"(CASE WHEN contains('}}JKLMNOPQRpqrstuvwxy-', {last}) THEN '-' ELSE '' END || {rest} || {digit})"


def right_trimmed(text: str) -> str:
    """Asking first is several times faster than trimming what has no blanks."""
    return f"CASE WHEN ends_with({text}, ' ') THEN rtrim({text}, ' ') ELSE {text} END"


def rounded(double: str, decimals: int) -> str:
    """Within `EXACT_DIGITS`, SQL that equals the double only if that has no more decimals."""
    return f"floor({double} * 1e{decimals} + 0.5) / 1e{decimals}" if decimals else f"floor({double})"


def _with_any_time(picture: str) -> list[str]:
    """The vendor's tools describe a column of moments by its date alone, or by another clock than the file's."""
    found = re.match(r"%[Ymd][-/.]%[md][-/.]%[Yd](?= |$)", picture)
    return [found[0] + time for time in _TIMES] if found else []


def _spellings(stored: Format) -> list[str]:
    """Bare digits, the way that the format displays, and its order with other separators."""
    found = [stored.digits, stored.picture]
    if stored.kind is Kind.DATE:
        found += [separator.join(pictures.DIRECTIVE.findall(stored.digits)) for separator in "/-."]
        found += ["%Y-%m"] if stored.unit == "month" else []
    elif not stored.date_order:
        found += ["%H:%M:%S", "%H:%M:%S.%f"]
    return list(dict.fromkeys(found))
