"""Writes a request's rows in a data format."""

from pathlib import Path
from typing import Protocol

from msgspec import structs

from agentsrv.data.connectors.formats.binary_writing import Parquet, Workbook
from agentsrv.data.connectors.formats.text_writing import CSV, Alpha, JsonText, Separated, Verbatim, typed_values
from agentsrv.data.connectors.holds import SUFFIX, held_columns, hold_table
from agentsrv.data.connectors.text.described import sign_of
from agentsrv.data.core.duckdb_session import as_query, own_cursor, sql_of
from agentsrv.data.core.relation import Column, Relation, select_list
from agentsrv.data.core.types import present
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.targets.parquet_appends import append_parquet
from agentsrv.data.targets.placing import filled, hand_over, place
from agentsrv.state import Hold
from fexlang.destinations import DATA_FORMATS, Destination
from fexlang.errors import Code, FexError, suggestion
from fexlang.synonyms.model import Synonym


class Writer(Protocol):
    @property
    def ending(self) -> str: ...

    @property
    def media_type(self) -> str: ...

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int: ...

    def synonym(self, columns: tuple[Column, ...]) -> Synonym | None: ...


_TAB = Separated("TAB", "\t", "", False, ".tab", "text/tab-separated-values", access=(("QUOTES", "DOUBLED"),))
_WRITERS: dict[str, Writer] = {
    **dict.fromkeys(("BINARY", "DATREC", "INTERNAL"), Parquet(SUFFIX)),
    **dict.fromkeys(("FOCUS", "XFOCUS"), Parquet("FOC", ".foc")),
    **dict.fromkeys(("XLSX", "EXL07"), Workbook()),
    "PARQUET": Parquet("PARQUET"),
    "CSV": CSV,
    "COM": Separated("COM"),
    "COMT": Separated("COMT", header=True),
    "COMMA": Separated("", ending=".prn", keeps_blanks=True, doubles_quotes=False),
    "TAB": _TAB,
    "TABT": structs.replace(_TAB, suffix="TABT", header=True),
    "JSON": JsonText(True, ".json", "application/json"),
    "JSONL": JsonText(False, ".jsonl", "application/x-ndjson"),
}


def write(relation: Relation, destination: Destination, workspace: Workspace) -> int:
    """Run the query once, and return the number of rows written. Columns are held under their `name`."""
    writer = _writer(destination, workspace)
    placement = place(destination, workspace, writer.ending)
    if (
        isinstance(writer, Parquet)
        and placement.temporary
        and destination.verb == "HOLD"
        and writer.suffix != "PARQUET"
    ):
        writer = Parquet(SUFFIX, named=False)
    # A delimited file can always tell a missing value from zero, so only SAVE's other formats lose it by default.
    saved = destination.verb in ("SAVE", "SAVB") and isinstance(writer, Alpha)
    if destination.missing is False or (destination.missing is None and saved):
        relation = _without_missing(relation)
    if placement.append and isinstance(writer, Parquet):
        count = append_parquet(relation, writer, placement.path, workspace)
    elif placement.append and (isinstance(writer, Workbook) or destination.format == "JSON"):
        message = f"FORMAT {destination.format} cannot be appended to; use CSV, JSONL or PARQUET"
        raise FexError(Code.NOT_SUPPORTED, message, offset=destination.offset)
    else:
        header, line_end = "", "\n"
        if isinstance(writer, Separated):
            header, line_end = writer.header_line(relation.columns), writer.record_delimiter
        elif isinstance(writer, Verbatim) and placement.append:
            header = writer.header_line(relation, workspace)
        with filled(placement, workspace, header, line_end) as path:
            count = writer.write(relation, path, workspace)
    synonym = writer.synonym(relation.columns) if destination.verb == "HOLD" else None
    hand_over(placement, destination, synonym, workspace, writer.media_type, not isinstance(writer, Parquet | Workbook))
    return count


def _writer(destination: Destination, workspace: Workspace) -> Writer:
    format = (
        destination.format
        or {"SAVE": "ALPHA", "SAVB": "BINARY"}.get(destination.verb)
        or workspace.setting("HOLDFORMAT")
    )
    if format == "ALPHA":
        return Alpha(workspace.setting("HNODATA").replace(",$", ""))
    if format == "VERBATIM":
        return Verbatim(destination.header)
    if format == "DFIX":
        return _dfix(destination)
    if format not in _WRITERS:
        hint = suggestion(format, DATA_FORMATS) or f"; the data formats are {', '.join(DATA_FORMATS)}"
        raise FexError(Code.NOT_SUPPORTED, f"FORMAT {format} is not supported{hint}", offset=destination.offset)
    if format == "CSV" and destination.delimiter:
        access = (("DELIMITER", destination.delimiter), *CSV.access[1:])
        return structs.replace(CSV, delimiter=sign_of(destination.delimiter), access=access)
    return _WRITERS[format]


def _dfix(destination: Destination) -> Separated:
    delimiter, enclosure = sign_of(destination.delimiter), sign_of(destination.enclosure)
    if not delimiter or (enclosure and enclosure in delimiter):
        message = "FORMAT DFIX needs a DELIMITER, which differs from its ENCLOSURE"
        raise FexError(Code.BAD_REQUEST, message, offset=destination.offset)
    access = {
        "DELIMITER": destination.delimiter,
        "ENCLOSURE": destination.enclosure,
        "HEADER": "YES" if destination.header else "NO",
        "PRESERVESPACE": "YES" if destination.preserve_space else "",
        "RDELIMITER": destination.record_delimiter,
    }
    return Separated(
        *("DFIX", delimiter, enclosure, destination.header, ".ftm", "text/plain"),
        keeps_blanks=destination.preserve_space,
        doubles_quotes=bool(enclosure),
        record_delimiter=sign_of(destination.record_delimiter) or "\n",
        access=tuple(access.items()),
    )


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
