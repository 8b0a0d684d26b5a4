"""What keeps a load whole in each engine: locks, tables that can roll back, and deletes that stay in their table."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy

from agentsrv.data.databases.catalog import TableName, quoted
from agentsrv.data.databases.sessions import Session
from fexlang.errors import Code, FexError

_A_YEAR = 365 * 24 * 3600
_IN_MARIADB = "coalesce(:schema, database())"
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


@contextmanager
def mariadb_turn(session: Session, name: TableName) -> Iterator[None]:
    """Its named locks belong to the connection, and so outlast the commit that CREATE TABLE brings."""
    if session.backend != "mysql":
        yield
        return
    lock = f"concat('agentsrv ', md5(lower(concat({_IN_MARIADB}, '.', :name))))"
    granted, mode = _ask(session, f"SELECT get_lock({lock}, {_A_YEAR}), @@sql_mode", name)[0]
    if not granted:
        raise FexError(Code.CANCELLED, "the request was interrupted")
    try:
        if "STRICT" not in mode:  # it would cut and round what does not fit
            session.personal = True
            session.driver.run("SET sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES')")
        yield
    finally:
        was_broken, session.broken = session.broken, True
        with suppress(Exception):
            _ask(session, f"SELECT release_lock({lock})", name)
            session.broken = was_broken


def await_other_loads(session: Session, name: TableName) -> None:
    """At the start of a transaction. The table need not exist. SQLite's transaction has locked the whole database."""
    if session.backend == "postgresql":
        number = int.from_bytes(hashlib.sha256(name.name.lower().encode()).digest()[:7])
        session.driver.run(f"SELECT pg_advisory_xact_lock({number})")


def keep_out_writers(session: Session, name: TableName) -> None:
    """Readers go on, and see the old rows until the commit."""
    if session.backend == "postgresql":
        session.driver.run(f"LOCK TABLE {quoted(session, name)} IN EXCLUSIVE MODE")


def require_rollback(session: Session, name: TableName) -> None:
    if session.backend != "mysql":
        return
    query = (
        "SELECT t.engine FROM information_schema.tables t JOIN information_schema.engines e USING (engine) "
        f"WHERE table_schema = {_IN_MARIADB} AND table_name = :name AND e.transactions <> 'YES'"
    )
    if found := _ask(session, query, name):
        message = f"{name} is stored by {found[0][0]}, which cannot undo a failed load; ALTER TABLE it to ENGINE=InnoDB"
        raise FexError(Code.LOAD_REFUSED, message)


def refuse_cascades(session: Session, name: TableName) -> None:
    if session.backend in _CASCADES and (found := _ask(session, _CASCADES[session.backend], name)):
        message = f"REPLACE would also change {found[0][0]}, whose foreign key follows deletes in {name}; use MERGE"
        raise FexError(Code.LOAD_REFUSED, message)


def _ask(session: Session, query: str, name: TableName) -> list[Any]:
    values = {"name": name.name, "schema": name.schema, "quoted": quoted(session, name)}
    return list(session.driver.sqlalchemy.execute(sqlalchemy.text(query), values).all())
