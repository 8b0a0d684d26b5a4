"""Opening the store, bringing it up to date, and transactions on it.

On either engine a transaction has the store to itself. So whatever an operation reads stays true until it commits, and
ids become visible in their order: locks, queues and cursors all rely on that. The exception is a transaction on
PostgreSQL whose statements all say that they need less: see `Locks`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Engine,
    MetaData,
    Select,
    String,
    Table,
    TextClause,
    inspect,
    select,
)
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.dml import UpdateBase

from agentsrv.processes import Renewal
from agentsrv.project.folder import Project
from agentsrv.project.keys import Keys
from agentsrv.store import liveness, schema, suspending
from fexlang.errors import Code, FexError

T = TypeVar("T")

Faults = tuple[type[Exception], ...]
Locks = Literal["store", "rows", "log", "nothing"]
"""What a statement must lock on PostgreSQL. The first is always right.

- `store`: no other transaction may overlap its own.
- `rows`: only the rows that it changes. They belong to one run, and no other row decides what it does with them.
- `log`: it adds rows to the log, whose ids must become visible in order.
- `nothing`: it sends a notice. That follows the commit, since PostgreSQL lets commits with notices pass one at a time.
"""

BUSY_SECONDS = 30.0
MIGRATIONS = Path(__file__).with_name("migrations")

_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class InDoubt(FexError):
    def __init__(self, database: "Database") -> None:
        message = f"the connection to the store {database.name} was lost during a commit, which may have taken effect"
        super().__init__(Code.STORE_ERROR, message)


class Prepared:
    """A statement of the per-row path, compiled once and run on the driver's cursor. It may hold no constants."""

    def __init__(
        self, statement: UpdateBase | TextClause | Select[*tuple[Any, ...]], *columns: str, locks: Locks = "store"
    ) -> None:
        self.statement = statement
        self.locks = locks
        self.columns = list(columns)

    def compile(self, dialect: Dialect) -> Any:
        return self.statement.compile(dialect=dialect, column_keys=self.columns)


class Transaction(ABC):
    """The writing connection. SQLAlchemy's own transactions are off, because they cannot take the lock cheaply.

    Over a network each `execute` costs a round trip, while every other writer waits; `run` and `insert` cost none.
    """

    connection: Connection

    def __init__(self, database: "Database") -> None:
        self.database = database
        self.project = database.project
        self.keys = database.keys
        self._connect()

    def atomically(
        self,
        work: Callable[["Transaction"], T],
        *,
        sync: bool = True,
        patient: bool = True,
        concurrent: bool = False,
        new_runs: int = 0,
    ) -> T:
        """Do work in a transaction. Unless `patient`, SQLite neither waits for another's lock nor folds the log in.

        If `concurrent`, PostgreSQL locks only what the statements need, and only from the first of them. The work may
        then be run twice. It can add `new_runs` runs without locking the store.
        """
        with suspending.postponed():
            try:
                self._begin(sync, patient)
                result = work(self)
                self._commit()
            except BaseException:
                with suppress(*self.database.faults):
                    self._roll_back()
                raise
        return result

    @abstractmethod
    def run(self, prepared: Prepared, values: Mapping[str, Any]) -> None:
        """Run a prepared statement. It may be sent, and fail, only with the next `execute` or the commit."""

    def run_many(self, prepared: Prepared, rows: Iterable[Mapping[str, Any]]) -> None:
        for values in rows:
            self.run(prepared, values)

    @abstractmethod
    def insert(self, prepared: Prepared, values: Mapping[str, Any]) -> int:
        """Add a run and return its id."""

    @abstractmethod
    def sync(self) -> None:
        """Put earlier commits on the disk."""

    def erase_replaced_rows(self) -> None:  # noqa: B027
        """Leave no bytes of what this transaction, or an earlier one, has replaced. Only SQLite can."""

    def close(self) -> None:
        self.connection.close()

    def _connect(self) -> None:
        self.connection = self.database.engine.connect()
        self.execute = self.connection.execute

    @abstractmethod
    def _begin(self, sync: bool, patient: bool) -> None: ...

    @abstractmethod
    def _commit(self) -> None: ...

    @abstractmethod
    def _roll_back(self) -> None: ...


class Lease:
    """A supervisor's right to its runs. On SQLite it cannot be lost; on PostgreSQL, see `postgresql/lease.py`."""

    lost = False
    """Once it is, every write fails, and others may soon take the supervisor for dead."""

    def regain(self, settle: Callable[[Transaction], None]) -> None:
        """Begin afresh, in one commit with `settle`, once all the old work has stopped. It blocks, and may fail."""

    def close(self) -> None:
        pass


