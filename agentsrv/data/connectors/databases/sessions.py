"""A run's use of its connections: `with connected(workspace, connection) as session, session.transaction(): ...`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agentsrv.data.connectors.databases import pool
from agentsrv.data.connectors.databases.connections import Connection, commits_at_end, session_key
from agentsrv.data.connectors.databases.session_state.needs import seems_to_set_session
from agentsrv.data.connectors.databases.session_state.tracker import Tracker
from agentsrv.state import AgentState
from fexlang.engines import ANY_BACKEND
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.data.connectors.databases.drivers import Driver
    from agentsrv.data.core.workspace import Workspace


class Session:
    """An open connection in the hands of one run."""

    def __init__(self, connection: Connection, driver: "Driver", workspace: "Workspace") -> None:
        self.connection = connection
        self.driver = driver
        self.workspace = workspace
        self.personal = False
        """Set this if the session may hold settings or temporary tables. It then stays with the run, and is reset."""
        self.users = 0
        self.pending = False
        """Whether earlier commands have left work that is not committed."""
        self.broken = False
        self.outlasts_interrupt = False
        """Set this if a command that was stopped has left the connection fit for use."""
        self.holds_sql_changes = False
        """Whether the open transaction may hold changes by a user's SQL, of which the journal knows nothing."""
        self.commits_at_exit = False
        """Whether its transaction is that of a COMMIT_AT_EXIT, and not part of a caller's."""
        self._savepoints = 0
        self._endings: list[Callable[[bool], None]] = []

    @property
    def backend(self) -> str:
        return self.connection.backend

    @cached_property
    def state_key(self) -> str:
        return session_key(self.connection, self.workspace)

    @cached_property
    def tracker(self) -> Tracker:
        """Only a session that is `personal` needs one."""
        return Tracker(self)

    def writes(self, table: str) -> None:
        """Note that a command changes or drops the table, which may be a temporary one."""
        if self.personal:
            self.tracker.writes(table)

    @property
    def commits_later(self) -> bool:
        return self.commits_at_exit or commits_at_end(self.connection, self.workspace)

    def record_changes(self, statement: str = "") -> None:
        """Put what the command has set up in the session into the agent's state."""
        in_transaction = self.driver.in_transaction
        try:
            with self.explained():
                self.tracker.record(statement)
        except FexError:
            # A change that has been committed must not pass for failed, unless it needed the session that has gone.
            if (self.broken and in_transaction) or seems_to_set_session(statement):
                raise

    def when_ended(self, action: Callable[[bool], None]) -> None:
        """Tell `action` whether the work done so far is committed or undone. It is not called if that is unknown."""
        self._endings.append(action)

    def forget_endings(self) -> None:
        """The transaction has ended in a way that we did not see."""
        self._endings = []

    def _tell_endings(self, *, committed: bool, since: int = 0) -> None:
        endings, self._endings = self._endings[since:], self._endings[:since]
        for action in endings if committed else reversed(endings):
            action(committed)

    def check(self) -> None:
        """Stop here if the run was cancelled. For a loop between statements."""
        with self.workspace.interruptible(self.driver.interrupt):
            pass

    @contextmanager
    def transaction(self, *, of_commands: bool = False) -> Iterator[None]:
        """All or nothing. It commits at its end, unless it is inside another or AUTOCOMMIT is ON FIN.

        One `of_commands` is begun by the first of them that needs it.
        """
        driver = self.driver
        if driver.in_transaction:
            with self.undone_alone():
                yield
            return
        is_inner = self.commits_at_exit
        if of_commands:
            self.commits_at_exit = True
        else:
            driver.begin()
        try:
            try:
                yield
            finally:
                self.commits_at_exit = is_inner
            if not self.commits_later:
                self.check()
                self.commit()
        except Exception:
            self.broken = True
            with suppress(Exception):
                self.roll_back()
                self.broken = driver.sqlalchemy.invalidated
            raise

    def commit(self) -> None:
        from agentsrv.data.connectors.databases.commits import failure_of_lost_commit, receipt_for_changes

        if not self.driver.in_transaction:
            self.forget_endings()
        receipt = receipt_for_changes(self) if self.holds_sql_changes else None
        self.holds_sql_changes = False
        try:
            self.driver.end(commit=True)
        except Exception as error:
            if not self.driver.sqlalchemy.invalidated:
                raise
            self.broken = True
            if failure := failure_of_lost_commit(self, receipt, error):
                self.forget_endings()
                raise failure from None
            self.pending = False
        self._tell_endings(committed=True)

    def roll_back(self) -> None:
        self.holds_sql_changes = False
        if not self.driver.in_transaction:  # MariaDB commits at any DDL
            self.forget_endings()
        self.driver.end(commit=False)
        self._tell_endings(committed=False)

    @contextmanager
    def undone_alone(self) -> Iterator[None]:
        """If this fails inside a transaction, the transaction stands as it was before."""
        driver = self.driver
        if not driver.in_transaction or not driver.has_savepoints:
            yield
            return
        self._savepoints += 1
        savepoint = f"SAVEPOINT agentsrv_{self._savepoints}"
        driver.run(savepoint)
        earlier = len(self._endings)
        try:
            yield
        except Exception:
            self.broken = True
            with suppress(Exception):
                driver.run(f"ROLLBACK TO {savepoint}")
                self._tell_endings(committed=False, since=earlier)
                self.broken = False
            raise
        if driver.in_transaction:  # MariaDB commits at any DDL
            driver.run(f"RELEASE {savepoint}")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the errors of SQLAlchemy and of the driver into ours."""
        from sqlalchemy.exc import SQLAlchemyError

        from agentsrv.data.connectors.databases.drivers import cause_of

        try:
            yield
        except (SQLAlchemyError, self.driver.engine.dialect.loaded_dbapi.Error, UnicodeError) as error:
            self.broken |= self.driver.is_lost
            raise FexError(Code.DATABASE_ERROR, f"{self.connection.name}: {cause_of(error)}") from None


class _Together(threading.local):
    """The thread's transactions of COMMIT_AT_EXIT. Steps that end beside them do not depend on them."""

    def __init__(self) -> None:
        self.connections: dict[str, Connection] = {}
        """By their URLs, since a second name for the same database would have to wait for the first."""
        self.after_commit: list[Callable[[], object]] = []


