"""PostgreSQL's types, which the server names by their oids."""

from collections.abc import Callable

from msgspec.structs import replace
from sqlalchemy import types
from sqlalchemy.dialects import postgresql

from agentsrv.data.connectors.engines.generic.types import USUAL_INTEGERS, Types
from agentsrv.data.connectors.engines.schema import ColumnType, Parsed
from agentsrv.data.connectors.slots import Slot
from fexlang.formats import Format, Kind, number_as_text

OTHER_TYPE = Parsed("TEXT")
_MONEY = number_as_text(255, "a money column is read as text, unless SQL casts it to NUMERIC")
_MOST_FRACTION_DIGITS = 6


class PostgreSQLTypes(Types):
    takes_literals = True
    holds_nul = False
    binary_as = "hexadecimal"
    integer_bits = USUAL_INTEGERS

    def format_of(self, type: ColumnType) -> Format | None:
        return _MONEY if isinstance(type, Parsed) and type.name == "MONEY" else super().format_of(type)

    def limited(self, slot: Slot, type: ColumnType) -> Slot:
        return super().limited(replace(slot, carrier="FLOAT") if isinstance(type, types.REAL) else slot, type)

    def received(self, text: str, type: ColumnType) -> str:
        return f"translate({text}, 'tf', '10')" if isinstance(type, types.Boolean) else text

    def comparable(self, value: str, type: ColumnType, kind: Kind) -> str:
        if kind is Kind.TEXT:
            return f"convert_to({value}, 'UTF8')"
        if kind is Kind.DATETIME:
            return f"CAST({value} AS TIMESTAMP)"  # one with a zone is read in the session's
        return f"CAST({value} AS INTEGER)" if isinstance(type, types.Boolean) else value

    def bytes_literal(self, value: bytes) -> str:
        return f"decode('{value.hex()}', 'hex')"


def _numeric(modifier: int) -> ColumnType:
    if modifier < 0:
        return types.NUMERIC()
    digits, scale = (modifier - 4) >> 16, ((modifier - 4) & 0x7FF ^ 0x400) - 0x400
    return types.NUMERIC(digits - min(scale, 0), scale)


def _of_seconds(name: str) -> Callable[[int], ColumnType]:
    return lambda modifier: Parsed(name, min(modifier & 0xFFFF, _MOST_FRACTION_DIGITS))


_BY_OID: dict[int, Callable[[int], ColumnType]] = {
    16: lambda _: types.BOOLEAN(),
    17: lambda _: postgresql.BYTEA(),
    18: lambda _: types.String(1),
    19: lambda _: types.String(63),
    20: lambda _: types.BIGINT(),
    21: lambda _: types.SMALLINT(),
    23: lambda _: types.INTEGER(),
    25: lambda _: types.TEXT(),
    700: lambda _: types.REAL(),
    701: lambda _: types.DOUBLE_PRECISION(),
    790: lambda _: Parsed("MONEY", 2),
    1042: lambda modifier: types.CHAR(max(modifier - 4, 0) or None),
    1043: lambda modifier: types.VARCHAR(max(modifier - 4, 0) or None),
    1082: lambda _: types.DATE(),
    **dict.fromkeys((1083, 1266), _of_seconds("TIME")),
    **dict.fromkeys((1114, 1184), lambda modifier: postgresql.TIMESTAMP(precision=None if modifier < 0 else modifier)),
    1186: _of_seconds("INTERVAL"),
    1700: _numeric,
    2950: lambda _: Parsed("UUID"),
}


def type_of_oid(oid: int, modifier: int) -> ColumnType:
    return _BY_OID[oid](modifier) if oid in _BY_OID else OTHER_TYPE
