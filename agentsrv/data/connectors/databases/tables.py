"""A database table as a source."""

import copy
from collections.abc import Collection, Mapping, Sequence

from msgspec import structs
from sqlalchemy import types

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.databases.connections import Connection, connection_of
from agentsrv.data.connectors.databases.datasets import note_table
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn, fitted_formats
from agentsrv.data.connectors.databases.pending_truncations import before_reading
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.engines.generic.driver import cause_of
from agentsrv.data.connectors.engines.schema import Table, TableColumn, TableName, has_zone
from agentsrv.data.connectors.engines.spool import Selection, Spool
from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.connectors.text.records import item
from agentsrv.data.core.duckdb_session import execute, literal
from agentsrv.data.core.read_retries import REJECT_COLUMNS, Redescribed
from agentsrv.data.core.relation import Column, select_list
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import DataType, Format, Kind
from fexlang.synonyms.model import Field, Segment, Synonym, field_name, field_names


class Refusal(Exception):
    """A database has failed on a query for which there is a plainer one. Its text is the database's own words."""


class TableSource(Source):
    """A table's rows, in whatever order the database gives them."""

    takes_queries = True

    def __init__(
        self, synonym: Synonym, connection: Connection, table: Table, workspace: Workspace, *, described: bool = False
    ) -> None:
        super().__init__(synonym, workspace, described=described)
        self.connection = connection
        self.table = table
        self.columns = tuple(map(self._with_zone, self.columns))
        self._shown = f"{table.name} in {connection.name}"
        self._limit: int | None = None

    def stored_column(self, index: int) -> TableColumn:
        """The table's column for one of `columns`."""
        column = self.columns[index]
        if (found := self._found(column)) is None:
            wanted = column.alias or column.name
            hint = suggestion(wanted, (each.name for each in self.table.columns))
            raise FexError(Code.BAD_SYNONYM, f"{self._shown} has no column {wanted}{hint}")
        if has_zone(found.type) and not column.format.is_instant:  # a day or a text is as the session shows it
            without_zone = copy.copy(found.type)
            without_zone.timezone = False
            return structs.replace(found, type=without_zone)
        return found

    def _found(self, column: Column) -> TableColumn | None:
        found = self.table.column(column.alias or column.name)
        # A synonym that a HOLD has written may number its aliases.
        return found or (self.table.column(column.name) if column.alias[1:].isdecimal() else None)

    def _with_zone(self, column: Column) -> Column:
        """The column as one of instants if the table's is, whether or not its Master says so."""
        found = self._found(column) if column.format.kind is Kind.DATETIME else None
        if found is None or not has_zone(found.type):
            return column
        return structs.replace(column, format=column.format.typed_as(DataType.INSTANT, found.zone))

    @property
    def key(self) -> tuple[int, ...]:
        places = {found.name: index for index, column in enumerate(self.columns) if (found := self._found(column))}
        return self.table.key_among(places)

    def open_columns(self) -> list[int]:
        """The indexes of the columns whose types leave their sizes open."""
        return [index for index in range(len(self.columns)) if self.fetched_column(0, index).is_open]

    def may_be_null(self, index: int) -> bool:
        """Whether the field's column may hold a NULL, or what is read as one."""
        may_be_zero = self.columns[index].format.temporal and self.connection.engine.types.has_zero_dates
        return self.stored_column(index).nullable or may_be_zero

    def fetched_column(self, position: int, index: int) -> FetchedColumn:
        return FetchedColumn(position, self.stored_column(index).type, self.connection.engine.types)

    def quoted_names(self) -> tuple[str, Mapping[str, str]]:
        """The table's name in the database's SQL, and each column's by its own."""

        def quote() -> tuple[str, Mapping[str, str]]:
            with connected(self.workspace, self.connection) as session:
                quoted = session.driver.quoted
                return quoted(self.table.name), {each.name: quoted(each.name) for each in self.table.columns}

        return self.workspace.reading.once((self.connection, self.table.name, "quoted"), quote)

    def expect(self, tests: Sequence[Sql], indexes: Mapping[str, int], limit: int | None = None) -> None:
        """Take note of a limit, which leaves the database nothing else to do. Tests reach it by a `TableScan`."""
        self._limit, self.takes_queries = limit, limit is None

    def select(self, needed: list[int], numbered: bool) -> str:
        return self.rows_in(self.fetch(needed), needed, numbered=numbered)

    def fetch(self, needed: list[int], conditions: Sequence[str] = (), *, may_be_refused: bool = False) -> Spool:
        """Fetch some columns of the rows that meet conditions in the database's SQL."""
        engine, (table, quoted) = self.connection.engine, self.quoted_names()
        stored = map(self.stored_column, needed)
        values = [(engine.types.selected(quoted[each.name], each.type), each.type) for each in stored]
        rest = f"FROM {table}"
        if conditions:
            rest += f" WHERE {' AND '.join(conditions)}"
        if self._limit is not None and not self.workspace.reading.error_limit:
            rest = engine.first_rows(rest, self._limit)
        return fetch_rows([self], Selection(values, rest), may_be_refused=may_be_refused)

    def rows_in(self, spool: Spool, needed: list[int], *, numbered: bool) -> str:
        """The SQL of `scan`, over what `fetch` has given."""
        values = self.values_in(spool, dict(enumerate(needed)))
        listed = select_list(needed, values.values(), "row_number() OVER ()" if numbered else "")
        stored = {index: self.fetched_column(position, index) for position, index in enumerate(needed)}
        return f"SELECT {listed} FROM {self._good_rows(spool, stored)}"

    def values_in(self, spool: Spool, indexes: Mapping[int, int], nullable: Collection[int] = ()) -> dict[int, str]:
        """SQL for the field at each position of a spool. At those that are `nullable`, a NULL gets no default."""
        stored = {self.fetched_column(position, index): index for position, index in indexes.items()}
        if self.described:
            self._require_fit(spool, stored)
        values = {}
        for each, index in stored.items():
            column = self.columns[index]
            column = structs.replace(column, missing=True) if each.position in nullable else column
            values[each.position] = each.value(column, self._shown)
        return values

    def _require_fit(self, spool: Spool, stored: Mapping[FetchedColumn, int]) -> None:
        """Start the request again if a format is too narrow. To measure the table first would read more than needed."""
        formats = {each: self.columns[index].format for each, index in stored.items()}
        key = spool, *(each.position for each in stored), "formats"
        fitted = self.workspace.reading.once(key, lambda: fitted_formats(spool, formats, self.workspace))
        wider = {
            self.stored_column(index).name: format
            for index, format in zip(stored.values(), fitted.values(), strict=True)
            if _holds_more(format, self.columns[index].format)
        }
        if wider:
            _measured(self.connection, self.table.name, self.workspace).update(wider)
            raise Redescribed(Code.RECORD_UNREADABLE, f"{self._shown} has values too wide for {', '.join(wider)}")

    def _good_rows(self, spool: Spool, stored: Mapping[int, FetchedColumn]) -> str:
        reading = self.workspace.reading
        if not (reading.error_limit or reading.rejects) or not stored:
            return spool.table
        fault = f"coalesce({', '.join(each.fault(self.columns[index]) for index, each in stored.items())})"

        def reject() -> None:
            bad = f"FROM {spool.table} WHERE {fault} IS NOT NULL"
            count, first = execute(self.workspace, f"SELECT count(*), first({fault}) {bad}").fetchall()[0]
            reading.rejected += count
            if count and reading.rejects:
                text = f"concat_ws({literal(',')}, {', '.join(item(each.position) for each in stored.values())})"
                listed = select_list(range(3), [fault, "CAST(NULL AS BIGINT)", text])
                reading.rejected_records.append(hold_query(REJECT_COLUMNS, f"SELECT {listed} {bad}", self.workspace))
            if count and reading.rejected > reading.error_limit:
                raise FexError(Code.RECORD_UNREADABLE, f"{self._shown}: {first}")

        reading.once((spool, "faults"), reject)
        return f"{spool.table} WHERE {fault} IS NULL"


