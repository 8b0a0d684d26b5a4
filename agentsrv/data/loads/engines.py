"""What keeps a load whole in each engine: locks, tables that can roll back, and deletes that stay in their table."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import sqlalchemy

from agentsrv.data.databases.catalog import TableName, quoted
from agentsrv.data.databases.sessions import Session
from agentsrv.data.sources.waiting import take_turn
from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError

_A_YEAR = 365 * 24 * 3600
_IN_MARIADB = "coalesce(:schema, database())"
_NAMED = f"WHERE table_schema = {_IN_MARIADB} AND table_name = :name"
_STORAGE = (
    "SELECT engine, transactions FROM information_schema.tables "
    f"LEFT JOIN information_schema.engines USING (engine) {_NAMED}"
)
_VIEW = f"SELECT view_definition FROM information_schema.views {_NAMED}"
# MariaDB keeps a view's query in a spelling of its own, in which each table has its schema.
_TABLE_IN_A_VIEW = re.compile(r"(?:from|join) \(*`((?:[^`]|``)+)`\.`((?:[^`]|``)+)`")
_CASCADES = {
    "postgresql": "SELECT conrelid::regclass::text FROM pg_constraint WHERE confrelid = to_regclass(:quoted) "
    "AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')",
    "mysql": "SELECT table_name FROM information_schema.referential_constraints WHERE referenced_table_name = :name "
    f"AND unique_constraint_schema = {_IN_MARIADB} AND table_name <> :name "
    "AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')",
    "sqlite": "SELECT t.name FROM sqlite_master t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table' AND "
    "lower(k.`table`) = lower(:name) AND lower(t.name) <> lower(:name) "
    "AND k.on_delete NOT IN ('RESTRICT', 'NO ACTION')",
}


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


def await_other_loads(session: Session, name: TableName, *, first: bool) -> None:
    """In a transaction, perhaps as its `first` step. The table need not exist. SQLite's has locked the database."""
    if session.backend == "postgresql":
        # Where the server's default is stricter, the load would not see what those that it waited for have done.
        level = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; " * first
        session.driver.raw.execute(f"{level}SELECT pg_advisory_xact_lock({_number_of(name)})")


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
    tables = [name]
    for table in tables:
        for engine, rolls_back in _ask(session, _STORAGE, table):
            if rolls_back is None:
                definitions = (text for (text,) in _ask(session, _VIEW, table))
                found = (pair for text in definitions for pair in _TABLE_IN_A_VIEW.findall(text))
                under = {TableName(own.replace("``", "`"), schema.replace("``", "`")) for schema, own in found}
                tables += under.difference(tables)
            elif rolls_back != "YES":
                which = f"{name} is" if table is name else f"{name} is a view of {table.name}, which is"
                message = f"{which} stored by {engine} and cannot undo a failed load; ALTER TABLE it to ENGINE=InnoDB"
                raise FexError(Code.LOAD_REFUSED, message)


def refuse_cascades(session: Session, name: TableName) -> None:
    if session.backend in _CASCADES and (found := _ask(session, _CASCADES[session.backend], name)):
        message = f"REPLACE would also change {found[0][0]}, whose foreign key follows deletes in {name}; use MERGE"
        raise FexError(Code.LOAD_REFUSED, message)


def _ask(session: Session, query: str, name: TableName) -> list[Any]:
    values = {"name": name.name, "schema": name.schema, "quoted": quoted(session, name)}
    return list(session.driver.sqlalchemy.execute(sqlalchemy.text(query), values).all())
