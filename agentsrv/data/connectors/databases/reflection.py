"""Asks a database for a table's columns.

The engines that we know are asked directly. SQLAlchemy's inspector takes longer than a small load, hides the limits
of PostgreSQL's domains, and misreads some of MariaDB's names.
"""

import warnings
from typing import NamedTuple

import sqlalchemy
from sqlalchemy import exc

from agentsrv.data.connectors.databases.column_types import ColumnType, sqlite_type
from agentsrv.data.connectors.databases.drivers import Driver
from agentsrv.data.connectors.databases.server_types import mariadb_type, postgresql_type

_FIRST_USERS_OID = 16384
_NO_SUCH_TABLE_OR_SCHEMA = (1146, 1049)
_POSTGRESQL_COLUMNS = """
SELECT attname, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> '', array_position(
  (SELECT conkey FROM pg_catalog.pg_constraint WHERE conrelid = to_regclass(%(table)s) AND contype = 'p'), attnum)
FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass(%(table)s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_POSTGRESQL_DOMAIN = """
SELECT typbasetype, typtypmod, typnotnull, typdefault IS NOT NULL FROM pg_catalog.pg_type
WHERE oid = %s AND typtype = 'd'
"""


class Reflected(NamedTuple):
    name: str
    type: ColumnType
    nullable: bool
    has_default: bool
    place_in_key: int
    """From 1; 0 if it is no part of the primary key."""


def sqlite_columns(driver: Driver, table: str, schema: str) -> list[Reflected]:
    """Here and below, names are quoted already, and a table that is absent has no columns."""
    rows = driver.run(f"PRAGMA {schema and schema + '.'}table_xinfo({table})").all()
    key = [row for row in rows if row.pk]
    numbered = key[0] if len(key) == 1 and key[0].type.upper() == "INTEGER" else None
    return [
        Reflected(
            row.name,
            sqlite_type(row.type),
            not row.notnull and row is not numbered,
            row.dflt_value is not None or row is numbered or bool(row.hidden),
            row.pk,
        )
        for row in rows
        if row.hidden != 1
    ]


def postgresql_columns(driver: Driver, table: str) -> list[Reflected]:
    columns = []
    for name, oid, modifier, required, filled, place in driver.raw.execute(_POSTGRESQL_COLUMNS, {"table": table}):
        while oid >= _FIRST_USERS_OID and (domain := driver.raw.execute(_POSTGRESQL_DOMAIN, [oid]).fetchone()):
            oid, modifier, required, filled = domain[0], domain[1], required or domain[2], filled or domain[3]
        columns.append(Reflected(name, postgresql_type(oid, modifier), not required, filled, place or 0))
    return columns


def mariadb_columns(driver: Driver, table: str) -> list[Reflected]:
    try:
        rows = driver.run(f"SHOW COLUMNS FROM {table}").all()
    except exc.DBAPIError as error:
        if error.orig and error.orig.args[0] in _NO_SUCH_TABLE_OR_SCHEMA:
            return []
        raise
    indexed = driver.run(f"SHOW INDEX FROM {table}").all() if any(row.Key == "PRI" for row in rows) else []
    places = {row.Column_name: row.Seq_in_index for row in indexed if row.Key_name == "PRIMARY"}
    return [
        Reflected(
            row.Field,
            mariadb_type(row.Type),
            row.Null == "YES",
            row.Default is not None or "auto_increment" in row.Extra or "GENERATED" in row.Extra,
            places.get(row.Field, 0),
        )
        for row in rows
    ]


def inspected_columns(driver: Driver, table: str, schema: str | None) -> list[Reflected]:
    """For any other engine. These names are not quoted."""
    inspector = sqlalchemy.inspect(driver.sqlalchemy)
    if not inspector.has_table(table, schema):
        return []
    with warnings.catch_warnings(action="ignore"):  # of types that SQLAlchemy does not know
        described = inspector.get_columns(table, schema)
        key = inspector.get_pk_constraint(table, schema)["constrained_columns"]
    return [
        Reflected(
            each["name"],
            sqlalchemy.Text() if isinstance(each["type"], sqlalchemy.types.NullType) else each["type"],
            each["nullable"],
            any(each.get(filler) for filler in ("default", "autoincrement", "identity", "computed")),
            key.index(each["name"]) + 1 if each["name"] in key else 0,
        )
        for each in described
    ]
