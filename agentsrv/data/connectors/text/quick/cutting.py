"""Cuts a block into columns of items with Arrow. One that Arrow might misread goes to the layout's own code."""

import io
import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from msgspec import structs
from pyarrow import compute, csv

from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.fixed import LENGTH_DIGITS, Fixed
from agentsrv.data.connectors.text.lines import Lines
from agentsrv.data.connectors.text.quick.arrays import (
    TEXT,
    any_true,
    as_bytes,
    constant,
    empty_as_null,
    has_match,
    is_padded,
    trimmed,
)
from agentsrv.data.connectors.text.quick.blocks import Block, refuse_if
from agentsrv.data.connectors.text.records import item

LineLayout = Delimited | Fixed | Lines

_ARROW_SIGN = re.compile(r"[\x01-\t!-~]")
_SPARE_SIGN = "\x1f"
"""It stands in for a delimiter that Arrow cannot take."""
_FIRST_LINE = re.compile(rb"[^\r\n]+")


class Items(NamedTuple):
    rows: int
    columns: dict[int, pa.Array]
    """By position. An empty item is null."""


def cut(block: Block, layout: LineLayout, positions: Sequence[int]) -> Items:
    """Fails with a ValueError if a record has a fault."""
    if isinstance(layout, Delimited) and layout.notes:
        if not block.is_last:
            return cut(block, structs.replace(layout, notes=0, skips_totals=False), positions)
        items = _by_layout(block, layout, positions)
        refuse_if(not items.rows)  # some of the rows to leave out may be in the block before
        return items
    if not isinstance(layout, Fixed) and layout.skips_totals:
        above = structs.replace(layout, skips_totals=False)
        # The last record would be in the block before.
        refuse_if(block.is_last and not cut(block, above, positions).rows)
        return _by_layout(block, layout, positions) if block.is_last else cut(block, above, positions)
    try:
        refuse_if(block.holds("\x1a"))
        if isinstance(layout, Delimited):
            return _delimited(block, layout, positions)
        return _fixed(block, layout, positions) if isinstance(layout, Fixed) else _parts(block, layout, positions)
    except ValueError:
        return _by_layout(block, layout, positions)


def _by_layout(block: Block, layout: LineLayout, positions: Sequence[int]) -> Items:
    text = str(block.lines[1:], "utf-8") + ("" if block.is_last else "\n")
    records = list(layout.cut(enumerate(io.StringIO(text, newline=""), 1)))
    refuse_if(any(record.fault for record in records))
    return Items(len(records), {at: pa.array([each.items[at] or None for each in records], TEXT) for at in positions})


def _delimited(block: Block, layout: Delimited, positions: Sequence[int]) -> Items:
    width = _first_width(block, layout)
    refuse_if(width < layout.count)
    spare = range(layout.count, width)
    count, columns = _split(block, layout, width, [*positions, *spare] or [0])
    refuse_if(any(columns[at].null_count < count for at in spare))
    if layout.count == 1:  # whether a blank line is a value depends on the layout
        refuse_if(width > 1 or block.holds("\n ") or count != bytes(block.lines).rstrip(b"\r\n").count(b"\n"))
        refuse_if(block.holds("\n\n") or block.holds("\n\r") or block.holds("\r ") or block.holds("\r\r"))
    is_empty = _all_null(list(columns.values()))
    if is_empty is not None and (layout.skips_empty_rows or not layout.delimiter.strip(" ")):
        refuse_if(not layout.skips_empty_rows)
        is_empty = _all_null(list(_split(block, layout, width, range(width)).columns.values()))
        if is_empty is not None:
            columns = {at: column.filter(compute.invert(is_empty)) for at, column in columns.items()}
            count -= is_empty.true_count
    return Items(count, {at: columns[at] for at in positions})


def _fixed(block: Block, layout: Fixed, positions: Sequence[int]) -> Items:
    lines, total = _whole_lines(block), sum(layout.widths)
    if compute.max(compute.binary_length(lines)).as_py() > total:
        refuse_if(trimmed(_slice(block, lines, total, None)).null_count < len(lines))
    if layout.skips_blank_lines:
        _refuse_lines_of(" ", lines)
    columns = {}
    for at, (start, width, counted) in enumerate(layout.spans()):
        if counted:
            length = _slice(block, lines, start, start + LENGTH_DIGITS)
            columns[at] = compute.ascii_rtrim(_slice(block, lines, start + LENGTH_DIGITS, start + width), " ")
            refuse_if(any_true(compute.invert(compute.ascii_is_decimal(length))))
            refuse_if(any_true(compute.not_equal(length.cast(pa.int32()), compute.utf8_length(columns[at]))))
        elif at in positions:
            columns[at] = _slice(block, lines, start, start + width)
    return Items(len(lines), {at: empty_as_null(columns[at]) for at in positions})


def _parts(block: Block, layout: Lines, positions: Sequence[int]) -> Items:
    cutter, parts = layout.cutter, {at: layout.parts[at] for at in positions}
    lines, items = _whole_lines(block), dict[int, pa.Array]()
    has_items = any(part.item for part in layout.parts)
    if has_items or cutter.header:
        _refuse_lines_of(" " + cutter.delimiter * cutter.header, lines)
    if has_items:
        width = _first_width(block, cutter)
        wanted = {part.item - 1 for part in parts.values() if 0 < part.item <= width}
        count, items = _split(block, cutter, width, sorted(wanted) or [0])
        refuse_if(count != len(lines) or (width == 1 and layout.needs_delimiter))
    columns = {}
    for at, part in parts.items():
        if part.item:
            columns[at] = items.get(part.item - 1, pa.nulls(len(lines), TEXT))
        elif part.width:
            columns[at] = compute.utf8_rpad(
                _slice(block, lines, part.start - 1, part.start - 1 + part.width), part.width
            )
        else:
            columns[at] = lines if part.start == 1 else empty_as_null(_slice(block, lines, part.start - 1, None))
    return Items(len(lines), columns)


