"""Makes the segments of a COBOL record. A table is a child segment, and a redefinition a unique one."""

import re
from collections.abc import Iterator

from msgspec import Struct

from fexlang.errors import Code
from fexlang.formats import parse_format, text_format
from fexlang.synonyms.copybooks import Entry
from fexlang.synonyms.model import Field, Segment, field_name

_MOST_DIGITS = 31
_LONGEST_ITEM = 32_767
_RESERVED = ("RECTYPE", "MAPVALUE", "VARIABLE", "DUMMY")
_NUMBER = re.compile(r"(S?)(9*)(?:V(9*))?")


class _Draft(Struct):
    """A segment that is still getting its fields."""

    name: str
    parent: str = ""
    type: str = "S0"
    attributes: dict[str, str] = {}
    fields: list[Field] = []
    size: int = 0

    def fill(self, size: int) -> None:
        self.fields += [Field("", text_format(1), actual=f"A{size}")] * bool(size)
        self.size += size


def record_size(entry: Entry) -> int:
    """The most bytes that an item takes, with all its occurrences."""
    if entry.members:
        one = sum(max(map(record_size, readings)) for readings in _with_redefinitions(entry))
    else:
        one = _elementary(entry)[2]
    return one * (entry.occurs or 1)


def segments_of(record: Entry, name: str) -> tuple[Segment, ...]:
    """The segments of a copybook's record. The root gets the name."""
    builder = _Builder(name)
    builder.add_members(record, builder.drafts[0])
    return tuple(
        Segment(each.name, tuple(each.fields), (), each.type, each.parent, tuple(each.attributes.items()))
        for each in builder.drafts
    )


class _Builder:
    def __init__(self, name: str) -> None:
        self.drafts = [_Draft(name)]
        self._names: dict[str, list[str]] = {}
        """For each COBOL name, the fields that have it."""
        self._taken = set(_RESERVED)

    def add_members(self, group: Entry, draft: _Draft) -> _Draft:
        """Add a group's items. Give the segment that takes what follows, which is another after a table that varies."""
        for first, *others in _with_redefinitions(group):
            draft = self._add_readings([first, *others], draft) if others else self._add(first, draft)
        return draft

    def _add(self, entry: Entry, draft: _Draft) -> _Draft:
        if entry.occurs and _is_filler(entry) and not _varies(entry):
            (draft := self._continued(draft)).fill(record_size(entry))
            return draft
        if not entry.occurs:
            return self._add_one(entry, draft)
        attributes = {"OCCURS": self._counter(entry) if entry.depending_on else str(entry.occurs)}
        if entry.depending_on:
            attributes["MAX_OCCURS"] = str(entry.occurs)
        if not _varies(entry):
            draft = self._continued(draft)
            attributes["POSITION"] = str(draft.size + 1)
            draft.fill(record_size(entry))
        table = self._segment(entry.name or "TABLE", draft, "S0", attributes)
        self._add_one(entry, table)
        table.fields.append(Field(self._unique(f"{table.name}_ORDER"), parse_format("I5"), "ORDER", "I4"))
        return draft

    def _add_one(self, entry: Entry, draft: _Draft) -> _Draft:
        if entry.members:
            return self.add_members(entry, draft)
        usage, actual, size = _elementary(entry)
        draft = self._continued(draft)
        if not entry.name:
            draft.fill(size)
            return draft
        name = self._unique(field_name(entry.name))
        self._names.setdefault(entry.name, []).append(name)
        draft.fields.append(Field(name, parse_format(usage), actual=actual))
        draft.size += size
        return draft

    def _add_readings(self, readings: list[Entry], draft: _Draft) -> _Draft:
        if varying := next(filter(_varies, readings), None):
            raise varying.fault(
                "is redefined, or redefines, and has DEPENDING ON; that is not supported", Code.NOT_SUPPORTED
            )
        draft, first = self._continued(draft), readings[0]
        start, size = draft.size, max(map(record_size, readings))
        is_text = not first.members and not first.occurs and _elementary(first)[0].startswith("A")
        if is_text:  # which any bytes are, so that it can stay with its record
            self._add(first, draft)
        draft.fill(start + size - draft.size)
        for entry in readings[is_text:]:
            if not _is_filler(entry):
                attributes = {"OCCURS": "1", "POSITION": str(start + 1)}
                self._add(entry, self._segment(entry.name or "REDEFINED", draft, "U", attributes))
        return draft

    def _continued(self, draft: _Draft) -> _Draft:
        """The segment for a next field. What follows a table that varies has no fixed place, and so needs its own."""
        following = (each for each in self.drafts if each.parent == draft.name and "POSITION" not in each.attributes)
        return self._segment(f"{draft.name}_REST", draft, "U", {"OCCURS": "1"}) if any(following) else draft

    def _segment(self, name: str, parent: _Draft, type: str, attributes: dict[str, str]) -> _Draft:
        name = _unused(field_name(name), {*_RESERVED, *(each.name for each in self.drafts)})
        self.drafts.append(_Draft(name, parent.name, type, attributes))
        return self.drafts[-1]

    def _unique(self, name: str) -> str:
        self._taken.add(name := _unused(name, self._taken))
        return name

    def _counter(self, entry: Entry) -> str:
        names = self._names.get(entry.depending_on, [])
        if len(names) != 1:
            raise entry.fault(f"depends on {entry.depending_on}, which must be just one of the items before it")
        return names[0]


