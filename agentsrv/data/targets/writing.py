"""Writes a request's rows in a data format."""

from pathlib import Path

from msgspec import structs

from agentsrv.data.connectors.base import Writer
from agentsrv.data.connectors.formats import format_named
from agentsrv.data.connectors.formats.delimited.writing import CSV, Separated
from agentsrv.data.connectors.formats.parquet import Parquet
from agentsrv.data.connectors.formats.text_writing import typed_values
from agentsrv.data.connectors.holds import held_columns, hold_table
from agentsrv.data.core.duckdb_session import as_query, own_cursor, sql_of
from agentsrv.data.core.relation import Relation, select_list
from agentsrv.data.core.types import present
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.targets.parquet_appends import append_parquet
from agentsrv.data.targets.placing import filled, hand_over, not_appendable, place
from agentsrv.result_rows import Layout
from agentsrv.state import Hold
from fexlang.connectors import DATA_FORMATS
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError, suggestion


def write(relation: Relation, destination: Destination, workspace: Workspace) -> int:
    """Run the query once, and return the number of rows written. Columns are held under their `name`."""
    writer = _writer(destination, workspace)
    placement = place(destination, workspace, writer.ending)
    if placement.temporary and destination.verb == "HOLD":
        writer = writer.for_work_file()
    saved = destination.verb in ("SAVE", "SAVB") and not writer.saves_missing
    if destination.missing is False or (destination.missing is None and saved):
        relation = _without_missing(relation)
    if placement.append and any(column.level for column in relation.columns):
        message = "a FOCUS file of several segments cannot be appended to"
        raise FexError(Code.NOT_SUPPORTED, message, offset=destination.offset)
    if placement.append and isinstance(writer, Parquet):
        count = append_parquet(relation, writer, placement.path, workspace)
    elif placement.append and not writer.line_end:
        raise not_appendable(destination)
    else:
        header = writer.header(relation, workspace) if placement.append else ""
        with filled(placement, workspace, header, writer.line_end) as path:
            count = writer.write(relation, path, workspace)
    synonym = writer.synonym(relation.columns) if destination.verb == "HOLD" else None
    hand_over(placement, destination, synonym, workspace, _layout(writer).stored, writer.is_text)
    return count


def _layout(writer: Writer) -> Layout:
    if isinstance(writer, Separated):
        return Layout(writer.media_type, writer.has_header, writer.delimiter)
    return Layout(writer.media_type)


def _writer(destination: Destination, workspace: Workspace) -> Writer:
    format = (
        destination.format
        or {"SAVE": "ALPHA", "SAVB": "BINARY"}.get(destination.verb)
        or workspace.setting("HOLDFORMAT")
    )
    if format not in DATA_FORMATS:
        hint = suggestion(format, DATA_FORMATS) or f"; the data formats are {', '.join(DATA_FORMATS)}"
        raise FexError(Code.NOT_SUPPORTED, f"FORMAT {format} is not supported{hint}", offset=destination.offset)
    return format_named(format).writer(structs.replace(destination, format=format), workspace)


def _without_missing(relation: Relation) -> Relation:
    if not any(column.missing for column in relation.columns):
        return relation
    values = [sql_of(present(value).sql) for _, value in typed_values(relation.columns)]
    query = as_query(f"SELECT {select_list(range(len(values)), values)} FROM ({sql_of(relation.query)})")
    return Relation(tuple(structs.replace(column, missing=False) for column in relation.columns), query)


def csv_of(hold: Hold, workspace: Workspace) -> Path:
    """A work file of the rows in FORMAT CSV."""
    path = workspace.work_file(".csv")
    with own_cursor(workspace):
        CSV.write(Relation(held_columns(hold), as_query(f"FROM {hold_table(hold, workspace)}")), str(path), workspace)
    return path
