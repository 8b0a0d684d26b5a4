"""Changes a table's rows by what tells them apart, after working out here which rows change and how."""

from collections.abc import Sequence
from functools import cached_property

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn
from agentsrv.data.connectors.databases.tables import TableSource
from agentsrv.data.connectors.engines.schema import Parsed, TableColumn
from agentsrv.data.connectors.engines.spool import Spool
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.relation import Column
from agentsrv.data.loads.incoming import store
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.loads.target import after, stored
from agentsrv.data.sql.change import Change
from agentsrv.data.sql.changed_rows import changed_rows, fitted_rows
from agentsrv.data.sql.changes_once import evidence_slots
from agentsrv.data.sql.conditions import where_clause
from fexlang.errors import Code, FexError
from fexlang.formats import Kind


class MatchedRows:
    """The rows of a table that a statement changes. Only those that meet the `candidates` are fetched."""

    def __init__(
        self, change: Change, candidates: list[str], target: TableTarget, identity: Sequence[int], limit: int | None
    ) -> None:
        self._target, self._evidence = target, evidence_slots(change, target)
        self._fetched = _Fetched(target, list(dict.fromkeys([*identity, *self._evidence])), candidates, limit)
        self._rows = changed_rows(change, target.context, self._fetched.reader)
        self.count = self._rows.count

    @cached_property
    def _fitted(self) -> str:
        return fitted_rows(self._rows, self._target, self._target.context)

    def query(self, slots: Sequence[int]) -> str:
        """A query of the slots' `stored` values, and of the `after` values of the assignments."""
        listed = ", ".join([*self._fetched.stored_values(slots), *map(after, self._rows.formats)])
        return f"SELECT {listed or 'place'} FROM {self._fetched.numbered} JOIN {self._fitted} USING (place)"

    def as_evidence(self) -> str:
        return f"({self.query(self._evidence)})"


class ChangeByKey:
    """Within the target's `turn`."""

    def __init__(self, change: Change, candidates: list[str], target: TableTarget) -> None:
        target.session.loader.keep_out_writers(target.table_name)
        self._change, self._target = change, target
        self._identity = list(dict.fromkeys([*_identity(change, target), *_renumbered(change, target)]))
        self._rows = MatchedRows(change, candidates, target, self._identity, None)

    def matched(self) -> str:
        return self._rows.as_evidence()

    def apply(self) -> int:
        change, target, identity, expected = self._change, self._target, self._identity, self._rows.count
        if not expected:
            return 0
        changes, count = store(f"SELECT DISTINCT * FROM ({self._rows.query(identity)})", target.context)
        keys = f"SELECT DISTINCT {', '.join(map(stored, identity))} FROM {changes}"
        if execute(target.context.workspace, f"SELECT count(*) FROM ({keys})").value() != count:
            message = f"equal rows of {target.name} would get different values, and it has no key to tell them apart"
            raise FexError(Code.LOAD_REFUSED, message)
        if change.values:
            changed = _update(changes, identity, change, target)
        else:
            changed = target.delete(f"FROM {changes}", identity, "DELETE")
        if changed != expected:
            message = (
                f"{expected} rows of {target.name} were to change, but the database changed {changed}, so the "
                "statement is undone; the table may have a trigger, or need a key to tell its rows apart"
            )
            raise FexError(Code.LOAD_REFUSED, message)
        return changed


def _identity(change: Change, target: TableTarget) -> list[int]:
    """The slots by which rows are found again: their address, the primary key, or else the values that decide."""
    table = target.session.catalog.require(target.table_name)
    key = target.session.catalog.row_address(table) or [column for column in table.columns if column.name in table.key]
    if key:
        return [_slot_for(column, target) for column in key]
    named = change.named_columns
    if named and change.depends_only_on_named_columns:
        return named
    # An engine cannot compare every type.
    comparable = [index for index, column in enumerate(target.columns) if not isinstance(column.type, Parsed)]
    return sorted({*named, *comparable}) or [0]


