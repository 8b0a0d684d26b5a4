"""Files whose items are parted by a delimiter: CSV, TAB and DFIX."""

import mmap
import re
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from agentsrv.data.database import literal
from agentsrv.data.sources.records import DUCKDB_ENCODINGS, LONGEST_RECORD, UTF_8, Record, fitted, open_text, read_csv

_NEVER_CLOSED = "a quote is never closed"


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

    def rows(self, path: str) -> Generator[Record, None, None]:
        """The header and all that follows it, each with as many items as it has."""
        with closing(self._lines(path)) as lines:
            yield from self.split(islice(enumerate(lines, 1), self.skip, None))

    def records(self, path: str) -> Iterator[Record]:
        return fitted(islice(self.rows(path), self.header, None), self)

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

    def table(self, path: str, types: Sequence[str]) -> str | None:
        if self.record_delimiter or len(self.delimiter.encode()) > 4 or len(self.enclosure.encode()) > 1:
            return None
        if self.encoding not in DUCKDB_ENCODINGS:
            return None
        with closing(self.rows(path)) as rows:
            first = next(rows, None)
        # DuckDB counts the lines to skip by its own rules, and can lose the whole file to an open quote among them.
        if first is None or first.fault or (self.skip and self._skipped_quote_is_open(path)):
            return None
        quote = literal(self.enclosure)
        options = f"delim = {literal(self.delimiter)}, quote = {quote}, escape = {quote}"
        return read_csv(path, self.encoding, types, f"{options}, header = {self.header}, skip = {first.line - 1}")

    def can_trim(self, path: str) -> bool:
        """DuckDB does not tell whether an item was enclosed, and so whether its blanks count."""
        if not self.enclosure:
            return True
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return all(content.find(pair.encode()) < 0 for pair in (self.enclosure + " ", " " + self.enclosure))

    def _skipped_quote_is_open(self, path: str) -> bool:
        with closing(self._lines(path)) as lines:
            return bool(self.enclosure) and any(line.count(self.enclosure) % 2 for line in islice(lines, self.skip))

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
            if following[1].count(self.enclosure) % 2:
                items, fault = self._items(text := self._without_end("".join(line for _, line in taken)))
        if fault and len(taken) > 1:
            again.extendleft(reversed(taken[1:]))
            return Record(first[0], self._without_end(first[1]), (), _NEVER_CLOSED)
        return Record(first[0], text, items, fault)

    def _items(self, text: str) -> tuple[list[str], str]:
        pattern, enclosure = _item_pattern(self.delimiter, self.enclosure), self.enclosure
        items = []
        for opened, enclosed, closed, bare, delimiter in pattern.findall(text):
            if not opened:
                items.append(bare if self.keeps_blanks else bare.strip(" "))
            elif not closed:
                return items, _NEVER_CLOSED
            elif bare.strip(" "):
                return items, f"text follows the closing quote of item {len(items) + 1}"
            else:
                items.append(enclosed.replace(enclosure * 2, enclosure))
            if not delimiter:
                break
        return items, ""


@lru_cache(maxsize=32)
def _item_pattern(delimiter: str, enclosure: str) -> re.Pattern[str]:
    def other_than(sign: str) -> str:
        return f"[^{re.escape(sign)}]++" if len(sign) == 1 else f"(?!{re.escape(sign)})."

    quote, blanks = re.escape(enclosure), "" if delimiter.startswith(" ") else " *"
    enclosed = f"{blanks}({quote})((?:{other_than(enclosure)}|{quote}{quote})*+)({quote})?"
    return re.compile(f"(?:{enclosed})?((?:{other_than(delimiter)})*+)({re.escape(delimiter)})?", re.DOTALL)
