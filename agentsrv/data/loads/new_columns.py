"""The columns that a load creates or alters: a new table's, those that had no type yet, and those of ADD COLUMNS."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy
from msgspec import structs

from agentsrv.data.connectors.databases.connections import commits_at_end
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.engines.field_formats import LONG_TEXT
from agentsrv.data.connectors.engines.generic.driver import cause_of
from agentsrv.data.connectors.engines.generic.loader import table_clause
from agentsrv.data.connectors.engines.schema import ColumnType, Table, TableColumn, TableName, Untyped
from agentsrv.data.core.relation import Column
from agentsrv.data.loads.target import TargetNeeds
from fexlang.errors import Code, FexError
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, UNDECIDED, DataType, Format, Kind, text_format
from fexlang.synonyms.model import field_names

_LEAST_DIGITS = 15


def create_table(session: Session, name: TableName, needs: TargetNeeds) -> list[TableColumn]:
    """Create the table, and give the load's keys that still need an index."""
    _refuse_committing(session, f"creating {name}", "create it earlier")
    keys = [each.lower() for each in needs.keys]
    columns = [
        Column(each.lower(), roomy(format, key=each.lower() in keys), missing=True)
        for each, format in needs.formats.items()
    ]
    if not session.engine.types.holds_row([each.format for each in columns]):
        columns = [
            each if each.name in keys else structs.replace(each, format=each.format.without_size()) for each in columns
        ]
    unique = [each for key in needs.unique for each in columns if each.name == key.lower()]
    unique = unique if session.engine.types.holds_key([each.format for each in unique]) else []
    primary = [needs.surrogate.lower()] if needs.surrogate else [each.name for each in unique]
    session.catalog.create(name, columns, primary)
    indexed = [each for each in columns if each.name in keys] if set(keys) != set(primary) else []
    return [TableColumn(each.name, session.engine.types.type_for(each.format)) for each in indexed]


def type_empty_columns(session: Session, table: Table, needs: TargetNeeds) -> bool:
    """Give a type to each column that has none, if this is the first load with values for it. True if any got one."""
    formats = {name.upper(): format for name, format in needs.formats.items()}
    keys, changed = {each.upper() for each in needs.keys}, False
    for name, column in zip(field_names([each.name for each in table.columns]), table.columns, strict=True):
        format = formats.get(name, UNDECIDED)
        if isinstance(column.type, Untyped) and format != UNDECIDED and not _has_values(session, table, column):
            _refuse_committing(session, f"giving {column.name} in {table.name} its type", "load it earlier")
            type = session.engine.types.type_for(roomy(format, key=name in keys))
            declared = session.catalog.declared(type)
            with _altering(
                session, f"{column.name} in {table.name} has had no values, and cannot be made {declared} now"
            ):
                session.catalog.set_type(table.name, column.name, type)
            changed = True
    return changed


def add_column(session: Session, table: TableName, name: str, format: Format, *, key: bool) -> None:
    _refuse_committing(session, f"adding {name} to {table}", "add it earlier")
    with _altering(session, f"ADD COLUMNS cannot add {name} to {table}"):
        session.catalog.add_column(table, Column(name, roomy(format, key=key), missing=True))


def widen_column(session: Session, table: TableName, column: TableColumn, type: ColumnType) -> None:
    _refuse_committing(session, f"widening {column.name} in {table}", "widen it earlier")
    with _altering(session, f"ADD COLUMNS cannot widen {column.name} in {table}"):
        session.catalog.widen_column(table, column, type)


@contextmanager
def _altering(session: Session, failure: str) -> Iterator[None]:
    """Say what was tried if the database refuses it."""
    try:
        yield
    except session.driver.errors as error:
        if session.driver.interrupted or session.driver.is_lost:
            raise
        raise FexError(Code.LOAD_REFUSED, f"{failure}: {cause_of(error)}") from None


def _has_values(session: Session, table: Table, column: TableColumn) -> bool:
    rows = table_clause(table.name, [column])
    query = (
        sqlalchemy.select(sqlalchemy.literal_column("1", sqlalchemy.Integer))
        .select_from(rows)
        .where(rows.c[0].is_not(None))
    )
    return session.driver.sqlalchemy.execute(query.limit(1)).first() is not None


def _refuse_committing(session: Session, change: str, advice: str) -> None:
    # A SortCL job must be able to create each of its tables.
    may_commit = session.commits_at_exit and not commits_at_end(session.connection, session.workspace)
    if session.engine.create_commits and session.driver.in_transaction and not may_commit:
        raise FexError(Code.LOAD_REFUSED, f"{change} would commit the open transaction; COMMIT WORK, or {advice}")


def roomy(format: Format, *, key: bool) -> Format:
    """A wider format for a new column, which must hold more than the first day's values. A copy keeps its size."""
    if format == UNDECIDED or format.data_type not in (None, DataType.TEXT, DataType.NUMERIC):
        return format
    if format.kind is Kind.TEXT:
        text = text_format(max(format.width, LONG_TEXT.width), varying=True)
        return text.typed_as(format.data_type or (None if key else DataType.TEXT))
    if format.kind is Kind.PACKED:
        width = max(format.width, _LEAST_DIGITS + bool(format.decimals), format.decimals + 11)
        return structs.replace(format, width=min(width, MAXIMUM_NUMBER_WIDTH))
    return format