def _slot_for(column: TableColumn, target: TableTarget) -> int:
    """The column's slot, which is added if the synonym does not describe it."""
    names = [each.name for each in target.columns]
    if column.name in names:
        return names.index(column.name)
    target.columns.append(column)
    target.slots += (target.session.engine.types.slot(column, column.name, None),)
    return len(names)


def _renumbered(change: Change, target: TableTarget) -> list[int]:
    """The slots of the primary key that get new values, if all those are integers."""
    slots = [slot for slot in target.primary_key if slot in change.values]
    return slots if all(target.slots[slot].format.kind is Kind.INTEGER for slot in slots) else []


def _update(changes: str, identity: Sequence[int], change: Change, target: TableTarget) -> int:
    """Databases check a key row by row, so that `SET id = id + 1` may fail. Its rows then go by way of unused keys."""
    session, slots, renumbered = target.session, list(change.values), _renumbered(change, target)
    keys, values = ", ".join(map(stored, identity)), ", ".join(map(after, slots))
    try:
        with session.explained(), session.undone_alone():
            return target.update(f"SELECT {keys}, {values} FROM {changes}", identity, slots)
    except FexError as error:
        can_go_on = error.code == Code.DATABASE_ERROR and session.driver.has_savepoints and not session.driver.broken
        if not (renumbered and can_go_on):
            raise
    first = renumbered[0]
    highest = execute(target.context.workspace, f"SELECT max({after(first)}) FROM {changes}").value() or 0
    unused = f"CAST({max(highest, target.highest(first))} AS HUGEINT) + 1 + rowid"
    moves = " OR ".join(f"{stored(slot)} IS DISTINCT FROM {after(slot)}" for slot in renumbered)
    staying, moving = f"FROM {changes} WHERE NOT ({moves})", f"FROM {changes} WHERE {moves}"
    count = target.update(f"SELECT {keys}, {values} {staying}", identity, slots)
    target.update(f"SELECT {keys}, {unused} AS {after(first)} {moving}", identity, [first])
    return count + target.update(f"SELECT {unused} AS {stored(first)}, {values} {moving}", [first], slots)


class _Fetched:
    """The target's rows as the statement reads them, each followed by the values of some `slots`."""

    def __init__(self, target: TableTarget, slots: Sequence[int], candidates: list[str], limit: int | None) -> None:
        self.target, self.slots, self.candidates, self.limit = target, slots, candidates, limit
        self._scratch = target.session.workspace.reading.scratch  # the spool must outlast the query that reads it
        self._spool: Spool | None = None

    def reader(self, source: Source) -> Source:
        assert isinstance(source, TableSource)
        return _Reader(source, self)

    def fetch(self, needed: list[int]) -> Spool:
        target, slots = self.target, [*needed, *self.slots] or [0]
        columns = ", ".join(map(target.selected, slots))
        limit = f" LIMIT {self.limit}" if self.limit else ""
        query = f"SELECT {columns} FROM {target.sql_name}{where_clause(self.candidates)}{limit}{target.for_update}"
        self._spool = target.session.driver.fetch_rows(query, target.session.workspace)
        self._scratch.append(self._spool.path)
        return self._spool

    @property
    def numbered(self) -> str:
        assert self._spool
        return f"(SELECT *, row_number() OVER () AS place FROM {self._spool.table})"

    def stored_values(self, slots: Sequence[int]) -> list[str]:
        """SQL over `numbered` for the `stored` values of some of its slots."""
        assert self._spool
        target, first = self.target, self._spool.width - len(self.slots)
        return [
            FetchedColumn(position, target.columns[slot].type, target.session.engine.types).value(
                Column(target.slots[slot].name, target.slots[slot].format, missing=True), target.name
            )
            + f" AS {stored(slot)}"
            for position, slot in enumerate(self.slots, first)
            if slot in slots
        ]


class _Reader(TableSource):
    def __init__(self, source: TableSource, fetched: _Fetched) -> None:
        super().__init__(source.synonym, source.connection, source.table, source.workspace, described=source.described)
        self.found_in, self.cluster = source.found_in, source.cluster
        self._fetched = fetched

    def fetch(self, needed: list[int]) -> Spool:
        return self._fetched.fetch(needed)
