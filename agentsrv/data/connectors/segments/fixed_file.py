"""Reads a fixed-format file by segments: checks it once, ties each record to its parent, and gives the instances."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from msgspec import structs
from pyarrow import compute

from agentsrv.data.connectors.base import InputFile, Source, source_tree
from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.connectors.segments.arrays import from_integers, number, places
from agentsrv.data.connectors.segments.blocks import Block, Framing
from agentsrv.data.connectors.segments.instances import ORDER, PARENT, RECORD, START, Instances
from agentsrv.data.connectors.segments.layout import Item, RecordType, Shape
from agentsrv.data.connectors.segments.source import Batch, SegmentSource
from agentsrv.data.connectors.segments.values import Converter
from agentsrv.data.connectors.text.bad_records import count_towards_limit
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.decoding import Decoder, Habits
from agentsrv.data.core.duckdb_session import execute, register_arrow
from agentsrv.data.core.read_retries import REJECT_COLUMNS
from agentsrv.data.core.relation import select_list
from agentsrv.data.core.waiting import cancellable
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import FexError, Place
from fexlang.formats import Kind
from fexlang.synonyms.model import Field, Synonym

_NO_PARENT = -1
_PLAIN_NUMBER = "^ *-?[0-9]{1,6} *$"


class _Walked(NamedTuple):
    instances: Instances
    first_line: int
    offset: int
    """What makes a place in its block a place in the file."""


class FixedFile:
    """An instance's number is its place in the file. A record of a child type belongs to the last of its parent's."""

    def __init__(
        self,
        file: InputFile,
        framing: Framing,
        types: tuple[RecordType, ...],
        habits: Habits,
        workspace: Workspace,
        *,
        big_endian: bool,
    ) -> None:
        self.shown, self._version, self._workspace = file.shown, file.version, workspace
        self._framing, self._types, self._habits, self._big_endian = framing, types, habits, big_endian
        self._shapes = {shape.name: shape for each in types for shape in each.shape.family()}
        self._question = (framing, types, habits, big_endian)
        self._bad_lines = from_integers([])

    def sources(self, synonym: Synonym) -> Source:
        root = source_tree(synonym, lambda one: SegmentSource(one, self._workspace, self))
        for source in root.family():
            source.has_faults = (shape := self._shapes.get(source.segment.name)) is not None and shape.is_redefinition
        return root

    def converter(self, segment: str, field: Field) -> Converter:
        return self._converter(next(item for item in self._shapes[segment].items if item.field is field))

    def likely_instances(self, segment: str) -> int:
        """The most that the file has room for, so that a parent seems smaller than its children."""
        shape = self._shapes.get(segment)
        return self._version.size // shape.extent if shape else 0

    def check(self) -> None:
        reading = self._workspace.reading
        reading.versions.add(self._version)
        self._bad_lines = reading.once((self._version, self._question), self._checked)

    def lies_in_its_parent(self, segment: str) -> bool:
        return segment in self._shapes and all(each.shape.name != segment for each in self._types)

    def batches(self, path: Sequence[str]) -> Iterator[list[Batch]]:
        parents = _Parents(self._types)
        for instances, first_line, offset in self._walk(path):
            lines = pa.arange(first_line, first_line + len(instances.block.ends))
            is_bad = compute.is_in(lines, self._bad_lines)
            of_records = parents.of(instances, offset, is_bad)
            if instances.of(path[-1]) is not None:
                yield [self._batch(each, instances, offset, lines, is_bad, of_records.get(each)) for each in path]

    def _batch(
        self,
        segment: str,
        instances: Instances,
        offset: int,
        lines: pa.Array,
        is_bad: pa.Array,
        parents: pa.Array | None,
    ) -> Batch:
        """The arrays have a value for each record of the block. Only a child record type has `parents`."""
        block, found = instances.block, instances.of(segment)
        assert found is not None
        found = found.filter(compute.invert(is_bad).take(found[RECORD])) if is_bad.true_count else found
        numbers, records = compute.add(found[START], number(offset)), found[RECORD]
        if segment in instances.types:
            above = pa.repeat(number(0), len(found)) if parents is None else parents.take(records)
            return Batch(block, found[START], numbers, above)
        above = compute.add(found[PARENT], number(offset))
        may_be_cut = self._framing.kind != "lines" and self._shapes[segment].is_redefinition
        room = compute.subtract(block.ends.take(records), found[START]) if may_be_cut else None
        return Batch(block, found[START], numbers, above, found[ORDER], partial(lines.take, records), room)

    def _converter(self, item: Item) -> Converter:
        habits = structs.replace(self._habits, padded=False) if item.part.letter == "V" else self._habits
        return Converter(item, Decoder(item.field, item.start, habits), self._big_endian)

    def _walk(self, wanted: Collection[str]) -> Iterator[_Walked]:
        kind, line, offset = self._framing.kind, 1, 0
        try:
            for block in self._framing.blocks(self._version.path):
                instances = Instances(
                    block, self._converter, wanted, is_lines=kind == "lines", has_one_length=kind == "F"
                )
                instances.find(self._types)
                yield _Walked(instances, line, offset)
                line, offset = line + len(block.ends), offset + block.bounds[-1].as_py()
        except FexError as error:
            error.places = [Place(self.shown, place.line) for place in error.places]
            raise

    def _checked(self) -> pa.Array:
        """Count the bad records among the request's, and give their lines."""
        workspace, bad = self._workspace, list[tuple[str, int, str]]()
        summary = partial(self._summary, bad)
        count, others = remembered(workspace, self._version, self._question, tuple[int, int], summary)
        if count and not bad:
            _, others = summary()
        if bad and workspace.reading.rejects:
            table = pa.table(list(map(list, zip(*bad, strict=True))), ["reason", "line", "record"])
            query = f"SELECT {select_list(range(3), table.column_names)} FROM {register_arrow(workspace, table)}"
            workspace.reading.rejected_records.append(hold_query(REJECT_COLUMNS, query, workspace))
        if bad:
            count_towards_limit(len(bad), Place(self.shown, bad[0][1]), bad[0][0], workspace)
        if others:
            passed_over = f"{others:,} records of other types are" if others > 1 else "a record of another type is"
            workspace.log("message", [f"{self.shown}: {passed_over} passed over, since the synonym has one RECTYPE"])
        return from_integers(line for _, line, _ in bad)

    def _summary(self, bad: list[tuple[str, int, str]]) -> tuple[int, int]:
        """Add each bad record's reason, line and text, until there are too many. Count those, and any of no type."""
        reading, parents, others = self._workspace.reading, _Parents(self._types), 0
        with cancellable(self._workspace) as check_cancel:
            for instances, first_line, offset in self._walk(self._shapes):
                check_cancel()
                block = instances.block
                for shape in self._shapes.values():
                    if not shape.is_redefinition and (found := instances.of(shape.name)):
                        self._check_values(shape, block, found)
                is_bad = compute.is_in(pa.arange(0, len(block.ends)), from_integers(block.faults))
                parents.of(instances, offset, is_bad)
                others += instances.is_unknown.true_count * (len(self._types) == 1)
                for record, why in sorted(block.faults.items()):
                    bad.append((why, first_line + record, block.text_of(record, is_text=self._framing.kind == "lines")))
                if reading.rejected + len(bad) > reading.error_limit:
                    break
        return len(bad), others

    def _check_values(self, shape: Shape, block: Block, instances: pa.RecordBatch) -> None:
        pieces, has_no_gaps = block.pieces(instances[START]), _decodes_any_byte(block.encoding)
        for item in shape.items:
            is_text = item.part.letter == "A" and item.field.usage.kind is Kind.TEXT
            if not item.field.name or (is_text and (has_no_gaps or self._framing.kind == "lines")):
                continue
            converter, width = self._converter(item), item.part.size * block.unit
            content = converter.bytes_at(block, pieces)
            if converter.is_sound(content, block.encoding):
                continue
            values, is_bad = converter.convert(content, block.encoding)
            found = [] if is_bad is None else places(is_bad)
            for index in found + (self._undecodable(converter, values) if converter.needs_decoder else []):
                why = converter.reason(content[index * width : (index + 1) * width], block.encoding)
                block.faults.setdefault(instances[RECORD][index].as_py(), why)

    def _undecodable(self, converter: Converter, texts: pa.Array) -> list[int]:
        """Where the texts are that the field's decoder refuses."""
        decoder, doubtful = converter.decoder, texts.drop_null()
        if decoder.field.usage.numeric and decoder.field.usage.decimals <= 12:
            doubtful = doubtful.filter(compute.invert(compute.match_substring_regex(doubtful, _PLAIN_NUMBER)))
        if not len(doubtful):
            return []
        table = register_arrow(self._workspace, pa.table([doubtful.unique()], [decoder.item]))
        bad = execute(self._workspace, f"SELECT {decoder.item} FROM {table} WHERE {decoder.is_bad()}").fetchall()
        return places(compute.is_in(texts, pa.array([text for (text,) in bad], texts.type))) if bad else []


