"""The truncation of a database's table, and the uses of its database that cannot wait for it."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from agentsrv.data.databases.catalog import TableName, describe, quoted, require_table, table_name
from agentsrv.data.databases.connections import Connection
from agentsrv.data.databases.sessions import Session, connected
from agentsrv.data.loads import engines
from agentsrv.data.loads.once import empty
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.loads.target import Wish
from agentsrv.data.requests.context import request_context
from agentsrv.data.truncating.footprints import Footprint, databases_of, footprint_of
from agentsrv.data.truncating.pending import Truncation
from agentsrv.data.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.sql import first_word
from fexlang.sql_text import code_of

_DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mysql"}
_PLAIN = ("SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE")
# SQLGlot does not know these, which a line for an audit table often calls.
_CLOCKS = {"NOW", "SYSDATE", "DATETIME", "CLOCK_TIMESTAMP"}


class TableTruncation(Truncation):
    def __init__(self, session: Session, table: TableName, footprint: Footprint) -> None:
        super().__init__(f"{table} in {session.connection.name}", session.workspace)
        self.connection, self.table, self.footprint = session.connection, table, footprint
        self._uncommitted_at: int | None = None
        """While its delete awaits a commit: where it stood among the pending ones."""

    def is_of(self, footprint: Footprint | None) -> bool:
        own = self.footprint
        return footprint is not None and own.tables == footprint.tables and bool(own.databases & footprint.databases)

    def earlier_ties(self, workspace: Workspace) -> list["TableTruncation"]:
        """Those that have to be carried out first, such as that of a table which refers to this one."""
        pending = pending_tables(workspace)
        return [each for each in pending[: pending.index(self)] if self.footprint.is_tied_to(each.footprint)]

    def commit(self, workspace: Workspace) -> None:
        ties = self.earlier_ties(workspace)
        if any(each.load_has_failed for each in ties):
            self.load_has_failed = True
            return
        workspace.truncations.commit_alone(workspace, lambda each: each in ties)
        self.carry_out(self.connection, workspace)

    def carry_out(self, connection: Connection, workspace: Workspace) -> None:
        """Delete the rows. Within a load's transaction, it is pending again if that is undone."""
        pending = workspace.truncations.pending
        position = pending.index(self)
        del pending[position]

        def ended(committed: bool) -> None:
            if not committed:
                self.take_back(workspace)
            self._uncommitted_at = None

        with self.blamed(), request_context(workspace) as context, connected(workspace, connection) as session:
            if describe(session, self.table) is None:  # another program has dropped it
                return
            target = TableTarget(session, self.table, None, context)
            with target.turn(Wish({})):
                empty(target, workspace)
            if session.driver.in_transaction:
                self._uncommitted_at = position
                session.when_ended(ended)

    def take_back(self, workspace: Workspace) -> None:
        """Make it pending again, if its delete was part of a load that has not committed."""
        if self._uncommitted_at is not None:
            workspace.truncations.pending.insert(self._uncommitted_at, self)
            self.load_has_failed, self._uncommitted_at = True, None


def pending_tables(workspace: Workspace) -> list[TableTruncation]:
    return [each for each in workspace.truncations.pending if isinstance(each, TableTruncation)]


def defer_table(target: TableTarget) -> int | None:
    """Remember to empty the table, and give its number of rows. None if it is to be emptied at once."""
    session, pending = target.session, target.session.workspace.truncations.pending
    if session.driver.in_transaction or session.commits_later:
        return None
    table = require_table(session, target.table_name).name
    try:
        engines.require_rollback(session, table)
    except FexError as refusal:
        if refusal.code != Code.LOAD_REFUSED:
            raise
        return None
    footprint = footprint_of(session, table)
    if earlier := next((each for each in pending_tables(session.workspace) if each.is_of(footprint)), None):
        if not earlier.load_has_failed:
            return 0
        pending.remove(earlier)
    before_reading(session, table)
    try:
        with session.explained():
            count = int(session.driver.run(f"SELECT count(*) FROM {quoted(session, table)}").scalar_one())
    except FexError:
        session.check()
        return None  # the account may delete rows that it cannot read
    pending.append(TableTruncation(session, table, footprint))
    return count


def footprint_if_any(session: Session, name: TableName) -> Footprint | None:
    """None if there is no such table, or no truncation is pending in its database."""
    if not _pending_in(session):
        return None
    table = describe(session, name)
    return footprint_of(session, table.name) if table else None


def before_reading(session: Session, table: TableName) -> None:
    if footprint := footprint_if_any(session, table):
        _commit(session, [each for each in pending_tables(session.workspace) if footprint.shows(each.footprint)])


def before_changing(session: Session, table: TableName) -> None:
    """For any change but a load."""
    if footprint := footprint_if_any(session, table):
        _commit(session, [each for each in pending_tables(session.workspace) if footprint.is_tied_to(each.footprint)])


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


def _pending_in(session: Session) -> list[TableTruncation]:
    pending = pending_tables(session.workspace)
    databases = databases_of(session) if pending else frozenset()
    return [each for each in pending if each.footprint.databases & databases]


def _commit(session: Session, truncations: list[TableTruncation]) -> None:
    session.workspace.truncations.commit_alone(session.workspace, lambda each: each in truncations)