def fetch_rows(sources: Sequence[TableSource], query: Selection, *, may_be_refused: bool) -> Spool:
    """Spool the rows of a query of those tables, once for the request. If it `may_be_refused`, raises a `Refusal`."""
    workspace, connection = sources[0].workspace, sources[0].connection

    def fetch() -> Spool | Refusal:
        with connected(workspace, connection) as session:
            note_reading(session, sources)
            session.trace(str(query))
            try:
                with session.undone_alone():
                    spool = session.driver.fetch_rows(query, workspace)
            except session.driver.errors as error:
                if not (may_be_refused and session.driver.is_usable):
                    raise
                return Refusal(cause_of(error))
        workspace.reading.scratch.append(spool.path)
        return spool

    answer = workspace.reading.once((connection, str(query)), fetch)
    if isinstance(answer, Refusal):
        raise answer
    return answer


def note_reading(session: Session, sources: Sequence[TableSource]) -> None:
    """Get ready to read the tables: commit their pending truncations, and add them to the command's lineage."""
    for source in sources:
        before_reading(session, source.table.name)
        note_table(session, source.table.name)
        session.workspace.lineage.sources[session.target_name(source.table.name).place] = None


def _holds_more(fitted: Format, format: Format) -> bool:
    is_wider = fitted.width > format.width or fitted.decimals > format.decimals
    return is_wider or (fitted.kind, fitted.data_type) != (format.kind, format.data_type)


