"""Commits a table's pending truncation before a use of its database that would still see the rows."""

from abc import ABC
from collections.abc import Callable

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.engines.schema import Dependencies, TableName
from agentsrv.data.core.truncations import Truncation
from fexlang.errors import FexError
from fexlang.sql import first_word
from fexlang.sql_text import code_of

_PLAIN = ("SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE")
# SQLGlot does not know these, which a line for an audit table often calls.
_CLOCKS = {"NOW", "SYSDATE", "DATETIME", "CLOCK_TIMESTAMP"}


class PendingTruncation(Truncation, ABC):
    """A truncation of a database's table that is not carried out yet."""

    def __init__(self, session: Session, table: TableName, dependencies: Dependencies) -> None:
        super().__init__(f"{table} in {session.connection.name}", session.workspace)
        self.connection, self.table, self.dependencies = session.connection, table, dependencies


def dependencies_if_any(session: Session, name: TableName) -> Dependencies | None:
    """The table's dependencies; None if it is absent, or no truncation is pending in its database."""
    if not _pending_in(session):
        return None
    table = session.catalog.describe(name)
    return session.catalog.dependencies(table.name) if table else None


def before_reading(session: Session, table: TableName) -> None:
    if dependencies := dependencies_if_any(session, table):
        _commit(session, dependencies.shows)


def before_changing(session: Session, table: TableName) -> None:
    """Commit the truncations that are tied to a table which is about to be changed, other than by a load."""
    if dependencies := dependencies_if_any(session, table):
        _commit(session, dependencies.is_tied_to)


def before_sql(session: Session, statement: str) -> None:
    """Commit the truncations that a user's statement could notice: all, unless it is a plain query or change."""
    if not (pending := _pending_in(session)):
        return
    try:
        tree, engine = _plain_statement(statement, session), session.engine
        names = [".".join(part.sql(engine.sqlglot_dialect) for part in each.parts) for each in tree.find_all(exp.Table)]
        tables = list(map(engine.table_name, names))
    except (SqlglotError, FexError):
        session.workspace.truncations.commit_alone(session.workspace, lambda each: each in pending)
        return
    before = before_changing if tree.find(exp.DML) else before_reading
    for table in tables:
        before(session, table)


def _plain_statement(statement: str, session: Session) -> exp.Expr:
    """Parse a statement. Raises unless it is one query or change of rows that calls only well-known functions."""
    is_one = first_word(statement, session.backend) in _PLAIN and ";" not in code_of(statement, session.backend)
    if is_one and session.catalog.knows_dependencies:
        tree = sqlglot.parse_one(statement, session.engine.sqlglot_dialect)
        unknown = {call.name.upper() for call in tree.find_all(exp.Anonymous)} - _CLOCKS
        if not unknown and not tree.find(exp.Into, exp.Command):
            return tree
    raise SqlglotError("it may use any table")


def _pending_in(session: Session) -> list[PendingTruncation]:
    pending = [each for each in session.workspace.truncations.pending if isinstance(each, PendingTruncation)]
    databases = session.catalog.databases() if pending else frozenset()
    return [each for each in pending if each.dependencies.databases & databases]


def _commit(session: Session, is_due: Callable[[Dependencies], bool]) -> None:
    truncations = session.workspace.truncations
    due = [each for each in truncations.pending if isinstance(each, PendingTruncation) and is_due(each.dependencies)]
    truncations.commit_alone(session.workspace, lambda each: each in due)
