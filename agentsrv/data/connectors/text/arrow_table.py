"""Reads a large delimited file with Arrow, which is quicker than DuckDB and refuses a value rather than round it.

Threads parse a block of lines each, and DuckDB takes them in order. Whatever Arrow might read otherwise than
`Delimited.records` and `Decoder` do ends the query, and the caller then tries a slower reader. No check is left to
SQL, since DuckDB would apply a request's own tests to an Arrow table first.
"""

from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing
from functools import reduce
from itertools import islice

import pyarrow as pa
from pyarrow import compute, csv

from agentsrv.data.connectors.text import arrow_values
from agentsrv.data.connectors.text.arrow_values import (
    any_true,
    arrow_type,
    as_one_text,
    constant,
    has_one_of,
    refuse_if,
)
from agentsrv.data.connectors.text.blocks import TRIAL_BYTES, Block, blocks_of, worked_on
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.records import SAMPLE_RECORDS, item
from agentsrv.data.core.relation import READ_ORDER
from agentsrv.data.core.types import default_text

_TEXT = pa.string()
_AT_ONCE = (pa.int64(), pa.date32())


class ArrowTable:
    """A table that DuckDB can scan any number of times. It has the decoders' items as values, and `READ_ORDER`."""

    def __init__(
        self, layout: Delimited, path: str, decoders: Iterable[Decoder], needed: Collection[Decoder], threads: int
    ) -> None:
        """The items of the `needed` decoders are passed on, and those of the others only checked."""
        self._layout, self._path, self._threads = layout, path, threads
        self._decoders = {decoder.item: decoder for decoder in (*decoders, *needed)}
        self._types = {name: arrow_type(decoder) for name, decoder in self._decoders.items()}
        self._names = list(map(item, range(layout.count)))
        self._needed = [decoder.item for decoder in needed]
        self._schema = pa.schema({name: self._types[name] for name in self._needed} | {READ_ORDER: pa.int64()})
        with closing(layout.records(path)) as records:
            self._sample = list(islice(records, SAMPLE_RECORDS))
        regular = [record.items for record in self._sample if not record.fault]
        self._pictures = {
            name: decoder.day_picture(items[decoder.position] for items in regular)
            for name, decoder in self._decoders.items()
        }

    def starts_well(self) -> bool:
        readable = all(decoder.can_be_cast or self._pictures[name] for name, decoder in self._decoders.items())
        if not (self._sample and readable):
            return False
        try:
            with closing(self._blocks(TRIAL_BYTES)) as blocks:
                return self._parsed(next(blocks))[0] > 0
        except ValueError:
            return False

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        number = 1
        for count, columns in worked_on(self._blocks(), self._parsed, self._threads):
            yield pa.RecordBatch.from_arrays([*columns, pa.arange(number, number + count)], schema=self._schema)
            number += count

    def _blocks(self, *size: int) -> Generator[Block, None, None]:
        return blocks_of(self._path, self._sample[0].line, self._layout.encoding, self._layout.enclosure, *size)

    def _parsed(self, block: Block) -> tuple[int, list[pa.Array]]:
        """The number of records, and the columns that are needed."""
        layout, content, lines = self._layout, block.content, block.as_utf_8(self._layout.encoding)
        if block.has_quotes:
            self._refuse_odd_quotes(lines)
        # Parsing at once saves a copy as text, but forgives 0x1F, and a tab beside the value.
        at_once = _AT_ONCE if not has_one_of(content, b"xX" if layout.delimiter == "\t" else b"xX\t") else ()
        types = {
            name: type if type in at_once and not self._pictures[name] else _TEXT for name, type in self._types.items()
        } or {item(0): _TEXT}
        table = csv.read_csv(
            pa.BufferReader(lines),
            csv.ReadOptions(column_names=self._names, use_threads=False, block_size=len(lines) + 1),
            csv.ParseOptions(delimiter=layout.delimiter, quote_char=block.has_quotes and layout.enclosure),
            csv.ConvertOptions(
                include_columns=list(types),
                column_types=types,
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        items = {name: _in_one_piece(table[name]) for name in types}
        self._refuse_empty_rows(items.values())
        if not layout.keeps_blanks and b" " in content:
            for text in (column for name, column in items.items() if self._types.get(name, _TEXT) == _TEXT):
                refuse_if(any_true(compute.starts_with(text, " "), compute.ends_with(text, " ")))
        values = {name: self._values(decoder, items[name]) for name, decoder in self._decoders.items()}
        return table.num_rows, [values[name] for name in self._needed]

    def _values(self, decoder: Decoder, items: pa.Array) -> pa.Array:
        type, usage = self._types[decoder.item], decoder.field.usage
        if items.type == type:
            values = items
        elif picture := self._pictures[decoder.item]:
            values = arrow_values.days(items, picture)
        elif usage.temporal:
            values = arrow_values.iso_dates(items, type)
        else:
            values = arrow_values.numbers(items, type, decoder.habits.decimal_mark)
        if values.null_count and not decoder.field.missing:
            return values.fill_null(constant(default_text(usage), type))
        return values

    def _refuse_odd_quotes(self, lines: memoryview) -> None:
        """Arrow forgives text on either side of an item's quotes, and a quote that is never closed."""
        ends, quote = rf"\r\n\x{ord(self._layout.delimiter):02x}", rf"\x{ord(self._layout.enclosure):02x}"
        one = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*{quote}| *(?:[^{ends}{quote} ][^{ends}]*)?)"
        whole = as_one_text(lines).view(pa.large_binary())
        refuse_if(not any_true(compute.match_substring_regex(whole, rf"\A{one}(?:[{ends}]{one})*\z")))

    def _refuse_empty_rows(self, columns: Collection[pa.Array]) -> None:
        """Only the items that are read anyway are looked at, so a row that is not quite empty may be refused too."""
        if self._layout.skips_empty_rows and all(column.null_count for column in columns):
            refuse_if(any_true(reduce(compute.and_, map(compute.is_null, columns))))


def _in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """Combining would copy even a single piece."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
