"""SQL with no engine, whose tables are synonyms."""

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sql.queries import run_query
from agentsrv.data.sql.translation import parsed
from agentsrv.state import Hold
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened
from fexlang.sql import first_word, is_query

_CHANGES = ("INSERT", "UPDATE", "DELETE", "TRUNCATE")


def run_over_synonyms(text: str, workspace: Workspace) -> tuple[Hold | None, int]:
    tree = _tree(text)
    if isinstance(tree, exp.Query | exp.Values):
        return run_query(tree, workspace)
    from agentsrv.data.sql.changes import run_change

    return None, run_change(tree, workspace)


def check_over_synonyms(text: str, workspace: Workspace) -> None:
    tree = _tree(text)
    if isinstance(tree, exp.Query):
        run_query(tree, workspace, rows=False)


def _tree(text: str) -> Sql:
    word = first_word(text)
    if word not in (*_CHANGES, "SELECT", "WITH") and not is_query(text):
        given = word or shortened(text, 20)
        message = f"SQL with no engine runs SELECT, {', '.join(_CHANGES)} over synonyms, and not {given}"
        raise FexError(Code.NOT_SUPPORTED, f"{message}; to send it to a database, name its engine or SET SQLENGINE")
    return parsed(text)
