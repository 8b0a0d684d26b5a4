"""JSON: an object for each record, on lines of their own or in one list."""

import json

from msgspec import Struct

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source, Writer
from agentsrv.data.connectors.formats.json_segments import NestedRecords
from agentsrv.data.connectors.formats.nested import as_described
from agentsrv.data.connectors.formats.text_writing import named_columns, typed_values, unique_names, write_lines
from agentsrv.data.connectors.holds import synonym_for
from agentsrv.data.connectors.text.json_documents import Documents
from agentsrv.data.connectors.text.json_paths import TOP
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.records import UTF_8
from agentsrv.data.connectors.text.with_master import encoding_of, text_source
from agentsrv.data.connectors.text.without_master import inferred_source
from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.relation import Column, Relation
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import portable
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.formats import DataType, Kind
from fexlang.synonyms.model import Synonym


class JsonText(Writer, Struct, frozen=True):
    """Writes an object on each line; with `whole`, inside one document."""

    whole: bool
    ending: str
    media_type: str

    @property
    def line_end(self) -> str:
        return "" if self.whole else "\n"

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        members: list[str] = []
        for name, (column, value) in zip(unique_names(relation.columns), typed_values(relation.columns), strict=True):
            text = sql_of(portable(value))
            if not column.format.numeric or column.format.legacy_date:
                text = f"CAST(to_json({text}) AS VARCHAR)"
            elif column.format.data_type is DataType.BOOLEAN:
                text = f"CASE {sql_of(value.sql)} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {text} END"
            elif column.format.kind is Kind.FLOAT:
                as_string = f"CAST(to_json({text}) AS VARCHAR)"  # JSON has no number for NaN or an infinity
                text = f"CASE WHEN isfinite({sql_of(value.sql)}) THEN {text} ELSE {as_string} END"
            opening = ("," if members else "{") + json.dumps(name, ensure_ascii=False) + ":"
            members.append(f"{literal(opening)}, coalesce({text}, 'null')")
        options = """prefix '{"records":[\n', suffix '\n]}\n', new_line ',\n'""" if self.whole else ""
        return write_lines(relation, f"concat({', '.join(members)}, '}}')", path, workspace, options=options)

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        return synonym_for(named_columns(columns), "JSON" if self.whole else "JSONL")


class JsonFormat(FileFormat):
    has_paths = True

    def __init__(self, suffix: str, writer: JsonText) -> None:
        self._suffix, self._writer, self._whole = suffix, writer, writer.whole
        self.has_pages = writer.whole

    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        if synonym.segments[1:]:
            return self._nested(
                file, synonym.segments[0].option("RECORDS"), encoding_of(synonym.codepage), workspace
            ).read(synonym)
        keys = tuple(field.alias or field.name for field in synonym.segments[0].fields)
        layout = Json(keys, self._whole, encoding_of(synonym.codepage))
        file, layout = _records(file, layout, synonym.segments[0].option("RECORDS"), workspace)
        return text_source(synonym, file, layout, workspace)

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        if choices.paging.records and choices.splits_lists:
            nested = self._nested(file, choices.paging.records, choices.encoding, workspace)
            if paths := nested.list_paths():
                return as_described(nested.read(nested.synonym(paths, self._suffix)))
        file, layout = _records(file, Json((), self._whole, choices.encoding), choices.paging.records, workspace)
        if (choices.paging.records or file.has_pages) and not file.version.size:
            raise FexError(Code.RECORD_UNREADABLE, "there is no record to take the fields' names from")
        return inferred_source(file, self._suffix, layout, layout.encoding, workspace)

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return self._writer

    def _nested(self, file: InputFile, path: str, encoding: str, workspace: Workspace) -> NestedRecords:
        documents = Documents(path or TOP * (not self._whole), file.has_pages or not self._whole, encoding)
        is_json_lines = documents == Documents(TOP, True, UTF_8) and not file.has_pages
        return NestedRecords(file, documents.records, repr(documents), workspace, is_json_lines=is_json_lines)


def _records(file: InputFile, layout: Json, path: str, workspace: Workspace) -> tuple[InputFile, Json]:
    """The file and its layout as they are or, if its records must first be found, a copy with one on each line."""
    if not (path or file.has_pages):
        return file, layout
    documents = Documents(path, file.has_pages or not layout.whole, layout.encoding, layout.keys)
    return documents.as_lines(file, workspace), Json(layout.keys)


JSON = JsonFormat("JSON", JsonText(True, ".json", "application/json"))
JSON_LINES = JsonFormat("JSONL", JsonText(False, ".jsonl", "application/x-ndjson"))
