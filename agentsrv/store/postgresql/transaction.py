"""Transactions of two round trips: one takes the writers' lock, and the other carries the writes and the commit.

A concurrent transaction shares that lock for as long as all its statements say that they lock only rows. Any other
statement takes it exclusively. So a transaction that reads freely never overlaps another, as on SQLite.

Statements travel together as one message, and not in a pipeline. The server does not time out a client that is frozen
in the middle of a pipeline, which would then keep its locks for ever.
"""

from collections import deque
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import TransactionStatus
from sqlalchemy import event, text
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.engine.default import DefaultExecutionContext

from agentsrv.store.database import InDoubt, Prepared, Transaction
from agentsrv.store.postgresql.connections import is_lost_connection
from agentsrv.store.postgresql.lease import IN_TIME, IS_ALIVE, LOCK_CLASS, RenewedLease

if TYPE_CHECKING:
    from agentsrv.store.postgresql.database import PostgreSQL

T = TypeVar("T")

Rows = list[tuple[Any, ...]]

LOG_LOCK_CLASS = LOCK_CLASS + 2

_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"  # so that what follows the lock sees all that came before it
_LOCK_ALONE = f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext(current_schema()))"
_LOCK_SHARED = f"SELECT pg_advisory_xact_lock_shared({LOCK_CLASS}, hashtext(current_schema()))"
_LOCK_LOG = f"SELECT pg_advisory_xact_lock({LOG_LOCK_CLASS}, hashtext(current_schema()))"
_NO_SYNC = "SET LOCAL synchronous_commit = off"
_NEXT_RUN = "SELECT last_value + is_called::int FROM runs_id_seq"
_SET_LAST_RUN = "SELECT setval('runs_id_seq', {})"
_DRAW_RUNS = "SELECT nextval('runs_id_seq') FROM generate_series(1, {})"
_STANDING = f"SELECT commits, ({_NEXT_RUN}) FROM supervisors WHERE owner = :owner AND "
_STANDING_IN_TIME, _STANDING_ALIVE = (Prepared(text(_STANDING + condition)) for condition in (IN_TIME, IS_ALIVE))
_COUNT_COMMIT = Prepared(text("UPDATE supervisors SET commits = commits + 1 WHERE owner = :owner"))
_DIALECT = PGDialect_psycopg(paramstyle="pyformat")  # type: ignore[no-untyped-call]
_MOST_UNSENT_CHARACTERS = 1 << 20
_CUT_OFF = "this process has lost touch with it"


class _NeedsWholeStore(Exception):
    """Starts a transaction again, alone. Two that waited to exchange their shared locks would be in a deadlock."""


