"""An engine's column types: their formats and limits, and how their values are read, written and compared."""

import datetime
from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from msgspec.structs import replace
from sqlalchemy import types

from agentsrv.data.connectors.engines.field_formats import FLOAT, LONG_TEXT, MOST_DIGITS, decimal_format
from agentsrv.data.connectors.engines.schema import ColumnType, Parsed, TableColumn
from agentsrv.data.connectors.slots import Slot
from agentsrv.data.core.types import type_name
from fexlang.formats import MAXIMUM_TEXT_WIDTH, UNDECIDED, Format, Kind, parse_format, text_format

ANY_NUMBER = decimal_format(MOST_DIGITS, 18)
"""For a NUMERIC with no scale."""


class Types:
    enforces_types = True
    """Whether every value has its column's type and size."""
    has_zero_dates = False
    """Whether a date may be 0000-00-00, which is missing to us."""
    takes_literals = False
    """Whether it is known to take DATE '...', rtrim, and quoted text for a value of any type."""
    holds_nul = True
    longest_varchar = MAXIMUM_TEXT_WIDTH
    binary_as: Literal["hexadecimal", "base64"] = "base64"
    """The text in which its driver gives and takes bytes."""
    integer_bits: Sequence[tuple[type[ColumnType], int]] = ()
    """The sizes of its integers, if they have fixed ones. The first type that fits counts."""

    def format_of(self, type: ColumnType) -> Format | None:
        """The format for a column of the type. None if only its values can tell, as for a NUMERIC with no scale."""
        match type:
            case types.BigInteger():
                return parse_format("P21" if getattr(type, "unsigned", False) else "I20")
            case types.Integer() | types.Boolean():
                return parse_format("I11")
            case types.Float():
                return FLOAT
            case types.Numeric():
                return decimal_format(type.precision, max(type.scale or 0, 0)) if type.precision else None
            case types.DateTime():
                return parse_format("HYYMDS" if self.decimals_of_seconds(type) == 0 else "HYYMDm")
            case types.Date():
                return parse_format("YYMD")
            case types.String() if type.length and type.length <= MAXIMUM_TEXT_WIDTH:
                return text_format(type.length, varying=not isinstance(type, types.CHAR | types.NCHAR))
            case types.NullType():
                return None
        return LONG_TEXT

    def decimals_of_seconds(self, type: types.DateTime) -> int | None:
        return getattr(type, "precision", None)

    def type_for(self, format: Format, *, key: bool = False) -> ColumnType:
        """A type that holds any value of the format, for a table that we create."""
        match format.kind:
            case Kind.INTEGER:
                return types.BigInteger()
            case Kind.FLOAT:
                return types.Double()
            case Kind.PACKED:
                digits = max(format.width - bool(format.decimals), format.decimals + 1)
                return types.Numeric(min(digits, MOST_DIGITS), format.decimals)
            case Kind.DATE:
                return types.Date()
            case Kind.DATETIME:
                return types.DateTime()
        if not key and (format == UNDECIDED or format.width >= self.longest_varchar):
            return types.Text()
        return types.String(LONG_TEXT.width if format == UNDECIDED else format.width)

    def slot(self, column: TableColumn, name: str, guide: Format | None) -> Slot:
        """What the column holds exactly. `guide` is the format for one with no type."""
        type, format = column.type, self.format_of(column.type)
        if format is None:
            format = ANY_NUMBER if isinstance(type, types.Numeric) else guide or LONG_TEXT
            format = LONG_TEXT if format.kind is Kind.TEXT else format
        shown = str(type).partition(" COLLATE")[0].partition(" CHARACTER SET")[0]
        return self.limited(Slot(name, format, shown, column.name, column.nullable, column.has_default), type)

    def limited(self, slot: Slot, type: ColumnType) -> Slot:
        """The slot with the limits of the type."""
        match type:
            case types.Boolean():
                return replace(slot, takes="truth", bounds=(-1, 2))
            case types.Integer() if self.integer_bits:
                bits = next((bits for kind, bits in self.integer_bits if isinstance(type, kind)), 32)
                if getattr(type, "unsigned", False):
                    return replace(slot, bounds=(-1, 2**bits))
                return replace(slot, bounds=None if bits == 64 else (-(2 ** (bits - 1)) - 1, 2 ** (bits - 1)))
            case types.Float():
                return replace(slot, decimals=getattr(type, "scale", None))
            case types.Numeric() if type.precision and slot.format.numeric:
                limit = 10 ** (type.precision - slot.format.decimals)
                bounds = (-limit, limit) if type.precision < MOST_DIGITS else None
                return replace(slot, decimals=type.scale, bounds=bounds)
            case types.DateTime():
                return replace(slot, decimals=self.decimals_of_seconds(type))
            case types.LargeBinary():
                return replace(slot, takes=self.binary_as)
            case Parsed(name="UUID"):
                slot = replace(slot, takes="uuid")
            case Parsed() | types.Numeric():
                slot = replace(slot, decimals=type.scale, respelt=True)
        return replace(slot, length=getattr(type, "length", 0) or 0, holds_nul=self.holds_nul)

    def sent(self, value: str, slot: Slot, type: ColumnType) -> str:
        """DuckDB's SQL for a value in the form that the engine stores exactly."""
        value = f"CAST({value} AS {type_name(slot.format)})"
        if slot.format == ANY_NUMBER and self.format_of(type) is None:
            return f"rtrim(rtrim(CAST({value} AS VARCHAR), '0'), '.')"
        return f"from_base64({value})" if slot.takes == "base64" else value

    def selected(self, column: str, type: ColumnType) -> str:
        """The database's SQL that selects all of a column's value."""
        return column

    def received(self, text: str, type: ColumnType) -> str:
        """DuckDB's SQL for a fetched value's text, spelt as DuckDB reads it."""
        return text

    def keeps_scale(self, type: ColumnType) -> bool:
        """Whether the trailing zeros of a fetched number are those that it was stored with."""
        return True

    def comparable(self, value: str, type: ColumnType, kind: Kind) -> str | None:
        """The database's SQL for a value that it compares as DuckDB does, so text by its bytes. None if it has none."""
        return value if kind is Kind.PACKED and not isinstance(type, types.Boolean) else None

    def bytes_literal(self, value: bytes) -> str:
        return f"X'{value.hex()}'"

    def misread(self, column: str, type: ColumnType, kind: Kind) -> list[str]:
        """The database's tests for stored values that we read as other values."""
        return []

    def unreadable(self, column: str, type: ColumnType) -> list[str]:
        """The database's tests for stored values that make a bad record."""
        return []


USUAL_INTEGERS = ((types.SmallInteger, 16), (types.BigInteger, 64))


def type_of_values(classes: set[type]) -> ColumnType:
    """The type of a column whose values, but for missing ones, are of those Python classes."""
    if not classes:
        return types.NullType()
    if classes <= {int, float, Decimal, bool}:
        return types.BigInteger() if classes <= {int, bool} else types.Numeric()
    if classes <= {datetime.date, datetime.datetime}:
        return types.DateTime() if datetime.datetime in classes else types.Date()
    return types.Text()
