"""Reads records that come as JSON objects, with each list in them as a child segment."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, repeat

import msgspec
from msgspec import Raw, Struct, structs

from agentsrv.data.connectors.base import InputFile, Source, source_tree
from agentsrv.data.connectors.formats.nested import NUMBER, PARENT, Lists, ListSegment, described_lists, is_within
from agentsrv.data.connectors.text import quick
from agentsrv.data.connectors.text.cache import derived_file, remembered
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.json_paths import (
    elements_of,
    is_list,
    is_object,
    leaves,
    member_of,
    members_of,
    on_one_line,
    only_value,
    paths_above,
    refuse_for_object,
    shape_changed,
    two_values,
)
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.quick import json_lists
from agentsrv.data.connectors.text.with_master import habits_of, text_source
from agentsrv.data.connectors.text.without_master import inferred_source
from agentsrv.data.core.relation import PARENT_ORDER, READ_ORDER, at_level, column_name, select_list
from agentsrv.data.core.waiting import cancellable
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError, Place
from fexlang.synonyms.model import Field, Synonym

TEXT = "#text"
"""The key of an XML element's own text, where that has attributes or children too."""
_NULL = Raw(b"null")
_RECORDS_BETWEEN_CHECKS = 1000
_BYTES_IN_A_RECORD = 256


def paths_of(synonym: Synonym) -> list[str]:
    """Those of all its fields and lists."""
    return [*map(_key, synonym.fields), *(each.option("RECORDS") for each in synonym.segments[1:])]


def _key(field: Field) -> str:
    return field.alias or field.name


class NestedRecords(Struct, frozen=True):
    file: InputFile
    records: Callable[[str], Iterator[Raw]]
    """Gives those of a local file."""
    derivation: str
    """Tells one way to find them from another."""
    workspace: Workspace
    is_xml: bool = False
    """Whether they were elements. Then no field may hold a list, and a field with others within it has its TEXT."""
    is_json_lines: bool = False
    """Whether the file itself has a record on each line, in UTF-8."""

    def read(self, synonym: Synonym) -> Source:
        known = paths_of(synonym)
        return source_tree(synonym, lambda one: _Instances(one, self, known))

    def as_lines(self) -> InputFile:
        """The file, or a copy of its records with one on each line."""

        def write(path: str) -> None:
            with self._blamed(), open(path, "wb") as lines:
                lines.writelines(map(on_one_line, self._cancellable(self.records(self.file.version.path))))

        if self.is_json_lines:
            return self.file
        return structs.replace(
            self.file, version=derived_file(self.workspace, self.file.version, f"records of {self.derivation}", write)
        )

    def list_paths(self) -> list[str]:
        """The paths at which some record has a list that is not empty."""
        return remembered(self.workspace, self.file.version, f"lists of {self.derivation}", list[str], self._find_lists)

    def _find_lists(self) -> list[str]:
        found: dict[str, None] = {}

        def search(value: Raw, path: str) -> None:
            for inner, each in _leaves(value, path, ()):
                if inner != path and is_list(each) and (elements := elements_of(each)):
                    found[inner] = None
                    for element in filter(_may_hold_list, elements):
                        search(element, inner)

        with self._blamed():
            for record in filter(_may_hold_list, self._checked_records()):
                search(record, "")
        return list(found)

    def synonym(self, paths: list[str], suffix: str) -> Synonym:
        """The synonym of these records, which have lists at the paths."""

        def describe_flat(lists: Lists) -> Source:
            layout = Json(is_made=self.is_xml)
            return inferred_source(self.flat(lists, None, paths), suffix, layout, layout.encoding, self.workspace)

        return described_lists(paths, describe_flat)

    def flat(self, lists: Lists, keys: tuple[str, ...] | None, paths: Collection[str]) -> InputFile:
        """A segment's instances as JSON lines.

        With `keys` they have those, and `paths` are all that the synonym has. Else they lack only lists at `paths`.
        """
        own = lists[-1] if lists else ""
        line = _Lines(own, keys, paths, keeps_lists=not self.is_xml).line

        def write(path: str) -> None:
            with self._blamed(), open(path, "wb") as lines:
                lines.writelines(line(number, *each) for number, each in enumerate(self._instances(lists), 1))

        version = derived_file(self.workspace, self.file.version, repr((self.derivation, lists, keys, paths)), write)
        return structs.replace(self.file, version=version, shown=f"{self.file.shown}{f' ({own})' * bool(own)}")

    def _instances(self, lists: Lists) -> Iterator[tuple[int, Raw]]:
        """Each with its parent's number. A value that stands alone is a list of one."""
        if not lists:
            yield from zip(repeat(0), self._checked_records())
            return
        above = lists[-2] if lists[1:] else ""
        for number, (_, parent) in enumerate(self._instances(lists[:-1]), 1):
            if (value := _value_at(lists[-1], parent, above)) != _NULL:
                yield from zip(repeat(number), elements_of(value) if is_list(value) else [value])

    def _checked_records(self) -> Iterator[Raw]:
        """Each segment takes a pass over them, so a document is parsed only once, into lines."""
        if self.is_json_lines:
            yield from self._cancellable(self.records(self.file.version.path))
            return
        with open(self.as_lines().version.path, "rb") as lines:
            yield from self._cancellable(Raw(line[:-1]) for line in lines)

    def _cancellable(self, records: Iterator[Raw]) -> Iterator[Raw]:
        with cancellable(self.workspace) as check_cancel:
            for number, record in enumerate(records):
                if not number % _RECORDS_BETWEEN_CHECKS:
                    check_cancel()
                yield record

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise FexError(Code.RECORD_UNREADABLE, "this is nested too deeply", place=Place(self.file.shown)) from None
        except FexError as error:
            error.places = [Place(self.file.shown, place.line) for place in error.places or [Place("")]]
            raise


