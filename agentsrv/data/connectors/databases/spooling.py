"""Runs a statement and writes its rows to a work file, so that memory stays bounded and no cursor stays open."""

import datetime
import select
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import exc, types
from sqlalchemy.dialects import mysql

from agentsrv.data.connectors.databases.column_types import ColumnType, DecimalText, sqlite_type
from agentsrv.data.connectors.databases.server_types import postgresql_type
from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.connectors.databases.spool import Spool

_ROWS_AT_ONCE = 2000
_encode = msgspec.json.Encoder(enc_hook=str).encode_lines

_TEXT_OID = 25
_MARIADB_BIT = 16


class Answer(Struct):
    """What a statement gave: rows, or the number of rows that it changed."""

    spool: Spool | None = None
    names: Sequence[str] = ()
    types: Sequence[ColumnType] = ()
    changed: int = 0

    def discard(self) -> None:
        if self.spool:
            Path(self.spool.path).unlink(missing_ok=True)


def run_statement(session: Session, statement: str) -> Answer:
    """The text goes to the database as it is. Of several results, the last counts."""
    runners = {"postgresql": _on_postgresql, "mysql": _on_mariadb}
    return runners.get(session.backend, _on_any)(session, statement)


def copy_out(session: Session, query: str, width: int) -> Spool:
    """For a query of so many columns, whose types are known."""
    answer = _on_any(session, query, typed=False) if session.backend == "sqlite" else run_statement(session, query)
    assert answer.spool and answer.spool.width == width
    return answer.spool


def _written(session: Session, path: Path, width: int, batches: Iterable[Sequence[Any]]) -> Spool:
    count = 0
    with open(path, "wb") as file:
        for rows in batches:
            session.check()
            lines = _encode(rows)
            if session.backend == "sqlite" and b"null" in lines and any(inf in row or -inf in row for row in rows):
                # JSON has no such number, and it would pass for a missing value.
                lines = _encode([[str(value) if value in (inf, -inf) else value for value in row] for row in rows])
            file.write(lines)
            count += len(rows)
    return Spool(str(path), width, count)


def _batches(cursor: Any) -> Iterator[Sequence[Any]]:
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        yield rows


def _on_any(session: Session, statement: str, *, typed: bool = True) -> Answer:
    """Here the driver says too little of the types, so the values tell."""
    changes = getattr(session.driver.raw, "total_changes", 0)
    with session.driver.run(statement) as result:
        if not result.returns_rows:
            # Python counts nothing for a SQLite statement that starts with WITH.
            counted = getattr(session.driver.raw, "total_changes", 0) - changes
            return Answer(changed=result.rowcount if result.rowcount >= 0 else counted)
        names = list(result.keys())
        seen: list[set[type]] = [set() for _ in names]

        def noted(rows: Sequence[Any]) -> Sequence[Any]:
            for kinds, values in zip(seen, zip(*rows, strict=True), strict=True):
                kinds.update(map(type, values))
            return rows

        batches = map(noted, _batches(result.cursor)) if typed else _batches(result.cursor)
        spool = _written(session, session.workspace.work_file(".rows"), len(names), batches)
    declared = _declared_in_sqlite(session, statement) if typed and session.backend == "sqlite" else []
    return Answer(spool, names, list(map(_type_by_values, seen, declared or [types.NullType()] * len(names))))


def _declared_in_sqlite(session: Session, query: str) -> list[ColumnType]:
    """A view of the query knows the declared type of each column that comes straight from a table."""
    with suppress(exc.DBAPIError):
        session.driver.run(f"CREATE TEMP VIEW agentsrv_answer AS {query}")
        try:
            return [sqlite_type(row.type) for row in session.driver.run("PRAGMA table_info(agentsrv_answer)").all()]
        finally:
            session.driver.run("DROP VIEW agentsrv_answer")
    return []


def _type_by_values(seen: set[type], declared: ColumnType) -> ColumnType:
    kinds = seen - {type(None)}
    holds_text = isinstance(declared, types.String | types.Date | types.DateTime | DecimalText)
    if not kinds or (kinds == {str} and holds_text):
        return declared
    if kinds <= {int, float, Decimal, bool}:
        if isinstance(declared, types.Float | types.Numeric):
            return declared
        return types.BigInteger() if kinds <= {int, bool} else types.Numeric()
    if kinds <= {datetime.date, datetime.datetime}:
        return types.DateTime() if datetime.datetime in kinds else types.Date()
    return types.Text()


