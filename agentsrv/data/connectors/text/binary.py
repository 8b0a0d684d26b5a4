"""FIX files that hold binary numbers, and the vendor's DATREC files: records of one length in bytes."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cache

from msgspec import Struct

from agentsrv.data.connectors.text.records import Record
from agentsrv.data.connectors.text.with_master import encoding_of
from fexlang.dates import BASE_DATE
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import BLOB, Field, Synonym

_ACTUAL = re.compile(r"([AZIPFD])([0-9]{1,5})(?:\.([0-9]{1,2}))?(?![VW]$)[A-Z]*")
_VARYING = re.compile(r"A([0-9]{1,5})VB?")
_BINARY = re.compile(r"[IPFD][0-9]|DATE")
_SIZES = {"I": (1, 2, 4, 8), "P": range(1, 17), "F": (4,), "D": (8,)}
_LINES_OF_TEXT = re.compile(rb"[^\0-\x1f]+\r?\n[^\0-\x08\x0e-\x1f]*")
_PACKED = re.compile("([0-9]+)([a-f])")
_NEVER_MISSING, _PRESENT, _MISSING = 0x00, 0x10, 0x11
_BLOB_BYTES = 256
_DESCRIPTORS_TRIED = 20
DESCRIPTOR = struct.Struct(">HH")
"""What starts a record or a block under RECFM V: its length with this word, and flags."""
ZONED_FROM_EBCDIC = re.sub("[p-y]", "?", bytes(range(256)).decode("cp037")).encode("latin-1")
"""A table for `translate`. The small letters are signs in ASCII only."""


class Part(Struct, frozen=True):
    name: str
    letter: str
    """That of its ACTUAL format, or DATE; V for AnV."""
    size: int
    decimals: int = 0
    digits: int = 0
    """For a date that is held as a number, whose leading zeros count."""
    is_unsigned: bool = False
    has_spare_digit: bool = False
    """Whether it is a packed number of an even number of digits, so that a zero comes before them."""

    def refusal(self, data: bytes) -> str:
        """The message for bytes that are no value."""
        limits = ["no sign"] if self.is_unsigned else []
        limits += [f"{2 * self.size - 2} digits"] if self.has_spare_digit else []
        which = f", which has {' and '.join(limits)}" if limits else ""
        return f"{self.name}: the bytes {data.hex()} are no value of its ACTUAL format{which}"


class Binary(Struct, frozen=True):
    parts: tuple[Part, ...]
    length: int
    encoding: str
    big_endian: bool
    skips_empty_rows: bool = False
    null_flags: bool = False

    @property
    def count(self) -> int:
        return len(self.parts)

    def records(self, path: str) -> Iterator[Record]:
        with open(path, "rb") as file:
            for number, data in enumerate(iter(lambda: file.read(self.length), b""), 1):
                try:
                    yield Record(number, data.hex(), self._items(data))
                except ValueError as error:
                    yield Record(number, data.hex(), (), str(error))

    def _items(self, data: bytes) -> list[str]:
        if len(data) < self.length:
            raise ValueError(f"this record has {len(data)} bytes, not {self.length}; check ACTUAL and LRECL")
        items, start = [], 0
        flags = data[sum(part.size for part in self.parts) :] if self.null_flags else bytes(self.count)
        for part, flag in zip(self.parts, flags, strict=False):
            piece = data[start : (start := start + part.size)]
            if flag not in (_NEVER_MISSING, _PRESENT, _MISSING):
                raise ValueError(f"{part.name}: its byte in NULLFLAG is {flag:02x}; check ACTUAL and LRECL")
            try:
                items.append(self.item(part, piece) if part.name and flag != _MISSING else "")
            except (ValueError, OverflowError):
                raise ValueError(part.refusal(piece)) from None
        return items

    def item(self, part: Part, data: bytes) -> str:
        """The text of a value. Raises ValueError or OverflowError if the bytes are none."""
        if part.letter == "Z" and is_ebcdic(self.encoding):  # a sign is the same byte in every code page
            return _zoned(part, data.translate(ZONED_FROM_EBCDIC).decode("latin-1"))
        if part.letter in ("A", "Z"):
            text = data.decode(self.encoding)
            return _zoned(part, text) if part.letter == "Z" else text
        if part.letter == "V":
            (length,) = struct.unpack("<>"[self.big_endian] + "H", data[:2])
            if length > len(data) - 2 or data[2 + length :].decode(self.encoding).strip(" \0"):
                raise ValueError
            return data[2 : 2 + length].decode(self.encoding)
        if part.letter == "H":  # yyyymmdd and hhmmssmmm, as two big-endian numbers on every machine
            return datetime.strptime("{:08}{:09}".format(*struct.unpack(">II", data)), "%Y%m%d%H%M%S%f").isoformat(" ")
        if part.letter in ("F", "D"):
            (real,) = struct.unpack("<>"[self.big_endian] + part.letter.lower(), data)
            return repr(real) if part.letter == "D" else f"{real:.7g}"
        if part.letter == "P":
            found = _PACKED.fullmatch(data.hex())
            if not found or (part.is_unsigned and found[2] in "bd") or (part.has_spare_digit and data[0] >> 4):
                raise ValueError
            number = -int(found[1]) if found[2] in "bd" else int(found[1])
        else:
            number = int.from_bytes(data, "big" if self.big_endian else "little", signed=not part.is_unsigned)
        if part.letter == "DATE":
            return (BASE_DATE + timedelta(number)).isoformat()
        return f"{Decimal(f'{number}e-{part.decimals}'):f}".zfill(part.digits)


def is_binary(fields: Sequence[Field]) -> bool:
    return any(_BINARY.match(field.actual) for field in fields)


def binary_layout(synonym: Synonym, path: str, encoding: str, record_length: int) -> Binary:
    parts = tuple(part_of(field, dates_are_days=synonym.null_flags) for field in synonym.fields)
    described = sum(part.size for part in parts) + len(parts) * synonym.null_flags
    record_length = record_length or synonym.record_length
    big_endian = is_big_endian(synonym)
    # A BLOB's size is known from one published synonym only, so LRECL must bear it out.
    has_blob = any(field.actual == BLOB for field in synonym.fields)
    if 0 < record_length < described or (has_blob and record_length != described):
        raise FexError(Code.BAD_SYNONYM, f"the fields take {described} bytes, and LRECL is {record_length}")
    refuse_misdescribed(list(synonym.fields), path, encoding)
    if not synonym.null_flags:
        refuse_varying_records(synonym, path, record_length or described)
    return Binary(parts, record_length or described, encoding, big_endian, null_flags=synonym.null_flags)


@cache
def is_ebcdic(encoding: str) -> bool:
    return "A".encode(encoding) == b"\xc1"


def is_big_endian(synonym: Synonym) -> bool:
    if synonym.byte_order not in ("", "BE", "LE"):
        raise FexError(Code.BAD_SYNONYM, f"BYTEORDER is BE or LE, not {synonym.byte_order}")
    return synonym.byte_order == "BE" if synonym.byte_order else is_ebcdic(encoding_of(synonym.codepage))


def refuse_misdescribed(fields: Sequence[Field], path: str, encoding: str) -> None:
    """Refuse binary fields that the file cannot have, or that we would misread."""
    if is_ebcdic(encoding) and any(re.match("[FD][0-9]", field.actual) for field in fields):
        raise FexError(Code.NOT_SUPPORTED, "ACTUAL=F4 and D8 are not supported in an EBCDIC file")
    with open(path, "rb") as file:
        field = next((field for field in fields if is_binary([field])), None)
        if field and _LINES_OF_TEXT.fullmatch(file.read(4096)):
            message = (
                f"{field.name} has ACTUAL={field.actual}, which is binary, but the file is lines of text; write An"
            )
            raise FexError(Code.BAD_SYNONYM, message)


def refuse_varying_records(synonym: Synonym, path: str, length: int) -> None:
    """Refuse to cut a file into records of one length if descriptor words lead through it."""
    first = next(synonym.fields)
    is_binary_number = bool(re.match("[IFDH][0-9]|DATE", first.actual))
    if is_binary_number and not is_big_endian(synonym):
        return  # 2,048 would pass for a descriptor word
    lengths = _described_lengths(path)
    # The synonym may describe the word itself, if all records have one length.
    if lengths and not (lengths == {length} and (is_binary_number or not first.name)):
        message = f"the records of this file start with their lengths, so it has RECFM V or VB, not F of {length} bytes"
        raise FexError(Code.RECORD_UNREADABLE, message)


def _described_lengths(path: str) -> set[int]:
    """The lengths in the first descriptor words. Nothing, unless each leads to the next or to the file's end."""
    lengths, start, size = set[int](), 0, os.path.getsize(path)
    with open(path, "rb") as file:
        for _ in range(_DESCRIPTORS_TRIED):
            if start + DESCRIPTOR.size > size:
                # A file that was cut still has several.
                return lengths if start == size or len(lengths) > 1 else set()
            file.seek(start)
            length, flags = DESCRIPTOR.unpack(file.read(DESCRIPTOR.size))
            if flags or length < DESCRIPTOR.size:
                return set()
            lengths.add(length)
            start += length
    return lengths


