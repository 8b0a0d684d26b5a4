"""Parquet's types, as DuckDB names them: their formats, and how their values are read and written."""

import re
from collections.abc import Sequence

from msgspec import Struct, structs

from agentsrv.data.connectors.engines.field_formats import long_decimal
from agentsrv.data.connectors.formats.text_writing import refusal
from agentsrv.data.connectors.text.decoding import EXACT_DIGITS, rounded
from agentsrv.data.connectors.text.spellings import matches
from agentsrv.data.core.duckdb_session import identifier, literal
from agentsrv.data.core.relation import Column
from agentsrv.data.core.types import type_name
from agentsrv.data.core.zones import ZONED, in_utc, with_zone
from agentsrv.data.expressions.binary import bytes_in
from fexlang.errors import Code
from fexlang.formats import MAXIMUM_DECIMALS, MAXIMUM_TEXT_WIDTH, DataType, Format, parse_format, text_format

TOO_LONG = "DECIMAL256"
"""Our name for a decimal that DuckDB would read as a float."""
_NANOSECONDS = ("TIMESTAMP_NS", "TIMESTAMPTZ_NS")
_FORMATS = {
    **dict.fromkeys(("BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "UTINYINT", "USMALLINT", "UINTEGER"), "I11"),
    "BIGINT": "I20",
    "UBIGINT": "P24",
    **dict.fromkeys(("HUGEINT", TOO_LONG), "P40"),
    "DATE": "YYMD",
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", ZONED, *_NANOSECONDS), "HYYMDm"),
}
_DATA_TYPES = {
    "BOOLEAN": DataType.BOOLEAN,
    "FLOAT": DataType.REAL,
    **dict.fromkeys((ZONED, "TIMESTAMPTZ_NS"), DataType.INSTANT),
    "TIME": DataType.TIME,
    "TIME_NS": DataType.TIME,
    "INTERVAL": DataType.DURATION,
    "BLOB": DataType.BYTES,
    "UUID": DataType.UUID,
    "JSON": DataType.JSON,
}
OWN_TYPES = (
    DataType.INSTANT,
    DataType.BOOLEAN,
    DataType.TIME,
    DataType.BYTES,
    DataType.UUID,
    DataType.JSON,
    DataType.JSONB,
)
"""Those for which `in_own_type` gives another type than our own files have."""
_FLOATS = ("FLOAT", "DOUBLE")
_DECIMAL = re.compile(r"DECIMAL\((\d+),(\d+)\)")
_TIME_OF_DAY = r"(?:[01]?\d|2[0-3]):\d\d(?::\d\d(?:\.\d{1,6}0*)?)?"
_FEW = 4
_MOST_DIGITS = 17
"""In the shortest spelling of a double."""


class Stored(Struct, frozen=True):
    """A file's column."""

    name: str
    type: str
    may_be_text: bool = False
    """Whether it is bytes from a program that may write text without saying so, as Impala does."""

    def value(self, format: Format) -> str:
        """SQL for its value, ready for a cast to the format. A list or a record is JSON."""
        name = identifier(self.name)
        if self.type == TOO_LONG:
            why = f"(FOC{Code.NOT_SUPPORTED:d}) {self.name} is a Parquet decimal of more than 38 digits"
            return f"CASE WHEN {name} IS NOT NULL THEN error({literal(why + ', which cannot be read exactly')}) END"
        if self.type == "TIMESTAMPTZ_NS":
            moment = f"make_timestamp_ns(epoch_ns({name}))"
            return moment if format.temporal else f"CAST({moment} AS VARCHAR) || 'Z'"
        if self.type == ZONED:
            return in_utc(name)
        if self.type == "BLOB":
            return f"to_base64({name})" if format.data_type is DataType.BYTES else self._decoded
        if self._is_nested:
            return f"CAST(to_json({name}) AS VARCHAR)"
        return f"CAST(CAST({name} AS VARCHAR) AS DOUBLE)" if self.type == "FLOAT" else name

    @property
    def data_type(self) -> DataType | None:
        return DataType.JSON if self._is_nested else _DATA_TYPES.get(self.type)

    @property
    def _decoded(self) -> str:
        name = identifier(self.name)
        why = f"(FOC{Code.RECORD_UNREADABLE:d}) {self.name} has bytes that are not UTF-8; for those, a Master's field"
        failure = f"error({literal(why + ' needs DATA_TYPE=BYTES')})"
        return f"CASE WHEN {name} IS NOT NULL THEN coalesce(try(decode({name})), {failure}) END"

    @property
    def _is_nested(self) -> bool:
        return self.type.endswith("]") or self.type.startswith(("STRUCT", "MAP"))

    def measure(self, least_decimals: int = 1) -> str:
        """SQL for what its format needs besides the type: a float's decimals, any nanoseconds, or a text's length.

        A double is spared the work if it is too large to have more than the `least_decimals` that others have.
        """
        name = identifier(self.name)
        text = f"CAST({name} AS VARCHAR)"
        if self.type in _FLOATS:
            exponent = f"coalesce(TRY_CAST(split_part({text}, 'e', 2) AS INT), 0)"
            decimals = f"length(split_part(split_part({text}, 'e', 1), '.', 2)) - {exponent}"
            if self.type == "FLOAT":
                return f"max({decimals})"
            # Spelling a double is slow, and most have so few digits that rounding shows how many.
            few = " ".join(f"WHEN {rounded(name, places)} = {name} THEN {places}" for places in range(1, _FEW + 1))
            spared = f"WHEN abs({name}) >= 1e{_MOST_DIGITS - 1 - least_decimals} THEN {least_decimals}"
            large = f"WHEN abs({name}) >= 1e{EXACT_DIGITS - _FEW} THEN {decimals}"
            return f"max(CASE {spared} {large} {few} ELSE {decimals} END)"
        if self.type in _NANOSECONDS:
            return f"count_if(epoch_ns({name}) % 1000 <> 0)"
        if self.type in _FORMATS or _DECIMAL.fullmatch(self.type):
            return "0"
        if self.type == "BLOB":
            return f"max(length(to_base64({name})))"
        return f"max(length(CAST({self.value(text_format(1))} AS VARCHAR)))"

    @property
    def holds_text(self) -> str:
        """SQL for whether most of its bytes are text."""
        name = identifier(self.name)
        is_text = matches(f"try(decode({name}))", r"[^\x00-\x08\x0e-\x1f]+")
        return f"2 * count_if({is_text}) > count_if({name} <> '')" if self.may_be_text else "false"

    def format(self, measured: int | None, *, holds_text: bool = False) -> Format:
        if found := _DECIMAL.fullmatch(self.type):
            digits, decimals = int(found[1]), int(found[2])
            if decimals > MAXIMUM_DECIMALS:
                return long_decimal(digits)
            return parse_format(f"P{min(max(digits + 2, 15), 40)}" + f".{decimals}" * bool(decimals))
        size = max(measured or 1, 1)
        if self.type in _FLOATS:
            decimals = min(size, MAXIMUM_DECIMALS)
            format = parse_format(f"D{min(decimals + 18, 40)}.{decimals}c")
        elif self.type in _NANOSECONDS and measured:
            why = "a time with nanoseconds is read as text, since a date-time holds microseconds"
            format = structs.replace(text_format(30, varying=True), inferred="ON", why_text=why)
        elif self.type in _FORMATS:
            format = parse_format(_FORMATS[self.type])
        else:
            format = structs.replace(text_format(min(size, MAXIMUM_TEXT_WIDTH), varying=True), inferred="ON")
        return format.typed_as(DataType.UTF8_BYTES if holds_text else self.data_type)


def typed_as_stored(columns: Sequence[Column], stored: Sequence[Stored]) -> tuple[Column, ...]:
    """The columns, with each date-time an instant if the file's is, whether or not its Master says so."""
    return tuple(
        structs.replace(column, format=column.format.for_values_of([each.format(None)]))
        for column, each in zip(columns, stored, strict=True)
    )


def in_own_type(column: Column, value: str) -> str:
    """SQL for a value in Parquet's own type for it. One that does not fit fails the query."""
    match column.format.data_type:
        case DataType.INSTANT:
            return with_zone(f"CAST({value} AS TIMESTAMP)")
        case DataType.BOOLEAN:
            typed = f"CASE {value} WHEN 1 THEN true WHEN 0 THEN false END"
        case DataType.TIME:
            typed = f"CASE WHEN {matches(value, _TIME_OF_DAY)} THEN TRY_CAST({value} AS TIME) END"
        case DataType.BYTES:
            typed = bytes_in(value)
        case DataType.UUID:
            typed = f"TRY_CAST({value} AS UUID)"
        case DataType.JSON | DataType.JSONB:
            typed = f"TRY_CAST({value} AS JSON)"
        case _:
            return f"CAST({value} AS {type_name(column.format)})"
    text = f"CAST({value} AS VARCHAR)"
    failure = refusal(column, text, f"does not fit Parquet's {column.format.data_type.name}")
    return f"CASE WHEN {typed} IS NOT NULL OR coalesce({text}, '') = '' THEN {typed} ELSE {failure} END"
