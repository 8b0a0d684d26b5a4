"""Reads a large delimited file with Arrow, which is quicker than DuckDB and refuses a value rather than round it.

Threads parse a block of lines each, and DuckDB takes them in order. Whatever Arrow might read otherwise than
`Delimited.records` and `Decoder` do ends the query, and the caller then tries a slower reader. No check is left to
SQL, since DuckDB would apply a request's own tests to an Arrow table first.
"""

import codecs
import os
import re
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import reduce
from itertools import islice

import pyarrow as pa
from pyarrow import compute, csv

from agentsrv.data.sources.delimited import Delimited
from agentsrv.data.sources.records import LONGEST_RECORD, UTF_8, item

_BLOCK = 5 << 20
"""DuckDB stores small batches twice, since it has to merge them into row groups."""
_SAMPLE = 1 << 18
_TYPES = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
}
_AT_ONCE = (pa.int64(), pa.date32())
_DECIMALS = {"18": pa.decimal64, "38": pa.decimal128}


class Unusual(ValueError):
    """The block needs a closer look. Arrow's own refusals are ValueErrors too."""


class Blocks:
    """A table that DuckDB can scan any number of times. It has some of the items, as the SQL types given."""

    def __init__(
        self, layout: Delimited, path: str, types: Mapping[str, str], defaults: Mapping[str, str], threads: int
    ) -> None:
        """An empty item is NULL, unless it has a text among the `defaults`."""
        self._layout, self._path, self._defaults, self._threads = layout, path, defaults, threads
        self._schema = pa.schema({name: _arrow_type(type) for name, type in types.items()})
        self._names = list(map(item, range(layout.count)))

    def starts_well(self) -> bool:
        try:
            with closing(self._blocks()) as blocks:
                block, _ = next(blocks, (b"\n", 1))
            end = self._last_line_end(block := block[:_SAMPLE])
            return end > 0 and self._parsed(block, end).num_rows > 0
        except ValueError:
            return False

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        ahead: deque[Future[pa.Table]] = deque()
        with ThreadPoolExecutor(self._threads, "blocks") as pool:
            for block, end in self._blocks():
                ahead.append(pool.submit(self._parsed, block, end))
                if len(ahead) > self._threads:
                    yield from ahead.popleft().result().to_batches()
            while ahead:
                yield from ahead.popleft().result().to_batches()

    def _blocks(self) -> Generator[tuple[bytes, int], None, None]:
        """Bytes, and where their last whole record ends. A line end comes first, or Arrow would drop a U+FEFF there."""
        with closing(self._layout.records(self._path)) as records:
            first = next(records, None)
        if first is None:
            return
        with open(self._path, encoding="latin-1", newline="") as lines:
            start = sum(map(len, islice(lines, first.line - 1)))
        with open(self._path, "rb") as file:
            marked = self._layout.encoding == UTF_8 and file.read(3) == codecs.BOM_UTF8
            file.seek(start or 3 * marked)
            block = b"\n" + file.read(_BLOCK - 1)
            while len(block) == _BLOCK:
                if (end := self._last_line_end(block)) < 1:
                    raise Unusual
                yield block, end
                file.seek(end - _BLOCK, os.SEEK_CUR)
                block = file.read(_BLOCK)
            yield block, len(block)

    def _last_line_end(self, block: bytes) -> int:
        """Outside quotes, if they come in pairs. Where a stray one misleads, `_refuse_odd_quotes` finds out."""
        last = end = block.rfind(b"\n")
        quote = self._layout.enclosure.encode()
        if quote and quote in block and block.count(quote, 0, end) % 2:
            while (opening := block.rfind(quote, 0, end)) > 0:
                after, end = end, block.rfind(b"\n", 0, opening)
                if block.count(quote, end, after) % 2:
                    return end or last
        return last

    def _parsed(self, block: bytes, end: int) -> pa.Table:
        layout, lines = self._layout, pa.py_buffer(block)[:end]
        half = LONGEST_RECORD // 2
        if any(block.find(b"\n", start, start + half) < 0 for start in range(0, end - half, half)):
            raise Unusual
        if not block.isascii():
            text = codecs.decode(lines, layout.encoding)
            lines = lines if layout.encoding == UTF_8 else pa.py_buffer(text.encode())
        if quoted := bool(layout.enclosure) and layout.enclosure.encode() in block:
            self._refuse_odd_quotes(lines)
        # Parsing at once saves a copy as text, but forgives 0x1F, and a tab beside the value.
        at_once = _AT_ONCE if not _has_one_of(block, b"xX" if layout.delimiter == "\t" else b"xX\t") else ()
        types = {each.name: each.type if each.type in at_once else pa.string() for each in self._schema}
        table = csv.read_csv(
            pa.BufferReader(lines),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=lines.size + 1),
            csv.ParseOptions(delimiter=layout.delimiter, quote_char=quoted and layout.enclosure),
            csv.ConvertOptions(
                include_columns=list(types),
                column_types=types,
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        self._refuse_odd_texts(table.columns, blanks=b" " in block and not layout.keeps_blanks)
        return pa.Table.from_arrays(list(map(self._values, table.columns, self._schema)), schema=self._schema)

    def _values(self, text: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
        values = text if text.type == field.type else _exactly(text, field.type)
        if values.null_count and field.name in self._defaults:
            return values.fill_null(pa.scalar(self._defaults[field.name]).cast(field.type))
        return values

    def _refuse_odd_quotes(self, lines: pa.Buffer) -> None:
        """Arrow forgives text on either side of an item's quotes, and a quote that is never closed."""
        ends, quote = rf"\r\n\x{ord(self._layout.delimiter):02x}", rf"\x{ord(self._layout.enclosure):02x}"
        one = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}| *(?:[^{ends}{quote} ][^{ends}]*)?)"
        offsets = pa.arange(0, lines.size + 1, lines.size).buffers()[1]
        whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, lines])
        if not _any(compute.match_substring_regex(whole, rf"\A{one}(?:[{ends}]{one})*\z")):
            raise Unusual

    def _refuse_odd_texts(self, texts: list[pa.ChunkedArray], *, blanks: bool) -> None:
        """Only the items that are read anyway are looked at, so a row that is not quite empty may be refused too."""
        for text, type in zip(texts, self._schema.types, strict=True):
            if blanks and type == pa.string() and _any(compute.starts_with(text, " "), compute.ends_with(text, " ")):
                raise Unusual
        may_be_empty = self._layout.skips_empty_rows and all(text.null_count for text in texts)
        if may_be_empty and _any(reduce(compute.and_, map(compute.is_null, texts))):
            raise Unusual


