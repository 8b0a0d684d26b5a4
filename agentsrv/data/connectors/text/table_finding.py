"""Finds the table in a file: its delimiter, its header, and the notes below its last record."""

import re
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice, takewhile
from typing import NamedTuple

from msgspec import structs

from agentsrv.data.connectors.text.cells import Cells
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.headers import MOST_TITLE_ROWS, USUAL_DELIMITERS, without_spare_items
from agentsrv.data.connectors.text.records import SAMPLE_RECORDS, UNDECODED, Record, is_filled, not_text, open_text
from fexlang.errors import Code, FexError, Place
from fexlang.secrets import shortened

_NUL_IN_A_CELL = "the text of this row has NUL characters; if a spreadsheet shows it rightly, save it anew as .xlsx"
_SAMPLE_CHARACTERS = 1 << 18
_A_VALUE = re.compile(r"(?!(19|20)\d\d$)[-+]?[\d.,/: -]*\d")
_A_DATE_OR_TIME = re.compile(r"\d+([-/.])\d+\1\d+.*|\d+:\d+.*")
_COMMA_NUMBER = re.compile(r"-?[\d. ]*\d(,\d+)?")


class Start(NamedTuple):
    layout: Delimited | Cells
    titles: list[str]
    above: list[Record]
    """The rows above the header."""


class Notes(NamedTuple):
    """The last rows of a file, in which only the first item is filled."""

    rows: Sequence[Record] = ()
    is_set_apart: bool = False
    """Whether an empty row stands between them and the records."""
    could_be_records: bool = True


def find_start(path: str, given: Delimited | Cells, encoding: str, header_row: str) -> Start:
    """Find the delimiter and the header. `header_row` is the setting: AUTO, NONE or a line's number."""
    layout: Delimited | Cells
    if isinstance(given, Cells):
        layout, sample = given, sample_of(given.rows(path))
    else:
        layout, sample = _settle_dialect(path, given, header_row)
    if not sample:
        raise FexError(Code.RECORD_UNREADABLE, "this file is empty: it has no header to take the fields' names from")
    header, titles = _header(sample, header_row), _titles(sample, header_row)
    unreadable = next((row for row in (sample[0], header) if UNDECODED.search(row.text) or "\0" in row.text), None)
    if unreadable or header.fault:
        no_text = _NUL_IN_A_CELL if isinstance(given, Cells) else not_text(encoding)
        message = no_text if unreadable else f"in the header, {header.fault}"
        raise FexError(Code.RECORD_UNREADABLE, message, place=Place("", (unreadable or header).line))
    if header_row == "NONE":
        return Start(structs.replace(layout, count=len(header.items), header=False), [""] * len(header.items), [])
    if header_row == "AUTO" and _could_be_a_record(header, [row for row in sample if row.line > header.line]):
        message = (
            f"{shortened(header.text)!r} could be the header or a record; SET HEADER_ROW = {header.line} takes it "
            "for the header, and SET HEADER_ROW = NONE reads every line as a record"
        )
        raise FexError(Code.FILE_AMBIGUOUS, message, place=Place("", header.line))
    above = [row for row in sample if row.line < header.line]
    return Start(structs.replace(layout, count=len(titles), skip=header.line - 1), titles, above)


def find_notes(path: str, layout: Delimited | Cells) -> Notes:
    """Find the rows at the end that may be notes. A table of one column has none."""
    last_first = layout.last_rows(path)
    rows = list(takewhile(_is_lone_text, last_first))
    records = last_first[len(rows) :]
    if layout.count < 2 or not rows or not records:
        return Notes()
    # A lone item that directly follows the records may be a record that was cut short.
    is_set_apart = rows[-1].line > records[0].line + 1
    starts_with_values = len(records) > 1 and all(_A_VALUE.fullmatch(row.items[0]) for row in records[:-1] if row.items)
    is_short = all(len(row.items) < layout.count for row in rows)
    # So may a single word, or any item in a file that has empty lines between its records too.
    is_plain_note = " " in rows[-1].items[0] and not (records[1:] and records[0].line > records[1].line + 1)
    return Notes(rows[::-1], is_set_apart, not (is_plain_note and (is_short or starts_with_values)))


def sample_of(rows: Generator[Record, None, None]) -> list[Record]:
    with closing(rows):
        return [record for record in islice(rows, SAMPLE_RECORDS) if is_filled(record)]


