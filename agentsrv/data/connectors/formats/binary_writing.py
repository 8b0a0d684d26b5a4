"""Writes fixed binary records for other programs: FORMAT INTERNAL, and SAVB."""

from typing import ClassVar

from msgspec import Struct, structs

from agentsrv.data.connectors.base import Writer
from agentsrv.data.connectors.formats.text_writing import refusal
from agentsrv.data.connectors.holds import synonym_for
from agentsrv.data.core.duckdb_session import arrow_batches, literal, sql_of
from agentsrv.data.core.relation import Column, Relation, column_name
from agentsrv.data.core.workspace import Workspace
from fexlang.dates import BASE_DATE
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import Synonym

_WORD = 4
_BYTES_IN_A_BATCH = 4 << 20


class _Stored(Struct, frozen=True):
    actual: str
    size: int
    value: str
    """SQL for a BLOB of that size, or for a number whose first bytes are meant, the lowest first."""


class BinaryRecords(Writer, Struct, frozen=True):
    """Numbers are little-endian, and text is UTF-8. A value that does not fit is refused, never cut."""

    padded: bool
    """Whether each field takes whole words."""
    ending: str = ".ftm"
    media_type: str = "application/octet-stream"
    is_text: ClassVar[bool] = False
    saves_missing: ClassVar[bool] = False

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        stored = [self._stored(column, column_name(index)) for index, column in enumerate(relation.columns)]
        values = [
            _present(each.value, column, index)
            for index, (each, column) in enumerate(zip(stored, relation.columns, strict=True))
        ]
        length, count = sum(each.size for each in stored), 0
        query = f"SELECT {', '.join(values)} FROM ({sql_of(relation.query)})"
        with open(path, "wb") as file:
            _, batches = arrow_batches(workspace, query, max(_BYTES_IN_A_BATCH // length, 1))
            for batch in batches:
                records, start = bytearray(length * len(batch)), 0
                for each, column in zip(stored, batch.columns, strict=True):
                    is_blob = len(column.buffers()) > 2
                    content, width = column.buffers()[-1].to_pybytes(), each.size if is_blob else column.type.byte_width
                    for byte in range(each.size):
                        records[start + byte :: length] = content[byte : width * len(batch) : width]
                    start += each.size
                file.write(records)
                count += len(batch)
        return count

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        synonym, stored = synonym_for(columns, "FIX"), [self._stored(column, "") for column in columns]
        fields = [
            structs.replace(field, actual=each.actual) for field, each in zip(synonym.fields, stored, strict=True)
        ]
        segment = structs.replace(synonym.segments[0], fields=tuple(fields))
        length = sum(each.size for each in stored)
        return structs.replace(synonym, segments=(segment,), record_format="F", record_length=length, byte_order="LE")

    def _stored(self, column: Column, value: str) -> _Stored:
        format = column.format

        def fitting(test: str, stored: str) -> str:
            why = f"does not fit {format.spelling} in a binary record; give it a wider format"
            return f"CASE WHEN {test} THEN {stored} ELSE {refusal(column, f'CAST({value} AS VARCHAR)', why)} END"

        if format.kind is Kind.TEXT:
            size = -(-format.width // _WORD) * _WORD if self.padded else format.width
            filled = f"encode({value} || repeat(' ', {size} - strlen({value})))"
            return _Stored(f"A{size}", size, fitting(f"strlen({value}) <= {size}", filled))
        if format.kind is Kind.INTEGER:
            size = 8 if format.width > 11 else format.width if format.width <= 2 and not self.padded else _WORD
            least, greatest = (0, 255) if size == 1 else (-(2 ** (8 * size - 1)), 2 ** (8 * size - 1) - 1)
            return _Stored(
                f"I{size}", size, fitting(f"{value} BETWEEN {least} AND {greatest}", f"CAST({value} AS BIGINT)")
            )
        if format.kind is Kind.PACKED:
            size = (8 if format.width <= 15 else 16) if self.padded else min(format.width // 2 + 1, 16)
            digits = (
                f"ltrim(replace(CAST(abs(CAST({value} AS DECIMAL(38, {format.decimals}))) AS VARCHAR), '.', ''), '0')"
            )
            packed = f"unhex(lpad({digits}, {2 * size - 1}, '0') || CASE WHEN {value} < 0 THEN 'D' ELSE 'C' END)"
            return _Stored(f"P{size}", size, fitting(f"length({digits}) < {2 * size}", packed))
        if format.kind is Kind.FLOAT and format.spelling.upper().startswith("F"):
            return _Stored("F4", 4, f"CAST({value} AS FLOAT)")
        if format.kind is Kind.FLOAT:
            return _Stored("D8", 8, f"CAST({value} AS DOUBLE)")
        if format.kind is Kind.DATE and format.unit == "day":
            return _Stored("DATE", 4, f"CAST({value} - DATE {literal(BASE_DATE.isoformat())} AS BIGINT)")
        message = f"{column.name} has the format {format.spelling}, which is not supported in a binary record"
        raise FexError(Code.NOT_SUPPORTED, f"{message}; give it a text format, or use FORMAT ALPHA")


def _present(stored: str, column: Column, index: int) -> str:
    if not column.missing:
        return stored
    failure = refusal(column, "'.'", "is missing, which a binary record cannot show; write MISSING OFF")
    return f"CASE WHEN {column_name(index)} IS NULL THEN {failure} ELSE {stored} END"