class Database(ABC):
    """The store's database, whichever its engine. `open_store` makes it."""

    faults: Faults = (SQLAlchemyError, UnicodeEncodeError)
    is_local = True
    """Whether a commit can be quick enough to be made on an event loop."""

    def __init__(self, project: Project, name: str, engine: Engine) -> None:
        suspending.install()
        liveness.make_state_folder(project)
        self.project = project
        self.keys = Keys(project)
        self.name = name
        self.engine = engine
        engine.update_execution_options(database=self)

    @abstractmethod
    def transaction(self, *, leased: bool = False) -> Transaction:
        """Open a connection for writing. The writer's is `leased`, and fails while the lease of `join` is lost."""

    @abstractmethod
    def dead(self, connection: Connection, owners: set[str]) -> set[str]: ...

    def join(self, owner: str, on_lost: Callable[[], None], on_renewed: Callable[[Renewal], None]) -> Lease:
        """Register a supervisor. The callbacks come on any thread: `on_lost` when it must kill all its work at once."""
        liveness.sweep(self.project)
        return Lease()

    def read(self, query: Callable[[Connection], T]) -> T:
        try:
            return self._read(query)
        except self.faults as error:
            raise self.error(error) from None

    def write(self, work: Callable[[Transaction], T]) -> T:
        """Do work in one transaction on a connection of its own. A supervisor uses its `Writer`."""
        try:
            with closing(self.transaction()) as transaction:
                return transaction.atomically(work)
        except self.faults as error:
            raise self.error(error) from None

    def is_busy(self, error: Exception) -> bool:
        """Whether a transaction failed, after its work had begun, only because it had waited too long for a lock."""
        return False

    def error(self, error: Exception | str) -> FexError:
        cause = " ".join(str(getattr(error, "orig", None) or error).split())
        return FexError(Code.STORE_ERROR, f"the store {self.name} cannot be used: {cause}")

    def close(self) -> None:
        with suspending.postponed():  # SQLite's last connection locks the file to fold the log in
            self.engine.dispose()

    def close_untouched(self) -> None:
        self.close()

    def revision(self, connection: Connection) -> str | None:
        """Read the schema's revision, or None if there are no tables yet. One unknown to this version is refused."""
        found = connection.scalar(select(_version)) if inspect(connection).has_table(_version.name) else None
        if found in (None, schema.REVISION) or any(path.name[:4] == found for path in MIGRATIONS.glob("versions/*.py")):
            return found
        if not (len(found) == len(schema.REVISION) and found.isdigit()):
            raise self.error("it holds another program's tables; give agentsrv a database of its own")
        message = (
            f"the store {self.name} was written by a newer agentsrv "
            f"(its revision is {found}, and this version knows {schema.REVISION}); upgrade agentsrv"
        )
        raise FexError(Code.STORE_ERROR, message)

    def prepare(self, revision: str | None) -> None:
        if revision != schema.REVISION:
            self.write(lambda transaction: self.bring_up_to_date(transaction.connection))

    def bring_up_to_date(self, connection: Connection) -> None:
        """Create or migrate the tables. Call it inside a transaction that writes."""
        found = self.revision(connection)
        if found is None:
            # The migrations give the same tables, as a test checks, but Alembic is slow to import.
            schema.metadata.create_all(connection, checkfirst=False)
            _version.create(connection)
            connection.execute(_version.insert().values(version_num=schema.REVISION))
        elif found != schema.REVISION:
            migrate(connection)

    def _read(self, query: Callable[[Connection], T]) -> T:
        with self.engine.connect() as connection:
            return query(connection)


def dead(connection: Connection, owners: Iterable[str | None]) -> set[str]:
    """Those of the supervisors that have gone, and whose work has stopped."""
    named = {owner for owner in owners if owner}
    return database_of(connection).dead(connection, named) if named else named


def database_of(connection: Connection) -> Database:
    database: Database = connection.get_execution_options()["database"]
    return database


def keyed(column: ColumnElement[Any], value: object) -> ColumnElement[bool]:
    """Build an equality test for a query that is ordered by that column and `id`.

    Given `=` and a common value, PostgreSQL would walk through all the ids and expect to meet it soon.
    """
    return column.is_(None) if value is None else column.in_([value, value])


def migrate(connection: Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