class _Instances(ListSegment):
    """A segment's instances. DuckDB takes them out of a large file, unless their shape is unusual."""

    def __init__(self, synonym: Synonym, records: NestedRecords, known: list[str]) -> None:
        """`known` has the paths of all the segments and fields of the file."""
        super().__init__(synonym, records.workspace, self._copied)
        self._records, self._known = records, known

    def _copied(self, flat: Synonym, lists: Lists) -> Source:
        keys = tuple(map(_key, flat.fields))
        file = self._records.flat(lists, keys, self._known)
        return text_source(structs.replace(flat, codepage=""), file, Json(keys), self.workspace)

    @property
    def _may_be_quick(self) -> bool:
        return self._records.file.version.size >= quick.LEAST_BYTES and self.workspace.reading.may_repeat

    def unseen_rows(self) -> int:
        if self._may_be_quick:
            return self._records.file.version.size // _BYTES_IN_A_RECORD * len(self.path())
        return super().unseen_rows()

    def select(self, needed: list[int], numbered: bool) -> str:
        depth = len(self.lists)
        if not (rows := self._select_quickly([*[None] * depth, needed])):
            return super().select(needed, numbered)
        values = [at_level(column_name(index), depth) for index in needed]
        listed = select_list(needed, values, at_level(READ_ORDER, depth) if numbered else "")
        listed += f", {at_level(READ_ORDER, depth - 1)} AS {PARENT_ORDER}" if numbered and depth else ""
        return f"SELECT {listed} FROM ({rows})"

    def select_path(self, needed: Sequence[list[int]]) -> str | None:
        return self._select_quickly(needed)

    def _select_quickly(self, needed: Sequence[list[int] | None]) -> str | None:
        """The fields of a segment for which `needed` has None are not even checked."""
        if not self._may_be_quick:
            return None
        records, workspace, levels = self._records, self.workspace, []
        with_text = paths_above(self._known) if records.is_xml else set()
        for source, (above, own), indexes in zip(self.path(), pairwise(("", "", *self.lists)), needed, strict=True):
            habits = habits_of(source.synonym, workspace, padded=False)
            named = [field for field in source.synonym.fields if field.name and indexes is not None]
            keys = [f"{key}.{TEXT}" if key in with_text else key for key in map(_key, named)]
            fields = [(_steps(keys[at], own), Decoder(field, at, habits)) for at, field in enumerate(named)]
            levels.append(json_lists.Level(_steps(own, above), fields, indexes or ()))
        version = records.as_lines().version
        workspace.reading.versions.add(version)
        workspace.reading.is_unchecked = True
        return json_lists.values(version, levels, "" if records.is_xml else TEXT, workspace)


def _steps(path: str, within: str) -> json_lists.Steps:
    return tuple(path.split(".")[len(within.split(".")) if within else 0 :])


