"""Sends the rows of a DuckDB query into a database's table by the driver's quickest way, in bounded memory."""

import fcntl
import os
import select
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sqlalchemy import types

from agentsrv.data.connectors.databases.catalog import TableColumn, quoted
from agentsrv.data.connectors.databases.column_types import Parsed
from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.core.duckdb_session import Row, execute
from agentsrv.data.core.types import type_name
from agentsrv.data.loads.slots import ANY_NUMBER
from agentsrv.data.loads.target import Slot
from fexlang.formats import Kind

_ROWS_AT_ONCE = 5000
_BYTES_AT_ONCE = 1 << 20


def sent_as(value: str, slot: Slot, column: TableColumn, backend: str) -> str:
    """DuckDB's SQL for a value in the form that the engine stores exactly."""
    value = f"CAST({value} AS {type_name(slot.format)})"
    text, kind = f"CAST({value} AS VARCHAR)", slot.format.kind
    if slot.format == ANY_NUMBER and column.format is None:
        return f"rtrim(rtrim({text}, '0'), '.')"
    if slot.takes == "base64":
        return f"from_base64({value})"
    if backend == "mysql" and isinstance(column.type, Parsed) and column.type.name == "BIT":
        return f"CAST({value} AS UBIGINT)"  # it would take a digit for its character's code
    if kind is Kind.PACKED and isinstance(column.type, types.NullType):
        return f"CAST({text} AS DOUBLE)"
    return text if backend == "sqlite" and (kind is Kind.PACKED or slot.format.temporal) else value


def send(session: Session, table: str, names: Sequence[str], query: str) -> int:
    """`table` is quoted already. The query selects a value for each of the columns."""
    columns = ", ".join(quoted(session, name) for name in names)
    if session.backend == "postgresql":
        return _copy(session, f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)", query, len(names))
    start = f"INSERT INTO {table} ({columns}) VALUES "
    if session.backend == "mysql":
        return _insert_as_text(session, start, query)
    cursor, count = session.driver.raw.cursor(), 0
    for rows in batches(session, query):
        cursor.executemany(f"{start}({', '.join('?' * len(names))})", rows)
        count += len(rows)
    cursor.close()
    return count


def batches(session: Session, query: str) -> Iterator[list[Row]]:
    result = execute(session.workspace, query)
    while rows := result.fetchmany(_ROWS_AT_ONCE):
        yield rows


def _insert_as_text(session: Session, start: str, query: str) -> int:
    """DuckDB spells the rows, which the driver would do value by value in Python.

    LOAD DATA LOCAL is no choice: it lets the server ask for any file, and turns errors into warnings.
    """
    columns = execute(session.workspace, f"FROM ({query}) LIMIT 0").types
    values = [f"coalesce({_literal(name, type, session.driver.backslashes_escape)}, 'NULL')" for name, type in columns]
    listed, count = ", ',', ".join(values), 0
    with session.driver.raw.cursor() as cursor:

        def insert(rows: list[str]) -> None:
            if len(text := ",".join(rows)) > _BYTES_AT_ONCE // 2 and len(rows) > 1:  # the server limits a statement
                insert(rows[: len(rows) // 2])
                insert(rows[len(rows) // 2 :])
            else:
                cursor.execute(start + text)

        for rows in batches(session, f"SELECT concat('(', {listed}, ')') FROM ({query})"):
            insert([row for (row,) in rows])
            count += len(rows)
    return count


def _literal(column: str, type: str, backslashes_escape: bool) -> str:
    """DuckDB's SQL for MariaDB's literal of a value."""
    if type == "BLOB":
        return f"'X''' || hex({column}) || ''''"
    text = f"CAST({column} AS VARCHAR)"
    if type.endswith("INT"):
        return text
    if type == "VARCHAR":
        text = f"replace({column}, '''', '''''')"
        text = rf"replace({text}, '\', '\\')" if backslashes_escape else text
    return f"'''' || {text} || ''''"


def _copy(session: Session, statement: str, query: str, width: int) -> int:
    """DuckDB writes CSV into a pipe while another thread passes it on, so no row goes through Python."""
    raw, workspace = session.driver.raw, session.workspace
    # Alone on a line and unquoted, `\.` would end the data.
    options = "FORMAT csv, HEADER false, USE_TMP_FILE false" + ", FORCE_QUOTE *" * (width == 1)
    with raw.cursor() as cursor, cursor.copy(statement) as copy, ThreadPoolExecutor(1, "copy") as thread:
        reading, writing = os.pipe()
        with suppress(AttributeError, OSError):  # only Linux has it
            fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _BYTES_AT_ONCE)
        passing = thread.submit(_pass_on, reading, copy, raw.pgconn)
        try:
            return int(execute(workspace, f"COPY ({query}) TO '/dev/fd/{writing}' ({options})").value())
        finally:
            os.close(writing)
            passing.result()


def _pass_on(reading: int, copy: Any, connection: Any) -> None:
    """After a failure the pipe is closed, which stops its writer."""
    waiter = select.poll()
    waiter.register(connection.socket, select.POLLIN | select.POLLOUT)
    with open(reading, "rb") as pipe:
        while data := pipe.read(_BYTES_AT_ONCE // 8):
            copy.write(data)
            # libpq would otherwise gather in memory all that a slower server has not yet taken.
            while connection.flush():
                waiter.poll()
                connection.consume_input()
