"""Puts off the truncation of a database's table, and carries it out."""

from agentsrv.data.connectors.databases.catalog import TableName, describe, quoted, require_table
from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.databases.footprints import Footprint, footprint_of
from agentsrv.data.connectors.databases.pending_truncations import PendingTruncation, before_reading
from agentsrv.data.connectors.databases.sessions import Session, connected
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads import engines
from agentsrv.data.loads.once import empty
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.loads.target import Wish
from agentsrv.data.requests.context import request_context
from fexlang.errors import Code, FexError


class TableTruncation(PendingTruncation):
    def __init__(self, session: Session, table: TableName, footprint: Footprint) -> None:
        super().__init__(session, table, footprint)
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
