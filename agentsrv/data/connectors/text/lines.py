"""SUFFIX=LINES: each field's alias tells where in the line it lies, so fields may overlap or leave gaps."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise

from msgspec import Struct, structs

from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.headers import USUAL_DELIMITERS, named_header
from agentsrv.data.connectors.text.records import SAMPLE_RECORDS, Record, cast_items, numbered_lines, read_lines
from agentsrv.data.core.duckdb_session import literal
from fexlang.errors import Code, FexError, Place
from fexlang.synonyms.model import Field, field_name

_ALIAS = re.compile(r"LINE|ITEM_([1-9]\d{0,6})|COLUMNS_([1-9]\d{0,6})(?:_([1-9]\d{0,6}))?", re.IGNORECASE | re.ASCII)


class Part(Struct, frozen=True):
    """An `item` between delimiters, or else characters from `start`: `width` of them, or all the rest."""

    item: int
    start: int
    width: int

    @classmethod
    def of(cls, field: Field, delimiter: str) -> "Part":
        found = _ALIAS.fullmatch(field.alias)
        if not found or (found[1] and not delimiter) or (found[3] and int(found[3]) < int(found[2])):
            message = f"the ALIAS of {field.name} is LINE, COLUMNS_from, COLUMNS_from_to or, with a DELIMITER, ITEM_n"
            raise FexError(Code.BAD_SYNONYM, message)
        start = int(found[2] or 1)
        return cls(int(found[1] or 0), start, int(found[3]) - start + 1 if found[3] else 0)

    def cut(self, line: str, items: Sequence[str]) -> str:
        if self.item:
            return items[self.item - 1] if self.item <= len(items) else ""
        return line[self.start - 1 :][: self.width or None].ljust(self.width)

    def sql(self) -> str:
        if self.item:
            return f"nullif(items[{self.item}], '')"
        if self.width:
            return f"rpad(substr(line, {self.start}, {self.width}), {self.width}, ' ')"
        return "line" if self.start == 1 else f"nullif(substr(line, {self.start}), '')"


class Lines(Struct, frozen=True):
    """A record may have more items than the fields ask for, or fewer. Empty lines are no records."""

    parts: tuple[Part, ...]
    cutter: Delimited
    needs_delimiter: bool
    """Whether a line with none is in some other layout, and must not be read as one long first item."""
    skips_empty_rows: bool = False
    keeps_blanks: bool = True
    skips_totals: bool = False

    @property
    def header(self) -> bool:
        return self.cutter.header

    @property
    def count(self) -> int:
        return len(self.parts)

    @classmethod
    def of(cls, fields: Sequence[Field], cutter: Delimited, path: str, *, bare_lines: bool) -> "Lines":
        """With `bare_lines`, some lines may lack the delimiter, provided that the file does use it."""
        parts = tuple(Part.of(field, cutter.delimiter) for field in fields)
        needed = any(part.item > 1 for part in parts)
        if needed and bare_lines:
            with closing(cutter.rows(path)) as rows:
                needed = all(len(row.items) == 1 for row in islice(rows, SAMPLE_RECORDS))
        named = {part.item: field for part, field in reversed(list(zip(parts, fields, strict=True))) if part.item}
        return cls(parts, _from_header(named, cutter, path) if cutter.header else cutter, needed)

    def last_record(self, path: str) -> Record | None:
        """With each item once, for the first field that has it."""
        tail = self.cutter.last_row(path)
        if tail is None or tail.fault:
            return None
        numbers = [part.item for part in self.parts]
        firsts = (part if part.item and numbers.index(part.item) == at else None for at, part in enumerate(self.parts))
        return tail._replace(items=[part.cut("", tail.items).strip(" ") if part else "" for part in firsts])

    def records(self, path: str) -> Generator[Record, None, None]:
        records = self._records(path)
        yield from (record for record, _ in pairwise(records)) if self.skips_totals else records

    def _records(self, path: str) -> Iterator[Record]:
        cutter = self.cutter
        if any(part.item for part in self.parts):
            rows: Iterator[Record] = cutter.rows(path)
        else:
            lines = numbered_lines(path, cutter.encoding)
            rows = (Record(number, text, ()) for number, text in lines if number > cutter.skip)
        if cutter.header:
            rows = islice((row for row in rows if row.text.strip(cutter.delimiter + " ")), 1, None)
        for row in rows:
            fault = row.fault
            if not fault and len(row.items) == 1 and self.needs_delimiter:
                fault = f"this record has no {_named(cutter.delimiter)} between its items"
            yield Record(row.line, row.text, [part.cut(row.text, row.items) for part in self.parts], fault)

    def table(self, path: str, types: Sequence[str]) -> str | None:
        cutter = self.cutter
        with closing(self.records(path)) as records:
            first = next(records, None)
        lines = first and read_lines(path, cutter.encoding, skip=first.line - 1)
        if (
            not lines
            or self.skips_totals
            or len(cutter.enclosure) > 1
            or (cutter.enclosure and len(cutter.delimiter) > 1)
        ):
            return None
        has_items = any(part.item for part in self.parts)
        idle = " " + cutter.delimiter * cutter.header
        branches = ["WHEN suffix(line, chr(26)) THEN error('irregular')"]
        if has_items or cutter.header:
            could_be = " OR ".join(f"prefix(line, {literal(sign)})" for sign in idle)
            branches.append(f"WHEN ({could_be}) AND trim(line, {literal(idle)}) = '' THEN false")
        if has_items:
            lines = f"(SELECT line, {self._items()} AS items FROM {lines})"
            branches.append(f"WHEN coalesce(len(items), 0) <= {int(self.needs_delimiter)} THEN error('irregular')")
        listed = cast_items([part.sql() for part in self.parts], types)
        return f"(SELECT {listed} FROM {lines} WHERE CASE {' '.join(branches)} ELSE true END)"

    def can_trim(self, path: str) -> bool:
        return True

    def _items(self) -> str:
        """SQL for the list of a line's items. It is NULL for a line that only `records` can judge."""
        delimiter, quote = self.cutter.delimiter, self.cutter.enclosure
        plain = f"string_split(line, {literal(delimiter)})"
        if not quote:
            return plain
        between, mark = (f"\\x{{{ord(sign):x}}}" for sign in (delimiter, quote))
        item = f"{mark}(?:[^{mark}]|{mark}{mark})*{mark}|(?:[^{between}{mark} ]| +[^{between}{mark} ])[^{between}]*| *"
        ended = f"line || {literal(delimiter)}"
        found = f"regexp_extract_all({ended}, {literal(f'({item}){between}')}, 1)"
        inner = f"replace(x[2:-2], {literal(quote * 2)}, {literal(quote)})"
        bare = f"CASE WHEN prefix(x, {literal(quote)}) THEN {inner} ELSE x END"
        whole = f"regexp_full_match({ended}, {literal(f'(?:(?:{item}){between})*')})"
        # Most quotes enclose nothing that needs them, and dropping those is much quicker than finding each item.
        simple = literal(f"(?:(?:{mark}[^{between}{mark}]*{mark}|[^{between}{mark}]*){between})*")
        unquoted = f"string_split(replace(line, {literal(quote)}, ''), {literal(delimiter)})"
        return (
            f"CASE WHEN NOT contains(line, {literal(quote)}) THEN {plain} "
            f"WHEN regexp_full_match({ended}, {simple}) THEN {unquoted} "
            f"WHEN {whole} THEN list_transform({found}, lambda x: {bare}) END"
        )


