"""A segment of a binary or fixed-format file, as a source. Arrow converts the fields that a scan needs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa
from msgspec import Struct, structs
from pyarrow import compute

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.segments.arrays import number
from agentsrv.data.connectors.segments.blocks import Block
from agentsrv.data.connectors.segments.values import Converter
from agentsrv.data.connectors.text.decoding import default_sql
from agentsrv.data.core.duckdb_session import literal, register_arrow
from agentsrv.data.core.relation import FAULT, PARENT_ORDER, READ_ORDER, at_level, column_name, select_list
from agentsrv.data.core.types import type_name
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code
from fexlang.synonyms import segments
from fexlang.synonyms.model import Field, Synonym

_OCCURRENCE = "occurrence"
_MOST_ITEMS = 1_000_000


class Batch(NamedTuple):
    """Some instances of one segment."""

    block: Block
    starts: pa.Array
    numbers: pa.Array
    parents: pa.Array
    occurrences: pa.Array | None = None
    lines: Callable[[], pa.Array] | None = None
    room: pa.Array | None = None
    """How many bytes each has before its record ends, if that can be too few."""


class SegmentedFile(Protocol):
    shown: str

    def check(self) -> None:
        """Find the bad records, and fail if the request allows fewer."""

    def converter(self, segment: str, field: Field) -> Converter: ...

    def lies_in_its_parent(self, segment: str) -> bool:
        """Whether its instances can come in one batch with their parents."""

    def batches(self, path: Sequence[str]) -> Iterator[list[Batch]]:
        """The instances of good records in read order, for each of some segments that lie in the one before."""

    def likely_instances(self, segment: str) -> int: ...


class SegmentSource(Source):
    def __init__(self, synonym: Synonym, workspace: Workspace, file: SegmentedFile) -> None:
        super().__init__(synonym, workspace)
        self._file = file
        self._fields = [field for field in synonym.fields if field.name]

    def unseen_rows(self) -> int:
        return self._file.likely_instances(self.segment.name)

    def select(self, needed: list[int], numbered: bool) -> str:
        file, segment = self._file, self.segment
        file.check()
        if segments.is_dummy(segment):
            return f"SELECT CAST(0 AS BIGINT) AS {READ_ORDER}"
        values, table = self._values(needed)
        listed = select_list(needed, values, READ_ORDER * numbered)
        listed += f", {PARENT_ORDER}" * (numbered and self.parent is not None)
        listed += f", {self._fault(table.converters)} AS {FAULT}" * (numbered and self.has_faults)
        return f"SELECT {listed} FROM {register_arrow(self.workspace, _Scan(file, [table]))}"

    def select_path(self, needed: Sequence[list[int]]) -> str | None:
        path = [each for each in self.path() if isinstance(each, SegmentSource)]
        if self.has_faults or not all(self._file.lies_in_its_parent(each.segment.name) for each in path[1:]):
            return None
        self._file.check()
        tables, listed = [], list[str]()
        for level, (source, indexes) in enumerate(zip(path, needed, strict=True)):
            values, table = source._values(indexes, level)
            tables.append(table)
            names = (at_level(name, level) for name in (*map(column_name, indexes), READ_ORDER))
            listed += map("{} AS {}".format, [*values, table.named(READ_ORDER)], names)
        return f"SELECT {', '.join(listed)} FROM {register_arrow(self.workspace, _Scan(self._file, tables))}"

    def _values(self, needed: list[int], level: int = 0) -> tuple[list[str], "_Table"]:
        """SQL for the columns, and the table that it reads."""
        fields, table = [self._fields[index] for index in needed], _Table(self.segment.name, level, [], self.has_faults)
        values = []
        for field in fields:
            if derived := self._derived(field, table):
                values.append(derived)
                continue
            converter = self._file.converter(table.segment, field)
            # Each segment counts its places from 0, so the items of one scan are numbered anew.
            decoder = structs.replace(converter.decoder, position=level * _MOST_ITEMS + len(table.converters))
            table.converters.append(structs.replace(converter, decoder=decoder))
            values.append(self._value(table.converters[-1]))
        return values, table

    def _derived(self, field: Field, table: "_Table") -> str | None:
        """SQL for a field that is not in the file."""
        if segments.is_order(field, self.segment):
            return f"CAST({table.named(_OCCURRENCE)} AS {type_name(field.usage)})"
        if field is segments.map_value(self.segment):
            return (
                default_sql(field.usage)
                if field.accept
                else f"CAST({literal(field.alias)} AS {type_name(field.usage)})"
            )
        return None

    def _value(self, converter: Converter) -> str:
        value = converter.decoder.finished(converter.value())
        return f"CASE WHEN NOT ({_is_bad(converter)}) THEN {value} END" if self.has_faults else value

    def _fault(self, converters: Sequence[Converter]) -> str:
        place = literal(f"(FOC{Code.RECORD_UNREADABLE.value}) {self._file.shown}:")
        advice = f"if {self.segment.name} is not for this kind of record, leave the record out with WHERE"
        branches = [
            f"WHEN {_is_bad(each)} THEN concat({place}, line, "
            f"{literal(f': {each.item.field.name} holds no value of its format; {advice}')})"
            for each in converters
        ]
        return f"CASE {' '.join(branches)} END" if branches else "CAST(NULL AS VARCHAR)"


def _is_bad(converter: Converter) -> str:
    flag = f"{converter.decoder.item}_bad"
    return f"{flag} OR {converter.decoder.is_bad()}" if converter.needs_decoder else flag


class _Table(Struct):
    """The columns that a scan takes from one segment."""

    segment: str
    level: int
    converters: list[Converter]
    tells_faults: bool

    def named(self, column: str) -> str:
        return at_level(column, self.level) if self.level else column

    @property
    def types(self) -> dict[str, pa.DataType]:
        types = dict.fromkeys(map(self.named, (READ_ORDER, PARENT_ORDER, _OCCURRENCE)), pa.int64())
        types |= {each.decoder.item: each.type for each in self.converters}
        if self.tells_faults:
            types |= {f"{each.decoder.item}_bad": pa.bool_() for each in self.converters} | {"line": pa.int64()}
        return types

    def arrays(self, batch: Batch) -> list[pa.Array]:
        block, count = batch.block, len(batch.starts)
        pieces = block.pieces(batch.starts)
        found = [each.convert(each.bytes_at(block, pieces), block.encoding) for each in self.converters]
        occurrences = pa.repeat(number(1), count) if batch.occurrences is None else batch.occurrences
        arrays = [batch.numbers, batch.parents, occurrences, *(each.values for each in found)]
        if self.tells_faults and batch.lines:
            none = compute.is_null(batch.starts)
            for converter, each in zip(self.converters, found, strict=True):
                is_cut = none if batch.room is None else compute.less(batch.room, number(converter.item.end))
                arrays.append(is_cut if each.is_bad is None else compute.or_(each.is_bad, is_cut))
            arrays.append(batch.lines())
        return arrays


class _Scan(Struct):
    """What DuckDB scans: a row for each instance of the last segment. Each scan reads the file anew.

    An ancestor's columns are dictionaries, so that its values are converted once and not copied for each child.
    """

    file: SegmentedFile
    tables: list[_Table]

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches = map(self._converted, self.file.batches([each.segment for each in self.tables]))
        return pa.RecordBatchReader.from_batches(self._schema, batches).__arrow_c_stream__()

    @property
    def _schema(self) -> pa.Schema:
        *above, last = self.tables
        types = {name: pa.dictionary(pa.int32(), type) for each in above for name, type in each.types.items()}
        return pa.schema(types | last.types)

    def _converted(self, batches: list[Batch]) -> pa.RecordBatch:
        arrays, owners = self.tables[-1].arrays(batches[-1]), None
        for level in reversed(range(len(batches) - 1)):
            parents = _places_in(batches[level + 1].parents, batches[level].numbers)
            owners = parents if owners is None else parents.take(owners)
            own = self.tables[level].arrays(batches[level])
            arrays[:0] = [pa.DictionaryArray.from_arrays(owners, each, safe=False) for each in own]
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)


def _places_in(wanted: pa.Array, numbers: pa.Array) -> pa.Array:
    """Where each wanted number is among the others. Equal ones come together, and are looked for once."""
    runs = compute.run_end_encode(wanted)
    return compute.run_end_decode(
        pa.RunEndEncodedArray.from_arrays(runs.run_ends, compute.index_in(runs.values, numbers))
    )
