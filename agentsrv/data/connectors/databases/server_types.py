"""The column types of PostgreSQL and MariaDB, from what those servers say of a table or of an answer."""

import re
from collections.abc import Callable

from sqlalchemy import types
from sqlalchemy.dialects import mysql, postgresql

from agentsrv.data.connectors.databases.column_types import ColumnType, Parsed

_MOST_FRACTION_DIGITS = 6


def _numeric(modifier: int) -> ColumnType:
    if modifier < 0:
        return types.NUMERIC()
    digits, scale = (modifier - 4) >> 16, ((modifier - 4) & 0x7FF ^ 0x400) - 0x400
    return types.NUMERIC(digits - min(scale, 0), scale)


def _of_seconds(name: str) -> Callable[[int], ColumnType]:
    return lambda modifier: Parsed(name, min(modifier & 0xFFFF, _MOST_FRACTION_DIGITS))


_POSTGRESQL: dict[int, Callable[[int], ColumnType]] = {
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
_MARIADB: dict[str, Callable[..., ColumnType]] = {
    "char": mysql.CHAR,
    "varchar": mysql.VARCHAR,
    "decimal": mysql.DECIMAL,
    "float": mysql.FLOAT,
    "double": mysql.DOUBLE,
    "date": types.DATE,
    "year": mysql.YEAR,
    "datetime": lambda digits=0: mysql.DATETIME(fsp=digits),
    "timestamp": lambda digits=0: mysql.TIMESTAMP(fsp=digits),
    "time": lambda digits=0: Parsed("TIME", digits),
}
_MARIADB_INTEGERS = {
    "tinyint": mysql.TINYINT,
    "smallint": mysql.SMALLINT,
    "mediumint": mysql.MEDIUMINT,
    "int": mysql.INTEGER,
    "bigint": mysql.BIGINT,
}


def postgresql_type(oid: int, modifier: int) -> ColumnType:
    return _POSTGRESQL[oid](modifier) if oid in _POSTGRESQL else Parsed("TEXT")


def mariadb_type(declared: str) -> ColumnType:
    """From the words of SHOW COLUMNS, such as `int(10) unsigned`."""
    name = re.split(r"\W", declared)[0]
    if name == "enum":
        choices = re.findall("'((?:[^']|'')*)'", declared)
        return mysql.ENUM(*(each.replace("''", "'").replace("\\\\", "\\") for each in choices))
    sizes = [int(each) for each in re.findall(r"(?<=[(,])\d+", declared)]
    if name in _MARIADB_INTEGERS:
        return _MARIADB_INTEGERS[name](*sizes, unsigned="unsigned" in declared)
    if name.endswith("text"):
        return types.TEXT()
    if name.endswith(("blob", "binary")):
        return types.BLOB()
    return _MARIADB[name](*sizes) if name in _MARIADB else Parsed(name.upper())