def _settle_dialect(path: str, given: Delimited, header_row: str) -> tuple[Delimited, list[Record]]:
    """The layout that fits most of the first records, and those records. A delimiter that is `given` stands."""
    with open_text(path, given.encoding) as file:
        lines = list(enumerate(file.readlines(_SAMPLE_CHARACTERS)[: SAMPLE_RECORDS * 5], 1))
    content = "".join(line for _, line in lines)
    delimiters = [given.delimiter] if given.delimiter else [each for each in USUAL_DELIMITERS if each in content]
    layouts = [structs.replace(given, delimiter=delimiter) for delimiter in delimiters or [","]]
    # Files with tabs mostly leave their text unenclosed, so that it may start with a quote.
    layouts += [structs.replace(layouts[0], enclosure="")] if layouts[0].delimiter == "\t" else []
    samples = [(layout, sample_of(record for record in layout.split(iter(lines)))) for layout in layouts]
    layout, sample = max(samples, key=lambda pair: _fit(pair[1], header_row))
    if not given.delimiter and sample and len(_titles(sample, header_row)) == 1:
        decimals = all(_COMMA_NUMBER.fullmatch(record.text.strip()) for record in sample[1:])
        layout = structs.replace(given, delimiter=";" if decimals else ",")
        sample = sample_of(record for record in layout.split(iter(lines)))
    return layout, sample


def _fit(sample: list[Record], header_row: str) -> tuple[bool, int]:
    if not sample:
        return False, 0
    header, count = _header(sample, header_row), len(_titles(sample, header_row))
    rows = [record for record in sample if record.line >= header.line and not record.fault]
    return count > 1, sum(len(without_spare_items(record.items)) <= count <= len(record.items) for record in rows)


def _header(sample: list[Record], header_row: str) -> Record:
    """The row that the setting means. With NONE it is the first, which gives the number of columns."""
    if not header_row.isdigit():
        return _likeliest_header(sample) if header_row == "AUTO" else sample[0]
    if row := next((row for row in sample if row.line == int(header_row)), None):
        return row
    message = f"HEADER_ROW is {header_row}, but none of the first {SAMPLE_RECORDS} rows starts on that line"
    raise FexError(Code.RECORD_UNREADABLE, message)


def _likeliest_header(sample: list[Record]) -> Record:
    """The first row, unless it and perhaps others are a title or remarks above a row that looks like a header."""
    widths = Counter(len(without_spare_items(record.items)) for record in sample[-len(sample) // 2 :])
    width = max(widths, key=lambda width: (widths[width], width))
    data_above = False
    for position, record in enumerate(sample[:MOST_TITLE_ROWS]):
        filled = [title for title in record.items if title]
        untitled = len(list(takewhile(lambda title: not title, record.items)))
        if record.fault or len(filled) < width - min(untitled, max(width // 2, 1)):
            continue
        if any(map(_A_VALUE.fullmatch, filled)):
            data_above = True
            continue
        if not position:
            return record
        above, heads = sample[position - 1], _heads_values(record, sample[position + 1 :])
        set_apart = record.line > above.line + above.text.count("\n") + 1
        # With no other sign, a remark must be unfit for a header, and the table longer than what is passed over.
        most_items = max(width // 2, 1) if len(above.items) < width else 1
        remark = sum(map(bool, above.items)) <= most_items and len(sample) > 2 * position
        if (set_apart and heads) if data_above else (set_apart or heads or remark):
            return record
    return sample[0]


def _titles(sample: list[Record], header_row: str) -> list[str]:
    """The header's items. Empty ones at its end count only if there are values below them."""
    header = _header(sample, header_row)
    used = max(len(without_spare_items(record.items)) for record in sample if record.line >= header.line)
    return list(header.items[:used])


def _heads_values(record: Record, below: list[Record]) -> bool:
    """Whether some column has nothing but numbers or dates below this row."""
    rows = list(takewhile(lambda row: len(row.items) == len(record.items), below[:20]))
    return any(all(map(_A_VALUE.fullmatch, column)) for column in zip(*(row.items for row in rows), strict=True))


def _could_be_a_record(header: Record, below: list[Record]) -> bool:
    """Whether it has a number or a date, and stands alone or has only items of the kinds that stand below them."""
    if not any(map(_A_VALUE.fullmatch, header.items)):
        return False
    rows = [row.items for row in below if len(row.items) == len(header.items)]
    if not rows:
        return not below
    return all(_kind(title) in map(_kind, column) for title, *column in zip(header.items, *rows, strict=True))


def _kind(text: str) -> str:
    if _A_DATE_OR_TIME.fullmatch(text):
        return "date"
    return "number" if text.isdigit() or _A_VALUE.fullmatch(text) else "text" if text else "empty"


def _is_lone_text(row: Record) -> bool:
    """A line with an odd number of quotes is no row: it ends a value that spans lines."""
    is_lone = not row.fault and len(without_spare_items(row.items)) == 1
    return is_lone and not _A_VALUE.fullmatch(row.items[0]) and row.text.count('"') % 2 == 0