def _from_header(fields: dict[int, Field], cutter: Delimited, path: str) -> Delimited:
    """Passes over a title above a header that names the fields. Those go by their items, so it must agree."""
    with closing(cutter.rows(path)) as rows:
        header = named_header(list(fields.values()), rows)
    if header is None:
        if max(fields, default=1) > 1:
            _refuse_other_delimiter(cutter, path)
        return cutter
    titles = [field_name(title) for title in header.items]
    for item, field in sorted(fields.items()):
        if titles[item - 1 : item] != [name := field_name(field.name)] and name in titles:
            message = f"the header has {name} in column {titles.index(name) + 1}, but it is read from column {item}"
            raise FexError(Code.RECORD_UNREADABLE, message, place=Place("", header.line))
    return structs.replace(cutter, skip=header.line - 1)


def _refuse_other_delimiter(cutter: Delimited, path: str) -> None:
    """The records may not show it: between semicolons, numbers have decimal commas."""
    with closing(cutter.rows(path)) as rows:
        header = next(rows, None)
    if not (header and header.items):
        return
    # A title may hold a comma too.
    in_doubt = len(header.items) == 1 or (cutter.delimiter == "," and header.text.startswith(header.items[0]))
    if in_doubt and (other := next(filter(header.items[0].count, USUAL_DELIMITERS), None)):
        message = f"the header has {_named(other)} between its items, not {_named(cutter.delimiter)}"
        raise FexError(Code.RECORD_UNREADABLE, message, place=Place("", header.line))


def _named(delimiter: str) -> str:
    return "tab" if delimiter == "\t" else repr(delimiter)
