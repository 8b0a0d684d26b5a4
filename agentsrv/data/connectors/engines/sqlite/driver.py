"""An open SQLite file."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlalchemy
from sqlalchemy import URL, exc

from agentsrv.data.connectors.engines.generic.driver import AutocommitDriver, Driver, json_lines
from agentsrv.data.connectors.engines.schema import ColumnType
from agentsrv.data.connectors.engines.spool import Answer
from agentsrv.data.connectors.engines.sqlite.types import answer_type, declared_type
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.core.zones import UTC, Zone
from agentsrv.project import live_databases
from agentsrv.project.folder import Project
from agentsrv.project.location_paths import refuse_remote
from agentsrv.project.testing.writes import OutsideCopy, check_write
from fexlang.sql import first_word

_LOCK_SLICE_SECONDS = 0.1
_LOCK_SECONDS = 600


class SQLiteDriver(AutocommitDriver):
    begin_locks_database = True
    quote = "`"  # an unknown name in double quotes would be taken for a literal

    def __init__(self, url: URL) -> None:
        super().__init__(url.difference_update_query(["timeout", "check_same_thread"]))
        live_databases.opened(self, url.database or "")
        self.run("PRAGMA foreign_keys = ON")

    @classmethod
    def open(cls, url: URL, project: Project) -> Driver:
        if not url.database or url.database == ":memory:":
            raise ValueError("a SQLite connection needs a file, as in sqlite:///data/sales.db")
        if not url.database.startswith("file:"):
            refuse_remote(url.database, "a SQLite file", project)
        path = url.database if url.database.startswith("file:") else project.absolute(url.database)
        if not _file_of(url.database).startswith("/"):  # a test's connection may name any file in full
            check_write(os.path.join(project.root, _file_of(url.database)), project)
        is_own = os.path.dirname(path) == str(project.state_folder)
        # A write-ahead log is indexed in shared memory, so two hosts would overwrite each other's commits.
        is_shared = bool(project.config.cluster.broker) and not project.relative(path).startswith("/")
        if is_own and is_shared:
            advice = "under [connections], give its name to another database"
            raise ValueError(f"a cluster's hosts cannot share it; {advice}")
        driver = cls(url.set(drivername="sqlite", database=path))
        if project.is_test:
            driver.raw.set_authorizer(partial(_authorized_in_test, project))
        if is_shared and driver.run("PRAGMA journal_mode").scalar() == "wal":
            driver.close()
            raise ValueError("a cluster's hosts cannot share a SQLite file in WAL mode; set its journal_mode to DELETE")
        if is_own:  # readers then wait for nobody; a user's file keeps its mode
            driver.run("PRAGMA journal_mode = WAL").close()
        return driver

    @classmethod
    def create_engine(cls, url: URL, **defaults: Any) -> sqlalchemy.Engine:
        return super().create_engine(url, timeout=_LOCK_SLICE_SECONDS, check_same_thread=False)

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    def zone_for(self, type: ColumnType) -> Zone:
        return UTC  # as its own functions take such a time

    def run(self, statement: str) -> sqlalchemy.CursorResult[Any]:
        """Run a statement, and repeat it while the file is locked. SQLite's own wait cannot be interrupted."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return super().run(statement)
            except exc.OperationalError as error:
                busy = getattr(error.orig, "sqlite_errorcode", 0) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)
                if not busy or self.interrupted or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def fetch(self, statement: str, workspace: Workspace, *, typed: bool = True) -> Answer:
        before = self.raw.total_changes
        answer = super().fetch(statement, workspace, typed=typed)
        if answer.spool is None and first_word(statement, "sqlite") == "WITH":  # for which Python counts nothing
            answer.changed = self.raw.total_changes - before
        return answer

    def answer_types(self, query: str, classes: list[set[type]]) -> list[ColumnType]:
        """The answer's types. A view of the query knows those of the columns that come straight from a table."""
        with suppress(exc.DBAPIError):
            self.run(f"CREATE TEMP VIEW agentsrv_answer AS {query}")
            try:
                columns = self.run("PRAGMA table_info(agentsrv_answer)").all()
                return list(map(answer_type, classes, (declared_type(column.type) for column in columns)))
            finally:
                self.run("DROP VIEW agentsrv_answer")
        return super().answer_types(query, classes)

    def encoded(self, rows: Sequence[Any]) -> bytes:
        """Of SQLite's values only an infinity needs another spelling, and looking for one is much quicker."""
        lines = json_lines(rows)
        has_infinity = b"null" in lines and any(inf in row or -inf in row for row in rows)
        return super().encoded(rows) if has_infinity else lines

    def begin(self) -> None:
        self.run("BEGIN IMMEDIATE")  # a deferred one fails at once if another writer comes between

    def cancel(self) -> None:
        self.raw.interrupt()

    def is_reusable(self) -> bool:
        return False  # opening is quick, and its file may have been replaced

    def close(self) -> None:
        super().close()
        live_databases.closed(self)


def _file_of(name: str) -> str:
    """The path in a database's name, which may be a URI."""
    return unquote(urlsplit(name).path) if name.startswith("file:") else name


def _authorized_in_test(project: Project, action: int, name: str | None, *_: object) -> int:
    """Deny ATTACH and VACUUM INTO a file outside a test's copy. The name is None if an expression gives it."""
    if action != sqlite3.SQLITE_ATTACH:
        return sqlite3.SQLITE_OK
    try:
        check_write(os.path.abspath(_file_of("/" if name is None else name)), project)
    except OutsideCopy:
        return sqlite3.SQLITE_DENY
    return sqlite3.SQLITE_OK
