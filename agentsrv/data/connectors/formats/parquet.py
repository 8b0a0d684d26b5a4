"""Parquet files: our own HOLD files, and those of other programs."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from msgspec import Struct

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source, Writer
from agentsrv.data.connectors.formats.fixed import FIXED
from agentsrv.data.connectors.formats.levels import by_levels, in_levels
from agentsrv.data.connectors.formats.parquet_types import TOO_LONG, Stored, in_own_type, typed_as_stored
from agentsrv.data.connectors.formats.text_writing import named_columns, unique_names
from agentsrv.data.connectors.holds import SUFFIX, is_parquet, read_parquet, synonym_for, table_of, write_parquet
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.decoding import default_sql, right_trimmed
from agentsrv.data.core.duckdb_session import execute, identifier, literal, path_literal, sql_of
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.relation import Column, Relation, column_name, select_list
from agentsrv.data.core.types import type_name
from agentsrv.data.core.workspace import Workspace
from fexlang.connectors import OWN_SUFFIXES
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import Format, Kind
from fexlang.synonyms.model import Field, Segment, Synonym, field_name, field_names
from fexlang.synonyms.segments import FOCUS_SUFFIXES

_SAMPLE_ROWS = 2048


class ParquetFormat(FileFormat):
    has_paths = True

    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        self._require(file, synonym.suffix)
        if synonym.suffix == "PARQUET" and ((records := synonym.segments[0].option("RECORDS")) or synonym.segments[1:]):
            from agentsrv.data.connectors.formats.parquet_segments import NestedParquet  # it loads Arrow

            return NestedParquet(file, records or ".", self, workspace).read(synonym)
        return ParquetSource(synonym, workspace, file.version, file.shown)

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        self._require(file, "FOC")
        if choices.paging.records:
            from agentsrv.data.connectors.formats.parquet_segments import NestedParquet

            return NestedParquet(file, choices.paging.records, self, workspace).describe()
        version, name = file.version, field_name(file.shown.rpartition("/")[2].rpartition(".")[0])
        fields = remembered(
            workspace, version, "parquet fields", tuple[Field, ...], lambda: _fields(version, workspace)
        )
        synonym = Synonym(name, "PARQUET", (Segment(name, fields),), file.shown)
        return ParquetSource(synonym, workspace, version, file.shown, described=True)

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return Parquet("PARQUET")

    def _require(self, file: InputFile, suffix: str) -> None:
        if not is_parquet(file.version.path):
            raise FexError(Code.RECORD_UNREADABLE, "this is not a Parquet file")


class FocusFormat(ParquetFormat):
    """Parquet stands in for FOCUS's own binary formats."""

    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        if synonym.suffix == SUFFIX and synonym.null_flags and not is_parquet(file.version.path):
            return FIXED.read(synonym, file, workspace)  # the vendor's DATREC
        if synonym.suffix in FOCUS_SUFFIXES and not is_parquet(file.version.path):
            from agentsrv.data.connectors.segments.focus_file import open_focus_file

            return open_focus_file(synonym, file, workspace)
        return by_levels(super().read(synonym, file, workspace))

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        if destination.format == "INTERNAL" or (destination.verb, destination.format) == ("SAVB", "BINARY"):
            from agentsrv.data.connectors.formats.binary_writing import BinaryRecords

            return BinaryRecords(padded=destination.format == "BINARY")
        return Parquet("FOC", ".foc") if destination.format.endswith("FOCUS") else Parquet(SUFFIX)

    def _require(self, file: InputFile, suffix: str) -> None:
        if not is_parquet(file.version.path):
            message = f"this is not a {suffix} file of ours, and a vendor's is not supported without its Master File"
            advice = "put that beside it, or give a text file's SUFFIX"
            raise FexError(Code.NOT_SUPPORTED, f"{message}; {advice}")


PARQUET, FOCUS = ParquetFormat(), FocusFormat()


class Parquet(Writer, Struct, frozen=True):
    suffix: str
    ending: str = ".parquet"
    media_type: str = "application/vnd.apache.parquet"
    named: bool = True
    """Whether its columns have the fields' names. In a work file they have `column_name`s."""
    is_text: ClassVar[bool] = False

    def for_work_file(self) -> Writer:
        return self if self.suffix == "PARQUET" else Parquet(SUFFIX, named=False)

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        return write_parquet(workspace, self.query(relation), path)

    def query(self, relation: Relation) -> str:
        columns = relation.columns
        names = map(identifier, unique_names(columns)) if self.named else map(column_name, range(len(columns)))
        values = [
            f"{self._value(column, column_name(index))} AS {name}"
            for index, (column, name) in enumerate(zip(columns, names, strict=True))
        ]
        return f"SELECT {', '.join(values)} FROM ({sql_of(relation.query)})"

    def _value(self, column: Column, value: str) -> str:
        """A file for other programs has Parquet's own types. In ours the Master tells them."""
        return (
            in_own_type(column, value) if self.suffix == "PARQUET" else f"CAST({value} AS {type_name(column.format)})"
        )

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        if self.suffix == "PARQUET":
            return synonym_for(named_columns(columns), self.suffix)
        return in_levels(synonym_for(columns, self.suffix), columns)


class WorkFile(Source):
    """A HOLD file in a work folder. It never changes and is just as its Master says, so nothing is checked."""

    def __init__(self, synonym: Synonym, workspace: Workspace, path: str, rows: tuple[int, int] | None) -> None:
        super().__init__(synonym, workspace)
        self._path, self._rows = path, rows

    def select(self, needed: list[int], numbered: bool) -> str:
        values = select_list(needed, map(column_name, needed), "file_row_number" * numbered)
        return f"SELECT {values} FROM {table_of(self._path, self._rows, numbered)}"


