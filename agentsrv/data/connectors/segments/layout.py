"""Where the segments and fields of a fixed-format file lie in its records."""

from collections.abc import Iterator

from msgspec import Struct

from agentsrv.data.connectors.text.binary import Part, part_of
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms import segments
from fexlang.synonyms.model import Field, Segment, Synonym
from fexlang.synonyms.segments import VARIABLE, Accepted


class Item(Struct, frozen=True):
    """A field's bytes within an instance of its segment."""

    field: Field
    part: Part
    start: int
    is_redefined: bool = False
    """Whether a child segment lies over it, so that it need not be text."""

    @property
    def end(self) -> int:
        return self.start + self.part.size

    @property
    def is_redefined_text(self) -> bool:
        return self.is_redefined and self.field.usage.kind is Kind.TEXT


class Shape(Struct, frozen=True):
    """A segment, with those that lie in the same record below it."""

    name: str
    items: tuple[Item, ...]
    inner: tuple["Shape", ...] = ()
    occurs: int | str = 1
    """A number, VARIABLE, or a name among the `counters` of a segment above."""
    position: int | None = None
    """Where it starts within its parent, if it does not follow that."""
    record_type: tuple[Item, Accepted] | None = None
    map_value: Accepted | None = None
    map_field: Item | None = None
    counters: tuple[tuple[str, Item], ...] = ()
    is_redefinition: bool = False
    """Whether it is one of several readings of some bytes, and nothing says which records it is for."""
    most_occurrences: int = 0
    """The greatest count that its counter may have, if the synonym says."""

    @property
    def size(self) -> int:
        """That of its own fields."""
        return self.items[-1].end if self.items else 0

    @property
    def has_redefinitions(self) -> bool:
        return any(each.is_redefinition for each in self.inner)

    @property
    def least_size(self) -> int:
        """A record of varying length may end within redefined text, since its layouts can differ in length."""
        if self.following or not self.has_redefinitions:
            return self.size
        return max((item.end for item in self.items if not item.is_redefined_text), default=0)

    @property
    def following(self) -> list["Shape"]:
        return [each for each in self.inner if each.position is None]

    @property
    def fixed_size(self) -> int:
        """That of an instance with what follows it; 0 if that varies."""
        sizes = [each.fixed_total for each in self.following]
        return self.size + sum(sizes) if all(sizes) else 0

    @property
    def fixed_total(self) -> int:
        """That of all its occurrences; 0 if that varies."""
        is_fixed = isinstance(self.occurs, int) and not self.record_type and not self.map_value
        return int(self.occurs) * self.fixed_size if is_fixed else 0

    @property
    def extent(self) -> int:
        """How far an instance reaches at most, if each count that varies is 1."""
        reach = {each: each.extent * (each.occurs if isinstance(each.occurs, int) else 1) for each in self.inner}
        placed = [each.position + size for each, size in reach.items() if each.position is not None]
        return max([self.size + sum(reach[each] for each in self.following), *placed])

    def family(self) -> Iterator["Shape"]:
        yield self
        for each in self.inner:
            yield from each.family()


class RecordType(Struct, frozen=True):
    shape: Shape
    above: tuple[str, ...]
    """The record types that it hangs from, the nearest first."""
    is_unique: bool


def record_types(synonym: Synonym) -> tuple[RecordType, ...]:
    """A parent comes before its children. A dummy root is none."""
    found = []
    for segment in synonym.segments:
        if not segments.occurs(segment) and not segments.is_dummy(segment):
            above = [each.name for each in segments.ancestors(segment, synonym) if not segments.is_dummy(each)]
            found.append(RecordType(_shape(segment, synonym), tuple(above), segment.is_unique and bool(above)))
    return tuple(found)


def _shape(segment: Segment, synonym: Synonym, position: int | None = None, *, is_redefinition: bool = False) -> Shape:
    count, map_value = segments.occurs(segment), segments.map_value(segment)
    is_redefinition |= position is not None and count == "1" and not map_value
    stored = segments.stored_fields(segment)
    if not stored:
        raise FexError(Code.BAD_SYNONYM, f"the segment {segment.name} has no field that is in the file")
    parts = [part_of(each, dates_are_days=False) for each in stored]
    starts = [sum(part.size for part in parts[:index]) for index in range(len(parts))]

    def place(child: Segment) -> int | None:
        if not (written := child.attribute("POSITION")):
            return None
        field = segments.field_named(written, segment)
        return starts[stored.index(field)] if field in stored else int(written) - 1

    children = [each for each in synonym.segments[1:] if each.parent == segment.name and segments.occurs(each)]
    inner = tuple(_shape(each, synonym, place(each), is_redefinition=is_redefinition) for each in children)
    spans = [(at, at + each.extent * int(each.occurs)) for each in inner if (at := each.position) is not None]
    items = tuple(
        Item(field, part, start, any(first < start + part.size and start < end for first, end in spans))
        for field, part, start in zip(stored, parts, starts, strict=True)
    )
    counted = (each for each in synonym.segments if segments.is_counted(each))
    counters = {each.name: found[1] for each in counted if (found := segments.counter(each, synonym))[0] is segment}
    record_type, map_field = segments.record_type(segment), segments.map_field(segment)
    shape = Shape(
        segment.name,
        items,
        inner,
        segment.name if segments.is_counted(segment) else count if count == VARIABLE else int(count or 1),
        position,
        (items[stored.index(record_type)], segments.accepted(record_type)) if record_type else None,
        segments.accepted(map_value) if map_value else None,
        items[stored.index(map_field)] if map_field and any(each.map_value for each in inner) else None,
        tuple((name, items[stored.index(field)]) for name, field in counters.items()),
        is_redefinition,
        segments.most_occurrences(segment),
    )
    _refuse_overlaps(shape, repeats=bool(count), ends=[end for _, end in spans])
    return shape


def _refuse_overlaps(shape: Shape, *, repeats: bool, ends: list[int]) -> None:
    if repeats and any(end > shape.size for end in ends):
        raise FexError(Code.BAD_SYNONYM, f"a segment with a POSITION reaches beyond its parent, {shape.name}")
    for each in shape.following[:-1]:
        if each.occurs == VARIABLE and not each.record_type and not each.map_value:
            raise FexError(Code.BAD_SYNONYM, f"the segment {each.name} has OCCURS=VARIABLE, so it must end its record")
    for each in shape.inner:
        if each.position is not None and not each.fixed_size:
            message = f"the segment {each.name} has a POSITION and a length that varies, which is not supported"
            raise FexError(Code.NOT_SUPPORTED, message)