def _unused(name: str, taken: set[str]) -> str:
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(each for each in candidates if each not in taken)


def _with_redefinitions(group: Entry) -> list[list[Entry]]:
    """Each of its items that takes room, followed by those that redefine it."""
    found: list[list[Entry]] = []
    for entry in group.members:
        if not entry.redefines:
            found.append([entry])
        elif found and entry.redefines in (each.name or "FILLER" for each in found[-1]):
            found[-1].append(entry)
        else:
            raise entry.fault(f"redefines {entry.redefines}, which is not the item just before it")
    return found


def _family(entry: Entry) -> Iterator[Entry]:
    yield entry
    for member in entry.members:
        yield from _family(member)


def _varies(entry: Entry) -> bool:
    return any(each.depending_on for each in _family(entry))


def _is_filler(entry: Entry) -> bool:
    return not any(each.name for each in _family(entry) if not each.members)


def _elementary(entry: Entry) -> tuple[str, str, int]:
    """The USAGE, the ACTUAL and the size of an item that is no group."""
    if entry.usage in ("COMP-1", "COMP-2"):
        return ("D12.4", "F4", 4) if entry.usage == "COMP-1" else ("D20.8", "D8", 8)
    if not entry.picture:
        raise entry.fault("has neither a PICTURE nor items below it")
    picture = re.sub(r"(.)\(([0-9]{1,5})\)", lambda found: found[1] * int(found[2]), entry.picture)
    if not (number := _NUMBER.fullmatch(picture)) or "9" not in picture:
        if entry.usage not in ("", "DISPLAY") or not re.fullmatch(r"[-+XA9ZB0/,.*$]+(CR|DB)?", picture):
            raise entry.fault(f"has the PICTURE {entry.picture[:40]}, which is not supported", Code.NOT_SUPPORTED)
        if len(picture) > _LONGEST_ITEM:
            raise entry.fault(f"is longer than {_LONGEST_ITEM:,} bytes", Code.NOT_SUPPORTED)
        return f"A{len(picture)}", f"A{len(picture)}", len(picture)
    is_signed, decimals = bool(number[1]), len(number[3] or "")
    digits = len(number[2]) + decimals
    is_binary = entry.usage in ("BINARY", "COMP-5")
    if digits > (18 if is_binary else _MOST_DIGITS):
        raise entry.fault(f"has {digits} digits, which is too many")
    point, unsigned = f".{decimals}" * bool(decimals), "" if is_signed else "U"
    usage = f"P{digits + 2}{point}" if decimals else f"{'I' if digits < 10 else 'P'}{digits + is_signed}"
    if entry.usage == "PACKED":
        return usage, f"P{digits // 2 + 1}{point}{'' if digits % 2 else 'E'}{unsigned}", digits // 2 + 1
    if is_binary:
        size = 2 if digits < 5 else 4 if digits < 10 else 8
        return usage, f"I{size}{point}{unsigned}", size
    if is_signed and entry.sign == "LEADING" and not entry.separate_sign:
        raise entry.fault("has SIGN LEADING without SEPARATE, which is not supported", Code.NOT_SUPPORTED)
    size = digits + (is_signed and entry.separate_sign)
    return usage, f"Z{size}{unsigned}", size
