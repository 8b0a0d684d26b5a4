"""The data formats that are text. Each line is put together in SQL, so that DuckDB adds no quoting of its own."""

import json
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote_plus

from msgspec import Struct, structs
from sqlglot import exp

from agentsrv.data.connectors.holds import synonym_for
from agentsrv.data.connectors.text.fixed import LENGTH_DIGITS
from agentsrv.data.core.duckdb_session import QueryError, execute, identifier, literal, shortened_sql, sql_of
from agentsrv.data.core.relation import Column, Relation, column_name
from agentsrv.data.core.types import Typed, padded
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import bare, portable
from fexlang.errors import Code
from fexlang.formats import Format, Kind
from fexlang.synonyms.model import Attributes, Synonym

_NO_LINE = "a row with no line end"
_WIDEST_CODE = 8


def typed_values(columns: tuple[Column, ...]) -> Iterator[tuple[Column, Typed]]:
    for index, column in enumerate(columns):
        yield column, Typed(exp.column(column_name(index)), column.format, column.missing)


class Separated(Struct, frozen=True):
    suffix: str
    """That of its synonym; empty if it cannot be read back."""
    delimiter: str = ","
    enclosure: str = '"'
    header: bool = False
    ending: str = ".csv"
    media_type: str = "text/csv"
    portable: bool = False
    """For other programs: quotes only where needed, `0.85` and ISO dates."""
    keeps_blanks: bool = False
    doubles_quotes: bool = True
    record_delimiter: str = "\n"
    access: Attributes = ()

    def header_line(self, columns: tuple[Column, ...]) -> str:
        if not self.header:
            return ""
        return self.delimiter.join(self._title(column.name) for column in columns)

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        items = _items(self, relation.columns)
        line = f"concat({f', {literal(self.delimiter)}, '.join(items)})"
        if len(items) == 1 and self.enclosure:
            # A blank line would be no record.
            line = f"coalesce(nullif({line}, ''), {literal(self.enclosure * 2)})"
        options = f"new_line {literal(self.record_delimiter)}"
        return write_lines(relation, line, path, workspace, self.header_line(relation.columns), options)

    def synonym(self, columns: tuple[Column, ...]) -> Synonym | None:
        return _described(columns, self.suffix, (*self.access, ("EMPTY_ROWS", "KEEP")), "V") if self.suffix else None

    def _title(self, name: str) -> str:
        needed = not self.portable or name != name.strip(" ") or any(sign in name for sign in self._unsafe)
        quote = self.enclosure if needed else ""
        return quote + (name.replace(quote, quote * 2) if quote else name) + quote

    @property
    def _unsafe(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.delimiter, self.enclosure, self.record_delimiter, "\r", "\n"))))

    def item(self, column: Column, value: Typed) -> str:
        if column.format.kind is not Kind.TEXT:
            text = sql_of(portable(value) if self.portable else bare(value))
            return self._guarded(column, text) if set(self.delimiter) & set("0123456789.-") else text
        text = sql_of(padded(value) if self.keeps_blanks else value.sql)
        if not self.keeps_blanks and not self.portable:
            trim = "rtrim" if self.suffix.startswith("COM") else "trim"
            text = f"{trim}({text}, ' ')" if trim == "trim" or column.format.varying else text
        if not self.enclosure:
            return self._guarded(column, f"""replace({text}, '"', '""')""" if self.doubles_quotes else text)
        return self._guarded(column, text) if self.portable else self._enclosed(text)

    def _enclosed(self, text: str) -> str:
        quote = literal(self.enclosure)
        if self.doubles_quotes:
            text = f"replace({text}, {quote}, {literal(self.enclosure * 2)})"
        return f"{quote} || {text} || {quote}"

    def _guarded(self, column: Column, text: str) -> str:
        """Text that would break the record is enclosed, or if there is no enclosure refused."""
        tests = [f"contains({text}, {literal(sign)})" for sign in self._unsafe]
        if self.enclosure:
            tests += [f"starts_with({text}, ' ')", f"ends_with({text}, ' ')"]
        why = "holds the delimiter or a line end, and this format has no ENCLOSURE; use FORMAT CSV"
        unsafe = self._enclosed(text) if self.enclosure else _refusal(column, text, why)
        guarded = f"CASE WHEN {' OR '.join(tests)} THEN {unsafe} ELSE {text} END"
        if column.format.width > _WIDEST_CODE or any(sign == quote_plus(sign) for sign in self._unsafe):
            return guarded
        # Short text is mostly a code of letters and digits, and one look for anything else halves the time.
        return f"CASE WHEN strlen(url_encode({text})) = strlen({text}) THEN {text} ELSE {guarded} END"


