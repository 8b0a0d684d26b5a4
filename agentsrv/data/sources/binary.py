"""FIX files that hold binary numbers: records of one length in bytes, with no line ends."""

import re
import struct
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal

from msgspec import Struct

from agentsrv.data.sources.records import Record
from fexlang.dates import BASE_DATE
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.synonyms.model import Field, Synonym

_ACTUAL = re.compile(r"([AZIPFD])([0-9]{1,5})(?:\.([0-9]{1,2}))?(?![VW]$)[A-Z]*")
_BINARY = re.compile(r"[IPFD][0-9]|DATE")
_SIZES = {"I": (1, 2, 4, 8), "P": range(1, 17), "F": (4,), "D": (8,)}
_LINES_OF_TEXT = re.compile(rb"[^\0-\x1f]+\r?\n[^\0-\x08\x0e-\x1f]*")
_PACKED = re.compile("([0-9]+)([a-f])")


class Part(Struct, frozen=True):
    name: str
    letter: str
    """That of its ACTUAL format, or DATE."""
    size: int
    decimals: int = 0
    digits: int = 0
    """For a date that is held as a number, whose leading zeros count."""


class Binary(Struct, frozen=True):
    parts: tuple[Part, ...]
    length: int
    encoding: str
    big_endian: bool
    skips_empty_rows: bool = False
    keeps_blanks: bool = True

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

    def table(self, path: str, types: Sequence[str]) -> None:
        return None

    def can_trim(self, path: str) -> bool:
        return True

    def _items(self, data: bytes) -> list[str]:
        if len(data) < self.length:
            raise ValueError(f"this record has {len(data)} bytes, not {self.length}; check ACTUAL and LRECL")
        items, start = [], 0
        for part in self.parts:
            piece = data[start : (start := start + part.size)]
            try:
                items.append(self._item(part, piece) if part.name else "")
            except (ValueError, OverflowError):
                raise ValueError(f"{part.name}: the bytes {piece.hex()} are no value of its ACTUAL format") from None
        return items

    def _item(self, part: Part, data: bytes) -> str:
        if part.letter in ("A", "Z"):
            text = data.decode(self.encoding)
            return _unpunched(text) if part.letter == "Z" else text
        if part.letter in ("F", "D"):
            (real,) = struct.unpack("<>"[self.big_endian] + part.letter.lower(), data)
            return repr(real) if part.letter == "D" else f"{real:.7g}"
        if part.letter == "P":
            if not (found := _PACKED.fullmatch(data.hex())):
                raise ValueError
            number = -int(found[1]) if found[2] in "bd" else int(found[1])
        else:
            number = int.from_bytes(data, "big" if self.big_endian else "little", signed=part.size > 1)
        if part.letter == "DATE":
            return (BASE_DATE + timedelta(number)).isoformat()
        return f"{Decimal(f'{number}e-{part.decimals}'):f}".zfill(part.digits)


def is_binary(fields: Sequence[Field]) -> bool:
    return any(_BINARY.match(field.actual) for field in fields)


def binary_layout(synonym: Synonym, path: str, encoding: str, record_length: int) -> Binary:
    parts = tuple(map(_part, synonym.fields))
    described = sum(part.size for part in parts)
    mainframe = "A".encode(encoding) == b"\xc1"
    if synonym.byte_order not in ("", "BE", "LE"):
        raise FexError(Code.BAD_SYNONYM, f"BYTEORDER is BE or LE, not {synonym.byte_order}")
    if 0 < record_length < described:
        raise FexError(Code.BAD_SYNONYM, f"the fields take {described} bytes, and LRECL is {record_length}")
    if mainframe and any(part.letter in ("F", "D") for part in parts):
        raise FexError(Code.NOT_SUPPORTED, "ACTUAL=F4 and D8 are not supported in an EBCDIC file")
    with open(path, "rb") as file:
        if _LINES_OF_TEXT.fullmatch(file.read(4096)):
            field = next(field for field in synonym.fields if is_binary([field]))
            message = (
                f"{field.name} has ACTUAL={field.actual}, which is binary, but the file is lines of text; write An"
            )
            raise FexError(Code.BAD_SYNONYM, message)
    big_endian = synonym.byte_order == "BE" if synonym.byte_order else mainframe
    return Binary(parts, record_length or described, encoding, big_endian)


def _part(field: Field) -> Part:
    if field.actual == "DATE":
        return Part(field.name, "DATE", 4)
    found, usage = _ACTUAL.fullmatch(field.actual), field.usage
    if not found or int(found[2]) not in _SIZES.get(found[1], range(1, 100_000)):
        known = "An, Zn, I1, I2, I4, I8, P1 to P16, F4, D8 and DATE"
        message = f"{field.name} has ACTUAL={field.actual}; in a FIX file with binary fields, the formats are {known}"
        raise FexError(Code.NOT_SUPPORTED, message)
    implied = usage.decimals if found[1] == "P" and usage.kind is not Kind.INTEGER else 0
    digits = usage.width if usage.temporal else 0
    return Part(field.name, found[1], int(found[2]), int(found[3] or implied), digits)


def _unpunched(text: str) -> str:
    """A zoned number may have its sign in its last digit."""
    for sign, digits in (("", "{ABCDEFGHI"), ("-", "}JKLMNOPQR"), ("-", "pqrstuvwxy")):
        if text[-1] in digits:
            return f"{sign}{text[:-1].strip(' ')}{digits.index(text[-1])}"
    return text
