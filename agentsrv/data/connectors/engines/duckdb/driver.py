"""A connection to a DuckDB file. One process at a time can open that, so it is attached only while it is in use."""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import duckdb
import sqlalchemy
from sqlalchemy import URL

from agentsrv.data.connectors.engines.duckdb.dialect import SCHEME
from agentsrv.data.connectors.engines.duckdb.types import declared_type
from agentsrv.data.connectors.engines.generic.driver import AutocommitDriver, Committing, Driver, controls_transaction
from agentsrv.data.connectors.engines.generic.turns import open_lock
from agentsrv.data.connectors.engines.schema import ColumnType, TableName, has_zone
from agentsrv.data.connectors.engines.spool import Answer, batches_of
from agentsrv.data.core.duckdb_session import literal
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.core.zones import UTC, NamedZone, Zone
from agentsrv.project import live_databases
from agentsrv.project.folder import Project
from agentsrv.project.location_paths import refuse_remote
from agentsrv.project.testing.writes import check_write
from fexlang.errors import Code, FexError
from fexlang.sql_text import statements_in

_LOCK_SECONDS = 600
_OWN_CATALOGS = ("memory", "system", "temp", "main")
_users: dict[str, int] = {}
"""The thread that attached each file, by its path."""


class DuckDBDriver(AutocommitDriver):
    has_savepoints = False
    quote = '"'

    def __init__(self, url: URL, project: Project) -> None:
        super().__init__(url, project=project)
        self._project, self._path = project, str(url.database)
        stem = Path(self._path).name.lstrip(".").partition(".")[0]
        self.catalog = f"{stem}_db" if stem.lower() in _OWN_CATALOGS else stem
        """The file's name in SQL, as DuckDB's own shell would have it."""
        self._attached: ExitStack | None = None
        self._search_path = ""

    @classmethod
    def open(cls, url: URL, project: Project) -> Driver:
        if not url.database or url.database.startswith(":memory:") or url.host:
            raise ValueError("a DuckDB connection needs a file, as in duckdb:///data/sales.duckdb")
        if dict(url.query) not in ({}, {"read_only": "true"}, {"read_only": "false"}):
            raise ValueError("the only parameter of a DuckDB connection is read_only=true")
        refuse_remote(url.database, "a DuckDB file", project)
        if not url.database.startswith("/"):  # a test's connection may name any file in full
            check_write(url.database, project)
        return cls(url.set(drivername=SCHEME, database=os.path.realpath(project.absolute(url.database))), project)

    @classmethod
    def create_engine(cls, url: URL, **arguments: Any) -> sqlalchemy.Engine:
        return sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=arguments)

    def start_command(self) -> None:
        """Attach the file, once no other connection or program is using it."""
        if self._attached:
            return
        if _users.get(self._path) == threading.get_ident():
            advice = "use one connection for it, or COMMIT WORK first"
            raise FexError(Code.DATABASE_ERROR, f"{self._shown} is open under another connection of this run; {advice}")
        is_read_only = self.url.query.get("read_only") == "true"
        attach = f"ATTACH {literal(self._path)} AS {self.quoted(self.catalog)} (TYPE DUCKDB, READ_ONLY {is_read_only})"
        with ExitStack() as held:
            # DuckDB's own lock comes too late for two processes that create the file, and does not part threads.
            lock = open_lock(hashlib.sha256(os.fsencode(self._path)).hexdigest()[:16], self._project)
            held.callback(os.close, lock)
            self._when_free(
                lambda: fcntl.flock(lock, fcntl.LOCK_NB | (fcntl.LOCK_SH if is_read_only else fcntl.LOCK_EX))
            )
            self._when_free(lambda: self.raw.duckdb.execute(attach))
            _users[self._path] = threading.get_ident()
            held.callback(_users.pop, self._path, None)
            live_databases.opened(self, self._path)
            held.callback(live_databases.closed, self)
            self._attached = held.pop_all()
        self.run(f"USE {self.quoted(self.catalog)}.main")
        if self._search_path:
            with suppress(*self.errors):  # its schema may have been dropped
                self.run(f"SET search_path = {literal(self._search_path)}")

    def _when_free(self, lock: Callable[[], object]) -> None:
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                lock()
                return
            except (BlockingIOError, duckdb.Error) as error:
                is_busy = isinstance(error, BlockingIOError | duckdb.ResourceInUseException)
                if not is_busy and "Conflicting lock" not in str(error):
                    raise
            if self.interrupted or time.monotonic() > deadline:
                cause = "another run or program has it open, or has an open transaction on it"
                raise FexError(Code.DATABASE_ERROR, f"{self._shown} has stayed locked: {cause}")
            time.sleep(0.01)

    @property
    def _shown(self) -> str:
        return self._project.relative(self._path)

    def settle(self) -> None:
        """Detach the file. Temporary tables and settings stay."""
        if self._attached:
            with self.broken_on_failure():
                self._search_path = self.run("SELECT current_setting('search_path')").scalar_one()
                self.run(f"USE memory; DETACH {self.quoted(self.catalog)}")
            self._attached.close()
            self._attached = None

    def after_failure(self) -> None:
        self.broken |= self.in_transaction  # any failure undoes the whole of it
        if not self.broken:
            with suppress(Exception):
                self.settle()

    @property
    def in_transaction(self) -> bool:
        return bool(self.raw.in_transaction)

    def controls_transaction(self, statement: str, backend: str) -> bool:
        return controls_transaction(statement, backend)

    def zone_for(self, type: ColumnType) -> Zone:
        name = self.run("SELECT current_setting('TimeZone')").scalar_one()
        return UTC if name in ("UTC", "Etc/UTC") else NamedZone(name)

    def quoted(self, name: str | TableName) -> str:
        # DuckDB could not tell a schema from the file of the same name.
        is_ambiguous = isinstance(name, TableName) and (name.schema or "").lower() == self.catalog.lower()
        return f"{super().quoted(self.catalog)}.{super().quoted(name)}" if is_ambiguous else super().quoted(name)

    def fetch(self, statement: str, workspace: Workspace, *, typed: bool = True) -> Answer:
        """Fetch each value as DuckDB's own text of it."""
        cursor = self.raw.cursor()
        cursor.execute(statement)
        if cursor.rows is None:
            return Answer(changed=max(cursor.rowcount, 0))
        names, declared = cursor.rows.columns, list(map(str, cursor.rows.types))
        forms = {"BLOB": "to_base64(#{})", "BOOLEAN": "CAST(#{} AS INTEGER)"}
        texts = ", ".join(forms.get(type, "CAST(#{} AS VARCHAR)").format(at) for at, type in enumerate(declared, 1))
        spool = self.spool(len(names), batches_of(cursor.projected(texts)), workspace)
        kinds = list(map(declared_type, declared))
        zone = next((self.zone_for(each).spelling for each in kinds if has_zone(each)), "")
        return Answer(spool, names, kinds, zone=zone)

    def fetch_and_commit(self, statement: str, workspace: Workspace, committing: Committing) -> Answer:
        parts = statements_in(statement, "duckdb")
        if len(parts) == 1 or any(controls_transaction(part, "duckdb") for part in parts):
            return self.fetch(statement, workspace)
        with committing():
            self.begin()
            return self.fetch(statement, workspace)

    def cancel(self) -> None:
        self.raw.duckdb.interrupt()

    def is_reusable(self) -> bool:
        return self._path == os.path.realpath(self._path)

    def close(self) -> None:
        super().close()
        if self._attached:
            self._attached.close()
