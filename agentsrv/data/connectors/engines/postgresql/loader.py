"""Loads into PostgreSQL: advisory and table locks, COPY, and large changes in the order of the table's pages."""

import fcntl
import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Any

from agentsrv.data.connectors.engines.generic.driver import Driver
from agentsrv.data.connectors.engines.generic.loader import STAGE, StagingLoader, lock_number
from agentsrv.data.connectors.engines.postgresql.catalog import has_row_addresses
from agentsrv.data.connectors.engines.postgresql.driver import PostgreSQLDriver, flush
from agentsrv.data.connectors.engines.schema import TableColumn, TableName
from agentsrv.data.connectors.engines.spool import COPY_ENDING, RowsInDoubt, Selection
from agentsrv.data.core.duckdb_session import execute, literal

_FOUND = "agentsrv_found"
_HOW_TO_INSERT = (
    "SELECT relkind = 'v' OR row_security_active(oid), relkind = 'r' AND relhassubclass "
    "FROM pg_class WHERE oid = CAST(%s AS regclass)"
)
_ESTIMATED_ROWS = "SELECT reltuples FROM pg_class WHERE oid = CAST(%s AS regclass)"
_FEW_ROWS = 100
_BYTES_AT_ONCE = 1 << 20
_AS_TEXT = r"FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '', NULL '\N', USE_TMP_FILE false"
_ESCAPES = {"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
_READS_EXACTLY = {"array_nulls": "on", "xmloption": "content"}
"""The settings under which the text of `Driver.copy_out` gives the same values again."""
# About as many as PostgreSQL joins in one batch, with its default work_mem.
_ROWS_IN_ONE_HASH = 100_000


class PostgreSQLLoader(StagingLoader):
    streams = takes_copies = True
    record_ending = COPY_ENDING
    driver: PostgreSQLDriver

    def set_isolation(self) -> None:
        self.driver.raw.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")

    def keep_out_loads(self, table: TableName) -> None:
        self.driver.raw.execute(f"SELECT pg_advisory_xact_lock({lock_number(table)})")

    def keep_out_writers(self, table: TableName) -> None:
        self.driver.run(f"LOCK TABLE {self.driver.quoted(table)} IN EXCLUSIVE MODE")

    def advance_sequence(self, table: TableName, column: str) -> None:
        highest = f"SELECT max({self.driver.quoted(column)}) FROM {self.driver.quoted(table)}".replace("%", "%%")
        self.driver.raw.execute(
            f"SELECT setval(own, highest::bigint) FROM pg_get_serial_sequence(%s, %s) own, ({highest}) h(highest) "
            "WHERE CASE WHEN has_sequence_privilege(own, 'UPDATE') AND has_sequence_privilege(own, 'SELECT, USAGE') "
            "THEN highest > coalesce(pg_sequence_last_value(own), 0) END",
            [self.driver.quoted(table), column],
        )

    def insert(self, table: TableName, columns: Sequence[TableColumn], query: str) -> int:
        refuses_copy, has_children = self.driver.raw.execute(_HOW_TO_INSERT, [self.driver.quoted(table)]).fetchone()
        sent, stored = (self._insert_staged if refuses_copy else self._copy)(table, columns, query)
        self._note_passed_over(sent - stored, has_children=has_children)
        return sent

    def copy_from(
        self,
        source: Driver,
        query: str | Selection,
        table: TableName,
        columns: Sequence[TableColumn],
        source_errors: Callable[[], AbstractContextManager[None]] = nullcontext,
        record: Path | None = None,
    ) -> int | None:
        from psycopg import DataError, errors

        driver, sent = self.driver, 0
        if source is driver or (blocks := source.copy_out(query)) is None:
            return None
        refuses_copy, has_children = driver.raw.execute(_HOW_TO_INSERT, [driver.quoted(table)]).fetchone()
        if refuses_copy:
            return None

        def from_source() -> Generator[bytes]:
            with source_errors():
                yield from blocks

        statement = f"COPY {self.column_list(table, columns)} FROM STDIN (ENCODING 'UTF8')"
        is_sent = False
        try:
            with driver.set_locally(_READS_EXACTLY), driver.raw.transaction(), driver.raw.cursor() as cursor:
                with cursor.copy(statement) as copy, closing(_recorded(from_source(), record)) as sending:
                    for block in sending:
                        self._send(block, copy)
                        sent += block.count(b"\n")
                    is_sent = True  # the target tells of an error only at the end, so any other is the source's
                stored = cursor.rowcount
        except RowsInDoubt:
            return None
        except (DataError, errors.NotNullViolation):
            if is_sent:
                return None
            raise
        self._note_passed_over(sent - stored, has_children=has_children)
        return sent

    def _note_passed_over(self, count: int, *, has_children: bool) -> None:
        if not has_children:  # a parent's trigger stores rows in its children, where they are not counted
            self.passed_over += count

    def _insert_staged(self, table: TableName, columns: Sequence[TableColumn], query: str) -> tuple[int, int]:
        names = ", ".join(self.driver.quoted(column.name) for column in columns)
        with self.staged(f"SELECT {names} FROM {self.driver.quoted(table)}", columns, 0, query) as sent:
            return sent, self.driver.run(self.insert_statement(table, columns, f"TABLE {STAGE}")).rowcount

    def insert_statement(self, table: TableName, columns: Sequence[TableColumn], query: str) -> str:
        return super().insert_statement(table, columns, f"OVERRIDING SYSTEM VALUE {query}")  # as COPY does

    def record_rows(self, statement: str, record: Path) -> int:
        with closing(_recorded(self.driver.copy_out(statement), record)) as blocks:
            return sum(block.count(b"\n") for block in blocks)

    def analyze_stage(self, keys: Sequence[str]) -> None:
        if keys:
            self.driver.run(f"ANALYZE {STAGE} ({', '.join(map(self.driver.quoted, keys))})")

    def joining_stage(self, table: TableName, count: int) -> AbstractContextManager[None]:
        """A few rows for a table that is known to be large are best found by its index."""
        if count <= _FEW_ROWS:
            return nullcontext()
        (estimate,) = self.driver.raw.execute(_ESTIMATED_ROWS, [self.driver.quoted(table)]).fetchone()
        return self.driver.joining() if count > estimate else nullcontext()

    def _copy(self, table: TableName, columns: Sequence[TableColumn], query: str) -> tuple[int, int]:
        """COPY the rows, and give the numbers sent and stored.

        DuckDB writes them into a pipe while a thread passes them on, so no row goes through Python. They are in
        COPY's text format, which the server takes in a fifth less time than CSV.
        """
        raw, statement = self.driver.raw, f"COPY {self.column_list(table, columns)} FROM STDIN"
        described = execute(self.workspace, f"DESCRIBE {query}").fetchall()
        values = [
            _escaped(f"#{at}") if type == "VARCHAR" else f"#{at}" for at, (_, type, *_) in enumerate(described, 1)
        ]
        rows = f"SELECT {', '.join(values)} FROM ({query})"
        with raw.cursor() as cursor:
            with cursor.copy(statement) as copy, ThreadPoolExecutor(1, "copy") as thread:
                reading, writing = os.pipe()
                with suppress(AttributeError, OSError):  # only Linux has it
                    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _BYTES_AT_ONCE)
                passing = thread.submit(self._pass_on, reading, copy)
                try:
                    sent = int(execute(self.workspace, f"COPY ({rows}) TO '/dev/fd/{writing}' ({_AS_TEXT})").value())
                finally:
                    os.close(writing)
                    passing.result()
            return sent, cursor.rowcount

    def _pass_on(self, reading: int, copy: Any) -> None:
        with open(reading, "rb") as pipe:  # after a failure it is closed, which stops its writer
            while data := pipe.read(_BYTES_AT_ONCE // 8):
                self._send(data, copy)

    def _send(self, data: bytes, copy: Any) -> None:
        copy.write(data)
        flush(self.driver.raw.pgconn)  # or libpq would gather in memory all that a slower server has not taken

    def update(self, table: TableName, assignments: Sequence[str], same: str, count: int) -> int:
        if count < _ROWS_IN_ONE_HASH or not has_row_addresses(self.driver, table):
            return super().update(table, assignments, same, count)
        rows = f"{self.driver.quoted(table)} AS t"
        found = f"s.* FROM {rows} JOIN {STAGE} AS s ON {same}"
        return self._in_stored_order(f"UPDATE {rows} SET {', '.join(assignments)} FROM", found)

    def delete(self, table: TableName, is_staged: str, count: int) -> int:
        if count < _ROWS_IN_ONE_HASH or not has_row_addresses(self.driver, table):
            return super().delete(table, is_staged, count)
        rows = f"FROM {self.driver.quoted(table)} AS t"
        return self._in_stored_order(f"DELETE {rows} USING", f"true {rows} WHERE {is_staged}")

    def _in_stored_order(self, change: str, found: str) -> int:
        """Change the rows that a query finds, page after page.

        The server would join in as many batches as its work_mem calls for, and write most of the table's pages for
        each batch. That takes time by the square of the size.
        """
        run = self.driver.run
        run(f"CREATE TEMPORARY TABLE {_FOUND} AS SELECT t.tableoid AS part, t.ctid AS place, {found} ORDER BY 2")
        hashes = run("SHOW enable_hashjoin").scalar()
        run(f"ANALYZE {_FOUND} (part, place); SET LOCAL enable_hashjoin = off")
        count = run(f"{change} {_FOUND} AS s WHERE t.ctid = s.place AND t.tableoid = s.part").rowcount
        run(f"DROP TABLE {_FOUND}; SET LOCAL enable_hashjoin = {hashes}")
        return count


def _escaped(text: str) -> str:
    """SQL for text as COPY reads it. Asking first takes half the time."""
    escaped = text
    for sign, escape in _ESCAPES.items():
        escaped = f"replace({escaped}, {literal(sign)}, {literal(escape)})"
    has_sign = " OR ".join(f"contains({text}, {literal(sign)})" for sign in _ESCAPES)
    return f"CASE WHEN {has_sign} THEN {escaped} ELSE {text} END"


def _recorded(blocks: Generator[bytes], record: Path | None) -> Generator[bytes]:
    """The blocks, each of which is also written to the record."""
    with closing(blocks), open(record or os.devnull, "wb") as file:
        for block in blocks:
            file.write(block)
            yield block
