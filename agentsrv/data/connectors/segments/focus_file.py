"""Reads the vendor's FOCUS databases (.foc) of 4 KB pages, as a little-endian machine writes them.

The layout is not published. So all that a file says of itself is compared with its Master File and with its own
pages, and a file in which anything differs is refused.
"""

import os
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
from msgspec import structs

from agentsrv.data.connectors.base import InputFile, Source, source_tree
from agentsrv.data.connectors.segments.arrays import from_integers
from agentsrv.data.connectors.segments.blocks import Block
from agentsrv.data.connectors.segments.layout import Item
from agentsrv.data.connectors.segments.source import Batch, SegmentSource
from agentsrv.data.connectors.segments.values import Converter
from agentsrv.data.connectors.text.binary import Part
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.decoding import Decoder, Habits
from agentsrv.data.connectors.text.with_master import encoding_of
from agentsrv.data.core.waiting import cancellable
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError, Place
from fexlang.formats import Kind
from fexlang.synonyms.model import Field, Segment, Synonym

_PAGE, _WORD = 4096, 4
_TRAILER_AT = 3976
_TRAILER = struct.Struct("<6H")
"""A page's successor, segment, capacity, own number, a zero and first free word."""
_ENTRY = struct.Struct("<4x8s4H")
"""From the end of page 1 backwards: a segment's name, words, parent, kind and number of pointers."""
_FIRST_ENTRY_AT, _ROOT_POINTER_AT = 3952, 3972
_POINTER = struct.Struct("<2H")
"""A page, and a word in it. The top six bits of the word tell what the pointer leads to."""
_TO_CHILD, _TO_NEXT, _TO_PARENT = 3, 4, 5
_IS_STORED = 0x8000
_INSTANCES_IN_A_BATCH = 20_000


class _Stored(NamedTuple):
    """A segment, as page 1 describes it."""

    number: int
    words: int
    pointers: int
    parent: int


class _Instance(NamedTuple):
    page: int
    word: int
    pointers: dict[int, list[tuple[int, int]]]
    """By what they lead to, the page and the word of each."""
    content: bytes