class Alpha(Struct, frozen=True):
    """Fixed widths. A value that does not fit is refused, never cut or starred."""

    no_data: str = "."
    ending: str = ".ftm"
    media_type: str = "text/plain"

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        items = _items(self, relation.columns)
        return write_lines(relation, f"concat({', '.join(items)})", path, workspace)

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        return _described(columns, "FIX", (("NODATA", self.no_data),) if self.no_data != "." else (), "")

    def item(self, column: Column, value: Typed) -> str:
        format, width = column.format, column.format.width
        text = sql_of(bare(value))
        if column.missing:
            text = f"coalesce({text}, {literal(self.no_data[:width])})"
        filled = f"lpad({text}, {width}, ' ')"
        branches = f"WHEN length({text}) > {width} THEN " + _refusal(
            column, text, f"is too wide for {format.spelling} in FORMAT ALPHA; give it a wider format"
        )
        if format.kind is Kind.TEXT:
            filled = f"rpad({text}, {width}, ' ')"
            filled = f"printf('%0{LENGTH_DIGITS}d', length({text})) || {filled}" if _counted(format) else filled
            broken = _refusal(column, text, "holds a line end, which FORMAT ALPHA cannot; use FORMAT CSV")
            branches += f" WHEN contains({text}, chr(10)) OR contains({text}, chr(13)) THEN {broken}"
        elif "L" in format.options:
            negative = f"'-' || lpad({text}[2:], {width - 1}, '0')"
            zeros = f"CASE WHEN starts_with({text}, '-') THEN {negative} ELSE lpad({text}, {width}, '0') END"
            branches += f" WHEN {sql_of(value.sql)} IS NOT NULL THEN {zeros}"
        return f"CASE {branches} ELSE {filled} END"


class JsonText(Struct, frozen=True):
    """An object on each line; with `whole`, inside one document."""

    whole: bool
    ending: str
    media_type: str

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        members: list[str] = []
        for name, (column, value) in zip(unique_names(relation.columns), typed_values(relation.columns), strict=True):
            text = sql_of(portable(value))
            if not column.format.numeric or column.format.legacy_date:
                text = f"CAST(to_json({text}) AS VARCHAR)"
            elif column.format.kind is Kind.FLOAT:
                text = f"CASE WHEN isfinite({sql_of(value.sql)}) THEN {text} END"
            opening = ("," if members else "{") + json.dumps(name, ensure_ascii=False) + ":"
            members.append(f"{literal(opening)}, coalesce({text}, 'null')")
        options = """prefix '{"records":[\n', suffix '\n]}\n', new_line ',\n'""" if self.whole else ""
        return write_lines(relation, f"concat({', '.join(members)}, '}}')", path, workspace, options=options)

    def synonym(self, columns: tuple[Column, ...]) -> Synonym:
        return synonym_for(named_columns(columns), "JSON" if self.whole else "JSONL")


