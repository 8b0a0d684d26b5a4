"""Notes which columns SQL for a database updates, so that appended rows are not looked for by their old values."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from agentsrv.data.repeating.target_notes import TargetName, note_update

if TYPE_CHECKING:
    from agentsrv.data.workspace import Workspace

_UPDATES = re.compile(r"\s*(UPDATE|MERGE|WITH)\b.*\bSET\b", re.IGNORECASE | re.DOTALL)
_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mysql", "oracle": "oracle", "mssql": "tsql"}


def note_updated_columns(statement: str, backend: str, workspace: "Workspace") -> None:
    """A statement that cannot be parsed is passed over: it is the database's business."""
    if not _UPDATES.match(statement):
        return
    import sqlglot
    from sqlglot import exp

    with suppress(sqlglot.errors.SqlglotError, RecursionError):
        tree = sqlglot.parse_one(statement, dialect=_DIALECTS.get(backend))
        for update in tree.find_all(exp.Update):
            table = (update.find_ancestor(exp.Merge) or update).find(exp.Table)
            targets = [each.this for each in update.expressions if isinstance(each, exp.EQ)]
            columns = [column.name for target in targets for column in target.find_all(exp.Column)]
            if table:
                note_update(workspace, TargetName("", "", table.name.lower()), columns)
