"""Runs one of users' SQL statements, now or when a name that PREPARE gave it is used."""

from sqlglot import exp

from agentsrv.data.core.workspace import Workspace
from agentsrv.state import Hold, Statement
from fexlang.errors import Code, FexError
from fexlang.formats import UNDECIDED
from fexlang.holes import punch
from fexlang.sql import is_query
from fexlang.sql_text import DUCKDB_RULES, filled
from fexlang.values import Piece

NO_ROWS = Statement("")
"""What SQLOUT stands for after a change."""


def run(statement: Statement, workspace: Workspace) -> tuple[Hold | None, int]:
    """Run a statement. Gives its rows, if it has any, and how many it gave or changed."""
    if statement.engine:
        from agentsrv.data.sql.answers import run_in_database

        return run_in_database(statement, workspace)
    from agentsrv.data.sql.queries import run_query
    from agentsrv.data.sql.translation import parsed

    tree = parsed(_text(statement, DUCKDB_RULES))
    if isinstance(tree, exp.Query | exp.Values):
        return run_query(tree, workspace)
    from agentsrv.data.sql.changes import run_change

    return None, run_change(tree, workspace)


def check(statement: Statement, workspace: Workspace) -> None:
    """Find what faults can be found in a query without running it."""
    if statement.engine:
        from agentsrv.data.sql.answers import check_in_database

        check_in_database(statement, workspace)
        return
    from agentsrv.data.sql.queries import run_query
    from agentsrv.data.sql.translation import parsed

    if isinstance(tree := parsed(_text(statement, DUCKDB_RULES)), exp.Query):
        run_query(tree, workspace, rows=False)


def prepared_rows(name: str, workspace: Workspace) -> Hold:
    """Run the query that PREPARE has given the name."""
    from agentsrv.data.connectors.holds import empty_hold
    from agentsrv.data.core.relation import Column

    statement = workspace.state.statements[name]
    if statement != NO_ROWS and not is_query(_text(statement, "")):
        raise FexError(Code.BAD_REQUEST, f"{name} was not prepared for a query; run it with SQL EXECUTE {name}")
    hold = run(statement, workspace)[0] if statement != NO_ROWS else None
    return hold or empty_hold((Column("NONE", UNDECIDED, True, "E01"),), workspace)


def _text(statement: Statement, backend: str) -> str:
    holes: list[Piece] = []
    return filled(punch(statement.text, holes), holes, backend, False)