class Sessions:
    """Those that a run is using, or keeps for their transaction or their settings."""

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
    def together(self, workspace: "Workspace", connection: Connection) -> Iterator[None]:
        """The commands within this are all or nothing."""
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
    def use(self, workspace: "Workspace", connection: Connection, *, only_to_end: bool = False) -> Iterator[Session]:
        """A flow's threads take turns, so that each sees the run's temporary tables and uncommitted work.

        The session first gets what the workspace's state says it holds, unless it is `only_to_end` its transaction.
        """
        connection = self._together.connections.get(connection.url, connection)
        turn = self._turns.setdefault(connection, threading.RLock())
        while not turn.acquire(timeout=0.05):
            with workspace.interruptible(lambda: None):
                pass
        try:
            with self._use(workspace, connection) as session:
                if session.users == 1 and not only_to_end:
                    session.personal |= any(
                        item.connection == session.state_key for item in workspace.state.session_items.values()
                    )
                    if session.personal:
                        session.tracker.catch_up()
                yield session
                if session.personal and not session.broken:
                    session.record_changes()
        finally:
            turn.release()

    @contextmanager
    def _use(self, workspace: "Workspace", connection: Connection) -> Iterator[Session]:
        if connection in self._lost:
            raise _lost_work(connection)
        session = self._held.get(connection)
        if session is None:
            from agentsrv.data.connectors.databases.drivers import connect

            driver = pool.take(connection.url) or connect(connection, workspace.project)
            session = self._held[connection] = Session(connection, driver, workspace)
        session.workspace = workspace
        session.users += 1
        try:
            with workspace.interruptible(session.driver.interrupt), session.explained():
                yield session
                if session.users == 1 and not session.driver.in_transaction:
                    session.driver.settle()
        except BaseException as error:
            # With no savepoint, only closing the connection is sure to undo a part of a command.
            session.broken |= not session.driver.has_savepoints
            if session.outlasts_interrupt:
                session.driver.forget_interrupt()
            else:
                session.broken |= session.driver.interrupted or not isinstance(error, FexError)
            raise
        finally:
            session.outlasts_interrupt = False
            session.users -= 1
            if not session.users:
                self._put_down(session)

    def end_transactions(self, workspace: "Workspace", *, commit: bool, backend: str = ANY_BACKEND) -> None:
        for connection in [each for each in self._lost if backend in (ANY_BACKEND, each.backend)]:
            if commit:
                raise _lost_work(connection)
            self._lost.remove(connection)
            self._after_commit.clear()
        for held in list(self._held.values()):
            if held.pending and backend in (ANY_BACKEND, held.backend):
                with self.use(workspace, held.connection, only_to_end=True) as session:
                    session.broken = True  # a commit that fails has lost the work
                    if commit:
                        session.commit()
                    else:
                        self._after_commit.clear()
                        session.roll_back()
                    session.broken = session.driver.is_lost

    def close(self) -> None:
        """At the run's end. What is not committed by now is rolled back."""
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

    def _put_down(self, session: Session) -> None:
        if session.broken:
            del self._held[session.connection]
            session.driver.close()
            if session.pending:
                self._lost.add(session.connection)
            self._run_waiting_actions()
            return
        session.pending = session.driver.in_transaction
        if not session.pending:
            session.forget_endings()
            session.holds_sql_changes = False
        if not session.pending and not session.personal:
            del self._held[session.connection]
            pool.give_back(session.connection.url, session.driver)
        self._run_waiting_actions()

    def _run_waiting_actions(self) -> None:
        if not self.has_uncommitted_work:
            actions, self._after_commit = self._after_commit, {}
            for action in actions:
                action()


def sessions_of(workspace: "Workspace") -> Sessions:
    return workspace.run_state(Sessions)


@contextmanager
def connected(workspace: "Workspace", connection: Connection) -> Iterator[Session]:
    """Within this, a cancel or a time-out stops the statement in the database, and its errors become FOC1400."""
    with sessions_of(workspace).use(workspace, connection) as session:
        yield session


def _lost_work(connection: Connection) -> FexError:
    message = (
        f"the open transaction on {connection.name} was ended by an earlier failure; only ROLLBACK WORK may follow"
    )
    return FexError(Code.DATABASE_ERROR, message)
