"""Transactions of two round trips: one takes the writers' lock, and the other carries the writes and the commit."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus
from sqlalchemy import event, text
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.engine.default import DefaultExecutionContext

from agentsrv.store import schema
from agentsrv.store.database import InDoubt, Prepared, Transaction
from agentsrv.store.postgresql.connections import is_lost_connection
from agentsrv.store.postgresql.lease import IN_TIME, IS_ALIVE, LOCK_CLASS, RenewedLease

if TYPE_CHECKING:
    from agentsrv.store.postgresql.database import PostgreSQL

T = TypeVar("T")

_BEGIN = b"BEGIN ISOLATION LEVEL READ COMMITTED"  # so that what follows the lock sees all that came before it
_LOCK = Prepared(text(f"SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext(current_schema()))"))
_NEXT_ID = "SELECT last_value + is_called::int FROM {}_id_seq"
_STANDING = f"SELECT commits, ({_NEXT_ID.format(schema.runs.name)}) FROM supervisors WHERE owner = :owner AND "
_STANDING_IN_TIME, _STANDING_ALIVE = (Prepared(text(_STANDING + condition)) for condition in (IN_TIME, IS_ALIVE))
_SET_LAST_ID = Prepared(text("SELECT setval(:sequence, :last)"))
_COUNT_COMMIT = Prepared(text("UPDATE supervisors SET commits = commits + 1 WHERE owner = :owner"))
_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_MOST_UNSENT_BYTES = 1 << 20
_CUT_OFF = "this process has lost touch with it"


class BatchedTransaction(Transaction):
    """Sends its writes in batches. With a lease it counts commits, to tell the fate of one whose answer is lost."""

    database: "PostgreSQL"

    def __init__(self, database: "PostgreSQL", lease: RenewedLease | None) -> None:
        self._lease = lease
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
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
                raise InDoubt(self.database)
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
        self._wrote = True
        self._unsent.append(sql := self._call(prepared, values))
        self._unsent_bytes += len(sql)
        if self._unsent_bytes > _MOST_UNSENT_BYTES:
            self._send()

    def insert(self, prepared: Prepared, values: Mapping[str, Any]) -> int:
        """Add a row and return its id, known without asking since nobody else draws one while we hold the lock."""
        table, with_id = _with_id(prepared)
        number = self._next_ids.get(table) or self._numbers(_NEXT_ID.format(table).encode())[0]
        self.run(with_id, {**values, "id": number})
        self._next_ids[table] = number + 1
        self._drawn_from.add(table)
        return number

    def rows(self, prepared: Prepared, values: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        """Run a query in one message with the writes before it, where `execute` would send them first."""
        return self._send(self._call(prepared, values))

    def sync(self) -> None:
        """Do nothing: the server puts commits on the disk by itself."""

    def close(self) -> None:
        self._drop_if_broken()
        super().close()

    def _connect(self) -> None:
        super()._connect()
        self._raw: Any = self.connection.connection.driver_connection
        self._transformer = Transformer(self._raw)
        self._planned: dict[Prepared, tuple[bytes, list[str]]] = self.connection.info.setdefault("planned", {})
        event.listen(self.connection, "before_cursor_execute", self._before_execute, named=True)

    def _drop_if_broken(self) -> None:
        if self._raw.closed and not self.connection.closed:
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
            raise self.database.error(_CUT_OFF)
        self._drop_if_broken()
        if self.connection.closed:
            self._connect()
        self._wrote = False
        self._next_ids.clear()
        begin = [_BEGIN, self._call(_LOCK, {})]
        if not sync:
            begin.append(b"SET LOCAL synchronous_commit = off")
        if lease is None:
            self._send(*begin)
            return
        own = {"owner": lease.owner}
        standing = self._numbers(*begin, self._call(_STANDING_IN_TIME, own))
        standing = standing or self._numbers(self._call(_STANDING_ALIVE, own))
        # Fewer commits than we made: the server crashed, and forgot the last of them.
        if not standing or standing[0] < lease.commits:
            lease.lose()
            raise self.database.error(_CUT_OFF)
        self._went_through |= self._in_doubt and standing[0] > lease.commits
        self._in_doubt = False
        lease.commits, self._next_ids[schema.runs.name] = standing

    def _commit(self) -> None:
        if self._wrote and self._lease:
            self._unsent.append(self._call(_COUNT_COMMIT, {"owner": self._lease.owner}))
        try:
            self._send(b"COMMIT")
        except psycopg.Error as error:
            self._in_doubt = self._wrote and is_lost_connection(error)
            raise
        if self._wrote and self._lease:
            self._lease.commits += 1

    def _roll_back(self) -> None:
        self._forget_unsent()
        self._raw.rollback()

    def _send(self, *last: bytes) -> list[tuple[Any, ...]]:
        """Send all that has gathered in one message, and return the last statement's rows."""
        drawn = [{"sequence": f"{table}_id_seq", "last": self._next_ids[table] - 1} for table in self._drawn_from]
        statements = [*self._unsent, *(self._call(_SET_LAST_ID, values) for values in drawn), *last]
        self._forget_unsent()
        return self._ask(b"; ".join(statements)) if statements else []

    def _numbers(self, *last: bytes) -> list[int]:
        return [int(value or 0) for row in self._send(*last) for value in row]

    def _forget_unsent(self) -> None:
        self._unsent, self._unsent_bytes = [], 0
        self._drawn_from.clear()

    def _call(self, prepared: Prepared, values: Mapping[str, Any]) -> bytes:
        """Spell an EXECUTE of a statement, preparing it at first use: planning takes longer than the work."""
        if prepared not in self._planned:
            compiled, name = prepared.compile(_DIALECT), f"agentsrv_{len(self._planned)}"
            self._ask(f"PREPARE {name} AS {compiled}".encode())
            self._planned[prepared] = f"EXECUTE {name}".encode(), compiled.positiontup
        call, keys = self._planned[prepared]
        literal = self._transformer.as_literal
        arguments = b",".join(b"NULL" if values[key] is None else literal(values[key]) for key in keys)
        return b"%b(%b)" % (call, arguments) if keys else call

    def _ask(self, message: bytes) -> list[tuple[Any, ...]]:
        # libpq's own call lets go of the interpreter once, where a cursor would compete for it at every step.
        result = self._raw.pgconn.exec_(message)
        if result.status == ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result)
            raise error if error.sqlstate else psycopg.OperationalError(str(error))
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        return self._transformer.load_rows(0, result.ntuples, tuple)


@cache
def _with_id(prepared: Prepared) -> tuple[str, Prepared]:
    statement: Any = prepared.statement
    return statement.table.name, Prepared(statement.inline(), "id", *prepared.columns)
