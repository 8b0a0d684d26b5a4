"""Sends the rows of a DuckDB query into a database's table by the driver's quickest way, in bounded memory."""

import fcntl
import os
import select
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sqlalchemy import types

from agentsrv.data.database import Row, execute
from agentsrv.data.databases.catalog import TableColumn, quoted
from agentsrv.data.databases.sessions import Session
from agentsrv.data.loads.slots import ANY_NUMBER
from agentsrv.data.loads.target import Slot
from agentsrv.data.types import type_name
from fexlang.formats import Kind

_ROWS_AT_ONCE = 5000
_BYTES_AT_ONCE = 1 << 20


def sent_as(value: str, slot: Slot, column: TableColumn, backend: str) -> str:
    """DuckDB's SQL for a value in the form that the engine stores exactly."""
    value = f"CAST({value} AS {type_name(slot.format)})"
    text, kind = f"CAST({value} AS VARCHAR)", slot.format.kind
    if slot.format == ANY_NUMBER and column.format is None:
        return f"rtrim(rtrim({text}, '0'), '.')"
    if backend == "postgresql" and getattr(column.type, "timezone", False) and kind is Kind.DATETIME:
        return f"{text} || '+00'"  # as it is read
    if kind is Kind.PACKED and isinstance(column.type, types.NullType):
        return f"CAST({text} AS DOUBLE)"
    as_text = backend in ("sqlite", "mysql") and (kind is Kind.PACKED or slot.format.temporal)
    return text if as_text else value


def send(session: Session, table: str, names: Sequence[str], query: str) -> int:
    """`table` is quoted already. The query selects a value for each of the columns."""
    columns = ", ".join(quoted(session, name) for name in names)
    if session.backend == "postgresql":
        return _copy(session, f"COPY {table} ({columns}) FROM STDIN (FORMAT csv)", query, len(names))
    start, mark = f"INSERT INTO {table} ({columns})", "?"
    if session.backend == "mysql":
        start, mark = start.replace("%", "%%"), "%s"
    statement, cursor, count = f"{start} VALUES ({', '.join([mark] * len(names))})", session.driver.raw.cursor(), 0
    for rows in batches(session, query):
        cursor.executemany(statement, rows)
        count += len(rows)
    cursor.close()
    return count


def batches(session: Session, query: str) -> Iterator[list[Row]]:
    result = execute(session.workspace, query)
    while rows := result.fetchmany(_ROWS_AT_ONCE):
        yield rows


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