def _on_mariadb(session: Session, statement: str) -> Answer:
    from pymysql.cursors import SSCursor

    raw, answer = session.driver.raw, Answer()
    # Every value is wanted as text, which is how it arrives.
    decoders, raw.decoders = raw.decoders, {_MARIADB_BIT: partial(int.from_bytes, byteorder="big")}
    try:
        cursor = raw.cursor(SSCursor)
        cursor.execute(statement)
        while True:
            if columns := cursor.description:
                flags = [field.flags for field in cursor._result.fields]
                spool = _written(session, session.workspace.work_file(".rows"), len(columns), _batches(cursor))
                answer = Answer(
                    spool, [column[0] for column in columns], list(map(_answer_type_in_mariadb, columns, flags))
                )
            elif not answer.spool:  # a CALL ends with a result that has no rows
                answer = Answer(changed=cursor.rowcount)
            if not cursor.nextset():
                return answer
    finally:
        if raw._result and raw._result.unbuffered_active:
            # Rows are still on their way. PyMySQL would read them all, even from a connection that we have closed.
            session.broken, raw._result.unbuffered_active = True, False
        raw.decoders = decoders


def _answer_type_in_mariadb(column: Sequence[Any], flags: int) -> ColumnType:
    from pymysql.constants import FIELD_TYPE as TYPE
    from pymysql.constants import FLAG

    _, code, _, length, _, scale, _ = column
    if code in (TYPE.TINY, TYPE.SHORT, TYPE.LONG, TYPE.INT24, TYPE.YEAR, TYPE.BIT):
        return types.Integer()
    if code in (TYPE.VAR_STRING, TYPE.VARCHAR, TYPE.STRING):
        return types.String(length)
    others: dict[int, ColumnType] = {
        TYPE.LONGLONG: mysql.BIGINT(unsigned=bool(flags & FLAG.UNSIGNED)),
        TYPE.NEWDECIMAL: types.Numeric(max(length - 1 - bool(scale), 1), scale),
        **dict.fromkeys((TYPE.FLOAT, TYPE.DOUBLE), types.Double()),
        **dict.fromkeys((TYPE.DATETIME, TYPE.TIMESTAMP), mysql.DATETIME(fsp=scale)),
        TYPE.DATE: types.Date(),
        TYPE.NULL: types.NullType(),
    }
    return others.get(code, types.Text())


def _on_postgresql(session: Session, statement: str) -> Answer:
    """Through libpq, since psycopg streams only what is known to be one query, and its COPY is half as fast."""
    from psycopg import capabilities, errors, pq
    from psycopg.adapt import Transformer

    raw, status = session.driver.raw, pq.ExecStatus
    loader, answer, failure = Transformer(raw), Answer(), None
    raw.pgconn.send_query(statement.encode())
    if capabilities.has_stream_chunked():
        raw.pgconn.set_chunked_rows_mode(_ROWS_AT_ONCE)
    else:
        raw.pgconn.set_single_row_mode()
    results = _results(raw.pgconn)

    def batches(result: Any) -> Iterator[Sequence[Any]]:
        nonlocal failure
        while result.status != status.FATAL_ERROR:
            loader.set_pgresult(result, set_loaders=False)
            loader.set_loader_types([_TEXT_OID] * result.nfields, pq.Format.TEXT)
            yield loader.load_rows(0, result.ntuples, tuple)
            if result.status == status.TUPLES_OK:
                return
            result = next(results)
        failure = result

    was_broken, session.broken = session.broken, True  # until every result has been read
    for result in results:
        if result.status in (status.COPY_IN, status.COPY_OUT):
            raise errors.NotSupportedError("COPY with STDIN or STDOUT is not supported; use ON TABLE LOAD or HOLD")
        if result.status == status.FATAL_ERROR:
            failure = result
        elif result.nfields:
            columns = range(result.nfields)
            names = [result.fname(index).decode() for index in columns]
            kinds = [postgresql_type(result.ftype(index), result.fmod(index)) for index in columns]
            spool = _written(session, session.workspace.work_file(".rows"), len(names), batches(result))
            answer = Answer(spool, names, kinds)
        elif result.command_tuples is not None:
            answer = Answer(changed=result.command_tuples)
    session.broken = was_broken
    if failure:
        raise errors.error_from_result(failure)
    return answer


def _results(connection: Any) -> Iterator[Any]:
    def await_socket(events: int) -> None:
        waiter = select.poll()
        waiter.register(connection.socket, events)
        waiter.poll()
        connection.consume_input()

    while connection.flush():
        await_socket(select.POLLIN | select.POLLOUT)
    while True:
        while connection.is_busy():
            await_socket(select.POLLIN)
        if (result := connection.get_result()) is None:
            return
        yield result
