"""Cuts a file into blocks of whole records: lines, records of one length, or records that start with their lengths."""

from array import array
from collections.abc import Iterator
from itertools import accumulate
from typing import BinaryIO, Literal, NamedTuple

import pyarrow as pa
from msgspec import Struct
from pyarrow import compute

from agentsrv.data.connectors.segments.arrays import from_integers, number
from agentsrv.data.connectors.text.binary import DESCRIPTOR, is_ebcdic
from agentsrv.data.connectors.text.records import LONGEST_RECORD, UNDECODED, not_text
from fexlang.errors import Code, FexError, Place

BLOCK_BYTES = 1 << 20
WIDE = "utf-32-be"
"""Widths count characters in a file of lines, so a block that is not ASCII gives each character four bytes."""


class Block(NamedTuple):
    """Places in it count characters of `unit` bytes."""

    content: bytes
    encoding: str
    bounds: pa.Array
    """Where each record starts, and where the last one ends. A line has blanks after it, and a record may."""
    ends: pa.Array
    """Where each record's own text ends."""
    faults: dict[int, str]
    """Why a record is bad, by its index."""

    @property
    def unit(self) -> int:
        return 4 if self.encoding == WIDE else 1

    def pieces(self, starts: pa.Array) -> pa.Array:
        """The bytes from each of the rising places to the next, not copied."""
        starts = starts if self.unit == 1 else compute.multiply(starts, number(self.unit))
        offsets = pa.concat_arrays([starts, from_integers([len(self.content)])])
        buffers = [None, offsets.buffers()[1], pa.py_buffer(self.content)]
        return pa.Array.from_buffers(pa.large_binary(), len(starts), buffers)

    def text_of(self, record: int, *, is_text: bool) -> str:
        content = self.content[self.bounds[record].as_py() * self.unit : self.ends[record].as_py() * self.unit]
        return content.decode(self.encoding, "replace") if is_text else content.hex()


class Framing(Struct, frozen=True):
    kind: Literal["lines", "F", "V", "VB"]
    encoding: str
    length: int = 0
    """For F, that of a record. For lines, how many blanks each gets, since editors remove them.
    For V and VB, what a shorter record is filled up to."""

    def blocks(self, path: str) -> Iterator[Block]:
        if self.kind == "lines":
            yield from self._lines(path)
            return
        with open(path, "rb") as file:
            yield from self._fixed(file) if self.kind == "F" else self._variable(file)

    def _lines(self, path: str) -> Iterator[Block]:
        blanks = " " * self.length
        with open(path, encoding=self.encoding, errors="surrogateescape") as file:
            while lines := file.readlines(BLOCK_BYTES * 32 // (self.length + 32)):
                if not lines[-1].endswith("\n"):
                    lines[-1] = lines[-1].rstrip("\x1a") + "\n"
                text, faults = "".join(lines).replace("\n", blanks), {}
                if not text.isascii() and UNDECODED.search(text):
                    faults = {at: not_text(self.encoding) for at, line in enumerate(lines) if UNDECODED.search(line)}
                    text = UNDECODED.sub("\ufffd", text)
                if len(text) > LONGEST_RECORD:
                    too_long = f"a record may have {LONGEST_RECORD:,} characters at most"
                    faults |= {at: too_long for at, line in enumerate(lines) if len(line) > LONGEST_RECORD}
                sizes = compute.add(from_integers(map(len, lines)), number(self.length - 1))
                bounds = pa.concat_arrays([from_integers([0]), compute.cumulative_sum(sizes)])
                encoding, ends = "ascii" if text.isascii() else WIDE, compute.subtract(bounds[1:], number(self.length))
                yield Block(text.encode(encoding), encoding, bounds, ends, faults)

    def _fixed(self, file: BinaryIO) -> Iterator[Block]:
        length = self.length
        while content := file.read(max(BLOCK_BYTES // length, 1) * length):
            whole, rest = divmod(len(content), length)
            faults = {whole: f"this record has {rest} bytes, not {length}; check ACTUAL and LRECL"} if rest else {}
            bounds = pa.arange(0, (whole + 1) * length, length)
            bounds = pa.concat_arrays([bounds, from_integers([len(content)])]) if rest else bounds
            yield Block(content, self.encoding, bounds, bounds[1:], faults)

    def _variable(self, file: BinaryIO) -> Iterator[Block]:
        records: list[bytes] = []
        size = count = 0
        while start := file.read(4):
            found = _described(start, file, blocked=self.kind == "VB")
            if found is None:
                message = f"this record does not start with its length, as RECFM {self.kind} says, or the file is cut"
                raise FexError(Code.RECORD_UNREADABLE, message, place=Place("", count + 1))
            records += found
            count += len(found)
            size += sum(map(len, found)) + 4 + self.length * len(found)
            if size >= BLOCK_BYTES:
                yield self._joined(records)
                records, size = [], 0
        if records:
            yield self._joined(records)

    def _joined(self, records: list[bytes]) -> Block:
        blank = b"@" if is_ebcdic(self.encoding) else b" "
        filled = [each.ljust(self.length, blank) for each in records] if self.length else records
        bounds = from_integers(array("q", accumulate(map(len, filled), initial=0)))
        ends = compute.add(bounds[:-1], from_integers(map(len, records))) if self.length else bounds[1:]
        return Block(b"".join(filled), self.encoding, bounds, ends, {})


def has_blocks(path: str) -> bool:
    """Whether a VB file still has its blocks' lengths. A transfer often leaves only those of its records."""
    with open(path, "rb") as file:
        return bool(_described(file.read(4), file, blocked=True))


def _described(descriptor: bytes, file: BinaryIO, *, blocked: bool) -> list[bytes] | None:
    """Read the record, or the block of records, that a descriptor word starts. None if the lengths do not add up."""
    if len(descriptor) < 4:
        return None
    length, flags = DESCRIPTOR.unpack(descriptor)
    if flags or length < 4 or len(content := file.read(length - 4)) < length - 4:
        return None
    if not blocked:
        return [content]
    records, start = [], 0
    while start + 4 <= len(content):
        length, flags = DESCRIPTOR.unpack_from(content, start)
        if flags or length < 4:
            return None
        records.append(content[start + 4 : (start := start + length)])
    return records if start == len(content) else None
