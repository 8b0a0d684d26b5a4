"""Copies a whole store into an empty one on the other engine, and proves the copy."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, Table, func, select, text, tuple_

from agentsrv.store import schema
from fexlang.errors import Code, FexError

_PAGE_ROWS = 1000
_OF_LIVING_PROCESSES = schema.supervisors, schema.workers, schema.placements
"""Nobody would read, and so remove, the parameters and secrets in a copy's placements."""


def copy_store(source: Connection, target: Connection) -> dict[str, int]:
    """Copy every table and return its row count. Both stores are in a transaction, and have this version's tables."""
    counts = {}
    for table in schema.metadata.sorted_tables:
        if table in _OF_LIVING_PROCESSES:
            continue
        count = digest = 0
        for page in _pages(source, table):
            _add(target, table, page)
            count, digest = count + len(page), digest + _digest(page)
        if sum(map(_digest, _pages(target, table))) != digest:
            raise FexError(Code.STORE_ERROR, f"the copy of the store's table {table.name} differs from the original")
        if table.autoincrement_column is not None and (last := _last_id(source, table)):
            _set_last_id(target, table, last)
        counts[table.name] = count
    return counts


def _pages(connection: Connection, table: Table) -> Iterator[Sequence[Row[Any]]]:
    key = list(table.primary_key)
    query = first = select(table).order_by(*key).limit(_PAGE_ROWS)
    while page := connection.execute(query).all():
        yield page
        query = first.where(tuple_(*key) > tuple(page[-1]._mapping[column] for column in key))


def _digest(page: Sequence[Row[Any]]) -> int:
    """Digest a page of rows in any order, as a sum, since the engines sort text differently."""
    return sum(int.from_bytes(blake2b(msgspec.msgpack.encode(tuple(row)), digest_size=16).digest()) for row in page)


def _add(connection: Connection, table: Table, page: Sequence[Row[Any]]) -> None:
    if connection.dialect.name == "sqlite":
        connection.execute(table.insert(), [row._asdict() for row in page])
        return
    columns = ", ".join(f'"{column.name}"' for column in table.c)
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN") as copy:
        for row in page:
            copy.write_row(row)


def _last_id(connection: Connection, table: Table) -> int:
    """Find the last id that a table ever gave, though its row may have gone."""
    if connection.dialect.name == "sqlite":
        given = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
        return given or connection.scalar(select(func.max(table.autoincrement_column))) or 0
    query = text("SELECT pg_sequence_last_value(pg_get_serial_sequence(:name, :column)::regclass)")
    return connection.scalar(query, _naming(table)) or 0


def _set_last_id(connection: Connection, table: Table, last: int) -> None:
    values = {**_naming(table), "last": last}
    if connection.dialect.name != "sqlite":
        connection.execute(text("SELECT setval(pg_get_serial_sequence(:name, :column), :last)"), values)
    elif table.dialect_options["sqlite"]["autoincrement"]:
        connection.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), values)
        connection.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), values)


def _naming(table: Table) -> dict[str, object]:
    return {"name": table.name, "column": next(iter(table.primary_key)).name}