def _first_width(block: Block, layout: Delimited) -> int:
    """The number of items in the block's first line. Arrow needs all lines to have as many."""
    line = _FIRST_LINE.search(block.content, 0, block.end)
    rows = layout.split(iter([(0, line[0].decode())])) if line else iter(())
    return next((len(row.items) for row in rows if not row.fault), layout.count or 1)


def _split(block: Block, layout: Delimited, width: int, positions: Sequence[int]) -> Items:
    delimiter, lines = layout.delimiter, block.lines
    quote = layout.enclosure if layout.enclosure and block.holds(layout.enclosure) else ""
    if quote:
        refuse_if(not (_ARROW_SIGN.fullmatch(delimiter) and _ARROW_SIGN.fullmatch(quote)))
    elif not _ARROW_SIGN.fullmatch(delimiter):
        refuse_if(block.holds(_SPARE_SIGN))
        lines, delimiter = memoryview(bytes(lines).replace(delimiter.encode(), _SPARE_SIGN.encode())), _SPARE_SIGN
    count, columns = _parsed(lines, delimiter, quote, width, positions)
    padded = [at for at in positions if is_padded(columns[at])] if not layout.keeps_blanks and block.holds(" ") else []
    if padded and quote and (block.holds(quote + " ") or block.holds(" " + quote)):
        # Blanks count only within quotes, and Arrow does not tell which items had them.
        refuse_if(not _has_regular_quotes(lines, delimiter, quote, padding=False))
        padded = []
    elif quote and not _has_paired_quotes(lines, delimiter, quote):
        refuse_if(not _has_regular_quotes(lines, delimiter, quote, padding=True))
    return Items(count, columns | {at: trimmed(columns[at]) for at in padded})


def _has_regular_quotes(lines: memoryview, delimiter: str, quote: str, *, padding: bool) -> bool:
    """Whether each item is bare, or wholly enclosed. Arrow forgives text beside the quotes, and one that stays open."""
    ends, mark = rf"\r\n\x{ord(delimiter):02x}", rf"\x{ord(quote):02x}"
    enclosed = f"{mark}(?:[^{mark}]|{mark}{mark})*{mark}"
    bare = f"(?:[^{ends}{mark} ](?:[^{ends}]*[^{ends} ])?)?"
    one = f"(?:{enclosed}| *{bare} *)" if padding else f"(?:{enclosed}|{bare})"
    return has_match(lines, rf"\A{one}(?:[{ends}]{one})*\z")


def _has_paired_quotes(lines: memoryview, delimiter: str, quote: str) -> bool:
    """Whether each quote opens an item, closes one or is doubled. That is the usual way of being regular.

    It takes a third of the time, since the patterns see only the bytes beside the quotes.
    """
    content = as_bytes(lines)
    is_quote = compute.equal(content, as_bytes(quote.encode())[0])
    before, after = content[:-1].filter(is_quote[1:]), content[1:].filter(is_quote[:-1])
    sign = rf"[\r\n\x{ord(delimiter):02x}\x{ord(quote):02x}]"
    opens = has_match(before.buffers()[1][: len(before)], rf"(?s)\A(?:{sign}.)*\z")
    return opens and has_match(after.buffers()[1][: len(after)], rf"(?s)\A(?:.{sign})*.?\z")


def _parsed(lines: memoryview, delimiter: str, quote: str, width: int, positions: Sequence[int]) -> Items:
    names = list(map(item, positions))
    table = csv.read_csv(
        pa.BufferReader(lines),
        csv.ReadOptions(column_names=list(map(item, range(width))), use_threads=False, block_size=len(lines) + 1),
        csv.ParseOptions(delimiter=delimiter, quote_char=quote or False),
        csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, TEXT),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    refuse_if(not table.num_rows)
    # Combining would copy even a single piece.
    columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
    return Items(table.num_rows, dict(zip(positions, columns, strict=True)))


def _whole_lines(block: Block) -> pa.Array:
    """Those that are not empty, without their ends."""
    return _parsed(block.lines, _SPARE_SIGN, "", 1, [0]).columns[0]


def _slice(block: Block, lines: pa.Array, start: int, stop: int | None) -> pa.Array:
    """Of characters. Bytes are quicker to count, where they are the same."""
    if block.is_ascii:
        return compute.binary_slice(lines.view(pa.binary()), start, stop or block.end).view(TEXT)
    return compute.utf8_slice_codeunits(lines, start, stop or block.end)


def _refuse_lines_of(signs: str, lines: pa.Array) -> None:
    """Refuse a line that has nothing but these."""
    if any_true(*(compute.starts_with(lines, sign) for sign in signs)):
        refuse_if(any_true(compute.equal(compute.utf8_ltrim(lines, signs), constant(""))))


def _all_null(columns: list[pa.Array]) -> pa.Array | None:
    """For each row, whether all its items are null. None if that is so of no row."""
    if not all(column.null_count for column in columns):
        return None
    found = reduce(compute.and_, map(compute.is_null, columns))
    return found if found.true_count else None
