"""What a database's column holds exactly."""

import re

from msgspec import structs
from sqlalchemy import types
from sqlalchemy.dialects import mysql

from agentsrv.data.connectors.databases.catalog import TableColumn
from agentsrv.data.connectors.databases.column_types import (
    DIGITS_OF_A_FLOAT,
    LONG_TEXT,
    MOST_DIGITS,
    DecimalText,
    Parsed,
    Unknown,
    decimal_format,
    is_boolean,
)
from agentsrv.data.loads.target import Slot
from fexlang.formats import Format, Kind, text_format

ANY_NUMBER = decimal_format(MOST_DIGITS, 18)
"""For a NUMERIC with no scale."""
_BITS = ((mysql.TINYINT, 8), (types.SmallInteger, 16), (mysql.MEDIUMINT, 24), (types.BigInteger, 64))


def slot_of(column: TableColumn, name: str, backend: str, guide: Format | None) -> Slot:
    """`guide` is the format for a column with no type."""
    type, format = column.type, column.format
    if format is None:
        format = ANY_NUMBER if isinstance(type, types.Numeric) else guide or LONG_TEXT
        format = text_format(LONG_TEXT.width, varying=True) if format.kind is Kind.TEXT else format
    slot = Slot(name, format, _shown(column), column.name, column.nullable, column.has_default)
    if is_boolean(type):
        slot = structs.replace(slot, takes="truth")
    match type:
        case mysql.YEAR():
            return structs.replace(slot, bounds=(1900, 2156))  # it would take 24 for 2024
        case types.Boolean():
            return structs.replace(slot, bounds=(-1, 2))
        case types.Integer() if backend in ("postgresql", "mysql", "mssql", "db2"):
            bits = next((bits for kind, bits in _BITS if isinstance(type, kind)), 32)
            if getattr(type, "unsigned", False):
                return structs.replace(slot, bounds=(-1, 2**bits))
            return structs.replace(slot, bounds=None if bits == 64 else (-(2 ** (bits - 1)) - 1, 2 ** (bits - 1)))
        case types.Float():
            single = isinstance(type, mysql.FLOAT) or (isinstance(type, types.REAL) and backend == "postgresql")
            return structs.replace(slot, carrier="FLOAT" * single, decimals=getattr(type, "scale", None))
        case types.Numeric() | DecimalText() if type.precision and format.numeric:
            as_float = backend == "sqlite" and isinstance(type, types.Numeric) and type.precision > DIGITS_OF_A_FLOAT
            limit = 10 ** (type.precision - format.decimals)
            bounds = (-limit, limit) if type.precision < MOST_DIGITS else None
            slot = structs.replace(slot, decimals=type.scale)
            return structs.replace(slot, bounds=bounds, carrier="DOUBLE" * (as_float and bool(format.decimals)))
        case mysql.DATETIME() | mysql.TIMESTAMP():
            return structs.replace(slot, decimals=type.fsp or 0)
        case types.DateTime():
            return structs.replace(slot, decimals=getattr(type, "precision", None))
        case types.NullType() if format.kind is Kind.PACKED:
            return structs.replace(slot, carrier="DOUBLE")
        case types.LargeBinary() if backend in ("sqlite", "postgresql", "mysql"):
            return structs.replace(slot, takes="hexadecimal" if backend == "postgresql" else "base64")
        case Unknown():
            slot = structs.replace(slot, takes="" if re.search("DEC|NUM", type.name) else "no numerals")
        case Parsed(name="UUID"):
            slot = structs.replace(slot, takes="uuid")
        case Parsed() | types.Numeric():
            slot = structs.replace(slot, decimals=type.scale, respelt=True)
        case mysql.ENUM():
            slot = structs.replace(slot, choices=tuple(type.enums), respelt=True)  # it would take 3 for its third
    return structs.replace(slot, length=getattr(type, "length", 0) or 0, holds_nul=backend != "postgresql")


def _shown(column: TableColumn) -> str:
    type = column.type
    if isinstance(type, DecimalText):
        return f"DECIMAL({type.precision}, {type.scale})"
    if isinstance(type, Unknown):
        return type.name
    return str(type).partition(" COLLATE")[0].partition(" CHARACTER SET")[0]
