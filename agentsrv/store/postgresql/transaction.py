"""Transactions of two round trips: one takes the writers' lock, and the other carries the writes and the commit."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg
from sqlalchemy import event
from sqlalchemy.engine.default import DefaultExecutionContext

from agentsrv.store import schema
from agentsrv.store.database import Prepared, Transaction
from agentsrv.store.postgresql.connections import is_lost_connection
from agentsrv.store.postgresql.lease import IS_ALIVE, LOCK_CLASS, RenewedLease

if TYPE_CHECKING:
    from agentsrv.store.postgresql.database import PostgreSQL

T = TypeVar("T")

_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; "  # so that what follows the lock sees all that came before it
    f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext(current_schema()))"
)
_NEXT_ID = "SELECT last_value + is_called::int FROM {}_id_seq"
_STANDING = f"SELECT commits, ({_NEXT_ID.format(schema.runs.name)}) FROM supervisors WHERE owner = %s AND {IS_ALIVE}"
_COUNT_COMMIT = "UPDATE supervisors SET commits = commits + 1 WHERE owner = %s"
_MOST_UNSENT_CHARACTERS = 1 << 20

CUT_OFF = "this process has lost touch with it"


class BatchedTransaction(Transaction):
    """With a lease, each commit is counted in the store. That tells what became of one whose answer was lost."""

    database: "PostgreSQL"

    def __init__(self, database: "PostgreSQL", lease: RenewedLease | None) -> None:
        self._lease = lease
        self._unsent: list[str] = []
        self._unsent_characters = 0
        self._next_ids: dict[str, int] = {}
        self._drawn_from: set[str] = set()
        self._wrote = self._in_doubt = self._went_through = False
        super().__init__(database)

    def atomically(self, work: Callable[[Transaction], T], *, sync: bool = True, patient: bool = True) -> T:
        results: list[T] = []
        self._went_through = False

        def unless_done(transaction: Transaction) -> None:
            if not self._went_through:
                results.append(work(transaction))

        def attempt() -> None:
            if self._in_doubt and not self._lease:
                raise self.database.error("the connection was lost during a commit, which may have taken effect")
            Transaction.atomically(self, unless_done, sync=sync)

        try:
            self.database.patiently(attempt)
        finally:
            if self._in_doubt and self._lease:
                self._lease.lose()  # we no longer know which runs are ours
            self._in_doubt = False
        return results[-1]

    def run(self, prepared: Prepared, values: Mapping[str, Any]) -> None:
        self._wrote = True
        self._unsent.append(sql := self._cursor.mogrify(self._sql(prepared), values))
        self._unsent_characters += len(sql)
        if self._unsent_characters > _MOST_UNSENT_CHARACTERS:
            self._send()

    def insert(self, prepared: Prepared, values: Mapping[str, Any]) -> int:
        """Nobody else draws an id while we hold the lock, so the next is known without asking."""
        table, with_id = _with_id(prepared)
        number = self._next_ids.get(table) or int(self._send(_NEXT_ID.format(table))[0])
        self.run(with_id, {**values, "id": number})
        self._next_ids[table] = number + 1
        self._drawn_from.add(table)
        return number

    def sync(self) -> None:
        """The server does that by itself."""

    def close(self) -> None:
        self._drop_if_broken()
        super().close()

    def _connect(self) -> None:
        super()._connect()
        self._cursor = psycopg.ClientCursor(self._cursor.connection)
        event.listen(self.connection, "before_cursor_execute", self._before_execute, named=True)

    def _drop_if_broken(self) -> None:
        if self._cursor.connection.closed and not self.connection.closed:
            self.connection.invalidate()
            self.connection.close()

    def _before_execute(self, context: DefaultExecutionContext, **_: object) -> None:
        self._send()
        self._wrote |= context.is_crud or context.is_text
        if context.isinsert:
            self._next_ids.clear()

    def _begin(self, sync: bool, patient: bool) -> None:
        lease = self._lease
        if lease and lease.lost:
            raise self.database.error(CUT_OFF)
        self._drop_if_broken()
        if self.connection.closed:
            self._connect()
        self._wrote = False
        self._next_ids.clear()
        begin = _BEGIN if sync else f"{_BEGIN}; SET LOCAL synchronous_commit = off"
        if lease is None:
            self._send(begin)
            return
        standing = self._send(begin, self._cursor.mogrify(_STANDING, [lease.owner]))
        # Fewer commits than we made: the server crashed, and forgot the last of them.
        if standing is None or standing[0] < lease.commits:
            lease.lose()
            raise self.database.error(CUT_OFF)
        self._went_through |= self._in_doubt and standing[0] > lease.commits
        self._in_doubt = False
        lease.commits, self._next_ids[schema.runs.name] = standing

    def _commit(self) -> None:
        if self._wrote and self._lease:
            self._unsent.append(self._cursor.mogrify(_COUNT_COMMIT, [self._lease.owner]))
        try:
            self._send("COMMIT")
        except psycopg.Error as error:
            self._in_doubt = self._wrote and is_lost_connection(error)
            raise
        if self._wrote and self._lease:
            self._lease.commits += 1

    def _roll_back(self) -> None:
        self._unsent, self._unsent_characters = [], 0
        self._drawn_from.clear()
        self._cursor.connection.rollback()

    def _send(self, *last: str) -> Any:
        """Send all that has gathered in one message, and return the last statement's row."""
        drawn = [f"SELECT setval('{table}_id_seq', {self._next_ids[table] - 1})" for table in self._drawn_from]
        statements = [*self._unsent, *drawn, *last]
        self._unsent, self._unsent_characters = [], 0
        self._drawn_from.clear()
        if not statements:
            return None
        self._cursor.execute("; ".join(statements), prepare=False).set_result(-1)
        return self._cursor.fetchone() if self._cursor.rownumber is not None else None


@cache
def _with_id(prepared: Prepared) -> tuple[str, Prepared]:
    statement: Any = prepared.statement
    return statement.table.name, Prepared(statement.inline(), "id", *prepared.columns)