def synonym_source(synonym: Synonym, workspace: Workspace) -> TableSource:
    """The source for a table's synonym. One with no field has those that the table has today."""
    connection = connection_of(synonym, workspace)
    name = connection.engine.table_name_of(synonym)
    if not any(synonym.fields):
        return table_source(connection, name, workspace, synonym)
    return TableSource(synonym, connection, _table(connection, name, workspace), workspace)


def table_source(
    connection: Connection, name: TableName, workspace: Workspace, synonym: Synonym | None = None
) -> TableSource:
    table = _table(connection, name, workspace)
    measured, engine_types = _measured(connection, table.name, workspace), connection.engine.types
    fields = []
    for title, column in zip(field_names([each.name for each in table.columns]), table.columns, strict=True):
        format = measured.get(column.name) or FetchedColumn(0, column.type, engine_types).first_format
        may_be_zero = engine_types.has_zero_dates and isinstance(column.type, types.Date | types.DateTime)
        fields.append(Field(title, format, column.name, missing=column.nullable or may_be_zero))
    synonym = synonym or bare_synonym(connection, table.name)
    segment = structs.replace(synonym.segments[0], fields=tuple(fields))
    return TableSource(structs.replace(synonym, segments=(segment,)), connection, table, workspace, described=True)


def bare_synonym(connection: Connection, name: TableName) -> Synonym:
    """A synonym of the table that has no field."""
    label = field_name(name.name)
    access = ("TABLENAME", connection.engine.as_written(name)), ("CONNECTION", connection.name)
    return Synonym(label, connection.suffix, (Segment(label, (), access=access),))


def key_fields(synonym: Synonym) -> list[str]:
    """The fields that the synonym's Access File names with KEY=a/b, or counts with KEYS=n."""
    segment = synonym.segments[0]
    names, count = [field.name for field in segment.fields], segment.option("KEYS", "0").strip()
    known = {field.alias.upper(): field.name for field in segment.fields} | dict(zip(names, names, strict=True))
    listed = [name.strip() for name in segment.option("KEY").upper().split("/") if name.strip()]
    if not count.isdecimal() or int(count) > len(names) or not known.keys() >= set(listed):
        raise FexError(Code.BAD_SYNONYM, f"in {synonym.label}, KEY must name some of the fields, or KEYS count them")
    return [known[name] for name in listed] or names[: int(count)]


def _measured(connection: Connection, name: TableName, workspace: Workspace) -> dict[str, Format]:
    return workspace.reading.once((connection, name, "formats"), dict[str, Format])


def _table(connection: Connection, name: TableName, workspace: Workspace) -> Table:
    def describe() -> Table:
        with connected(workspace, connection) as session, session.undone_alone():
            table = session.catalog.with_types(session.catalog.require(name))
            columns = [
                structs.replace(each, zone=session.driver.zone_for(each.type).spelling) if has_zone(each.type) else each
                for each in table.columns
            ]
            return Table(table.name, tuple(columns))

    return workspace.reading.once((connection, name), describe)
