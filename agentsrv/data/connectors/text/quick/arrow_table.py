"""A large file as a table that DuckDB can scan. Threads cut and convert its blocks, which come out in order."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import pyarrow as pa
from msgspec import Struct, structs

from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.quick.arrays import TEXT
from agentsrv.data.connectors.text.quick.blocks import Block, blocks_of, worked_on
from agentsrv.data.connectors.text.quick.casting import Cast, cast_for
from agentsrv.data.connectors.text.quick.cutting import Items, LineLayout, cut
from agentsrv.data.connectors.text.records import item
from agentsrv.data.core.relation import READ_ORDER

_SAMPLE_BYTES = 1 << 17


class ArrowTable(Struct):
    """It has a column `item(position)` for each of `positions`, and `READ_ORDER`. Each scan reads the file anew."""

    layout: LineLayout
    path: str
    first_line: int
    threads: int
    positions: Sequence[int] = ()
    casts: dict[int, Cast] = {}
    """By position. Those that are not among `positions` only check their items."""

    @classmethod
    def of(
        cls,
        layout: LineLayout,
        path: str,
        needed: Sequence[int],
        decoders: Sequence[Decoder],
        casts: bool,
        threads: int,
    ) -> "ArrowTable | None":
        """It has the `needed` positions, and those of the decoders that get no cast. None if the file starts badly."""
        with closing(layout.records(path)) as records:
            first = next(records, None)
        if first is None:
            return None
        table = cls(layout, path, first.line, threads)
        try:
            with closing(table._blocks(_SAMPLE_BYTES)) as blocks:
                sample = table._cut(next(blocks), [each.position for each in decoders])
        except ValueError:
            return None
        found = {each.position: casts and cast_for(each, sample.columns[each.position]) for each in decoders}
        positions = list(dict.fromkeys([*needed, *(at for at, cast in found.items() if not cast)]))
        return structs.replace(table, positions=positions, casts={at: cast for at, cast in found.items() if cast})

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    @property
    def _schema(self) -> pa.Schema:
        types = {item(at): self.casts[at].type if at in self.casts else TEXT for at in self.positions}
        return pa.schema(types | {READ_ORDER: pa.int64()})

    def _batches(self) -> Iterator[pa.RecordBatch]:
        number, schema = 1, self._schema
        for rows, columns in worked_on(self._blocks(), self._converted, self.threads):
            arrays = [*(columns[at] for at in self.positions), pa.arange(number, number + rows)]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema)
            number += rows

    def _blocks(self, size: int = 0) -> Generator[Block, None, None]:
        return blocks_of(self.path, self.first_line, self.layout.encoding, self.layout.enclosure, size)

    def _cut(self, block: Block, positions: Sequence[int]) -> Items:
        return cut(block.as_utf_8(self.layout.encoding), self.layout, list(dict.fromkeys(positions)))

    def _converted(self, block: Block) -> Items:
        rows, columns = self._cut(block, [*self.positions, *self.casts])
        return Items(rows, columns | {at: cast(columns[at]) for at, cast in self.casts.items()})