class _Parents:
    """Ties the records of each block to their parents, which may be in earlier blocks."""

    def __init__(self, types: tuple[RecordType, ...]) -> None:
        self._types = [each for each in types if each.above]
        self._open = {each.shape.name: _NO_PARENT for each in self._types}
        """For each child type, the parent that a next record would have."""
        self._last_parent = dict(self._open)

    def of(self, instances: Instances, offset: int, is_bad: pa.Array) -> dict[str, pa.Array]:
        """For each child type, the parent that each record would have. One with none becomes a fault of the block."""
        block, found = instances.block, {}
        numbers, nothing = compute.add(block.bounds[:-1], number(offset)), pa.nulls(len(is_bad), pa.int64())
        for each in self._types:
            name, (parent, *higher) = each.shape.name, each.above
            # A record of no known type may have been a parent, so what follows it cannot be placed.
            closes = compute.or_(instances.is_unknown, compute.and_(instances.types[parent], is_bad))
            for other in higher:
                closes = compute.or_(closes, instances.types[other])
            marks = compute.if_else(
                closes, number(_NO_PARENT), compute.if_else(instances.types[parent], numbers, nothing)
            )
            found[name] = compute.fill_null_forward(pa.concat_arrays([from_integers([self._open[name]]), marks]))[1:]
            self._open[name] = found[name][-1].as_py()
            orphans = compute.and_(instances.types[name], compute.equal(found[name], number(_NO_PARENT)))
            for record in places(orphans):
                block.faults.setdefault(record, f"this {name} record follows no good {parent} record")
            is_bad = compute.or_(is_bad, orphans)
            if each.is_unique:
                seconds = self._seconds(name, instances.types[name], found[name])
                for record in places(seconds):
                    block.faults.setdefault(record, f"this is a second {name} record for one {parent}, with SEGTYPE=U")
                is_bad = compute.or_(is_bad, seconds)
        return found

    def _seconds(self, name: str, is_of_type: pa.Array, parents: pa.Array) -> pa.Array:
        """Which records have the same parent as the one of their type before."""
        ours = pa.concat_arrays([from_integers([self._last_parent[name]]), parents.filter(is_of_type)])
        self._last_parent[name] = ours[-1].as_py()
        return compute.replace_with_mask(is_of_type, is_of_type, compute.equal(ours[1:], ours[:-1]))


def _decodes_any_byte(encoding: str) -> bool:
    text = bytes(range(256)).decode(encoding, "replace")
    return len(text) == 256 and "\ufffd" not in text
