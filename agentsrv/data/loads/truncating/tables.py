"""Puts off the truncation of a database's table, and carries it out."""

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.databases.pending_truncations import PendingTruncation, before_reading
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.engines.schema import Dependencies, TableName
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.once import empty
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.loads.target import TargetNeeds
from agentsrv.data.requests.context import request_context
from fexlang.errors import FexError


class TableTruncation(PendingTruncation):
    def __init__(self, session: Session, table: TableName, dependencies: Dependencies) -> None:
        super().__init__(session, table, dependencies)
        self._uncommitted_at: int | None = None
        """While its delete awaits a commit: where it stood among the pending ones."""

    def is_of(self, dependencies: Dependencies | None) -> bool:
        own = self.dependencies
        return (
            dependencies is not None
            and own.tables == dependencies.tables
            and bool(own.databases & dependencies.databases)
        )

    def earlier_ties(self, workspace: Workspace) -> list["TableTruncation"]:
        """Those that have to be carried out first, such as that of a table which refers to this one."""
        pending = pending_tables(workspace)
        return [each for each in pending[: pending.index(self)] if self.dependencies.is_tied_to(each.dependencies)]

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
            if session.catalog.describe(self.table) is None:  # another program has dropped it
                return
            target = TableTarget(session, self.table, None, context)
            with target.turn(TargetNeeds({})):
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
    table = session.catalog.require(target.table_name).name
    if session.loader.why_no_rollback(table):
        return None
    dependencies = session.catalog.dependencies(table)
    if earlier := next((each for each in pending_tables(session.workspace) if each.is_of(dependencies)), None):
        if not earlier.load_has_failed:
            return 0
        pending.remove(earlier)
    before_reading(session, table)
    try:
        with session.explained():
            count = int(session.driver.run(f"SELECT count(*) FROM {session.driver.quoted(table)}").scalar_one())
    except FexError:
        session.check()
        return None  # the account may delete rows that it cannot read
    pending.append(TableTruncation(session, table, dependencies))
    return count
