"""The store in a SQLite file, in WAL mode."""

import sqlite3
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine
from sqlalchemy.exc import SQLAlchemyError

from agentsrv.project.files import put_on_disk
from agentsrv.project.folder import Project
from agentsrv.store import liveness
from agentsrv.store.database import BUSY_SECONDS, Database, Prepared, Transaction

_PAGE_BYTES = 2048
"""Half the usual size. Each row of a fan-out changes a few bytes in a dozen pages, and each of them is logged whole."""
_CHECKPOINT_PAGES = 2000
_READER_MILLISECONDS = 50
"""How long the emptying of the log waits for those who read it."""


class SQLite(Database):
    faults = (*Database.faults, sqlite3.Error)

    def __init__(self, project: Project, path: Path | None = None) -> None:
        self._path = path = path or store_path(project)
        engine = create_engine(
            URL.create("sqlite", database=str(path)),
            isolation_level="AUTOCOMMIT",
            paramstyle="named",
            connect_args={"timeout": BUSY_SECONDS},
            max_overflow=-1,
        )
        super().__init__(project, project.relative(path), engine)

    def transaction(self, *, leased: bool = False) -> Transaction:
        return _Transaction(self, f"{self._path.resolve()}-wal")

    def dead(self, connection: Connection, owners: set[str]) -> set[str]:
        return {owner for owner in owners if not liveness.is_locked(self.project, owner)}

    def prepare(self, revision: str | None) -> None:
        self.read(_use_write_ahead_log)
        super().prepare(revision)

    def close_untouched(self) -> None:
        """Close without folding the log into the file, by having a read-only connection be the last to close."""
        with ExitStack() as last, suppress(OSError, sqlite3.Error):
            last.callback(self.close)
            if Path(f"{self._path}-wal").stat().st_size:
                reader = last.enter_context(closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)))
                reader.execute("PRAGMA schema_version").fetchall()
                self.close()


class _Transaction(Transaction):
    def __init__(self, database: Database, log_path: str) -> None:
        super().__init__(database)
        self._log_path = log_path
        self._cursor: Any = self.connection.connection.cursor()
        self._syncs: bool | None = None
        self._is_patient: bool | None = None
        self._compiled: dict[Prepared, str] = {}
        self._log_has_secrets = False
        # A value that is stored in clear may later turn out to be a secret.
        self._cursor.execute("PRAGMA secure_delete = ON")

    def run(self, prepared: Prepared, values: Mapping[str, Any]) -> None:
        self._cursor.execute(self._sql(prepared), values)

    def run_many(self, prepared: Prepared, rows: Iterable[Mapping[str, Any]]) -> None:
        self._cursor.executemany(self._sql(prepared), list(rows))

    def insert(self, prepared: Prepared, values: Mapping[str, Any]) -> int:
        return int(self._cursor.execute(self._sql(prepared), values).lastrowid)

    def erase_replaced_rows(self) -> None:
        self._log_has_secrets = True

    def sync(self) -> None:
        [(is_busy, logged, folded_in)] = self._cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        if is_busy or folded_in < logged:
            # A checkpoint that a reader holds back may sync nothing. SQLite keeps no lock on the log itself, so
            # opening and closing that as a plain file drops none.
            put_on_disk(self._log_path)

    def _begin(self, sync: bool, patient: bool) -> None:
        if sync != self._syncs:
            self._cursor.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync
        if patient != self._is_patient:
            self._cursor.execute(f"PRAGMA busy_timeout = {int(BUSY_SECONDS * 1000) if patient else 0}")
            self._cursor.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES if patient else 0}")
            self._is_patient = patient
        self._cursor.execute("BEGIN IMMEDIATE")

    def _commit(self) -> None:
        self._cursor.execute("COMMIT")
        if self._log_has_secrets:
            with suppress(sqlite3.Error):  # the commit stands, and the next one tries again
                self._empty_log()

    def _empty_log(self) -> None:
        self._is_patient = None
        self._cursor.execute(f"PRAGMA busy_timeout = {_READER_MILLISECONDS}")
        [(self._log_has_secrets, _, _)] = self._cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def _roll_back(self) -> None:
        self.connection.connection.rollback()

    def _sql(self, prepared: Prepared) -> str:
        sql = self._compiled.get(prepared)
        if sql is None:
            sql = self._compiled[prepared] = str(prepared.compile(self.connection.dialect))
        return sql


def store_path(project: Project) -> Path:
    return project.state_folder / "store.db"


def _use_write_ahead_log(connection: Connection) -> None:
    connection.exec_driver_sql(f"PRAGMA page_size = {_PAGE_BYTES}")  # a file that exists keeps its own
    # The first switch does not wait for other connections, whatever the busy time-out.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            return
        except SQLAlchemyError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
