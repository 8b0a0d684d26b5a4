"""The format of a database's column type, and the column type for a format."""

import re
from typing import Any

from sqlalchemy import types
from sqlalchemy.dialects import mysql
from sqlalchemy.types import TypeEngine

from fexlang.formats import (
    MAXIMUM_DECIMALS,
    MAXIMUM_NUMBER_WIDTH,
    MAXIMUM_TEXT_WIDTH,
    UNDECIDED,
    Format,
    Kind,
    parse_format,
    text_format,
)

ColumnType = TypeEngine[Any]

LONG_TEXT = text_format(255, varying=True)
"""For text with no stated length. Longer values are read whole."""
FLOAT = parse_format("D20.2")
MOST_DIGITS = 38

DIGITS_OF_A_FLOAT = 15
_LONGEST_VARCHAR = {"mysql": 1000, "oracle": 4000, "mssql": 4000}
_SQLITE_DECIMAL = re.compile(r"(?:DEC|NUMERIC)\w*\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")


class DecimalText(types.UserDefinedType[Any]):
    """SQLite keeps a DECIMAL as a float. A type with TEXT in its name keeps every digit."""

    cache_ok = True

    def __init__(self, precision: int, scale: int) -> None:
        self.precision, self.scale = precision, scale

    def get_col_spec(self, **_: Any) -> str:
        return f"DECIMAL_TEXT({self.precision}, {self.scale})"


class Parsed(types.UserDefinedType[Any]):
    """Text to us, which the database takes apart and spells in a way of its own: a time of day, a UUID, JSON."""

    cache_ok = True

    def __init__(self, name: str, scale: int | None = None) -> None:
        self.name, self.scale = name, scale

    def get_col_spec(self, **_: Any) -> str:
        return self.name if self.scale is None else f"{self.name} of {self.scale} decimals"


class _SQLiteBoolean(types.BigInteger):
    """It holds any integer."""


class Unknown(types.NullType):
    """A name that means nothing to SQLite. In such a column it turns text that looks like a number into one."""

    def __init__(self, name: str) -> None:
        self.name = name


def format_of(type: TypeEngine[Any]) -> Format | None:
    """None if only the values can tell: a NUMERIC with no scale, or a SQLite column with no type."""
    match type:
        case types.BigInteger():
            return parse_format("P21" if getattr(type, "unsigned", False) else "I20")
        case types.Integer() | types.Boolean() | mysql.YEAR():
            return parse_format("I11")
        case types.Float():
            return FLOAT
        case types.Numeric() | DecimalText():
            return decimal_format(type.precision, max(type.scale or 0, 0)) if type.precision else None
        case types.DateTime():
            whole_seconds = isinstance(type, mysql.DATETIME | mysql.TIMESTAMP) and not type.fsp
            return parse_format("HYYMDS" if whole_seconds or getattr(type, "precision", None) == 0 else "HYYMDm")
        case types.Date():
            return parse_format("YYMD")
        case types.String() if type.length and type.length <= MAXIMUM_TEXT_WIDTH:
            return text_format(type.length, varying=not isinstance(type, types.CHAR | types.NCHAR))
        case types.NullType():
            return None
    return LONG_TEXT


def decimal_format(digits: int, decimals: int) -> Format:
    """Beyond what we can compute with, a number is text."""
    if decimals > MAXIMUM_DECIMALS:
        return text_format(digits + 3, varying=True)
    width = min(max(digits, decimals + 1) + 1 + bool(decimals), MAXIMUM_NUMBER_WIDTH)
    return parse_format(f"P{width}" + f".{decimals}" * bool(decimals))


def float_format(whole_digits: int, decimals: int) -> Format:
    decimals = min(max(decimals, FLOAT.decimals), MAXIMUM_DECIMALS)
    width = min(max(whole_digits + decimals + 2, FLOAT.width), MAXIMUM_NUMBER_WIDTH)
    return parse_format(f"D{width}.{decimals}")


def column_type(format: Format, backend: str, *, key: bool = False) -> TypeEngine[Any]:
    """One that holds any value of the format, for a table that we create."""
    match format.kind:
        case Kind.INTEGER:
            return types.BigInteger()
        case Kind.FLOAT:
            return types.Double()
        case Kind.PACKED:
            digits = min(max(format.width - bool(format.decimals), format.decimals + 1), MOST_DIGITS)
            if backend == "sqlite" and digits > DIGITS_OF_A_FLOAT:
                return DecimalText(digits, format.decimals)
            return types.Numeric(digits, format.decimals)
        case Kind.DATE:
            return types.Date()
        case Kind.DATETIME:
            return mysql.DATETIME(fsp=6) if backend == "mysql" else types.DateTime()
    # MariaDB's usual collations take 'a' for 'A', and would merge two keys.
    collation = "utf8mb4_bin" if backend == "mysql" else None
    if not key and (format == UNDECIDED or format.width >= _LONGEST_VARCHAR.get(backend, MAXIMUM_TEXT_WIDTH)):
        return mysql.LONGTEXT(collation=collation) if backend == "mysql" else types.Text()
    return types.String(LONG_TEXT.width if format == UNDECIDED else format.width, collation)


def is_boolean(type: ColumnType) -> bool:
    in_mariadb = isinstance(type, mysql.TINYINT) and type.display_width == 1
    return in_mariadb or isinstance(type, types.Boolean | _SQLiteBoolean)


def sqlite_type(declared: str) -> TypeEngine[Any]:
    """By SQLite's own rules, which look for words in whatever name a type was given."""
    declared = declared.upper()
    length = re.search(r"\(\s*(\d+)", declared)
    if found := _SQLITE_DECIMAL.match(declared):
        return (DecimalText if "TEXT" in declared else types.Numeric)(int(found[1]), int(found[2] or 0))
    if re.search("CHAR|CLOB|TEXT", declared):
        return types.String(int(length[1]) if length else None)
    kinds: dict[str, TypeEngine[Any]] = {
        "INT": types.BigInteger(),
        "BOOL": _SQLiteBoolean(),
        "REAL|FLOA|DOUB": types.Double(),
        "DATETIME|TIMESTAMP": types.DateTime(),
        "DATE": types.Date(),
        "BLOB": types.LargeBinary(),
    }
    other = Unknown(declared) if declared else types.NullType()
    return next((type for words, type in kinds.items() if re.search(words, declared)), other)
