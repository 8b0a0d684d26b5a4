"""SUFFIX=LINES: each field's alias tells where in the line it lies, so fields may overlap or leave gaps."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice, pairwise
from typing import ClassVar

from msgspec import Struct, structs

from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.headers import USUAL_DELIMITERS, named_header
from agentsrv.data.connectors.text.records import SAMPLE_RECORDS, Record, open_text, without_ends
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


class Lines(Struct, frozen=True):
    """A record may have more items than the fields ask for, or fewer. Empty lines are no records."""

    parts: tuple[Part, ...]
    cutter: Delimited
    needs_delimiter: bool
    """Whether a line with none is in some other layout, and must not be read as one long first item."""
    skips_empty_rows: bool = False
    skips_totals: bool = False
    has_lines: ClassVar[bool] = True

    @property
    def header(self) -> bool:
        return self.cutter.header

    @property
    def encoding(self) -> str:
        return self.cutter.encoding

    @property
    def enclosure(self) -> str:
        return self.cutter.enclosure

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
        tail = next(iter(self.cutter.last_rows(path)), None)
        if tail is None or tail.fault:
            return None
        numbers = [part.item for part in self.parts]
        firsts = (part if part.item and numbers.index(part.item) == at else None for at, part in enumerate(self.parts))
        return tail._replace(items=[part.cut("", tail.items).strip(" ") if part else "" for part in firsts])

    def records(self, path: str) -> Generator[Record, None, None]:
        with open_text(path, self.encoding) as file:
            rows = self._rows(islice(enumerate(file, 1), self.cutter.skip, None))
            yield from self._as_records(islice(rows, self.header, None))

    def cut(self, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
        """The records in numbered lines of data, which have their ends."""
        return self._as_records(self._rows(lines))

    def _rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
        if any(part.item for part in self.parts):
            rows = self.cutter.split(lines)
        else:
            rows = (Record(number, text, ()) for number, text in without_ends(lines))
        return (row for row in rows if row.text.strip(self.cutter.delimiter + " ")) if self.header else rows

    def _as_records(self, rows: Iterator[Record]) -> Iterator[Record]:
        for row in (row for row, _ in pairwise(rows)) if self.skips_totals else rows:
            fault = row.fault
            if not fault and len(row.items) == 1 and self.needs_delimiter:
                fault = f"this record has no {_named(self.cutter.delimiter)} between its items"
            yield Record(row.line, row.text, [part.cut(row.text, row.items) for part in self.parts], fault)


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
