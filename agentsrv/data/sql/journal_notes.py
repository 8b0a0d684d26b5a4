"""Records in the journal which tables users' SQL may delete from or update, so that a retried append can tell."""

import re
from contextlib import suppress

import sqlglot
from sqlglot import exp

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.repeating.target_names import ANY_TABLE, TargetName
from agentsrv.data.repeating.target_notes import note_change, note_query, note_sql_update
from agentsrv.data.repeating.undone_steps import note_written
from fexlang.sql import first_word

_CHANGE_NOTHING = ("SET", "USE", "SHOW", "PRAGMA", "ANALYZE", "VACUUM")
_CREATES = re.compile(
    r"""\s*CREATE\s+(?:\w+\s+){0,3}?TABLE\s+(?:IF\s+NOT\s+EXISTS\s+)?(?:[\w"`]+\.)*["`]?(\w+)["`]?[\s(]""",
    re.IGNORECASE,
)
_UPDATES = re.compile(r"\s*(UPDATE|MERGE|WITH)\b.*\bSET\b", re.IGNORECASE | re.DOTALL)


def note_effects(statement: str, connection: Connection, workspace: Workspace) -> None:
    word = first_word(statement, connection.backend)
    if word == "SELECT" and ";" not in statement:
        note_query(workspace)
        return
    if target := _may_delete_in(statement, word):
        note_change(workspace, target)
    if word not in _CHANGE_NOTHING:
        note_written(workspace, ANY_TABLE)
    if _UPDATES.match(statement):
        _note_updated_columns(statement, connection.engine.sqlglot_dialect, workspace)


def _may_delete_in(statement: str, word: str) -> TargetName | None:
    """Where the statement may delete rows. A delete may reach any table, by a cascade, a view or a trigger."""
    if ";" in statement:
        return ANY_TABLE
    if created := _CREATES.match(statement):
        return TargetName("", "", created[1].lower())
    return None if word in ("INSERT", *_CHANGE_NOTHING) else ANY_TABLE


def _note_updated_columns(statement: str, dialect: str | None, workspace: Workspace) -> None:
    """Note the columns that it sets. A statement that cannot be parsed is passed over, as the database's business."""
    with suppress(sqlglot.errors.SqlglotError, RecursionError):
        tree = sqlglot.parse_one(statement, dialect=dialect)
        for update in tree.find_all(exp.Update):
            table = (update.find_ancestor(exp.Merge) or update).find(exp.Table)
            targets = [each.this for each in update.expressions if isinstance(each, exp.EQ)]
            columns = [column.name for target in targets for column in target.find_all(exp.Column)]
            if table:
                note_sql_update(workspace, TargetName("", "", table.name.lower()), columns)