class ParquetSource(Source):
    """Columns go by name, or in a file of our own by position. A value must fit its field exactly."""

    def __init__(
        self, synonym: Synonym, workspace: Workspace, version: Version, shown: str, *, described: bool = False
    ) -> None:
        super().__init__(synonym, workspace, described=described)
        self._path, self._shown = version.path, shown
        stored = _schema(version, workspace)
        self._hides_row_number = any(each.name.lower() == "file_row_number" for each in stored)
        if synonym.suffix in OWN_SUFFIXES:
            if len(stored) != len(self.columns):
                raise FexError(
                    Code.BAD_SYNONYM, f"the file has {len(stored)} columns, and its synonym {len(self.columns)} fields"
                )
            self.stored = list(stored)
        else:
            self.stored = [_find(column, stored) for column in self.columns]
            self.columns = typed_as_stored(self.columns, self.stored)

    def select(self, needed: list[int], numbered: bool) -> str:
        values = [self._value(self.columns[index], self.stored[index]) for index in needed]
        number = "row_number() OVER ()" if self._hides_row_number else "file_row_number"
        listed = select_list(needed, values, number * numbered)
        return f"SELECT {listed} FROM {read_parquet(self._path, numbered and not self._hides_row_number)}"

    def _value(self, column: Column, stored: Stored) -> str:
        format, wanted = column.format, type_name(column.format)
        given = stored.value(format)
        value = f"CAST({given} AS {wanted})"
        if format.kind is Kind.TEXT:
            value = value if format.varying else right_trimmed(value)
        elif wanted.replace(" ", "") != stored.type and not self.described and format.kind is not Kind.FLOAT:
            why = literal(f"(FOC{Code.RECORD_UNREADABLE.value}) {self._shown}: {column.name} holds ")
            failure = f"error(concat({why}, {given}, {literal(f', which does not fit {format.spelling}')}))"
            fits = f"{given} IS NOT DISTINCT FROM TRY_{value}"
            if stored.type == "VARCHAR":
                fits = f"{given} IS NOT DISTINCT FROM CAST(TRY_{value} AS VARCHAR)"
            value = f"CASE WHEN {fits} THEN {value} ELSE {failure} END"
        return value if column.missing else f"coalesce({value}, {default_sql(format)})"


def _schema(version: Version, workspace: Workspace) -> tuple[Stored, ...]:
    ask = partial(_stored_columns, version.path, workspace)
    return remembered(workspace, version, "parquet schema", tuple[Stored, ...], ask)


def _stored_columns(file: str, workspace: Workspace) -> tuple[Stored, ...]:
    types, path = execute(workspace, f"FROM {read_parquet(file)} LIMIT 0").types, path_literal(file)
    long, is_ours = [], True
    if any(type in ("DOUBLE", "BLOB") for _, type in types):
        ((long, is_ours),) = execute(
            workspace,
            f"SELECT (SELECT list(name) FROM parquet_schema({path}) WHERE precision > 38), "
            f"(SELECT starts_with(created_by, 'DuckDB') FROM parquet_file_metadata({path}))",
        ).fetchall()
    return tuple(
        Stored(name, TOO_LONG if name in (long or ()) else type, type == "BLOB" and not is_ours) for name, type in types
    )


def _find(column: Column, stored: tuple[Stored, ...]) -> Stored:
    by_name = dict(zip(field_names([each.name for each in stored]), stored, strict=True))
    exact = next((each for each in stored if each.name == column.alias), None)
    found = exact or by_name.get(field_name(column.name)) or by_name.get(field_name(column.alias))
    if found is None:
        raise FexError(Code.BAD_SYNONYM, f"the file has no column {column.name}{suggestion(column.name, by_name)}")
    return found


def _fields(version: Version, workspace: Workspace) -> tuple[Field, ...]:
    stored = _schema(version, workspace)
    names, formats = field_names([each.name for each in stored]), _formats(version.path, stored, workspace)
    return tuple(
        Field(name, format, each.name, missing=True) for name, format, each in zip(names, formats, stored, strict=True)
    )


def measured_formats(path: str, indexes: Sequence[int], workspace: Workspace) -> list[Format]:
    """Find formats for some columns of a file that we have written, in which bytes are never text."""
    stored = _stored_columns(path, workspace)
    return _formats(path, [Stored(stored[index].name, stored[index].type) for index in indexes], workspace)


def _formats(path: str, stored: Sequence[Stored], workspace: Workspace) -> list[Format]:
    least: dict[Stored, int] = {}
    if doubles := [each for each in stored if each.type == "DOUBLE"]:
        measures = ", ".join(f"greatest({each.measure()}, 1)" for each in doubles)
        first = execute(workspace, f"SELECT {measures} FROM (FROM {read_parquet(path)} LIMIT {_SAMPLE_ROWS})")
        least = dict(zip(doubles, first.fetchall()[0], strict=True))
    measures = ", ".join(f"({each.measure(least.get(each, 1))}, {each.holds_text})" for each in stored)
    found = execute(workspace, f"SELECT count(*), {measures} FROM {read_parquet(path)}").fetchall()[0][1:]
    return [each.format(size, holds_text=holds_text) for each, (size, holds_text) in zip(stored, found, strict=True)]
