"""Files whose items are parted by a delimiter: CSV, TAB and DFIX."""

import io
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from agentsrv.data.connectors.text.records import (
    LAST_ROWS,
    LONGEST_RECORD,
    UTF_8,
    Record,
    fitted,
    is_filled,
    open_text,
    without_notes,
    without_totals,
)

_NEVER_CLOSED = "a quote is never closed"
_ESCAPE_HINT = "; if a backslash escapes quotes, write QUOTE_ESCAPE=BACKSLASH in a SET or in the Access File"
_TAIL = 1 << 15


class Delimited(Struct, frozen=True, tag=True):
    count: int = 0
    delimiter: str = ","
    enclosure: str = '"'
    header: bool = True
    skip: int = 0
    """Lines above the header."""
    keeps_blanks: bool = False
    skips_empty_rows: bool = False
    record_delimiter: str = ""
    encoding: str = UTF_8
    skips_totals: bool = False
    backslash_escapes: bool = False
    """Whether a backslash within quotes makes the quote or backslash after it plain."""
    notes: int = 0
    """How many rows below the table are left out, not counting empty ones."""

    @property
    def has_lines(self) -> bool:
        return not self.record_delimiter

    def rows(self, path: str) -> Generator[Record, None, None]:
        """The header and all that follows it, each with as many items as it has."""
        with closing(self._lines(path)) as lines:
            yield from self.split(islice(enumerate(lines, 1), self.skip, None))

    def records(self, path: str) -> Generator[Record, None, None]:
        yield from self._as_records(islice(self.rows(path), self.header, None))

    def cut(self, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
        """The records in numbered lines of data, which have their ends."""
        return self._as_records(self.split(lines))

    def _as_records(self, rows: Iterator[Record]) -> Iterator[Record]:
        records = fitted(without_notes(rows, self.notes) if self.notes or self.skips_totals else rows, self)
        return without_totals(records) if self.skips_totals else records

    def last_record(self, path: str) -> Record | None:
        return next(fitted(iter(self.last_rows(path)[self.notes :]), self), None)

    def last_rows(self, path: str) -> list[Record]:
        """The last rows that are not empty, from the last one up. Their lines are counted back from -1.

        Each line is cut alone, so a record that spans lines may be misread.
        """
        if self.record_delimiter:
            return []
        with open(path, "rb") as file:
            file.seek(start := max(file.seek(0, os.SEEK_END) - _TAIL, 0))
            lines = io.StringIO(file.read().decode(self.encoding, "replace"), newline="").readlines()
        lines = lines[1:] if start else lines[self.skip :]
        rows = (row for back, line in enumerate(reversed(lines), 1) for row in self.split(iter([(-back, line)])))
        return list(islice(filter(is_filled, rows), LAST_ROWS))

    def records_holding(self, path: str, text: str) -> Iterator[Record]:
        """At least those records in which the text stands. Passing over the other lines is ten times quicker."""
        quote = self.enclosure
        if (quote and quote in text) or self.backslash_escapes:
            return self.records(path)
        return self._records_among(path, lambda line: text in line or bool(quote and line.count(quote) % 2))

    def doubtful_records(self, path: str) -> Iterator[Record]:
        """At least those records that have a fault."""
        if self.notes:
            return self.records(path)
        delimiter, between, quote = self.delimiter, self.count - 1, self.enclosure or "\0"
        return self._records_among(path, lambda line: line.count(delimiter) != between or quote in line)

    def _records_among(self, path: str, wanted: Callable[[str], bool]) -> Iterator[Record]:
        with closing(self.records(path)) as records:
            first = next(records, None)
        if first:
            with closing(self._lines(path)) as lines:
                numbered = islice(enumerate(lines, 1), first.line - 1, None)
                yield from fitted(self.split(pair for pair in numbered if wanted(pair[1])), self)

    def split(self, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
        """Cut numbered lines, with their ends, into records. Blank lines are left out."""
        delimiter, enclosure = self.delimiter, self.enclosure
        blank_is_a_value = self.count == 1 and not enclosure
        again: deque[tuple[int, str]] = deque()
        while numbered := (again.popleft() if again else next(lines, None)):
            number, text = numbered[0], self._without_end(numbered[1])
            if enclosure and enclosure in text:
                yield self._enclosed_record(numbered, lines, again)
            elif text.strip(" \x1a") or blank_is_a_value:
                items = text.split(delimiter)
                yield Record(
                    number, text, items if self.keeps_blanks or " " not in text else [each.strip(" ") for each in items]
                )

    def _lines(self, path: str) -> Generator[str, None, None]:
        with open_text(path, self.encoding) as file:
            if not self.record_delimiter:
                yield from file
                return
            rest = ""
            while block := file.read(max(1 << 16, len(rest))):
                *whole, rest = (rest + block).split(self.record_delimiter)
                yield from (line + self.record_delimiter for line in whole)
            if rest.strip("\r\n"):
                yield rest

    def _without_end(self, line: str) -> str:
        return line.removesuffix(self.record_delimiter).strip("\r\n")

    def _enclosed_record(
        self, first: tuple[int, str], lines: Iterator[tuple[int, str]], again: deque[tuple[int, str]]
    ) -> Record:
        """A record may span lines. If it proves bad, only its first line is, and the others are read again."""
        taken, size = [first], 0
        items, fault = self._items(text := self._without_end(first[1]))
        while fault == _NEVER_CLOSED and size < LONGEST_RECORD:
            following = again.popleft() if again else next(lines, None)
            if following is None:
                break
            taken.append(following)
            size += len(following[1])
            if self.enclosure in following[1] and self._closes(following[1]):
                items, fault = self._items(text := self._without_end("".join(line for _, line in taken)))
        if fault and len(taken) > 1:
            again.extendleft(reversed(taken[1:]))
            return Record(first[0], self._without_end(first[1]), (), _NEVER_CLOSED)
        return Record(first[0], text, items, fault)

    def _closes(self, line: str) -> bool:
        """Whether a line that starts inside quotes ends outside them."""
        return self._items(self.enclosure + self._without_end(line))[1] != _NEVER_CLOSED

    def _items(self, text: str) -> tuple[list[str], str]:
        pattern, enclosure = _item_pattern(self.delimiter, self.enclosure, self.backslash_escapes), self.enclosure
        items = []
        for opened, enclosed, closed, bare, delimiter in pattern.findall(text):
            if not opened:
                items.append(bare if self.keeps_blanks else bare.strip(" "))
            elif not closed:
                return items, _NEVER_CLOSED
            elif bare.strip(" "):
                hint = _ESCAPE_HINT if enclosed.endswith("\\") else ""
                return items, f"text follows the closing quote of item {len(items) + 1}{hint}"
            elif self.backslash_escapes:
                quote = re.escape(enclosure)
                items.append(re.sub(rf"\\(\\|{quote})|{quote}({quote})", r"\1\2", enclosed))
            else:
                items.append(enclosed.replace(enclosure * 2, enclosure))
            if not delimiter:
                break
        return items, ""


@lru_cache(maxsize=32)
def _item_pattern(delimiter: str, enclosure: str, backslash_escapes: bool) -> re.Pattern[str]:
    def other_than(sign: str) -> str:
        return f"[^{re.escape(sign)}]++" if len(sign) == 1 else f"(?!{re.escape(sign)})."

    quote, blanks = re.escape(enclosure), "" if delimiter.startswith(" ") else " *"
    plain = rf"\\.|(?!{quote})." if backslash_escapes else other_than(enclosure)
    enclosed = f"{blanks}({quote})((?:{plain}|{quote}{quote})*+)({quote})?"
    return re.compile(f"(?:{enclosed})?((?:{other_than(delimiter)})*+)({re.escape(delimiter)})?", re.DOTALL)
