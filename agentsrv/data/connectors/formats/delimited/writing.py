"""Writes delimited text."""

from urllib.parse import quote_plus

from msgspec import Struct, structs

from agentsrv.data.connectors.base import Writer
from agentsrv.data.connectors.formats.text_writing import item_sql, refusal, text_synonym, write_lines
from agentsrv.data.connectors.text.with_master import sign_of
from agentsrv.data.core.duckdb_session import literal, sql_of
from agentsrv.data.core.relation import Column, Relation
from agentsrv.data.core.types import Typed, padded
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import bare, portable
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import Attributes, Synonym

_WIDEST_CODE = 8


class Separated(Writer, Struct, frozen=True):
    """Writes items with a delimiter between them."""

    suffix: str
    """That of its synonym; empty if it cannot be read back."""
    delimiter: str = ","
    enclosure: str = '"'
    has_header: bool = False
    ending: str = ".csv"
    media_type: str = "text/csv"
    portable: bool = False
    """For other programs: quotes only where needed, `0.85` and ISO dates."""
    keeps_blanks: bool = False
    doubles_quotes: bool = True
    record_delimiter: str = "\n"
    access: Attributes = ()

    @property
    def line_end(self) -> str:
        return self.record_delimiter

    def header(self, relation: Relation, workspace: Workspace) -> str:
        return self.header_line(relation.columns)

    def header_line(self, columns: tuple[Column, ...]) -> str:
        if not self.has_header:
            return ""
        return self.delimiter.join(self._title(column.name) for column in columns)

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        items = item_sql(self, relation.columns)
        line = f"concat({f', {literal(self.delimiter)}, '.join(items)})"
        if len(items) == 1 and self.enclosure:
            # A blank line would be no record.
            line = f"coalesce(nullif({line}, ''), {literal(self.enclosure * 2)})"
        options = f"new_line {literal(self.record_delimiter)}"
        return write_lines(relation, line, path, workspace, self.header_line(relation.columns), options)

    def synonym(self, columns: tuple[Column, ...]) -> Synonym | None:
        return text_synonym(columns, self.suffix, (*self.access, ("EMPTY_ROWS", "KEEP")), "V") if self.suffix else None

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
        unsafe = self._enclosed(text) if self.enclosure else refusal(column, text, why)
        guarded = f"CASE WHEN {' OR '.join(tests)} THEN {unsafe} ELSE {text} END"
        if column.format.width > _WIDEST_CODE or any(sign == quote_plus(sign) for sign in self._unsafe):
            return guarded
        # Short text is mostly a code of letters and digits, and one look for anything else halves the time.
        return f"CASE WHEN strlen(url_encode({text})) = strlen({text}) THEN {text} ELSE {guarded} END"


CSV = Separated(
    "DFIX", has_header=True, portable=True, access=(("DELIMITER", ","), ("ENCLOSURE", '"'), ("HEADER", "YES"))
)
_TAB = Separated("TAB", "\t", "", False, ".tab", "text/tab-separated-values", access=(("QUOTES", "DOUBLED"),))
_WRITERS = {
    "CSV": CSV,
    "COM": Separated("COM"),
    "COMT": Separated("COMT", has_header=True),
    "COMMA": Separated("", ending=".prn", keeps_blanks=True, doubles_quotes=False),
    "TAB": _TAB,
    "TABT": structs.replace(_TAB, suffix="TABT", has_header=True),
}


def writer_for(destination: Destination) -> Separated:
    if destination.format == "CSV" and destination.delimiter:
        access = (("DELIMITER", destination.delimiter), *CSV.access[1:])
        return structs.replace(CSV, delimiter=sign_of(destination.delimiter), access=access)
    return _dfix(destination) if destination.format == "DFIX" else _WRITERS[destination.format]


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
