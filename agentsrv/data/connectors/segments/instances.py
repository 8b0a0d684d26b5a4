"""Finds the instances of each segment in a block of records."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

import pyarrow as pa
from pyarrow import compute

from agentsrv.data.connectors.segments.arrays import flags, from_bytes, from_integers, number, places
from agentsrv.data.connectors.segments.blocks import Block
from agentsrv.data.connectors.segments.layout import Item, RecordType, Shape
from agentsrv.data.connectors.segments.values import Converter
from agentsrv.data.connectors.text.binary import is_ebcdic
from fexlang.synonyms.segments import VARIABLE

START, RECORD, PARENT, ORDER = "start", "record", "parent", "order"
"""The columns of instances: where one starts in its block, its record's index, where its parent starts, and which of
its parent's occurrences it is. Any others are the counters of the segments above, by the names of what they count."""


class Instances:
    """A block's records by their types, and the instances within them. What does not fit joins the block's faults."""

    def __init__(
        self,
        block: Block,
        converter: Callable[[Item], Converter],
        wanted: Collection[str],
        *,
        is_lines: bool,
        has_one_length: bool,
    ) -> None:
        self.block, self._converter, self._wanted = block, converter, wanted
        self._is_lines, self._has_one_length = is_lines, has_one_length
        self._starts, self._limits = block.bounds[:-1], block.bounds[1:] if is_lines else block.ends
        self._unit = "characters" if is_lines else "bytes"
        self._found: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self.types: dict[str, pa.Array] = {}
        """For each record type, which records are of it."""
        self.is_unknown = flags(bytes(len(self._starts)))
        """Which records are of no type."""

    def find(self, record_types: tuple[RecordType, ...]) -> None:
        block = self.block
        records = pa.record_batch({START: self._starts, RECORD: pa.arange(0, len(self._starts))})
        unknown = (
            compute.greater(self._text_ends(), self._starts) if self._is_lines else compute.invert(self.is_unknown)
        )
        for each in record_types:
            shape = each.shape
            self.types[shape.name] = compute.and_(unknown, self._is_of_type(shape, self._starts, self._limits))
            unknown = compute.xor(unknown, self.types[shape.name])
            if self._is_wanted(shape):
                ours = _only(records, self.types[shape.name])
                ours = self._fitting(ours, shape)
                self._refuse_the_rest(shape, ours, self._walk(shape, ours))
        self.is_unknown = unknown
        if len(record_types) > 1:
            first = record_types[0].shape.record_type
            assert first
            for record in places(unknown):
                shown = self._shown(first[0], block.bounds[record].as_py())
                block.faults.setdefault(record, f"this record fits no segment; its RECTYPE is {shown}")

    def of(self, name: str) -> pa.RecordBatch | None:
        """A segment's instances, in the order of the file."""
        parts = self._found[name]
        if parts[1:]:
            parts[:] = [pa.concat_batches(parts).sort_by(START)]
        return next(iter(parts), None)

    def _is_wanted(self, shape: Shape) -> bool:
        return any(each.name in self._wanted for each in shape.family())

    def _walk(self, shape: Shape, instances: pa.RecordBatch) -> pa.Array:
        """Note the instances and find those within them. Give the place where each ends."""
        self._found[shape.name].append(instances)
        starts = instances[START]
        if not shape.inner:
            return compute.add(starts, number(shape.size))
        for name, item in shape.counters:
            instances = instances.append_column(name, self._counts(item, instances))
        mapped = dict(self._mapped(shape, instances))
        end = compute.add(starts, number(shape.size))
        for inner in shape.inner:
            if inner.position is None:
                end = self._occurrences(inner, instances, end, mapped.get(inner.name))
            elif self._is_wanted(inner):
                self._occurrences(inner, instances, compute.add(starts, number(inner.position)), mapped.get(inner.name))
        return end

    def _occurrences(self, shape: Shape, parents: pa.RecordBatch, first: pa.Array, mapped: pa.Array | None) -> pa.Array:
        """Walk a segment's occurrences in each parent, from the places `first`. Give the place where they end."""
        size, ends = shape.fixed_size, self.block.ends.take(parents[RECORD])
        if isinstance(shape.occurs, int):
            counts = pa.repeat(number(shape.occurs), len(parents))
        elif shape.occurs == VARIABLE:
            # The last one in a line may have lost its trailing blanks.
            least = size or shape.size
            room = compute.add(compute.subtract(ends, first), number((least - 1) * self._is_lines))
            counts = compute.max_element_wise(compute.divide(room, number(least)), number(0))
        else:
            counts = parents[shape.occurs]
        counts = counts if mapped is None else compute.if_else(mapped, counts, number(0))
        if most := shape.most_occurrences:
            for index in places(compute.greater(counts, number(most))):
                self._fault(parents, index, f"this record counts {counts[index]} of {shape.name}; the most is {most}")
        if not size or shape.record_type:
            return self._one_by_one(shape, parents, first, counts)
        last = compute.add(first, compute.multiply(counts, number(size)))
        # A redefinition is judged where it is used, so it may reach into a record's filling.
        limits = self.block.bounds[1:] if shape.is_redefinition else self._limits
        too_long = compute.greater(last, limits.take(parents[RECORD]))
        if self._is_lines and not isinstance(shape.occurs, int):
            is_absent = compute.greater_equal(compute.subtract(last, number(size)), ends)
            too_long = compute.or_(too_long, compute.and_(is_absent, compute.greater(counts, number(0))))
        for index in places(too_long):
            self._fault(parents, index, f"{counts[index]} occurrences of {shape.name} go past the end of this record")
        if too_long.true_count:
            counts, last = compute.if_else(too_long, number(0), counts), compute.if_else(too_long, first, last)
        if self._is_wanted(shape):
            self._walk(shape, _repeated(parents, counts, first, size))
        return last

    def _one_by_one(self, shape: Shape, parents: pa.RecordBatch, place: pa.Array, counts: pa.Array) -> pa.Array:
        """As `_occurrences`, where only an occurrence itself tells where the next one starts."""
        limits = self._limits.take(parents[RECORD])
        goes_on, order = compute.greater(counts, number(0)), 1
        while True:
            if shape.occurs == VARIABLE:
                goes_on = compute.and_(goes_on, compute.less(place, self.block.ends.take(parents[RECORD])))
            goes_on = compute.and_(goes_on, self._is_of_type(shape, place, limits))
            too_long = compute.and_(goes_on, compute.greater(compute.add(place, number(shape.size)), limits))
            if self._is_lines and not isinstance(shape.occurs, int):
                is_absent = compute.greater_equal(place, self.block.ends.take(parents[RECORD]))
                too_long = compute.or_(too_long, compute.and_(goes_on, is_absent))
            for index in places(too_long):
                self._fault(parents, index, f"occurrence {order} of {shape.name} goes past the end of this record")
            goes_on = compute.xor(goes_on, too_long)
            if not goes_on.true_count:
                return place
            found = _children(parents, place, parents[START], pa.repeat(number(order), len(parents))).filter(goes_on)
            place = compute.replace_with_mask(place, goes_on, self._walk(shape, found))
            goes_on, order = compute.and_(goes_on, compute.greater(counts, number(order))), order + 1

    def _is_of_type(self, shape: Shape, starts: pa.Array, limits: pa.Array) -> pa.Array:
        if not shape.record_type:
            return compute.is_valid(starts)
        item, accepted = shape.record_type
        fits = compute.less_equal(compute.add(starts, number(item.end)), limits)
        texts, indices = self._distinct(item, starts.filter(fits))
        is_accepted = flags(text is not None and accepted.has(text) for text in texts)
        return compute.replace_with_mask(fits, fits, is_accepted.take(indices))

    def _mapped(self, shape: Shape, instances: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        """For each child with a MAPVALUE, which instances have it."""
        if not shape.map_field:
            return
        texts, indices = self._distinct(shape.map_field, instances[START])
        known = [text is not None and not text.strip(" ") for text in texts]
        for inner in shape.inner:
            if inner.map_value:
                matches = [text is not None and inner.map_value.has(text) for text in texts]
                known = [any(pair) for pair in zip(known, matches, strict=True)]
                yield inner.name, flags(matches).take(indices)
        for index in places(compute.invert(flags(known)).take(indices)):
            shown = self._shown(shape.map_field, instances[START][index].as_py())
            self._fault(instances, index, f"this record fits no segment; its {shape.map_field.field.name} is {shown}")

    def _counts(self, item: Item, instances: pa.RecordBatch) -> pa.Array:
        texts, indices = self._distinct(item, instances[START])
        digits = [(text or "-").strip(" ").removeprefix("+") or "0" for text in texts]
        counts = from_integers(int(each) if each.isdecimal() and len(each) < 10 else -1 for each in digits).take(
            indices
        )
        for index in places(compute.less(counts, number(0))):
            shown = self._shown(item, instances[START][index].as_py())
            self._fault(instances, index, f"{item.field.name}: {shown} is not a number of occurrences")
        return compute.max_element_wise(counts, number(0))

    def _distinct(self, item: Item, starts: pa.Array) -> tuple[list[str | None], pa.Array]:
        """The values of a field that has few, and which of them each instance has."""
        block, converter = self.block, self._converter(item)
        content = converter.bytes_at(block, block.pieces(starts))
        distinct = from_bytes(content, pa.binary(item.part.size * block.unit)).dictionary_encode()
        return [converter.as_text(each, block.encoding) for each in distinct.dictionary.to_pylist()], distinct.indices

    def _shown(self, item: Item, start: int) -> str:
        block = self.block
        content = block.content[(start + item.start) * block.unit : (start + item.end) * block.unit]
        text = self._converter(item).as_text(content, block.encoding) if content else None
        return f"the bytes {content.hex()}" if text is None else repr(text)

    def _fitting(self, records: pa.RecordBatch, shape: Shape) -> pa.RecordBatch:
        size = shape.size if self._has_one_length else shape.least_size
        fits = compute.less_equal(compute.add(records[START], number(size)), self._limits.take(records[RECORD]))
        for index in places(compute.invert(fits)):
            self._fault(records, index, f"this record is too short for {shape.name}, which has {size} bytes")
        return _only(records, fits)

    def _refuse_the_rest(self, shape: Shape, records: pa.RecordBatch, ends: pa.Array) -> None:
        """What follows the described part must be blank, unless it only fills up a record of fixed length."""
        if self._has_one_length and all(each.occurs != VARIABLE for each in shape.family()):
            return
        reach = max(
            [each.position + each.fixed_size * int(each.occurs) for each in shape.inner if each.position] or [0]
        )
        described = compute.max_element_wise(compute.subtract(ends, records[START]), number(reach))
        lengths = compute.subtract(self._text_ends().take(records[RECORD]), records[START])
        for index in places(compute.greater(lengths, described)):
            why = f"this record has {lengths[index]} {self._unit}, and the synonym describes {described[index]}"
            self._fault(records, index, why)

    def _text_ends(self) -> pa.Array:
        """Where each record ends, without its trailing blanks."""
        block = self.block
        blanks = "@\0" if is_ebcdic(block.encoding) else " \0"
        trimmed = compute.ascii_rtrim(block.pieces(self._starts).view(pa.large_string()), blanks)
        rounded_up = compute.add(compute.binary_length(trimmed), number(block.unit - 1))
        return compute.add(self._starts, compute.divide(rounded_up, number(block.unit)))

    def _fault(self, instances: pa.RecordBatch, index: int, why: str) -> None:
        self.block.faults.setdefault(instances[RECORD][index].as_py(), why)


def _only(instances: pa.RecordBatch, mask: pa.Array) -> pa.RecordBatch:
    return instances if mask.true_count == len(mask) else instances.filter(mask)


def _children(parents: pa.RecordBatch, starts: pa.Array, parent_starts: pa.Array, orders: pa.Array) -> pa.RecordBatch:
    inherited: Mapping[str, pa.Array] = dict(zip(parents.schema.names, parents.columns, strict=True))
    return pa.record_batch({**inherited, START: starts, PARENT: parent_starts, ORDER: orders})


def _repeated(parents: pa.RecordBatch, counts: pa.Array, first: pa.Array, size: int) -> pa.RecordBatch:
    """The occurrences of one size that follow each other, from the places `first`."""
    offsets = pa.concat_arrays([from_integers([0]), compute.cumulative_sum(counts)])
    total = offsets[-1].as_py()
    owners = compute.list_parent_indices(pa.LargeListArray.from_arrays(offsets, pa.nulls(total)))
    orders = compute.subtract(pa.arange(1, total + 1), offsets.take(owners))
    shifts = compute.subtract(first, compute.multiply(offsets[:-1], number(size)))
    starts = compute.add(pa.arange(0, total * size, size), shifts.take(owners))
    repeated = parents.drop_columns([name for name in (PARENT, ORDER) if name in parents.schema.names]).take(owners)
    return _children(repeated, starts, repeated[START], orders)
