"""A run's use of its connections: `with connected(workspace, connection) as session, session.transaction(): ...`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from agentsrv.data.connectors.databases import pool
from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.core.workspace import Workspace
from agentsrv.state import AgentState
from fexlang.connectors import ANY_BACKEND
from fexlang.errors import Code, FexError


class _Together(threading.local):
    """The thread's transactions of COMMIT_AT_EXIT. Steps that end beside them do not depend on them."""

    def __init__(self) -> None:
        self.connections: dict[str, Connection] = {}
        """By their URLs, since a second name for the same database would have to wait for the first."""
        self.after_commit: list[Callable[[], object]] = []


class Sessions:
    """The sessions that a run is using, or keeps for their transaction or their settings."""

    def __init__(self) -> None:
        self._held: dict[Connection, Session] = {}
        self._turns: dict[Connection, threading.RLock] = {}
        self._lost: set[Connection] = set()
        """Those whose uncommitted work has gone, which no later commit may pass over in silence."""
        self._after_commit: dict[Callable[[], object], None] = {}
        self._together = _Together()

    @property
    def has_uncommitted_work(self) -> bool:
        return bool(self._lost or (self._held and any(session.pending for session in list(self._held.values()))))

    @property
    def holds_any(self) -> bool:
        """Whether the run has a transaction or a session's state, which would go with its process."""
        return bool(self._held or self._lost)

    @property
    def holds_locks(self) -> bool:
        """Whether other runs may be waiting in a database for this one."""
        return self.has_uncommitted_work or any(each.tracker.holds_locks for each in list(self._held.values()))

    def after_commit(self, action: Callable[[], object]) -> bool:
        """Do this once the open transactions are committed, and never if they are not. False if none is open."""
        if self._together.connections:
            self._together.after_commit.append(action)
            return True
        if waits := self.has_uncommitted_work:
            self._after_commit[action] = None
        return waits

    @contextmanager
    def together(self, workspace: Workspace, connection: Connection) -> Iterator[None]:
        """Run the commands of a block in one transaction, as COMMIT_AT_EXIT asks."""
        together = self._together
        outer, waiting = together.connections, len(together.after_commit)
        try:
            with self.use(workspace, connection) as session, session.transaction(of_commands=True):
                together.connections = outer | {connection.url: session.connection}
                yield
        except BaseException:
            del together.after_commit[waiting:]
            raise
        finally:
            together.connections = outer
        if not outer:
            actions, together.after_commit = together.after_commit, []
            for action in actions:
                if not self.after_commit(action):
                    action()

    def refuse_before_exit(self, what: str) -> None:
        if self._together.connections:
            raise FexError(Code.NOT_SUPPORTED, f"{what} is not supported between COMMIT_AT_EXIT and that exit")

    def begin_try(self, path: str, state: AgentState) -> None:
        """Take from the sessions what earlier tries of a stored-procedure step left there. It starts from `state`."""
        for session in list(self._held.values()):
            if session.personal:
                session.tracker.begin_try(path, state)

    @contextmanager
    def use(self, workspace: Workspace, connection: Connection, *, to_end: bool = False) -> Iterator[Session]:
        """Use the run's session. A flow's threads take turns, so that each sees its temporary tables and open work.

        The session first gets what the workspace's state says it holds, unless it is used only `to_end` a transaction.
        """
        connection = self._together.connections.get(connection.url, connection)
        turn = self._turns.setdefault(connection, threading.RLock())
        while not turn.acquire(timeout=0.05):
            with workspace.interruptible(lambda: None):
                pass
        try:
            with self._use(workspace, connection) as session:
                if session.users == 1 and not to_end:
                    session.personal |= any(
                        item.connection == session.state_key for item in workspace.state.session_items.values()
                    )
                    if session.personal:
                        session.tracker.catch_up()
                yield session
                if session.personal and not session.driver.broken:
                    session.record_changes()
        finally:
            turn.release()

    @contextmanager
    def _use(self, workspace: Workspace, connection: Connection) -> Iterator[Session]:
        if connection in self._lost:
            raise _lost_work(connection)
        session = self._held.get(connection)
        if session is None:
            driver = pool.take(connection.url) or connection.open(workspace.project)
            session = self._held[connection] = Session(connection, driver, workspace)
        session.workspace = workspace
        session.users += 1
        try:
            with workspace.interruptible(session.driver.interrupt), session.explained():
                session.driver.start_command()
                yield session
                if session.users == 1 and not session.driver.in_transaction:
                    session.driver.settle()
        except BaseException as error:
            if session.outlasts_interrupt:
                session.driver.forget_interrupt()
            else:
                session.driver.broken |= session.driver.interrupted or not isinstance(error, FexError)
            session.driver.after_failure()
            raise
        finally:
            session.outlasts_interrupt = False
            session.users -= 1
            if not session.users:
                self._release(session)

    def end_transactions(
        self, workspace: Workspace, *, commit: bool, backend: str = ANY_BACKEND, only: Connection | None = None
    ) -> None:
        def is_meant(connection: Connection) -> bool:
            return (
                connection.name.upper() == only.name.upper() if only else backend in (ANY_BACKEND, connection.backend)
            )

        for connection in list(filter(is_meant, self._lost)):
            if commit:
                raise _lost_work(connection)
            self._lost.remove(connection)
            self._after_commit.clear()
        for held in list(self._held.values()):
            if held.pending and is_meant(held.connection):
                # A commit that fails has lost the work.
                with self.use(workspace, held.connection, to_end=True) as session, session.driver.broken_on_failure():
                    if commit:
                        session.commit()
                    else:
                        self._after_commit.clear()
                        session.roll_back()

    def close(self) -> None:
        """Roll back what is not committed, and pool or close each session. It is called at the run's end."""
        while self._held:
            _, session = self._held.popitem()
            reusable = False
            with suppress(Exception):
                session.roll_back()
                reusable = session.driver.reset()
            if reusable:
                pool.give_back(session.connection.url, session.driver)
            else:
                session.driver.close()

    def _release(self, session: Session) -> None:
        """Close, keep or pool a session that its last user has left, and run what has waited for a commit."""
        if session.driver.broken:
            del self._held[session.connection]
            session.driver.close()
            if session.pending:
                self._lost.add(session.connection)
        else:
            session.pending = session.driver.in_transaction
            if not session.pending:
                session.forget_endings()
                session.holds_sql_changes = False
                if not session.personal:
                    del self._held[session.connection]
                    pool.give_back(session.connection.url, session.driver)
        if not self.has_uncommitted_work:
            actions, self._after_commit = self._after_commit, {}
            for action in actions:
                action()


def sessions_of(workspace: Workspace) -> Sessions:
    return workspace.run_state(Sessions)


def connected(workspace: Workspace, connection: Connection) -> AbstractContextManager[Session]:
    """Use a connection. Within this, a cancel or a time-out stops its statement, and its errors become FOC1400."""
    return sessions_of(workspace).use(workspace, connection)


def _lost_work(connection: Connection) -> FexError:
    cause = f"the open transaction on {connection.name} was ended by an earlier failure"
    return FexError(Code.DATABASE_ERROR, f"{cause}; only ROLLBACK WORK may follow")
