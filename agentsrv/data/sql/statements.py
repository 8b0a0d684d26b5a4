"""Runs one of users' SQL statements, now or when a name that PREPARE gave it is used."""

import re
from typing import TYPE_CHECKING

from msgspec import structs

from agentsrv.data.connectors.databases.connections import find_connection
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sql.effects import note_effects
from agentsrv.state import Hold, Statement
from fexlang.errors import Code, FexError
from fexlang.formats import UNDECIDED
from fexlang.holes import punch
from fexlang.sql import is_query
from fexlang.sql_text import DUCKDB_RULES, filled
from fexlang.values import Piece, plain

if TYPE_CHECKING:
    from agentsrv.data.connectors.databases.session import Session

NO_ROWS = Statement("")
"""What SQLOUT stands for after a change."""
_UNORDERED = "SEGNAME=SQLOUT, ROW_ORDER=NONE, $"
"""A load must not take the last of such rows for the latest."""


def run(statement: Statement, workspace: Workspace) -> tuple[Hold | None, int]:
    """Its rows, if it gives any, and how many it gave or changed."""
    if not statement.engine:
        from agentsrv.data.sql.over_synonyms import run_over_synonyms

        return run_over_synonyms(_text(statement, DUCKDB_RULES), workspace)
    from agentsrv.data.sql.answers import held, send

    connection = find_connection(workspace, statement.connection, statement.engine)
    connection.engine.check_paths(statement.text, workspace.finder)
    if workspace.truncations.pending:
        from agentsrv.data.connectors.databases.pending_truncations import before_sql

        with connected(workspace, connection) as session:
            before_sql(session, _text_for(statement, session))
    note_effects(plain(statement.text), connection, workspace)
    answer = send(connection, lambda session: _text_for(statement, session), workspace)
    if answer.spool is None:
        return None, answer.changed
    hold = held(answer, connection.engine.types, workspace)
    if not re.search(r"\bORDER\s+BY\b", plain(statement.text), re.IGNORECASE):
        hold = structs.replace(hold, access=_UNORDERED)
    return hold, answer.spool.rows


def check(statement: Statement, workspace: Workspace) -> None:
    """Find what faults can be found in a query without running it."""
    if not statement.engine:
        from agentsrv.data.sql.over_synonyms import check_over_synonyms

        check_over_synonyms(_text(statement, DUCKDB_RULES), workspace)
        return
    from agentsrv.data.sql.answers import send

    connection = find_connection(workspace, statement.connection, statement.engine)
    if connection.engine.has_explain and is_query(plain(statement.text), connection.backend):
        send(connection, lambda session: "EXPLAIN " + _text_for(statement, session), workspace).discard()


def prepared_rows(name: str, workspace: Workspace) -> Hold:
    """Run the query that PREPARE has given the name."""
    from agentsrv.data.connectors.holds import empty_hold
    from agentsrv.data.core.relation import Column

    statement = workspace.state.statements[name]
    if statement != NO_ROWS and not is_query(_text(statement, "")):
        raise FexError(Code.BAD_REQUEST, f"{name} was not prepared for a query; run it with SQL EXECUTE {name}")
    hold = run(statement, workspace)[0] if statement != NO_ROWS else None
    return hold or empty_hold((Column("NONE", UNDECIDED, True, "E01"),), workspace)


def _text_for(statement: Statement, session: "Session") -> str:
    return _text(statement, session.backend, session.driver.backslashes_escape)


def _text(statement: Statement, backend: str, backslashes: bool = False) -> str:
    holes: list[Piece] = []
    return filled(punch(statement.text, holes), holes, backend, backslashes)
