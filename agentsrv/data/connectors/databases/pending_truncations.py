"""Commits a table's pending truncation before a use of its database that would still see the rows."""

from abc import ABC

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from agentsrv.data.connectors.databases.catalog import TableName, describe, table_name
from agentsrv.data.connectors.databases.footprints import Footprint, databases_of, footprint_of
from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.core.truncations import Truncation
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import FexError
from fexlang.sql import first_word
from fexlang.sql_text import code_of

_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mysql"}
_PLAIN = ("SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE")
# SQLGlot does not know these, which a line for an audit table often calls.
_CLOCKS = {"NOW", "SYSDATE", "DATETIME", "CLOCK_TIMESTAMP"}


class PendingTruncation(Truncation, ABC):
    """Of a database's table."""

    def __init__(self, session: Session, table: TableName, footprint: Footprint) -> None:
        super().__init__(f"{table} in {session.connection.name}", session.workspace)
        self.connection, self.table, self.footprint = session.connection, table, footprint


def footprint_if_any(session: Session, name: TableName) -> Footprint | None:
    """None if there is no such table, or no truncation is pending in its database."""
    if not _pending_in(session):
        return None
    table = describe(session, name)
    return footprint_of(session, table.name) if table else None


def before_reading(session: Session, table: TableName) -> None:
    if footprint := footprint_if_any(session, table):
        _commit(session, [each for each in _pending(session.workspace) if footprint.shows(each.footprint)])


def before_changing(session: Session, table: TableName) -> None:
    """For any change but a load."""
    if footprint := footprint_if_any(session, table):
        _commit(session, [each for each in _pending(session.workspace) if footprint.is_tied_to(each.footprint)])


def before_sql(session: Session, statement: str) -> None:
    """For a statement that is sent as it is. Only a plain query or change of other tables leaves one pending."""
    if not (pending := _pending_in(session)):
        return
    try:
        tree = _plain_statement(statement, session.backend)
        tables = [_name_of(table, session.backend) for table in tree.find_all(exp.Table)]
    except (SqlglotError, FexError):
        _commit(session, pending)
        return
    before = before_changing if tree.find(exp.DML) else before_reading
    for table in tables:
        before(session, table)


def _plain_statement(statement: str, backend: str) -> exp.Expr:
    """Raises unless it is one query or change of rows that calls only well-known functions."""
    if backend in _DIALECTS and first_word(statement, backend) in _PLAIN and ";" not in code_of(statement, backend):
        tree = sqlglot.parse_one(statement, _DIALECTS[backend])
        unknown = {call.name.upper() for call in tree.find_all(exp.Anonymous)} - _CLOCKS
        if not unknown and not tree.find(exp.Into, exp.Command):
            return tree
    raise SqlglotError("it may use any table")


def _name_of(table: exp.Table, backend: str) -> TableName:
    return table_name(".".join(part.sql(_DIALECTS[backend]) for part in table.parts), backend)


def _pending_in(session: Session) -> list[PendingTruncation]:
    pending = _pending(session.workspace)
    databases = databases_of(session) if pending else frozenset()
    return [each for each in pending if each.footprint.databases & databases]


def _commit(session: Session, truncations: list[PendingTruncation]) -> None:
    session.workspace.truncations.commit_alone(session.workspace, lambda each: each in truncations)


def _pending(workspace: Workspace) -> list[PendingTruncation]:
    return [each for each in workspace.truncations.pending if isinstance(each, PendingTruncation)]
