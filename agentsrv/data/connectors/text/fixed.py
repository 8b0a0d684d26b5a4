"""FOCUS's own text layouts: fixed widths (FIX) and comma-dollar records (COM)."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from agentsrv.data.connectors.text.records import (
    LONGEST_RECORD,
    Record,
    cast_items,
    numbered_lines,
    open_text,
    read_lines,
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
    keeps_blanks: bool = True

    @property
    def count(self) -> int:
        return len(self.widths)

    def records(self, path: str) -> Iterator[Record]:
        spans, total = list(self._spans()), sum(self.widths)
        for number, text in self._lines(path):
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

    def table(self, path: str, types: Sequence[str]) -> str | None:
        lines = None if self.record_length else read_lines(path, self.encoding)
        if lines is None:
            return None
        texts, total = [], sum(self.widths)
        regular = [f"(strlen(line) <= {total} OR length(rtrim(line, ' ')) <= {total})"]
        if self.skips_blank_lines:
            regular.append(
                "CASE WHEN suffix(line, ' ') AND prefix(line, ' ') THEN rtrim(line, ' ') <> '' ELSE true END"
            )
        for start, width, counted in self._spans():
            if not counted:
                texts.append(f"substr(line, {start + 1}, {width})")
                continue
            length = f"TRY_CAST(substr(line, {start + 1}, {LENGTH_DIGITS}) AS USMALLINT)"
            rest = f"substr(line, {start + 1 + LENGTH_DIGITS}, {width - LENGTH_DIGITS})"
            texts.append(f"left({rest}, {length})")
            regular.append(f"length(rtrim({rest}, ' ')) <= {length}")
        check = f"CASE WHEN {' AND '.join(regular)} THEN true ELSE error('irregular') END"
        return f"(SELECT {cast_items(texts, types)} FROM {lines} WHERE {check})"

    def can_trim(self, path: str) -> bool:
        return True

    def _spans(self) -> Iterator[tuple[int, int, bool]]:
        return zip(accumulate(self.widths, initial=0), self.widths, self.counted, strict=False)

    def _lines(self, path: str) -> Iterator[tuple[int, str]]:
        if not self.record_length:
            yield from numbered_lines(path, self.encoding)
            return
        with open_text(path, self.encoding) as file:
            yield from enumerate(iter(lambda: file.read(self.record_length), ""), 1)


class CommaDollar(Struct, frozen=True):
    """A record ends at `,$`. An item may be named, and one that is left out keeps the value it had before."""

    names: tuple[tuple[str, str], ...]
    """Each field's name and alias, in capitals."""
    encoding: str
    skips_empty_rows: bool = False
    keeps_blanks: bool = True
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

    def table(self, path: str, types: Sequence[str]) -> None:
        return None

    def can_trim(self, path: str) -> bool:
        return True
