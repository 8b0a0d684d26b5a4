"""What keeps a load whole in each engine: locks, sequences, and tables that can roll back."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy

from agentsrv.data.connectors.databases.catalog import TableName, quoted
from agentsrv.data.connectors.databases.mariadb_keys import tables_under
from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.core.waiting import take_turn
from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError

_A_YEAR = 365 * 24 * 3600
_IN_MARIADB = "coalesce(:schema, database())"
_STORAGE = (
    "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine) "
    "WHERE table_schema = :schema AND table_name = :name AND transactions <> 'YES'"
)


def turn(session: Session, name: TableName) -> AbstractContextManager[None]:
    """Round a load's transactions. PostgreSQL and SQLite take their turn inside each."""
    if session.backend in ("postgresql", "sqlite"):
        return nullcontext()
    return _mariadb_turn(session, name) if session.backend == "mysql" else _project_turn(session, name)


@contextmanager
def _mariadb_turn(session: Session, name: TableName) -> Iterator[None]:
    """Its named locks belong to the connection, and so outlast the commit that CREATE TABLE brings."""
    lock = f"concat('agentsrv ', md5(lower(concat({_IN_MARIADB}, '.', :name))))"
    granted, mode = _ask(session, f"SELECT get_lock({lock}, {_A_YEAR}), @@sql_mode", name)[0]
    if not granted:
        raise FexError(Code.CANCELLED, "the request was interrupted")
    try:
        # Otherwise it may cut and round what does not fit, and put a number of its own for 0, or NULL for ''.
        exact = {*mode.split(","), "STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO"} - {"", "EMPTY_STRING_IS_NULL"}
        session.driver.run(f"SET sql_mode = '{','.join(exact)}'")
        yield
    finally:
        was_broken, session.broken = session.broken, True
        with suppress(Exception):
            session.driver.run(f"SET sql_mode = '{mode}'")
            _ask(session, f"SELECT release_lock({lock})", name)
            session.broken = was_broken


@contextmanager
def _project_turn(session: Session, name: TableName) -> Iterator[None]:
    """Other engines have no lock in common, so a file's lock stands in. Two connections may reach one table."""
    project = session.workspace.project
    path = project.state_folder / "turns" / f"{_number_of(name):x}"
    try:
        path.parent.mkdir(exist_ok=True)
        lock = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise file_error("write", project.relative(path), error) from None
    try:
        take_turn(session.workspace, lock)
        yield
    finally:
        os.close(lock)


def read_committed(session: Session) -> None:
    """As a transaction's first step. Under a stricter default, a load would not see the work that it waited for."""
    if session.backend == "postgresql":
        session.driver.raw.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")


def await_other_loads(session: Session, name: TableName) -> None:
    """In a transaction. The table need not exist. SQLite's transaction has locked the whole database."""
    if session.backend == "postgresql":
        session.driver.raw.execute(f"SELECT pg_advisory_xact_lock({_number_of(name)})")


def _number_of(name: TableName) -> int:
    return int.from_bytes(hashlib.sha256(name.name.lower().encode()).digest()[:7])


def keep_out_writers(session: Session, name: TableName) -> None:
    """Readers go on, and see the old rows until the commit."""
    if session.backend == "postgresql":
        session.driver.run(f"LOCK TABLE {quoted(session, name)} IN EXCLUSIVE MODE")


def advance_sequence(session: Session, name: TableName, column: str) -> None:
    """PostgreSQL, unlike the others, would go on to give out the numbers that a load has used."""
    if session.backend == "postgresql":
        highest = f"SELECT max({quoted(session, column)}) FROM {quoted(session, name)}".replace("%", "%%")
        session.driver.raw.execute(
            f"SELECT setval(own, highest::bigint) FROM pg_get_serial_sequence(%s, %s) own, ({highest}) h(highest) "
            "WHERE CASE WHEN has_sequence_privilege(own, 'UPDATE') AND has_sequence_privilege(own, 'SELECT, USAGE') "
            "THEN highest > coalesce(pg_sequence_last_value(own), 0) END",
            [quoted(session, name), column],
        )


def require_rollback(session: Session, name: TableName) -> None:
    """Of a view, every table that it names must be able to."""
    if session.backend != "mysql":
        return
    for depth, table in enumerate(tables_under(session, name)):
        for (engine,) in _ask(session, _STORAGE, table):
            which = f"{name} is a view of {table.name}, which is" if depth else f"{name} is"
            message = f"{which} stored by {engine} and cannot undo a failed load; ALTER TABLE it to ENGINE=InnoDB"
            raise FexError(Code.LOAD_REFUSED, message)


def _ask(session: Session, query: str, name: TableName) -> list[Any]:
    values = {"name": name.name, "schema": name.schema}
    return list(session.driver.sqlalchemy.execute(sqlalchemy.text(query), values).all())
