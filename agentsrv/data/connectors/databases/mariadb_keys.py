"""Finds the foreign keys that follow a delete in MariaDB, which shows an account only those of its own tables.

The server opens each table that a DELETE could change before it looks at any row, and the session's status counts
them. So a DELETE of no rows tells whether there are more such tables than the visible keys and
triggers explain. What they explain must never be overrated, as that would leave room for a hidden key.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import sqlalchemy
import sqlglot
from sqlglot.errors import TokenError

from agentsrv.data.connectors.databases.catalog import TableName, quoted
from agentsrv.data.connectors.databases.foreign_keys import ACTIONS, ForeignKey
from agentsrv.data.connectors.databases.sessions import Session

# MariaDB keeps a view's query in a spelling of its own, in which each table has its schema.
_TABLE_IN_A_VIEW = re.compile(r"(?:from|join) \(*`((?:[^`]|``)+)`\.`((?:[^`]|``)+)`")
_VIEW = "SELECT view_definition FROM information_schema.views WHERE table_schema = :schema AND table_name = :name"
_KEY_COLUMNS = """
SELECT table_schema, table_name, constraint_name, referenced_table_schema, referenced_table_name,
  column_name, referenced_column_name
FROM information_schema.key_column_usage WHERE referenced_table_name = :name AND referenced_table_schema = :schema
ORDER BY BINARY table_schema, BINARY table_name, constraint_name, ordinal_position
"""
_ACTIONS = """
SELECT constraint_name, delete_rule FROM information_schema.referential_constraints
WHERE constraint_schema = :schema AND table_name = :name
"""
_SEES_EVERY_KEY = """
SELECT 1 FROM information_schema.user_privileges WHERE privilege_type IN ('REFERENCES', 'INSERT', 'UPDATE', 'DELETE')
AND replace(grantee, '''', '') = current_user()
"""
_DELETE_TRIGGERS = """
SELECT action_statement FROM information_schema.triggers WHERE event_manipulation = 'DELETE'
AND event_object_schema = :schema AND event_object_table = :name AND BINARY event_object_table = :name
"""
_WRITTEN_TABLE = re.compile(r"\b(?:(?:INSERT|REPLACE) (?:IGNORE )?INTO|DELETE FROM|UPDATE) (?:(\w+) \. )?(\w+)", re.I)
_OPENED = "SHOW SESSION STATUS WHERE variable_name IN ('Table_open_cache_hits', 'Table_open_cache_misses')"


def mariadb_keys(session: Session, target: TableName) -> tuple[list[ForeignKey], bool]:
    """The keys that this account sees, and whether those are sure to be all."""
    run, name = session.driver.run, quoted(session, target)
    if not run("SELECT @@foreign_key_checks").scalar():
        return [], True
    opened = None
    if getattr(session.driver.engine.dialect, "is_mariadb", False):  # MySQL opens the tables only when it needs them
        opened = _tables_opened(session, f"DELETE FROM {name} WHERE false")
        if opened > 1:  # a view is counted with its tables
            opened -= _tables_opened(session, f"SELECT SQL_NO_CACHE 1 FROM {name} WHERE false") - 1
        if opened <= 1:
            return [], True
    target = _in_full(session, target)
    tables = tables_under(session, target)
    keys = [key for table in tables for key in _keys_to(session, table, is_target=table == target)]
    if run(_SEES_EVERY_KEY).all() and all(text for table in tables for (text,) in _ask(session, _VIEW, table)):
        return keys, True
    if not _ask(session, _VIEW, target) and not run(f"SHOW INDEX FROM {name}").all():
        return [], True  # a key needs an index on the columns that it refers to
    return keys, opened == 1 + len(_children(session, keys) | _written_by_triggers(session, target))


def tables_under(session: Session, name: TableName) -> list[TableName]:
    """The table, or the view and all that it names, as far as this account may see."""
    tables = [_in_full(session, name)]
    for table in tables:
        for (definition,) in _ask(session, _VIEW, table):
            for schema, own in _TABLE_IN_A_VIEW.findall(definition):
                under = TableName(own.replace("``", "`"), schema.replace("``", "`"))
                if under not in tables:
                    tables.append(under)
    return tables


def _in_full(session: Session, name: TableName) -> TableName:
    """With its schema, and spelt as the server keeps it."""
    server = session.driver.run("SELECT database() AS current, @@lower_case_table_names AS folds").one()
    schema, folds = name.schema or server.current, server.folds
    return TableName(name.name.lower(), schema.lower()) if folds else TableName(name.name, schema)


def _tables_opened(session: Session, statement: str) -> int:
    def so_far() -> int:
        return sum(int(row.Value) for row in session.driver.run(_OPENED))

    session.driver.run(statement).close()  # a table's first use also opens the tables of statistics
    before = so_far()
    session.driver.run(statement).close()
    return so_far() - before


def _keys_to(session: Session, parent: TableName, *, is_target: bool) -> Iterator[ForeignKey]:
    for (schema, name, constraint, *referred), group in groupby(_ask(session, _KEY_COLUMNS, parent), lambda r: r[:5]):
        child, rows = TableName(name, schema), list(group)
        # The catalog's own comparison ignores case.
        if _in_full(session, TableName(referred[1], referred[0])) != parent:
            continue
        if (action := _action(session, child, constraint)) in ACTIONS:
            columns, parent_columns = [row[5] for row in rows], [row[6] for row in rows]
            is_own = is_target and _in_full(session, child) == parent
            yield ForeignKey(child, columns, parent_columns, action, to_target=is_target, from_target=is_own)


def _action(session: Session, child: TableName, constraint: str) -> str:
    """The key's ON DELETE, or nothing if it is hidden. An account that may only read the child sees it in its DDL."""
    actions = dict(_ask(session, _ACTIONS, child))
    if constraint not in actions:
        try:
            keys = sqlalchemy.inspect(session.driver.sqlalchemy).get_foreign_keys(child.name, child.schema)
        except sqlalchemy.exc.SQLAlchemyError:
            return ""
        actions = {key["name"]: key.get("options", {}).get("ondelete", "") for key in keys}
    return str(actions.get(constraint, ""))


def _children(session: Session, keys: list[ForeignKey]) -> set[TableName]:
    """The tables that the server opens for these keys, and for those that follow their cascades in turn."""
    pending, followed, children = list(keys), set(), set()
    for key in pending:
        children.add(key.child)
        if key.action == "CASCADE" and key.child not in followed:
            followed.add(key.child)
            pending += _keys_to(session, key.child, is_target=False)
    return children


def _written_by_triggers(session: Session, table: TableName) -> set[TableName]:
    """The tables that a delete's triggers write, as an audit table. Only one that is not temporary is counted."""
    named = set()
    for (body,) in _ask(session, _DELETE_TRIGGERS, table):
        with suppress(TokenError):
            tokens = sqlglot.tokenize(body or "", "mysql")
            code = " ".join("''" if each.token_type is sqlglot.TokenType.STRING else each.text for each in tokens)
            named |= {TableName(name, schema or table.schema) for schema, name in _WRITTEN_TABLE.findall(code)}
    written = set()
    for each in named:
        with suppress(sqlalchemy.exc.DBAPIError):  # it is no table, or one whose keys this account cannot see
            if _tables_opened(session, f"SELECT SQL_NO_CACHE 1 FROM {quoted(session, each)} WHERE false"):
                written.add(_in_full(session, each))
    return written


def _ask(session: Session, query: str, table: TableName) -> list[Any]:
    values = {"name": table.name, "schema": table.schema}
    return list(session.driver.sqlalchemy.execute(sqlalchemy.text(query), values).all())
