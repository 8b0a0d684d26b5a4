"""Files of fixed widths: SUFFIX=FIX, as text or binary, and FORMAT ALPHA."""

import re
from typing import ClassVar

from msgspec import Struct

from agentsrv.data.connectors.base import FileFormat, InputFile, Source, Writer
from agentsrv.data.connectors.formats.text_writing import has_length, item_sql, refusal, text_synonym, write_lines
from agentsrv.data.connectors.holds import is_parquet
from agentsrv.data.connectors.text import quick
from agentsrv.data.connectors.text.binary import binary_layout, is_binary, is_ebcdic, refuse_varying_records
from agentsrv.data.connectors.text.fixed import LENGTH_DIGITS, Fixed
from agentsrv.data.connectors.text.records import open_text
from agentsrv.data.connectors.text.with_master import encoding_of, text_source
from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.relation import Column, Relation
from agentsrv.data.core.types import Typed
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import bare
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import Field, Synonym
from fexlang.synonyms.segments import record_type, stored_fields

_FIXED_ACTUAL = re.compile(r"[AZ]([0-9]+)(?:\.[0-9]+)?(W(?![A-Z]))?(?!V)[A-Z]*")


class FixedFormat(FileFormat):
    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        fields, path, encoding = synonym.segments[0].fields, file.version.path, encoding_of(synonym.codepage)
        if is_binary(fields) and is_parquet(path):
            raise FexError(Code.BAD_SYNONYM, "the file is Parquet, not fixed records; write SUFFIX=DATREC")
        kind, length = _record_format(synonym, file, encoding)
        has_segments = len(synonym.segments) > 1 or record_type(synonym.segments[0])
        counts_bytes = is_binary(fields) or (kind and (synonym.record_format or is_ebcdic(encoding)))
        # Arrow takes longer to load than a small file takes to read. Only the other reader's REJECTS have the fields.
        is_large = counts_bytes and file.version.size >= quick.LEAST_BYTES and not workspace.reading.rejects
        if has_segments or kind.startswith("V") or (is_large and not synonym.null_flags):
            from agentsrv.data.connectors.segments.opening import open_segments

            return open_segments(synonym, file, kind, length, workspace)
        if synonym.null_flags or counts_bytes:
            return text_source(
                synonym,
                file,
                binary_layout(synonym, path, encoding, length),
                workspace,
                padded=not (synonym.null_flags or is_binary(fields)),
            )
        if kind:
            refuse_varying_records(synonym, path, length)
        return text_source(synonym, file, _layout(fields, encoding, length if kind else 0), workspace, padded=True)

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return Alpha(workspace.setting("HNODATA").replace(",$", ""))


FIXED = FixedFormat()


def _record_format(synonym: Synonym, file: InputFile, encoding: str) -> tuple[str, int]:
    """F, V or VB if that is declared and the file is not simply lines of text; and its LRECL, or 0."""
    filedef, path = file.filedef, file.version.path
    kind = (filedef and ("F" if filedef.fixed else filedef.varying)) or synonym.record_format.replace("FB", "F")
    length = (filedef and filedef.record_length) or synonym.record_length
    if kind in ("V", "VB"):
        with open(path, "rb") as content:
            has_lengths = content.read(4)[2:] == bytes(2)
        if not has_lengths and file.version.size and is_ebcdic(encoding):
            message = (
                f"this file does not start with a record's length, as RECFM {kind} says; transfer it with its RDWs"
            )
            raise FexError(Code.RECORD_UNREADABLE, message)
        return kind * has_lengths, length
    if (
        kind != "F"
        or not length
        or is_binary(stored_fields(*synonym.segments))
        or (is_ebcdic(encoding) and synonym.record_format)
    ):
        return "F" * (kind == "F" and bool(length)), length
    with open_text(path, encoding) as text:
        return "" if re.search("[\r\n]", text.read(length + 1)) else "F", length


def _layout(fields: tuple[Field, ...], encoding: str, length: int) -> Fixed:
    widths, counted = [], []
    for field in fields:
        found = _FIXED_ACTUAL.fullmatch(field.actual)
        if not field.actual:
            raise FexError(
                Code.BAD_SYNONYM, f"the field {field.name} needs an ACTUAL format, such as A10, for its width"
            )
        if not found:
            message = f"{field.name} has ACTUAL={field.actual}, which a FIX file cannot have; text is An, AnW or Zn"
            raise FexError(Code.NOT_SUPPORTED, message)
        widths.append(int(found[1]) + LENGTH_DIGITS * bool(found[2]))
        counted.append(bool(found[2]))
    needs_digits = any(field.usage.numeric and field.name and not field.missing for field in fields)
    return Fixed(tuple(widths), tuple(counted), encoding, length, skips_blank_lines=needs_digits)


class Alpha(Writer, Struct, frozen=True):
    """Writes fixed widths. A value that does not fit is refused, never cut or starred."""

    no_data: str = "."
    ending: str = ".ftm"
    media_type: str = "text/plain"
    saves_missing: ClassVar[bool] = False

    @property
    def line_end(self) -> str:
        return "\n"

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        items = item_sql(self, relation.columns)
        return write_lines(relation, f"concat({', '.join(items)})", path, workspace)

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        return text_synonym(columns, "FIX", (("NODATA", self.no_data),) if self.no_data != "." else (), "")

    def item(self, column: Column, value: Typed) -> str:
        format, width = column.format, column.format.width
        text = sql_of(bare(value))
        if column.missing:
            text = f"coalesce({text}, {literal(self.no_data[:width])})"
        filled = f"lpad({text}, {width}, ' ')"
        branches = f"WHEN length({text}) > {width} THEN " + refusal(
            column, text, f"is too wide for {format.spelling} in FORMAT ALPHA; give it a wider format"
        )
        if format.kind is Kind.TEXT:
            filled = f"rpad({text}, {width}, ' ')"
            filled = f"printf('%0{LENGTH_DIGITS}d', length({text})) || {filled}" if has_length(format) else filled
            broken = refusal(column, text, "holds a line end, which FORMAT ALPHA cannot; use FORMAT CSV")
            branches += f" WHEN contains({text}, chr(10)) OR contains({text}, chr(13)) THEN {broken}"
        elif "L" in format.options:
            negative = f"'-' || lpad({text}[2:], {width - 1}, '0')"
            zeros = f"CASE WHEN starts_with({text}, '-') THEN {negative} ELSE lpad({text}, {width}, '0') END"
            branches += f" WHEN {sql_of(value.sql)} IS NOT NULL THEN {zeros}"
        return f"CASE {branches} ELSE {filled} END"