def _arrow_type(type: str) -> pa.DataType:
    found = re.fullmatch(r"DECIMAL\((\d+), (\d+)\)", type)
    return _DECIMALS[found[1]](int(found[1]), int(found[2])) if found else _TYPES[type]


def _exactly(text: pa.ChunkedArray, type: pa.DataType) -> pa.ChunkedArray:
    """The cast, less what it forgives: 0x1F, a decimal's exponent or overflow, nan, and an hour with no minutes."""
    content = b"".join(chunk.buffers()[2] or b"" for chunk in text.chunks)
    if pa.types.is_decimal(type):
        longest = compute.max(compute.binary_length(text)).as_py() or 0
        odd = longest + type.scale > type.precision or _has_one_of(content, b"eE")
    elif pa.types.is_timestamp(type):
        odd = _any(compute.match_like(text, "_" * len("2030-01-01 10")))
    else:
        odd = type == pa.int64() and _has_one_of(content, b"xX")
    values = None if odd else text.cast(type)
    if values is None or (type == pa.float64() and _any(compute.invert(compute.is_finite(values)))):
        raise Unusual
    return values


def _has_one_of(content: bytes, letters: bytes) -> bool:
    return any(letter in content for letter in letters)


def _any(*tests: pa.ChunkedArray) -> bool:
    return any(compute.any(test).as_py() for test in tests)
