"""An open connection to a database, with what differs between engines: transactions, cancelling and resetting."""

import copy
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import URL, Engine, NullPool, event, exc

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.project import live_databases
from agentsrv.project.folder import Project
from agentsrv.tls.client import handshake_failure
from agentsrv.tls.database_urls import parse_url
from fexlang.errors import Code, FexError

T = TypeVar("T")

_CONNECT_SECONDS = 15
_LOCK_SLICE_SECONDS = 0.1
_LOCK_SECONDS = 600

POSTGRESQL_SETTINGS = {"DateStyle": "ISO", "client_connection_check_interval": "1000"}
"""What every session starts with."""


class Driver:
    """Any database that SQLAlchemy has a dialect for. Its driver begins each transaction by itself."""

    extra = ""
    """The package's extra that installs the driver."""
    has_savepoints = False

    def __init__(self, url: URL, **arguments: Any) -> None:
        """The `arguments` are for the driver, beside those of the URL."""
        self.engine = _engine(self.create_engine, url, **arguments)
        self.sqlalchemy = self.engine.connect().execution_options(no_parameters=True)
        self.raw: Any = self.sqlalchemy.connection.driver_connection
        """The driver's own connection, for its bulk path."""
        self.interrupted = False
        self._interrupting = threading.Lock()
        self._begun = False

    @classmethod
    def open(cls, url: URL, root: Path) -> "Driver":
        """Connect. Files that the URL names for TLS are found from `root`."""
        return cls(url)

    @classmethod
    def create_engine(cls, url: URL) -> Engine:
        return sqlalchemy.create_engine(url, poolclass=NullPool)

    @property
    def in_transaction(self) -> bool:
        return self._begun

    @property
    def is_lost(self) -> bool:
        """Whether the connection has been seen to fail."""
        return self.sqlalchemy.invalidated

    @property
    def backslashes_escape(self) -> bool:
        """Whether they do so in any literal, as the session is set now."""
        return False

    def run(self, statement: str) -> sqlalchemy.CursorResult[Any]:
        """The text goes to the database as it is."""
        return self.sqlalchemy.exec_driver_sql(statement)

    def begin(self) -> None:
        self._begun = True

    def end(self, *, commit: bool) -> None:
        self._begun = False
        (self.raw.commit if commit else self.raw.rollback)()

    def settle(self) -> None:
        """After a command that has left no transaction of ours open."""
        self.end(commit=True)

    def interrupt(self) -> None:
        """From another thread."""
        with self._interrupting:
            self.interrupted = True
            self._cancel()

    def forget_interrupt(self) -> None:
        """Wait for an interrupt that is under way, so that it cannot stop the next statement."""
        with self._interrupting:
            self.interrupted = False

    def _cancel(self) -> None:
        self.raw.cancel()

    def reset(self) -> bool:
        """Forget what users' SQL has set up. False if only closing does that."""
        return False

    def alive(self) -> bool:
        try:
            return self.engine.dialect.do_ping(self.raw)
        except Exception:
            return False

    def close(self) -> None:
        """Whatever is not committed is lost."""
        with suppress(Exception):
            self.sqlalchemy.invalidate()
            self.sqlalchemy.close()


class _ByStatements(Driver):
    """The driver commits each statement, and we say BEGIN. So VACUUM and the like can run, outside any transaction."""

    has_savepoints = True

    def begin(self) -> None:
        self.run("BEGIN")

    def end(self, *, commit: bool) -> None:
        if self.in_transaction:
            self.run("COMMIT" if commit else "ROLLBACK")

    def settle(self) -> None:
        pass


