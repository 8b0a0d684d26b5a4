"""A database's table as the target of a load. This much is the same for every engine that SQLAlchemy knows."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy
from msgspec import structs

from agentsrv.data.connectors.databases.cascades import guarded_delete
from agentsrv.data.connectors.databases.datasets import note_table
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn
from agentsrv.data.connectors.databases.pending_truncations import before_reading
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.databases.tables import TableSource
from agentsrv.data.connectors.engines.field_formats import without_trailing_zeros
from agentsrv.data.connectors.engines.generic.loader import table_clause
from agentsrv.data.connectors.engines.schema import Table, TableColumn, TableName, has_zone
from agentsrv.data.connectors.slots import Slot
from agentsrv.data.connectors.text.records import item
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.relation import Column
from agentsrv.data.core.zones import UTC
from agentsrv.data.listeners.claims import claims_of
from agentsrv.data.loads.add_columns import make_room
from agentsrv.data.loads.incoming import store
from agentsrv.data.loads.new_columns import create_table, type_empty_columns
from agentsrv.data.loads.target import Target, TargetNeeds, after, declared_key, stored
from agentsrv.data.repeating.appends import Intend
from agentsrv.data.requests.context import Context
from fexlang.errors import Code, FexError
from fexlang.formats import Format
from fexlang.synonyms.model import Synonym, field_names

_ROWS_OF_A_SMALL_TABLE = 20_000
_ORDERED_TYPES = (sqlalchemy.Numeric, sqlalchemy.Float, sqlalchemy.Date, sqlalchemy.DateTime)


class TableTarget(Target):
    commits_in_parts = True

    def __init__(self, session: Session, name: TableName, synonym: Synonym | None, context: Context) -> None:
        # With no synonym, the table is created if it is absent.
        super().__init__(str(name))
        self.session, self.table_name, self.synonym, self.context = session, name, synonym, context
        self.loader = session.loader
        self.streams, self.for_update = self.loader.streams, self.loader.for_update
        self.columns: list[TableColumn] = []
        """One for each slot."""
        self._transaction = ExitStack()
        self._is_new = False
        self._has_committed_rows = False

    @contextmanager
    def turn(self, needs: TargetNeeds) -> Iterator[None]:
        session = self.session
        with self.loader.turn(self.table_name):
            try:
                with self._transaction:
                    self._open(needs)
                    yield
                    claims_of(session.workspace).commits_with(session)
                    note_table(session, self.table_name, is_written=True)
            except Exception:
                if session.engine.create_commits and not (self._has_committed_rows or session.driver.broken):
                    with suppress(Exception):
                        self._undo_committed_ddl()
                raise

    def _undo_committed_ddl(self) -> None:
        """A column that was widened stays so. To narrow it again could round what others have written meanwhile."""
        if self._is_new:
            self.session.driver.define(f"DROP TABLE {self.sql_name}")
        for name in self.added:
            self.session.catalog.drop_column(self.table_name, name.lower())

    def look(self, needs: TargetNeeds) -> bool:
        if exists := self.describe(needs):
            before_reading(self.session, self.table_name)
        return exists

    def describe(self, needs: TargetNeeds) -> bool:
        """Learn the table's columns outside any `turn`, and read no row. False if it does not exist."""
        with self.session.undone_alone():
            table = self.session.catalog.describe(self.table_name)
        if table:
            self._take_columns(table, needs)
        return table is not None

    def _open(self, needs: TargetNeeds) -> None:
        session = self.session
        if session.engine.create_commits:
            table = self._described(needs)
            self._begin()
        else:
            self._begin(takes_turn=needs.keeps_out != "nobody")
            table = self._described(needs)
        if cause := self.loader.why_no_rollback(table.name):
            raise FexError(Code.LOAD_REFUSED, cause)
        self.table_name = table.name
        session.writes(table.name.name)
        self.lasting_name = session.target_name(table.name)
        if needs.keeps_out == "writers":
            self.loader.keep_out_writers(table.name)
        self._take_columns(table, needs)

    def _take_columns(self, table: Table, needs: TargetNeeds) -> None:
        session, self.table_name = self.session, table.name
        if self.synonym and any(self.synonym.fields):
            source = TableSource(self.synonym, session.connection, table, session.workspace)
            self.columns = [source.stored_column(index) for index in range(len(source.columns))]
            names = [column.name for column in source.columns]
            guides = {column.name.upper(): column.format for column in source.columns}
        else:
            self.columns, names = list(table.columns), field_names([column.name for column in table.columns])
            guides = {name.upper(): format for name, format in needs.formats.items()}
        self.set_slots(names, guides)
        self.primary_key = table.key_among({column.name: index for index, column in enumerate(self.columns)})
        self.key = (self.synonym and declared_key(self.synonym, self)) or self.primary_key

    def _begin(self, *, takes_turn: bool = True) -> None:
        first = not self.session.driver.in_transaction
        self._transaction.enter_context(self.session.transaction())
        if first:
            self.loader.set_isolation()
        if takes_turn:
            self.loader.keep_out_loads(self.table_name)

    def at_commit(self, intend: Intend) -> None:
        self.session.when_ended(intend(self.session.driver.receipt()))

    def was_committed(self, receipt: str) -> bool | None:
        """Ask the server, and wait while it is still ending the transaction of a client that has gone."""
        while (outcome := receipt and self.session.driver.outcome(receipt)) == "in progress":
            self.session.check()
            time.sleep(0.05)
        return {"committed": True, "aborted": False}.get(outcome)

    def has_rows(self) -> bool:
        return self._scalar(self._newest(self._ones().limit(1))) is not None

    def is_small(self) -> bool:
        with self.unless_refused():
            return not self.has_more_than(_ROWS_OF_A_SMALL_TABLE)
        return False

    def has_more_than(self, count: int) -> bool:
        rows = self._ones().limit(count + 1)
        return bool(self._scalar(sqlalchemy.select(sqlalchemy.func.count()).select_from(rows.subquery())) > count)

    def copies(self, query: str, slots: Sequence[int], *, waits: bool) -> int | None:
        (row,) = execute(self.context.workspace, self.as_sent(query, (), slots)[1]).fetchall()
        kinds = [self.session.engine.types.sought_as(self.columns[slot].type) for slot in slots]
        values = [
            None if each is None else sqlalchemy.literal(each, kind) for each, kind in zip(row, kinds, strict=True)
        ]
        tests = [sqlalchemy.column(self.columns[slot].name) == value for slot, value in zip(slots, values, strict=True)]
        count = sqlalchemy.select(sqlalchemy.func.count()).select_from(self._table()).where(*tests)
        with self.unless_refused():
            return int(self._scalar(self._newest(count) if waits else count))
        return None

    def _ones(self) -> sqlalchemy.Select[int]:
        one = sqlalchemy.literal_column("1", sqlalchemy.Integer).label("one")  # a subquery's columns may need names
        return sqlalchemy.select(one).select_from(self._table())

    def _newest(self, query: sqlalchemy.Select[int]) -> sqlalchemy.Select[int]:
        return query.with_for_update() if self.for_update else query

    @contextmanager
    def unless_refused(self) -> Iterator[None]:
        # An account may add rows that it may not read, and not every type can be compared.
        try:
            with self.session.undone_alone():
                yield
        except self.session.driver.errors:
            if self.session.driver.broken or self.session.driver.interrupted or self.session.driver.is_lost:
                raise

    def _scalar(self, query: sqlalchemy.Select[int]) -> Any:
        return self.session.driver.sqlalchemy.execute(query).scalar()

    def commit_so_far(self) -> bool:
        claims_of(self.session.workspace).commits_with(self.session)
        self._transaction.close()
        committed = not self.session.driver.in_transaction
        self._has_committed_rows = True
        self._begin()
        self.loader.keep_out_writers(self.table_name)
        return committed

    def _described(self, needs: TargetNeeds) -> Table:
        session, name = self.session, self.table_name
        table = session.catalog.require(name) if self.synonym else session.catalog.describe(name)
        if table is None:
            keys = create_table(session, name, needs)
            self._is_new = True
            if keys:
                self.loader.index(name, keys)
            return session.catalog.require(name)
        if needs.keeps_out != "nobody" and type_empty_columns(session, table, needs):
            table = session.catalog.require(name)
        if needs.room_for:
            self._take_columns(table, needs)
            if make_room(self, needs.room_for, needs.keys):
                table = session.catalog.require(name)
        return table

    def set_slots(self, names: Sequence[str], guides: Mapping[str, Format]) -> None:
        """Make a slot for each of `columns`."""
        named = zip(self.columns, names, strict=True)
        self.slots = tuple(self.slot_of(column, name, guides.get(name.upper())) for column, name in named)

    def slot_of(self, column: TableColumn, name: str, guide: Format | None) -> Slot:
        slot = self.session.engine.types.slot(column, name, guide)
        if has_zone(column.type) and (zone := self.session.driver.zone_for(column.type)) != UTC:
            return structs.replace(slot, zone=zone, shown_type=f"{slot.shown_type} in {zone.name}")
        return slot

    @property
    def sql_name(self) -> str:
        return self.session.driver.quoted(self.table_name)

    def sql_column(self, slot: int) -> str:
        return self.session.driver.quoted(self.columns[slot].name)

    def fetched(self, query: str, slots: Sequence[int]) -> str:
        """The answer to a query for the slots and then their `copies`, as a table in DuckDB."""
        spool = self.session.driver.fetch_rows(query, self.session.workspace)
        try:
            values = [self.stored_value(slot, position) for position, slot in enumerate(slots)]
            copies = f"CAST({item(len(slots))} AS BIGINT) AS copies"
            return store(f"SELECT {', '.join(values)}, {copies} FROM {spool.table}", self.context)[0]
        finally:
            Path(spool.path).unlink()

    def stored_value(self, slot: int, position: int) -> str:
        """DuckDB's SQL that selects the slot's `stored` value from that column of a spool."""
        value = self.spooled_value(slot, position, self.slots[slot].format)
        return f"{without_trailing_zeros(value) if self.slots[slot].takes == 'number' else value} AS {stored(slot)}"

    def spooled_value(self, slot: int, position: int, format: Format) -> str:
        fetched = FetchedColumn(position, self.columns[slot].type, self.session.engine.types)
        return fetched.value(Column(self.slots[slot].name, format, missing=True), self.name)

    def as_sent(
        self, query: str, identity: Sequence[int], slots: Sequence[int], others: Sequence[str] = ()
    ) -> tuple[list[str], str]:
        """The names of the query's columns, and the query with each value in the form that the engine takes."""
        named = {stored(slot): slot for slot in identity} | {after(slot): slot for slot in slots}
        values = [
            f"{self.session.engine.types.sent(name, self.slots[slot], self.columns[slot].type)} AS {name}"
            for name, slot in named.items()
        ]
        return [*named, *others], f"SELECT {', '.join([*values, *others])} FROM ({query})"

    def read(self, slots: Sequence[int], keys: Sequence[int] = (), wanted: str = "", count: int = 0) -> str:
        return self.fetched(f"SELECT {', '.join(map(self.selected, slots))}, 1 FROM {self.sql_name}", slots)

    def greatest(self, slot: int) -> Any:
        lock = self.for_update if self.session.driver.in_transaction else ""
        with self.session.undone_alone():
            table = self.fetched(self._contenders(slot) + lock, [slot])
        return execute(self.context.workspace, f"SELECT max({stored(slot)}) FROM {table}").value()

    def _contenders(self, slot: int) -> str:
        """The database's query for values that include the greatest. It cannot order those that it keeps as text."""
        types, type, format = self.session.engine.types, self.columns[slot].type, self.slots[slot].format
        greatest, every = (
            f"SELECT {each}, 1 FROM {self.sql_name}" for each in (f"max({self.selected(slot)})", self.selected(slot))
        )
        if isinstance(type, sqlalchemy.Integer) or (types.enforces_types and isinstance(type, _ORDERED_TYPES)):
            return greatest
        if format.temporal and not types.enforces_types:
            is_odd = " OR ".join(self.session.query_dialect.misread(self.sql_column(slot), type))
            return f"{greatest} WHERE NOT ({is_odd}) UNION ALL {every} WHERE {is_odd}" if is_odd else every
        return every

    def numbered(self, slot: int) -> None:
        if self.columns[slot].has_default:
            self.loader.advance_sequence(self.table_name, self.columns[slot].name)

    def selected(self, slot: int, table: str = "") -> str:
        """The database's SQL that selects all of the slot's value."""
        column = f"{table}.{self.sql_column(slot)}" if table else self.sql_column(slot)
        return self.session.engine.types.selected(column, self.columns[slot].type)

    def insert(self, query: str, slots: Sequence[int]) -> int:
        columns = [self.columns[slot] for slot in slots]
        before = self.loader.passed_over
        count = self.loader.insert(self.table_name, columns, self.as_sent(query, (), slots)[1])
        self.passed_over += self.loader.passed_over - before
        return count

    def update(self, query: str, identity: Sequence[int], slots: Sequence[int]) -> int:
        keys, columns = ([self.columns[slot] for slot in each] for each in (identity, slots))
        return self.loader.change_each(self.table_name, keys, columns, self.as_sent(query, identity, slots)[1])

    def delete(self, query: str, identity: Sequence[int], command: str) -> int:
        with guarded_delete(self.session, self.table_name, command, everything=False):
            keys = [self.columns[slot] for slot in identity]
            return self.loader.change_each(self.table_name, keys, (), self.as_sent(query, identity, ())[1])

    def clear(self, command: str = "REPLACE") -> int:
        with guarded_delete(self.session, self.table_name, command, everything=True) as named:
            deleted = self.session.driver.run(f"DELETE FROM {self.sql_name}").rowcount
        return named or deleted

    def _table(self) -> sqlalchemy.TableClause:
        return table_clause(self.table_name, self.columns)
