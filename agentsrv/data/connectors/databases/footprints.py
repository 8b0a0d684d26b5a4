"""Finds what lies behind a table or a view, which tells whether using it could show that another still has rows."""

import os
import sqlite3

import sqlalchemy
from msgspec import Struct

from agentsrv.data.connectors.databases.catalog import TableName, quoted
from agentsrv.data.connectors.databases.mariadb_keys import tables_under
from agentsrv.data.connectors.databases.sessions import Session

# `reached` is the table with its partitions and heirs, and what its views, rules and policies name.
_POSTGRESQL = """
WITH RECURSIVE uses(id, class, used) AS NOT MATERIALIZED (
  SELECT inhparent, 'pg_catalog.pg_class'::regclass::oid, inhrelid FROM pg_catalog.pg_inherits UNION ALL
  SELECT ev_class, refclassid, refobjid FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend ON objid = r.oid
    AND classid = 'pg_catalog.pg_rewrite'::regclass UNION ALL
  SELECT polrelid, refclassid, refobjid FROM pg_catalog.pg_policy p JOIN pg_catalog.pg_depend ON objid = p.oid
    AND classid = 'pg_catalog.pg_policy'::regclass
), reached(id) AS (
  SELECT to_regclass(%s)::oid
  UNION SELECT used FROM reached JOIN uses USING (id) WHERE class = 'pg_catalog.pg_class'::regclass
)
SELECT relnamespace::regnamespace::text, relname,
  relkind = 'f' OR EXISTS (SELECT FROM uses WHERE id = c.oid AND class = 'pg_catalog.pg_proc'::regclass),
  relhasrules OR EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
  relhasrules OR EXISTS (
    SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgtype & 8 > 0 -- ON DELETE
  )
FROM reached JOIN pg_catalog.pg_class c ON c.oid = id
"""
_MARIADB_TRIGGERS = sqlalchemy.text(
    "SELECT event_manipulation FROM information_schema.triggers "
    "WHERE event_object_schema = :schema AND event_object_table = :name"
)
_SQLITE_TRIGGERS = "SELECT sql FROM {schema}.sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE"


class Footprint(Struct, frozen=True):
    databases: frozenset[str]
    """See `databases_of`."""
    tables: frozenset[tuple[str, str]]
    """The schema and the name of the table, or of the view and the tables under it."""
    calls_functions: bool
    """Whether a query of it may read any table."""
    has_triggers: bool
    """Whether a change of it may read or change any table."""
    has_delete_triggers: bool
    parents: frozenset[str] = frozenset()
    """The tables that its foreign keys refer to, by their bare names in lower case."""

    def shows(self, emptied: "Footprint") -> bool:
        """Whether a query of this table may depend on the other's truncation."""
        is_unknown = self.calls_functions or emptied.has_delete_triggers
        return bool(self.databases & emptied.databases) and (is_unknown or bool(self.tables & emptied.tables))

    def is_tied_to(self, emptied: "Footprint") -> bool:
        """Whether it may matter if this table is changed before or after the other's truncation."""
        is_tied = self.has_triggers or self._refers_to(emptied) or emptied._refers_to(self)
        return self.shows(emptied) or (bool(self.databases & emptied.databases) and is_tied)

    def _refers_to(self, other: "Footprint") -> bool:
        return any(name.lower() in self.parents for _, name in other.tables)


def databases_of(session: Session) -> frozenset[str]:
    """What the session can reach, named alike for all connections to it: a database, a MariaDB server, SQLite files."""
    if session.backend == "sqlite":
        return frozenset(filter(None, _sqlite_files(session).values()))
    queries = {
        "postgresql": "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()",
        "mysql": "SELECT @@hostname, @@port",
    }
    if query := queries.get(session.backend):
        return frozenset([str(tuple(session.driver.run(query).one()))])
    return frozenset([session.backend])


def footprint_of(session: Session, table: TableName) -> Footprint:
    """For a table that exists, spelt as the database has it."""
    databases = databases_of(session)
    if session.backend == "postgresql":
        rows = session.driver.raw.execute(_POSTGRESQL, [quoted(session, table)]).fetchall()
        calls, triggers, on_delete = (any(row[at] for row in rows) for at in (2, 3, 4))
        tables = frozenset((schema, name) for schema, name, *_ in rows)
        return Footprint(databases, tables, calls, triggers, on_delete, _parents(session, table))
    if session.backend == "mysql":
        under, ask = tables_under(session, table), session.driver.sqlalchemy.execute
        names = [{"schema": each.schema, "name": each.name} for each in under]
        events = {event for name in names for event in ask(_MARIADB_TRIGGERS, name).scalars()}
        tables = frozenset((each.schema or "", each.name) for each in under)
        is_view = table.name in sqlalchemy.inspect(session.driver.sqlalchemy).get_view_names(table.schema)
        is_hidden = is_view and len(under) == 1  # this account may not see its definition
        parents = frozenset[str]() if is_view else _parents(session, table)
        return Footprint(databases, tables, is_hidden, is_view or bool(events), is_view or "DELETE" in events, parents)
    if session.backend == "sqlite":
        return _sqlite_footprint(session, table, databases)
    is_view = table.name in sqlalchemy.inspect(session.driver.sqlalchemy).get_view_names(table.schema)
    return Footprint(databases, frozenset([("", table.name.lower())]), is_view, True, is_view)


def _parents(session: Session, table: TableName) -> frozenset[str]:
    keys = sqlalchemy.inspect(session.driver.sqlalchemy).get_foreign_keys(table.name, table.schema)
    return frozenset(key["referred_table"].lower() for key in keys)


def _sqlite_files(session: Session) -> dict[str, str]:
    listed = session.driver.raw.execute("PRAGMA database_list").fetchall()
    return {schema: path and os.path.realpath(path) for _, schema, path in listed}


def _sqlite_footprint(session: Session, table: TableName, databases: frozenset[str]) -> Footprint:
    """SQLite names each table that a query reads as it compiles that."""
    read: set[tuple[str, str]] = set()

    def note(action: int, name: str, _column: object, schema: str | None, _view: object) -> int:
        if action == sqlite3.SQLITE_READ:
            read.add((schema or "main", name))
        return sqlite3.SQLITE_OK

    raw, files = session.driver.raw, _sqlite_files(session)
    raw.set_authorizer(note)
    try:
        session.driver.run(f"EXPLAIN SELECT * FROM {quoted(session, table)}").close()
    finally:
        raw.set_authorizer(None)
    triggers = [
        text.upper().split()
        for schema, name in read
        for (text,) in raw.execute(_SQLITE_TRIGGERS.format(schema=quoted(session, schema)), [name]).fetchall()
    ]
    tables = frozenset((files.get(schema, ""), name.lower()) for schema, name in read)
    on_delete = any("DELETE" in words for words in triggers)
    return Footprint(databases, tables, False, bool(triggers), on_delete, _parents(session, table))