class _Lines:
    """Makes a line of JSON of each instance of the segment at the path `own`."""

    def __init__(self, own: str, keys: tuple[str, ...] | None, paths: Collection[str], *, keeps_lists: bool) -> None:
        self._own, self._keys = own, keys
        self._inner = tuple(f"{path}." for path in paths if not is_within(own, path))
        self._whole = keys if keys and keeps_lists else ()
        self._never_lists = {path for path in paths_above(keys or ()) if len(path) > len(own)}
        self._never_lists |= set(() if keeps_lists else keys or ())
        self._objects = paths_above(keys).difference(keys) if keys and keeps_lists else set()
        self._plain = set(() if keeps_lists else keys or ()) - paths_above(paths)
        # The reader of JSON lines follows a path by itself, so a child with no objects in it need only be wrapped.
        self._is_wrapped = bool(own and keys and not self._never_lists)
        steps = [msgspec.json.encode(step) for step in own.split(".")]
        self._template = msgspec.json.encode({NUMBER: 0, PARENT: 0}).replace(b"0", b"%d").removesuffix(b"}")
        self._template += b"," + b":{".join(steps).replace(b"%", b"%%") + b":%b" + b"}" * len(steps)

    def line(self, number: int, parent: int, instance: Raw) -> bytes:
        if self._is_wrapped:
            if self._own in self._objects and not is_object(instance):
                refuse_for_object(self._own, instance)
            text = self._template % (number, parent, instance)
        elif self._own or is_object(instance):
            text = msgspec.json.encode(self._flattened(instance) | {NUMBER: number, PARENT: parent})
        else:
            text = bytes(instance)  # it is a bad record
        return on_one_line(text) if b"\n" in text or b"\r" in text else text + b"\n"

    def _flattened(self, instance: Raw) -> dict[str, Raw]:
        if self._keys is None and self._inner and is_object(instance):
            self._refuse_keys_like_paths(instance, f"{self._own}." * bool(self._own))
        flat: dict[str, Raw] = {}
        unread = []
        for path, value in _leaves(instance, self._own, self._whole):
            if path in self._never_lists and is_list(value) and elements_of(value):
                raise _repeats(path)
            is_wanted = not f"{path}.".startswith(self._inner) if self._keys is None else path in self._keys
            if is_wanted and flat.setdefault(path, value) is not value:
                raise FexError(Code.RECORD_UNREADABLE, two_values(path))
            if not is_wanted and value != _NULL:
                unread.append(path)
                if path in self._objects:
                    refuse_for_object(path, value)
        for key in self._plain.difference(flat) if unread else ():
            if any(is_within(path, key) for path in unread):
                raise shape_changed(f"{key} has values within it in a record, and the synonym has a plain field")
        return flat

    def _refuse_keys_like_paths(self, value: Raw, prefix: str) -> None:
        """A key `a.b` beside a list `a` would be looked for within that list, and so be lost."""
        for key, member in members_of(value):
            path = prefix + key
            if "." in key and any(path.startswith(each) for each in self._inner if len(each) > len(prefix)):
                message = f"the name {key} starts with that of a list beside it, and a dot; that is not supported"
                raise FexError(Code.NOT_SUPPORTED, message)
            if is_object(member) and f"{path}." not in self._inner:
                self._refuse_keys_like_paths(member, f"{path}.")


def _may_hold_list(value: Raw) -> bool:
    return is_object(value) and b"[" in bytes(value)


def _value_at(path: str, parent: Raw, parent_path: str) -> Raw:
    if not is_object(parent):
        return _NULL
    if "." not in (key := path[len(parent_path) + bool(parent_path) :]):
        return member_of(parent, key)
    found = []
    for each, value in _leaves(parent, parent_path, [path]):
        if each == path:
            found.append(value)
        elif is_within(path, each) and is_list(value) and elements_of(value):
            raise _repeats(each)
    return only_value(path, found)


def _repeats(path: str) -> FexError:
    return shape_changed(f"{path} repeats in a record, and the synonym has no segment for it")


def _leaves(value: Raw, path: str, whole: Collection[str]) -> Iterator[tuple[str, Raw]]:
    """The values within one at that path, by their own paths. Objects at the paths in `whole` come too."""
    if not is_object(value):
        return iter([(path, value)])
    found = leaves(value, f"{path}." * bool(path), whole)
    return ((each.removesuffix(f".{TEXT}"), inner) for each, inner in found)
