"""FOCUS's own text layouts: fixed widths (FIX) and comma-dollar records (COM)."""

import re
from collections.abc import Generator, Iterator
from itertools import accumulate
from typing import ClassVar

from msgspec import Struct

from agentsrv.data.connectors.text.records import (
    LONGEST_RECORD,
    Record,
    numbered_lines,
    open_text,
    without_ends,
)
from fexlang.parsing import unquote

LENGTH_DIGITS = 6
_COMMA_DOLLAR_TOKEN = re.compile(r"\s*(?:(\$)|(?:([^\s=,']+)\s*=\s*)?('(?:[^']|'')*'(?=\s*(?:,|$))|[^,]*)\s*,?)")


class Fixed(Struct, frozen=True):
    """Widths count characters. A line may stop short, since editors remove trailing blanks."""

    widths: tuple[int, ...]
    counted: tuple[bool, ...]
    """For each item, whether its width starts with the length of its text in six digits."""
    encoding: str
    record_length: int = 0
    """Set where records have no line ends."""
    skips_blank_lines: bool = False
    """Whether a line of blanks cannot be a record."""
    skips_empty_rows: bool = False
    enclosure: ClassVar[str] = ""

    @property
    def count(self) -> int:
        return len(self.widths)

    @property
    def has_lines(self) -> bool:
        return not self.record_length

    def records(self, path: str) -> Generator[Record, None, None]:
        with open_text(path, self.encoding) as file:
            if self.has_lines:
                yield from self.cut(enumerate(file, 1))
            else:
                yield from self._as_records(enumerate(iter(lambda: file.read(self.record_length), ""), 1))

    def cut(self, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
        """The records in numbered lines, which have their ends."""
        return self._as_records(without_ends(lines))

    def _as_records(self, texts: Iterator[tuple[int, str]]) -> Iterator[Record]:
        spans, total = list(self.spans()), sum(self.widths)
        for number, text in texts:
            if self.skips_blank_lines and not text.strip(" "):
                continue
            items, fault = [text[start : start + width] for start, width, _ in spans], ""
            for position in (position for position, counted in enumerate(self.counted) if counted):
                length, rest = items[position][:LENGTH_DIGITS], items[position][LENGTH_DIGITS:]
                if length.isdecimal() and not rest[int(length) :].strip(" "):
                    items[position] = rest[: int(length)]
                else:
                    fault = f"item {position + 1} does not start with its length in {LENGTH_DIGITS} digits"
            if text[total:].strip(" "):
                fault = f"this record has {len(text.rstrip(' '))} characters, and the synonym describes {total}"
            yield Record(number, text, items, fault)

    def spans(self) -> Iterator[tuple[int, int, bool]]:
        """Each item's start and width, and whether it is counted."""
        return zip(accumulate(self.widths, initial=0), self.widths, self.counted, strict=False)


class CommaDollar(Struct, frozen=True):
    """A record ends at `,$`. An item may be named, and one that is left out keeps the value it had before."""

    names: tuple[tuple[str, str], ...]
    """Each field's name and alias, in capitals."""
    encoding: str
    skips_empty_rows: bool = False
    carries: bool = True
    """If not, an item that is left out is empty."""

    @property
    def count(self) -> int:
        return len(self.names)

    def records(self, path: str) -> Iterator[Record]:
        positions = {name: position for position, pair in reversed(list(enumerate(self.names))) for name in pair}
        values, position, first, text, fault = [""] * self.count, 0, 0, "", ""
        for number, line in numbered_lines(path, self.encoding):
            first, text = first or number, (f"{text} {line}" if text else line)[:LONGEST_RECORD]
            for token in _COMMA_DOLLAR_TOKEN.finditer(line.rstrip()):
                closer, name, value = token.groups()
                if closer:
                    if position or fault:
                        yield Record(first, text, list(values), fault)
                    position, first, text, fault = 0, 0, "", ""
                    values = values if self.carries else [""] * self.count
                    break
                if not token[0]:
                    break
                position = positions.get(name.upper(), -1) if name else position
                if not 0 <= position < self.count:
                    fault = fault or (
                        f"there is no field {name}" if name else f"this record has more than {self.count} items"
                    )
                elif value.strip():
                    values[position] = unquote(value.strip()) if value.startswith("'") else value.strip()
                position += 1
        if position or fault:
            yield Record(first, text, values, "this record does not end with ,$")