def open_focus_file(synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
    reader = FocusFile(synonym, file, workspace)
    return source_tree(synonym, lambda one: SegmentSource(one, workspace, reader))


class FocusFile:
    def __init__(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> None:
        self.shown, self._version, self._workspace = file.shown, file.version, workspace
        self._synonym, self._encoding = synonym, encoding_of(synonym.codepage)
        self._page = lru_cache(maxsize=256)(self._read_page)
        if not self._version.size or self._version.size % _PAGE or self._trailer(1)[1:4:2] != (1, 1):
            message = "this is neither a FOCUS file of ours, nor one of the vendor's with 4 KB pages in little-endian"
            advice = "other .foc files are not supported; HOLD it there with FORMAT COMT or ALPHA"
            raise FexError(Code.NOT_SUPPORTED, f"{message}; {advice}")
        self._items = {segment.name: list(_items(segment)) for segment in synonym.segments}
        self._entries = list(self._directory())
        self._stored = self._matched()
        self._counts: dict[str, int] = {}

    def converter(self, segment: str, field: Field) -> Converter:
        item = next(item for item in self._items[segment] if item.field is field)
        decoder = Decoder(structs.replace(field, actual=""), item.start, Habits(padded=True))
        return Converter(item, decoder, big_endian=False)

    def likely_instances(self, segment: str) -> int:
        return self._counts.get(segment, 0)

    def check(self) -> None:
        self._workspace.reading.versions.add(self._version)
        question = ("FOCUS", self._synonym.codepage, tuple(map(tuple, self._items.values())))
        self._counts = remembered(self._workspace, self._version, question, dict[str, int], self._checked)

    def lies_in_its_parent(self, segment: str) -> bool:
        return False

    def batches(self, path: Sequence[str]) -> Iterator[list[Batch]]:
        (segment,) = path
        instances, first = self._instances(segment), 0
        size = (self._stored[segment].words - self._stored[segment].pointers) * _WORD
        while some := list(islice(instances, _INSTANCES_IN_A_BATCH)):
            bounds = pa.arange(0, (len(some) + 1) * size, size)
            block = Block(b"".join(each.content for _, each in some), self._encoding, bounds, bounds[1:], {})
            numbers = pa.arange(first, first := first + len(some))
            yield [Batch(block, bounds[:-1], numbers, from_integers(parent for parent, _ in some))]

    def _directory(self) -> Iterator[tuple[str, bool, _Stored]]:
        """Each segment's name, whether it is in this file, and its description."""
        count = _POINTER.unpack_from(self._page(1), _ROOT_POINTER_AT - _WORD)[1]
        for index in range(min(count, _FIRST_ENTRY_AT // _ENTRY.size)):
            name, words, parent, _, pointers = _ENTRY.unpack_from(
                self._page(1), _FIRST_ENTRY_AT - index * _ENTRY.size - 2
            )
            stored = _Stored(index + 1, words & ~_IS_STORED, pointers, parent)
            yield name.decode("latin-1").rstrip(" "), bool(words & _IS_STORED), stored

    def _matched(self) -> dict[str, _Stored]:
        """The file's segments, which must be those of its Master, with the same parents and lengths."""
        names = [segment.name[:8] for segment in self._synonym.segments]
        stored = {name: each for name, is_stored, each in self._entries if is_stored}
        if sorted(stored) != sorted(names):
            raise FexError(Code.BAD_SYNONYM, f"the file has the segments {', '.join(stored)}, not {', '.join(names)}")
        for segment in self._synonym.segments:
            own, items = stored[segment.name[:8]], self._items[segment.name]
            size, room = items[-1].end if items else 0, (own.words - own.pointers) * _WORD
            if not size or not room - _WORD < size <= room:
                message = f"the fields of {segment.name} take {size} bytes, and the file has {room} for them"
                raise FexError(Code.BAD_SYNONYM, message)
            if own.parent != (stored[segment.parent[:8]].number if segment is not self._synonym.segments[0] else 0):
                raise FexError(Code.BAD_SYNONYM, f"in the file, {segment.name} has another parent")
        return {segment.name: stored[segment.name[:8]] for segment in self._synonym.segments}

    def _instances(self, name: str) -> Iterator[tuple[int, _Instance]]:
        """A segment's instances in their logical order, each with the number of its parent."""
        segment = next(each for each in self._synonym.segments if each.name == name)
        if segment is self._synonym.segments[0]:
            page, word = _POINTER.unpack_from(self._page(1), _ROOT_POINTER_AT)
            yield from ((0, each) for each in self._chain(segment, page, word & 0x3FF, None))
            return
        own, above = self._stored[name], self._stored[segment.parent]
        siblings = [each.number for _, is_stored, each in self._entries if is_stored and each.parent == above.number]
        for number, (_, parent) in enumerate(self._instances(segment.parent)):
            to_children = parent.pointers.get(_TO_CHILD, [])
            if len(to_children) != len(siblings):
                raise self._damaged(f"an instance of {segment.parent} lacks a pointer to {name}")
            yield from (
                (number, each) for each in self._chain(segment, *to_children[siblings.index(own.number)], parent)
            )

    def _chain(self, segment: Segment, page: int, word: int, parent: _Instance | None) -> Iterator[_Instance]:
        stored = self._stored[segment.name]
        for length in range(self._version.size // (stored.words * _WORD) + 1):
            if not page:
                return
            instance = self._instance(segment.name, page, word)
            if parent and instance.pointers.get(_TO_PARENT) != [(parent.page, parent.word)]:
                raise self._damaged(f"an instance of {segment.name} on page {page} points to another parent")
            if length and segment.is_unique:
                raise self._damaged(f"{segment.name} is unique, and has two instances under one parent")
            yield instance
            page, word = instance.pointers.get(_TO_NEXT, [(0, 0)])[0]
        raise self._damaged(f"the chain of {segment.name} has no end")

    def _instance(self, name: str, page: int, word: int) -> _Instance:
        stored = self._stored[name]
        _, segment, _, own_number, _, free = self._trailer(page)
        if (
            (segment, own_number) != (stored.number, page)
            or (word - 1) % stored.words
            or not word + stored.words <= free
        ):
            raise self._damaged(f"a pointer to {name} leads to page {page}, word {word}, where there is none")
        content = self._page(page)[(word - 1) * _WORD : (word - 1 + stored.words) * _WORD]
        if len(content) < stored.words * _WORD:
            raise self._damaged(f"an instance of {name} goes past the end of page {page}")
        pointers: dict[int, list[tuple[int, int]]] = {}
        for target, marked in _POINTER.iter_unpack(content[: stored.pointers * _WORD]):
            pointers.setdefault(marked >> 10, []).append((target, marked & 0x3FF))
        return _Instance(page, word, pointers, content[stored.pointers * _WORD :])

    def _checked(self) -> dict[str, int]:
        """Count each segment's instances, and compare that with what its pages hold."""
        on_pages: Counter[int] = Counter()
        words = {each.number: each.words for each in self._stored.values()}
        for page in range(1, self._version.size // _PAGE + 1):
            _, segment, _, _, _, free = self._trailer(page)
            on_pages[segment] += (free - 1) // words[segment] if segment in words else 0
        counts = dict.fromkeys(self._stored, 0)
        with cancellable(self._workspace) as check_cancel:
            for name, stored in self._stored.items():
                for (batch,) in self.batches([name]):
                    check_cancel()
                    counts[name] += len(batch.starts)
                    self._check_values(name, batch)
                if counts[name] != on_pages[stored.number]:
                    why = f"its pages hold {on_pages[stored.number]} instances of {name}, and its chains {counts[name]}"
                    raise self._damaged(f"{why}; if some were deleted, REBUILD it")
        return counts

    def _check_values(self, name: str, batch: Batch) -> None:
        for converter in map(partial(self.converter, name), (item.field for item in self._items[name])):
            field, size = converter.item.field, converter.item.part.size
            content = converter.bytes_at(batch.block, batch.block.pieces(batch.starts))
            values, is_bad = converter.convert(content, self._encoding)
            if is_bad is not None:
                start = is_bad.to_pylist().index(True) * size
                advice = "; the Master File may need a CODEPAGE" * (field.usage.kind is Kind.TEXT)
                raise self._damaged(converter.reason(content[start : start + size], self._encoding) + advice)
            if field.missing and field.usage.kind is not Kind.TEXT and _may_be_missing(values):
                message = f"{field.name} may hold a missing number, which is not supported in a vendor's file"
                raise FexError(Code.NOT_SUPPORTED, message, place=Place(self.shown))

    def _trailer(self, page: int) -> tuple[int, ...]:
        return _TRAILER.unpack_from(self._page(page), _TRAILER_AT)

    def _read_page(self, page: int) -> bytes:
        with open(self._version.path, "rb") as file:
            content = os.pread(file.fileno(), _PAGE, (page - 1) * _PAGE)
        if len(content) < _PAGE:
            raise self._damaged(f"it has no page {page}")
        return content

    def _damaged(self, why: str) -> FexError:
        return FexError(Code.RECORD_UNREADABLE, f"this FOCUS file cannot be read: {why}", place=Place(self.shown))


def _may_be_missing(values: pa.Array) -> bool:
    """How a missing number is marked is not known. So any value is doubted that a mark could be: all below zero."""
    return any(value is not None and str(value).startswith("-") for value in values.unique().to_pylist())


def _items(segment: Segment) -> Iterator[Item]:
    """A FOCUS file has no ACTUAL formats: its USAGEs say how values are stored."""
    start = 0
    for field in segment.fields:
        usage, letter = field.usage, field.usage.spelling[0].upper()
        if usage.kind is Kind.TEXT and not usage.varying:
            part = Part(field.name, "A", usage.width)
        elif usage.kind is Kind.INTEGER and letter == "I":
            part = Part(field.name, "I", 4)
        elif usage.kind is Kind.FLOAT and letter in "FD":
            part = Part(field.name, letter, 4 if letter == "F" else 8)
        elif usage.kind is Kind.DATE and usage.unit == "day" and not field.missing:
            part = Part(field.name, "DATE", 4)
        else:
            message = f"{field.name} has the format {usage.spelling}, which is not supported in a vendor's FOCUS file"
            raise FexError(Code.NOT_SUPPORTED, message)
        yield Item(field, part, start)
        start += part.size