class BatchedTransaction(Transaction):
    """Sends its writes in batches. With a lease it counts commits, to tell the fate of one whose answer is lost."""

    database: "PostgreSQL"

    def __init__(self, database: "PostgreSQL", lease: RenewedLease | None) -> None:
        self._lease = lease
        self._is_alone = True
        self._new_runs = 0
        self._in_doubt = self._went_through = False
        self._clear()
        super().__init__(database)

    def _clear(self) -> None:
        self._has_lock = self._wrote = self._syncs = False
        self._unsent: list[str] = []
        self._log_rows: list[str] = []
        self._after_commit: list[str] = []
        self._unsent_characters = 0
        self._drawn: deque[int] = deque()
        self._next_run = 0
        self._last_run = 0
        """The last id that was given without the sequence, until the sequence has been told."""

    def atomically(
        self,
        work: Callable[[Transaction], T],
        *,
        sync: bool = True,
        patient: bool = True,
        concurrent: bool = False,
        new_runs: int = 0,
    ) -> T:
        results: list[T] = []
        self._went_through = False
        self._is_alone, self._new_runs = not concurrent, new_runs

        def unless_done(transaction: Transaction) -> None:
            if not self._went_through:
                results.append(work(transaction))

        def attempt() -> None:
            if self._in_doubt and not self._lease:
                raise InDoubt(self.database)
            self._is_alone |= self._in_doubt  # which waits for that commit, if it is still on its way
            try:
                Transaction.atomically(self, unless_done, sync=sync)
            except (_NeedsWholeStore, psycopg.errors.DeadlockDetected):
                if self._is_alone:
                    raise
                self._is_alone = True
                Transaction.atomically(self, unless_done, sync=sync)

        try:
            self.database.patiently(attempt)
        except Exception:
            if self._in_doubt:
                self._in_doubt = False
                if self._lease:
                    self._lease.lose()  # we no longer know which runs are ours
                raise InDoubt(self.database) from None
            if not self._went_through:
                raise
        return results[-1]

    def run(self, prepared: Prepared, values: Mapping[str, Any]) -> None:
        sql = self._spell(prepared, values)
        if prepared.locks == "nothing":
            self._after_commit.append(sql)
            return
        if prepared.locks == "store":
            self._be_alone()
        self._wrote = True
        (self._log_rows if prepared.locks == "log" else self._unsent).append(sql)
        self._unsent_characters += len(sql)
        if self._unsent_characters > _MOST_UNSENT_CHARACTERS:
            self._send()

    def insert(self, prepared: Prepared, values: Mapping[str, Any]) -> int:
        """Add a run and return its id. The ids for `new_runs` are drawn together, and any other needs the store."""
        if self._new_runs and not self._is_alone:
            self._drawn.extend(sorted(number for (number,) in self._send(_DRAW_RUNS.format(self._new_runs))))
            self._new_runs = 0
        if self._drawn:
            number = self._drawn.popleft()
        else:
            # Nobody else draws one while we are alone, so the next ones are known without asking.
            self._be_alone()
            if not self._has_lock:
                self._take_lock([])
            number = self._last_run = self._next_run or self._send(_NEXT_RUN)[0][0]
            self._next_run = number + 1
        self.run(_with_id(prepared), {**values, "id": number})
        return int(number)

    def rows(self, prepared: Prepared, values: Mapping[str, Any]) -> Rows:
        """Run a query in one message with the writes before it, where `execute` would send them first."""
        if prepared.locks == "store":
            self._be_alone()
        return self._send(self._spell(prepared, values))

    def wait_for_disk(self) -> None:
        """Make this commit survive a crash of the server, whether or not it was begun with `sync`."""
        self._syncs = True

    def sync(self) -> None:
        """Do nothing: the server puts commits on the disk by itself."""

    def close(self) -> None:
        self._drop_if_broken()
        super().close()

    def _connect(self) -> None:
        super()._connect()
        self._raw = cast(psycopg.Connection[Any], self.connection.connection.driver_connection)
        self._cursor = psycopg.ClientCursor(self._raw)
        self._literal = Transformer(self._raw).as_literal
        event.listen(self.connection, "before_cursor_execute", self._before_execute, named=True)

    def _drop_if_broken(self) -> None:
        if self._raw.closed and not self.connection.closed:
            self.connection.invalidate()
            self.connection.close()

    def _be_alone(self) -> None:
        if self._has_lock and not self._is_alone:
            raise _NeedsWholeStore
        self._is_alone = True

    def _before_execute(self, context: DefaultExecutionContext, **_: object) -> None:
        self._be_alone()
        self._send()
        self._wrote |= context.is_crud or context.is_text
        if context.isinsert:
            self._next_run = 0

    def _begin(self, sync: bool, patient: bool) -> None:
        """Begin. A concurrent transaction takes its lock with its first message, when it knows which it needs."""
        if self._lease and self._lease.lost:
            raise self.database.error(_CUT_OFF)
        self._drop_if_broken()
        if self.connection.closed:
            self._connect()
        self._clear()
        self._syncs = sync
        if self._is_alone:
            self._take_lock([])

    def _take_lock(self, statements: list[str]) -> Rows:
        """Take the writers' lock and check the lease. Run statements in the same message, and give the last's rows."""
        begin = [_BEGIN, _LOCK_ALONE if self._is_alone else _LOCK_SHARED]
        self._has_lock = True
        if (lease := self._lease) is None:
            self._ask([*begin, *statements])
            return self._rows_of(-1)
        own = {"owner": lease.owner}
        self._ask([*begin, self._spell(_STANDING_IN_TIME, own), *statements])
        standing, rows = self._rows_of(len(begin)), self._rows_of(-1) if statements else []
        if not standing:
            self._ask([self._spell(_STANDING_ALIVE, own)])
            standing = self._rows_of(0)
        # Fewer commits than we made: the server crashed, and forgot the last of them.
        if not standing or standing[0][0] < lease.commits:
            lease.lose()
            raise self.database.error(_CUT_OFF)
        self._went_through |= self._in_doubt and standing[0][0] > lease.commits
        self._in_doubt = False
        lease.commits, self._next_run = standing[0]
        return rows

    def _commit(self) -> None:
        if not self._has_lock:
            self._take_lock([])
        statements = self._take_unsent()
        if self._wrote and self._lease:
            statements.append(self._spell(_COUNT_COMMIT, {"owner": self._lease.owner}))
        if not self._syncs:
            statements.append(_NO_SYNC)
        if self._log_rows:
            # Followers rely on lines committing in the order of their ids. As the last lock, in the last message,
            # this one is in no deadlock and is held for no round trip.
            statements += [_LOCK_LOG, *self._log_rows]
        try:
            self._ask([*statements, "COMMIT", *self._after_commit])
        except psycopg.Error as error:
            failed_before = self._raw.info.transaction_status == TransactionStatus.INERROR
            self._in_doubt = self._wrote and (is_lost_connection(error) or not failed_before)
            raise
        if self._wrote and self._lease:
            self._lease.commits += 1

    def _roll_back(self) -> None:
        self._raw.rollback()

    def _send(self, *query: str) -> Rows:
        """Send what has gathered in one message, and return the rows of the query that ends it."""
        statements = [*self._take_unsent(), *query]
        if not self._has_lock:
            return self._take_lock(statements)
        if not statements:
            return []
        self._ask(statements)
        return self._rows_of(-1)

    def _take_unsent(self) -> list[str]:
        statements, self._unsent, self._unsent_characters = self._unsent, [], 0
        if self._is_alone:
            statements += self._log_rows
            self._log_rows = []
        if self._last_run:
            statements.append(_SET_LAST_RUN.format(self._last_run))
            self._last_run = 0
        return statements

    def _spell(self, prepared: Prepared, values: Mapping[str, Any]) -> str:
        """Put values into a statement. `mogrify` would look up psycopg's adapters again for each statement."""
        literals = {name: "NULL" if value is None else self._literal(value).decode() for name, value in values.items()}
        return _sql(prepared) % literals

    def _ask(self, statements: list[str]) -> None:
        self._cursor.execute("; ".join(statements).encode())

    def _rows_of(self, statement: int) -> Rows:
        """Fetch the rows of one of the last message's statements."""
        cursor = self._cursor.set_result(statement)
        return cursor.fetchall() if cursor.rownumber is not None else []


@cache
def _sql(prepared: Prepared) -> str:
    return str(prepared.compile(_DIALECT))


@cache
def _with_id(prepared: Prepared) -> Prepared:
    statement: Any = prepared.statement
    return Prepared(statement.inline(), "id", *prepared.columns, locks=prepared.locks)