class Verbatim(Struct, frozen=True):
    """The values as they are, with nothing between them: not even line ends."""

    header: bool
    """Whether the first row is one, which a file that is appended to has already."""
    ending: str = ".txt"
    media_type: str = "text/plain"

    def header_line(self, relation: Relation, workspace: Workspace) -> str:
        query = f"SELECT {self._text(relation)} FROM ({sql_of(relation.query)}) LIMIT 1"
        first = execute(workspace, query).fetchall() if self.header else []
        return first[0][0].removesuffix("\n") if first else ""

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        """DuckDB writes bytes one row at a time, so rows that are whole lines go as lines."""
        text = self._text(relation)
        line = f"CASE WHEN suffix({text}, chr(10)) THEN {text}[:-2] ELSE error({literal(_NO_LINE)}) END"
        try:
            return write_lines(relation, line, path, workspace)
        except QueryError as error:
            if _NO_LINE not in error.message:
                raise
        query = f"SELECT encode({text}) FROM ({sql_of(relation.query)})"
        options = "FORMAT blob, compression 'none', USE_TMP_FILE false"
        return int(execute(workspace, f"COPY ({query}) TO {literal(path)} ({options})").value())

    def synonym(self, columns: tuple[Column, ...]) -> None:
        return None

    def _text(self, relation: Relation) -> str:
        values = (value for _, value in typed_values(relation.columns))
        texts = (sql_of(padded(value) if value.format.kind is Kind.TEXT else portable(value)) for value in values)
        return f"concat({', '.join(texts)})"


@lru_cache(maxsize=256)
def _items(writer: Separated | Alpha, columns: tuple[Column, ...]) -> list[str]:
    """Every row of an iteration writes the same columns, and SQLGlot is slow beside so small a query."""
    return [writer.item(column, value) for column, value in typed_values(columns)]


def unique_names(columns: tuple[Column, ...]) -> list[str]:
    """For the formats in which a name may not repeat."""
    names: dict[str, str] = {}
    for column in columns:
        name, number = column.name, 1
        while name.upper() in names:
            number += 1
            name = f"{column.name}_{number}"
        names[name.upper()] = name
    return list(names.values())


def named_columns(columns: tuple[Column, ...]) -> list[Column]:
    """The columns with their names in the file as aliases, by which they are found again."""
    return [structs.replace(column, alias=name) for column, name in zip(columns, unique_names(columns), strict=True)]


def write_lines(
    relation: Relation, line: str, path: str, workspace: Workspace, header: str = "", options: str = ""
) -> int:
    query = f"SELECT {line} AS {identifier(header or 'line')} FROM ({sql_of(relation.query)})"
    options = (
        f"FORMAT csv, header {bool(header)}, quote '', escape '', compression 'none', USE_TMP_FILE false"
        + f", {options}" * bool(options)
    )
    return int(execute(workspace, f"COPY ({query}) TO {literal(path)} ({options})").value())


def _refusal(column: Column, text: str, why: str) -> str:
    opening = literal(f"(FOC{Code.RESULT_DOES_NOT_FIT.value}) {column.name}: '")
    shown = f"regexp_replace({shortened_sql(text)}, '[\\r\\n\\t]', ' ', 'g')"
    return f"error(concat({opening}, {shown}, {literal(chr(39) + ' ' + why)}))"


def _counted(format: Format) -> bool:
    """Whether ALPHA puts a length before the text. Nobody chose AnV for an inferred field, or expects that there."""
    return format.varying and not format.inferred


def _described(columns: tuple[Column, ...], suffix: str, access: Attributes, varying: str) -> Synonym:
    synonym = synonym_for(columns, suffix)
    fields = [
        structs.replace(
            field, actual=f"A{field.usage.width}{varying * field.usage.varying or 'W' * _counted(field.usage)}"
        )
        for field in synonym.fields
    ]
    return structs.replace(
        synonym, segments=(structs.replace(synonym.segments[0], fields=tuple(fields), access=access),)
    )


CSV = Separated("DFIX", header=True, portable=True, access=(("DELIMITER", ","), ("ENCLOSURE", '"'), ("HEADER", "YES")))