class SQLite(_ByStatements):
    def __init__(self, url: URL) -> None:
        super().__init__(url)
        live_databases.opened(self, url.database or "")
        self.run("PRAGMA foreign_keys = ON")

    def close(self) -> None:
        super().close()
        live_databases.closed(self)

    @classmethod
    def create_engine(cls, url: URL) -> Engine:
        options = {"timeout": _LOCK_SLICE_SECONDS, "check_same_thread": False}
        return sqlalchemy.create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args=options)

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    def run(self, statement: str) -> sqlalchemy.CursorResult[Any]:
        return self.patiently(lambda: self.sqlalchemy.exec_driver_sql(statement))

    def patiently(self, work: Callable[[], T]) -> T:
        """SQLite's own wait for a lock cannot be interrupted, so it is kept short and repeated."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                return work()
            except exc.OperationalError as error:
                busy = getattr(error.orig, "sqlite_errorcode", 0) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)
                if not busy or self.interrupted or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def begin(self) -> None:
        self.run("BEGIN IMMEDIATE")  # a deferred one fails at once if another writer comes between

    def _cancel(self) -> None:
        self.raw.interrupt()

    def alive(self) -> bool:
        """It is never kept: opening is quick, and its file may have been replaced."""
        return False


class PostgreSQL(_ByStatements):
    extra = "postgresql"

    def __init__(self, url: URL) -> None:
        super().__init__(url)
        self.raw.prepare_threshold = None
        self._set_up()

    @classmethod
    def open(cls, url: URL, root: Path) -> Driver:
        from agentsrv.tls.postgresql import refused_certificate, verifying

        parameters = verifying(url.query, root)
        try:
            return cls(url.set(query=parameters))
        except exc.OperationalError as error:
            if refusal := refused_certificate(error.orig or error, parameters):
                raise ConnectionError(refusal) from None
            raise

    @classmethod
    def create_engine(cls, url: URL) -> Engine:
        defaults = {"connect_timeout": _CONNECT_SECONDS, "application_name": "agentsrv", "client_encoding": "utf8"}
        return _server_engine(url.set(drivername="postgresql+psycopg"), defaults)

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.info.transaction_status.name in ("INTRANS", "INERROR"))

    @property
    def is_lost(self) -> bool:
        return super().is_lost or bool(self.raw.broken)

    @property
    def backslashes_escape(self) -> bool:
        return bool(self.raw.info.parameter_status("standard_conforming_strings") == "off")

    def _set_up(self) -> None:
        for name, value in POSTGRESQL_SETTINGS.items():
            with suppress(exc.DBAPIError):  # the check needs PostgreSQL 14, and is not there on Windows
                self.run(f"SET {name} = '{value}'")

    def _cancel(self) -> None:
        self.raw.cancel_safe(timeout=2)

    def reset(self) -> bool:
        self.run("DISCARD ALL")
        self._set_up()
        return True


class MariaDB(_ByStatements):
    extra = "mariadb"

    @classmethod
    def open(cls, url: URL, root: Path) -> Driver:
        from agentsrv.tls.mariadb import connect_arguments, is_tls_parameter

        tls = connect_arguments(url.query, root)
        try:
            return cls(url.difference_update_query(filter(is_tls_parameter, url.query)), **tls)
        except exc.OperationalError as error:
            if failure := handshake_failure(error, "ssl_ca"):
                raise ConnectionError(failure) from None
            raise

    @classmethod
    def create_engine(cls, url: URL, **tls: Any) -> Engine:
        defaults = {"connect_timeout": _CONNECT_SECONDS, "charset": "utf8mb4", **tls}
        engine = _server_engine(url.set(drivername="mysql+pymysql"), defaults)
        unopened: list[Any] = []

        @event.listens_for(engine, "do_connect")
        def open_a_copy(dialect: Any, _: object, arguments: Any, options: Any) -> Any:
            # Making a connection object loads the system's certificates, which takes far longer than connecting.
            unopened[:] = unopened or [dialect.loaded_dbapi.connect(*arguments, **options, defer_connect=True)]
            connection = copy.copy(unopened[0])
            connection.connect()
            return connection

        return engine

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.server_status & 1)

    @property
    def is_lost(self) -> bool:
        return super().is_lost or not self.raw.open

    @property
    def backslashes_escape(self) -> bool:
        return not self.raw.server_status & 512

    def _cancel(self) -> None:
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {self.raw.thread_id()}")


_DRIVERS = {"sqlite": SQLite, "postgresql": PostgreSQL, "mysql": MariaDB}


def connect(connection: Connection, project: Project) -> Driver:
    kind, failed = _DRIVERS.get(connection.backend, Driver), f"cannot connect to {connection.name}"
    try:
        url = parse_url(connection.url)
    except (exc.ArgumentError, ValueError):
        raise FexError(Code.CONNECTION_ERROR, f"{failed}: its URL is not like engine://user:password@host/db") from None
    try:
        return _sqlite(url, project) if kind is SQLite else kind.open(url, project.root)
    except (ImportError, exc.NoSuchModuleError) as error:
        wanted = f"the extra: pip install 'agentsrv[{kind.extra}]'" if kind.extra else f"its driver ({error})"
        raise FexError(Code.CONNECTION_ERROR, f"{failed}: install {wanted}") from None
    except (exc.SQLAlchemyError, TypeError, ValueError, OSError) as error:
        raise FexError(Code.CONNECTION_ERROR, f"{failed}: {cause_of(error)}") from None


def cause_of(error: BaseException) -> str:
    """The database's own words, without the statement and its values."""
    error = getattr(error, "orig", None) or error
    if len(error.args) == 2 and isinstance(error.args[0], int):
        return f"{error.args[1]} (error {error.args[0]})"
    if (diagnosis := getattr(error, "diag", None)) and diagnosis.message_primary:
        words = (diagnosis.message_primary, diagnosis.message_detail, diagnosis.message_hint)
        return f"{'; '.join(filter(None, words))} (SQLSTATE {diagnosis.sqlstate})"
    return " ".join(str(error.args[0] if error.args else repr(error)).split())


def _sqlite(url: URL, project: Project) -> Driver:
    if not url.database or url.database == ":memory:":
        raise ValueError("a SQLite connection needs a file, as in sqlite:///data/sales.db")
    path = url.database if url.database.startswith("file:") else project.absolute(url.database)
    is_own = os.path.dirname(path) == str(project.state_folder)
    # A write-ahead log is indexed in shared memory, so two hosts would overwrite each other's commits.
    is_shared = bool(project.config.cluster.broker) and not project.relative(path).startswith("/")
    if is_own and is_shared:
        raise ValueError("a cluster's hosts cannot share it; under [connections], give its name to another database")
    driver = SQLite(url.set(drivername="sqlite", database=path))
    if is_shared and driver.run("PRAGMA journal_mode").scalar() == "wal":
        driver.close()
        raise ValueError("a cluster's hosts cannot share a SQLite file in WAL mode; set its journal_mode to DELETE")
    if is_own:
        driver.run("PRAGMA journal_mode = WAL").close()  # readers then wait for nobody; a user's file keeps its mode
    return driver


def _server_engine(url: URL, defaults: dict[str, Any]) -> Engine:
    options = {name: value for name, value in defaults.items() if name not in url.query}
    return sqlalchemy.create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args=options)


@lru_cache(maxsize=32)
def _engine(create: Callable[..., Engine], url: URL, **arguments: Any) -> Engine:
    return create(url, **arguments)
