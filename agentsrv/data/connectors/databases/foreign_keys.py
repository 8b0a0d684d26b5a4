"""Finds the foreign keys through which a delete from a table or a view changes further rows."""

import sqlite3
from collections.abc import Sequence

import sqlalchemy
from msgspec import Struct

from agentsrv.data.connectors.databases.catalog import TableName, quoted
from agentsrv.data.connectors.databases.sessions import Session

ACTIONS = ("CASCADE", "SET NULL", "SET DEFAULT")

# `parts` are the table with its partitions and heirs. `reached` adds what its views and rules name.
# A key to or from a partitioned table has a copy for each partition, which is left out if the original is found.
_POSTGRESQL_KEYS = """
WITH RECURSIVE parts(id) AS (
  SELECT to_regclass(%(table)s)::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN parts ON inhparent = id
), reached(id) AS (
  SELECT to_regclass(%(table)s)::oid UNION SELECT under FROM reached, LATERAL (
    SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = id UNION ALL
    SELECT refobjid FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend ON objid = r.oid
    WHERE ev_class = id AND ev_type IN ('1', '4')
      AND classid = 'pg_catalog.pg_rewrite'::regclass AND refclassid = 'pg_catalog.pg_class'::regclass
  ) next(under)
), keys AS (
  SELECT * FROM pg_catalog.pg_constraint WHERE confrelid IN (SELECT id FROM reached) AND confdeltype IN ('c', 'n', 'd')
)
SELECT relname, CASE WHEN NOT pg_table_is_visible(conrelid) THEN nspname END,
  ARRAY(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = conrelid AND attnum = ANY(conkey)
        ORDER BY array_position(conkey, attnum)),
  ARRAY(SELECT attname FROM pg_catalog.pg_attribute WHERE attrelid = confrelid AND attnum = ANY(confkey)
        ORDER BY array_position(confkey, attnum)),
  CASE confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' ELSE 'SET DEFAULT' END,
  confrelid = to_regclass(%(table)s), conrelid = to_regclass(%(table)s), conrelid IN (SELECT id FROM parts),
  row_security_active(conrelid)
FROM keys JOIN pg_catalog.pg_class c ON c.oid = conrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE conparentid NOT IN (SELECT oid FROM keys) ORDER BY relname, conname
"""
_SQLITE_KIND = "SELECT type FROM {schema}.sqlite_master WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE"
_SQLITE_KEYS = """
SELECT t.name, k.id, k.on_delete, t.name = :name COLLATE NOCASE, k.`from`,
  coalesce(k.`to`, (SELECT name FROM pragma_table_info(:name, :schema) WHERE pk = k.seq + 1)) AS referred
FROM {schema}.sqlite_master t, pragma_foreign_key_list(t.name, :schema) k
WHERE t.type = 'table' AND k.`table` = :name COLLATE NOCASE AND k.on_delete NOT IN ('RESTRICT', 'NO ACTION')
AND referred IS NOT NULL ORDER BY t.name, k.id, k.seq
"""


class ForeignKey(Struct, frozen=True):
    """A key whose ON DELETE changes rows. The target is the table or the view that the DELETE names."""

    child: TableName
    columns: Sequence[str]
    parent_columns: Sequence[str]
    action: str
    to_target: bool
    """Whether it refers to the target itself, and not to a table under it."""
    from_target: bool = False
    """Whether the child is the target itself."""
    from_part: bool = False
    """Whether the child is a partition or an heir of the target."""
    has_hidden_rows: bool = False
    """Whether row security keeps some of the child from this account."""


def postgresql_keys(session: Session, target: TableName) -> list[ForeignKey]:
    rows = session.driver.raw.execute(_POSTGRESQL_KEYS, {"table": quoted(session, target)})
    return [ForeignKey(TableName(name, schema), *rest) for name, schema, *rest in rows]


def sqlite_keys(session: Session, target: TableName) -> list[ForeignKey]:
    if not session.driver.run("PRAGMA foreign_keys").scalar():
        return []
    schemas = [name for _, name, _ in session.driver.raw.execute("PRAGMA database_list").fetchall()]
    # A temporary table hides the others of its name.
    for schema in [target.schema] if target.schema else ["temp", *schemas]:
        query = _SQLITE_KIND.format(schema=quoted(session, schema))
        for (kind,) in session.driver.raw.execute(query, [target.name]).fetchall():
            if kind == "table":
                return _sqlite_keys_to(session, TableName(target.name, schema), is_target=True)
            tables = _sqlite_deletes(session, target)
            return [key for table in tables for key in _sqlite_keys_to(session, table, is_target=False)]
    return []


def _sqlite_deletes(session: Session, target: TableName) -> list[TableName]:
    """The tables from which a view's triggers delete. SQLite names each as it compiles the statement."""
    tables: list[TableName] = []

    def note(action: int, table: str, _column: object, schema: str, _trigger: object) -> int:
        if action == sqlite3.SQLITE_DELETE:
            tables.append(TableName(table, schema))
        return sqlite3.SQLITE_OK

    session.driver.raw.set_authorizer(note)
    try:
        session.driver.run(f"EXPLAIN DELETE FROM {quoted(session, target)}").close()
    finally:
        session.driver.raw.set_authorizer(None)
    return list(dict.fromkeys(tables))


def _sqlite_keys_to(session: Session, parent: TableName, *, is_target: bool) -> list[ForeignKey]:
    query = _SQLITE_KEYS.format(schema=quoted(session, parent.schema or "main"))
    columns: dict[tuple[str, int, str, int], list[tuple[str, str]]] = {}
    for child, number, action, is_own, *pair in session.driver.raw.execute(
        query, {"name": parent.name, "schema": parent.schema}
    ):
        columns.setdefault((child, number, action, is_own), []).append(tuple(pair))
    return [
        ForeignKey(
            TableName(child, parent.schema),
            [own for own, _ in pairs],
            [theirs for _, theirs in pairs],
            action,
            to_target=is_target,
            from_target=is_target and bool(is_own),
        )
        for (child, _, action, is_own), pairs in columns.items()
    ]


def inspected_keys(session: Session, target: TableName) -> list[ForeignKey]:
    """For any other engine: the keys that SQLAlchemy finds in the target's own schema."""
    found = sqlalchemy.inspect(session.driver.sqlalchemy).get_multi_foreign_keys(target.schema)
    return [
        ForeignKey(
            TableName(child, schema),
            key["constrained_columns"],
            key["referred_columns"],
            action,
            to_target=True,
            from_target=child.upper() == target.name.upper(),
        )
        for (schema, child), keys in found.items()
        for key in keys
        if key["referred_table"].upper() == target.name.upper()
        and (action := key.get("options", {}).get("ondelete", "").upper()) in ACTIONS
    ]