def part_of(field: Field, *, dates_are_days: bool) -> Part:
    if field.actual == BLOB:
        return Part("", "A", _BLOB_BYTES)
    if field.actual == "DATE":
        return Part(field.name, "DATE", 4)
    if dates_are_days and field.actual in ("I4", "I8") and field.usage.kind is Kind.DATE:
        if field.usage.unit != "day":
            raise FexError(Code.NOT_SUPPORTED, f"{field.name} is a binary date with no day, which is not supported")
        return Part(field.name, "DATE", int(field.actual[1]))
    if field.actual == "H8":
        return Part(field.name, "H", 8)
    if varying := _VARYING.fullmatch(field.actual):
        return Part(field.name, "V", 2 + int(varying[1]))
    found, usage = _ACTUAL.fullmatch(field.actual), field.usage
    if not found or int(found[2]) not in _SIZES.get(found[1], range(1, 100_000)):
        known = "An, AnV, Zn, I1, I2, I4, I8, P1 to P16, F4, D8, H8 and DATE"
        where = "in a file with binary fields or several segments"
        message = f"{field.name} has ACTUAL={field.actual}; {where}, the formats are {known}"
        raise FexError(Code.NOT_SUPPORTED, message)
    implied = usage.decimals if found[1] == "P" and usage.kind is not Kind.INTEGER else 0
    digits = usage.width if usage.temporal else 0
    is_unsigned = field.actual.endswith("U") or (found[1] == "I" and int(found[2]) == 1)
    has_spare_digit = field.actual.removesuffix("U").endswith("E")
    return Part(field.name, found[1], int(found[2]), int(found[3] or implied), digits, is_unsigned, has_spare_digit)


def _zoned(part: Part, text: str) -> str:
    number = _unpunched(text)
    if part.is_unsigned and (number != text or "-" in text or "+" in text):
        raise ValueError
    return number.rjust(part.size)


def _unpunched(text: str) -> str:
    """A zoned number may have its sign in its last digit, or after it."""
    if text[-1] in "+-" and text[:-1].strip(" "):
        return text[-1] + text[:-1].strip(" ")
    for sign, digits in (("", "{ABCDEFGHI"), ("-", "}JKLMNOPQR"), ("-", "pqrstuvwxy")):
        if text[-1] in digits:
            return f"{sign}{text[:-1].strip(' ')}{digits.index(text[-1])}"
    return text
