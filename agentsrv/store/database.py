"""Opening the store, bringing it up to date, and transactions on it."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from sqlalchemy import URL, Column, Connection, MetaData, String, Table, create_engine, inspect, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.dml import UpdateBase

from agentsrv.project.folder import Project
from agentsrv.store import presence, schema
from fexlang.errors import Code, FexError

T = TypeVar("T")

BUSY_SECONDS = 30.0
_CHECKPOINT_PAGES = 1000
STORE_FAULTS = (SQLAlchemyError, sqlite3.Error)
MIGRATIONS = Path(__file__).with_name("migrations")

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class Prepared:
    """A statement of the per-row path, compiled once and run on the driver's cursor. It may hold no constants."""

    def __init__(self, statement: UpdateBase, *columns: str) -> None:
        self.statement = statement
        self.columns = list(columns)


class Transaction:
    """The writing connection. SQLAlchemy's own transactions are off, because they cannot BEGIN IMMEDIATE cheaply."""

    def __init__(self, project: Project, connection: Connection) -> None:
        self.project = project
        self.connection = connection
        self.execute = connection.execute
        self._cursor = connection.connection.cursor()
        self._mode: tuple[bool, bool] | None = None
        self._compiled: dict[Prepared, str] = {}

    def begin(self, *, sync: bool = True, patient: bool = True) -> None:
        """Unless `patient`, the transaction waits for nothing: neither another process's lock nor a checkpoint."""
        if (sync, patient) != self._mode:
            self._cursor.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._cursor.execute(f"PRAGMA busy_timeout = {int(BUSY_SECONDS * 1000) if patient else 0}")
            self._cursor.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES if patient else 0}")
            self._mode = sync, patient
        self._cursor.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self._cursor.execute("COMMIT")

    def sync(self) -> None:
        """Put earlier commits on the disk."""
        self._cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._cursor.fetchall()

    def rollback(self) -> None:
        self.connection.connection.rollback()

    def run(self, prepared: Prepared, values: Mapping[str, Any]) -> None:
        self._cursor.execute(self._sql(prepared), values)

    def run_many(self, prepared: Prepared, rows: Iterable[Mapping[str, Any]]) -> None:
        self._cursor.executemany(self._sql(prepared), list(rows))

    def insert(self, prepared: Prepared, values: Mapping[str, Any]) -> int:
        """Add a row and return its id. Where the driver has no `lastrowid`, SQLAlchemy has added a RETURNING."""
        cursor: Any = self._cursor
        cursor.execute(self._sql(prepared), values)
        return int(cursor.fetchone()[0] if cursor.description else cursor.lastrowid)

    def _sql(self, prepared: Prepared) -> str:
        sql = self._compiled.get(prepared)
        if sql is None:
            compiled = prepared.statement.compile(dialect=self.connection.dialect, column_keys=prepared.columns)
            sql = self._compiled[prepared] = str(compiled)
        return sql


class Database:
    def __init__(self, project: Project) -> None:
        presence.make_state_folder(project)
        presence.sweep(project)
        self.project = project
        self.engine = create_engine(
            URL.create("sqlite", database=str(store_path(project))),
            isolation_level="AUTOCOMMIT",
            paramstyle="named",
            connect_args={"timeout": BUSY_SECONDS},
            max_overflow=-1,
        )
        try:
            self.read(self._bring_up_to_date)
        except FexError:
            self.close()
            raise

    def read(self, query: Callable[[Connection], T]) -> T:
        try:
            with self.engine.connect() as connection:
                return query(connection)
        except STORE_FAULTS as error:
            raise store_error(self.project, error) from None

    def close(self) -> None:
        self.engine.dispose()

    def _bring_up_to_date(self, connection: Connection) -> None:
        found = _revision(connection)
        if found is not None and found != schema.REVISION and not list(MIGRATIONS.glob(f"versions/{found}_*.py")):
            message = (
                f"the store {self.project.relative(store_path(self.project))} was written by a newer agentsrv "
                f"(its revision is {found}, and this version knows {schema.REVISION}); upgrade agentsrv"
            )
            raise FexError(Code.STORE_ERROR, message)
        _use_write_ahead_log(connection)
        if found == schema.REVISION:
            return
        transaction = Transaction(self.project, connection)
        transaction.begin()
        try:
            if _revision(connection) is None:
                # The migrations give the same tables, as a test checks, but Alembic is slow to import.
                schema.metadata.create_all(connection, checkfirst=False)
                _version.create(connection)
                connection.execute(_version.insert().values(version_num=schema.REVISION))
            else:
                migrate(connection)
            transaction.commit()
        except BaseException:
            transaction.rollback()
            raise


def migrate(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")


def store_path(project: Project) -> Path:
    return project.state_folder / "store.db"


def store_error(project: Project, error: Exception) -> FexError:
    cause = getattr(error, "orig", None) or error
    return FexError(Code.STORE_ERROR, f"the store {project.relative(store_path(project))} cannot be used: {cause}")


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _revision(connection: Connection) -> str | None:
    return connection.scalar(select(_version)) if inspect(connection).has_table(_version.name) else None


def _use_write_ahead_log(connection: Connection) -> None:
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
