"""Converts the bytes of one field in many instances at once.

`Binary.item` defines what bytes mean. Whole columns of the usual kinds are converted without it, and give the same.
"""

import math
import re
from binascii import hexlify
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
from msgspec import Struct
from pyarrow import compute

from agentsrv.data.connectors.segments.arrays import flags, from_bytes, from_integers, number, texts, texts_of_width
from agentsrv.data.connectors.segments.blocks import WIDE, Block
from agentsrv.data.connectors.segments.layout import Item
from agentsrv.data.connectors.text.binary import ZONED_FROM_EBCDIC, Binary, Part, is_ebcdic
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.core.types import type_name
from fexlang.formats import Kind

_MOST_DIGITS = 18
_TWO_DIGITS = bytes(byte for byte in range(256) if byte >> 4 < 10 and byte & 15 < 10)
_DIGIT_AND_SIGN = bytes(byte for byte in range(256) if byte >> 4 < 10 and byte & 15 >= 10)
_ZERO_FIRST = bytes(range(16))
_PACKED_SIGNS = bytes(255 if byte & 15 in (11, 13) else 1 for byte in range(256))
_WITHOUT_SIGN = bytes(byte & 0xF0 for byte in range(256))
_ZONED_DIGITS = bytes.maketrans(b"{ABCDEFGHI}JKLMNOPQRpqrstuvwxy", b"0123456789" * 3)
_ZONED_SIGNS = bytes(255 if byte in b"}JKLMNOPQRpqrstuvwxy-" else 1 for byte in range(256))
_STARTS_A_CHARACTER = bytes(byte & 0xC0 != 0x80 for byte in range(256))
_WHOLE_NUMBER = re.compile(r"\s*[-+]?[0-9]+")


class Converted(NamedTuple):
    values: pa.Array
    is_bad: pa.Array | None = None
    """A bad value is also null."""


class Converter(Struct, frozen=True):
    """Gives a field's values as numbers where it can, and else as text for its decoder."""

    item: Item
    decoder: Decoder
    big_endian: bool

    @property
    def scale(self) -> int:
        """The digits after the point that the file implies."""
        part, usage = self.item.part, self.item.field.usage
        return usage.decimals * (usage.kind is not Kind.INTEGER) if part.letter == "Z" else part.decimals

    @property
    def type(self) -> pa.DataType:
        part, usage = self.item.part, self.item.field.usage
        if part.letter == "D" and usage.kind is Kind.FLOAT:
            return pa.float64()
        digits = {"P": 2 * part.size - 1, "Z": part.size, "I": 0}.get(part.letter)
        is_exact = self.scale <= (_MOST_DIGITS if usage.kind is Kind.FLOAT else self._decimals)
        is_number = usage.numeric and digits is not None and digits <= _MOST_DIGITS and is_exact
        return pa.int64() if is_number else pa.large_string()

    @property
    def needs_decoder(self) -> bool:
        """Whether only its decoder can tell all the bad values."""
        return self.type == pa.large_string() and self.item.field.usage.kind is not Kind.TEXT

    def value(self) -> str:
        """SQL for the value of what `convert` gives. It is NULL for an empty or a bad item."""
        item, scale = self.decoder.item, self.scale
        if self.type == pa.large_string():
            return self.decoder.value()
        if self.type == pa.int64() and scale:
            item = f"CAST({item} AS DECIMAL({19 if self._largest > 10**18 else 18}, 0)) * {Decimal(1).scaleb(-scale):f}"
        return f"CAST({item} AS {self.decoder.type})"

    def bytes_at(self, block: Block, pieces: pa.Array) -> bytes:
        """Its bytes in each of a block's `pieces`, side by side."""
        cut = compute.binary_slice(pieces, self.item.start * block.unit, self.item.end * block.unit)
        size = len(cut) * self.item.part.size * block.unit
        return bytes(memoryview(cut.buffers()[2])[:size]) if size else b""

    def convert(self, content: bytes, encoding: str) -> Converted:
        width = self.item.part.size * (4 if encoding == WIDE else 1)
        if not content:
            return Converted(pa.nulls(0, self.type))
        if (values := self._all_at_once(content, width, encoding)) is not None:
            return Converted(values)
        distinct = from_bytes(content, pa.binary(width)).dictionary_encode()
        found = [self._one(each, encoding) for each in distinct.dictionary.to_pylist()]
        values = pa.array([value for value, _ in found], self.type).take(distinct.indices)
        is_bad = flags(bad for _, bad in found)
        return Converted(values, is_bad.take(distinct.indices) if is_bad.true_count else None)

    def is_sound(self, content: bytes, encoding: str) -> bool:
        """Whether it is plain that no value is bad, without converting any."""
        part = self.item.part
        if part.letter == "P" and self.type == pa.int64() and 10 ** (2 * part.size - 1) <= self._largest:
            return _is_packed(content, part)
        return (
            part.letter == "A" and not self.needs_decoder and content.isascii() and encoding in ("ascii", "utf-8-sig")
        )

    def as_text(self, content: bytes, encoding: str) -> str | None:
        """One value as it is spelt, or None if it is bad."""
        part = self.item.part
        try:
            return Binary((part,), part.size, encoding, self.big_endian).item(part, content)
        except (ValueError, OverflowError):
            return None

    def reason(self, content: bytes, encoding: str) -> str:
        """Why a value is bad."""
        name, text = self.item.field.name, self.as_text(content, encoding)
        if text is None:
            return self.item.part.refusal(content)
        return f"{name}: {text.strip(' ')[:60]!r} {self.decoder.expectation()}"

    @property
    def _decimals(self) -> int:
        usage = self.item.field.usage
        return usage.decimals if usage.kind is Kind.PACKED else 0

    @property
    def _largest(self) -> int:
        """The digits, read as a whole number, fit the field if they are less than this."""
        is_short = type_name(self.item.field.usage).startswith("DECIMAL(18")
        return int(10 ** (_MOST_DIGITS - self._decimals + self.scale)) if is_short else 2**63

    def _one(self, content: bytes, encoding: str) -> tuple[object, bool]:
        """A value, and whether it is bad."""
        text = self.as_text(content, encoding)
        if text is None and self.item.is_redefined_text:
            return content.decode(encoding, "replace"), False
        if text is None or self.type == pa.large_string():
            return text, text is None
        if self.type == pa.float64():
            return (float(text), False) if math.isfinite(float(text)) else (None, True)
        if self.item.part.letter == "Z" and not _WHOLE_NUMBER.fullmatch(text):
            return None, text.strip(" ") not in ("", self.decoder.habits.missing_mark)
        digits = int(text.replace(".", ""))
        return (digits, False) if abs(digits) < self._largest else (None, True)

    def _all_at_once(self, content: bytes, width: int, encoding: str) -> pa.Array | None:
        """None unless all the values are good and of a usual kind."""
        part = self.item.part
        if self.type == pa.large_string():
            return _texts(content, part.size, encoding) if part.letter == "A" else None
        if part.letter == "P":
            values = _packed(content, part)
            if 10 ** (2 * width - 1) <= self._largest:
                return values
        elif part.letter == "Z":
            plain = content.decode(WIDE).encode("ascii", "replace") if encoding == WIDE else content
            values = _zoned(plain.translate(ZONED_FROM_EBCDIC) if is_ebcdic(encoding) else plain, part)
        else:
            type = self.type if part.letter == "D" else pa.type_for_alias(f"{'u' * part.is_unsigned}int{8 * width}")
            # Reversing all the bytes swaps those of each value, and the order of the values.
            values = from_bytes(content[::-1], type)[::-1] if self.big_endian else from_bytes(content, type)
        if values is None or self.type == pa.float64():
            return values if values is not None and compute.all(compute.is_finite(values)).as_py() else None
        least, greatest = compute.min_max(values).as_py().values()
        return values.cast(self.type) if max(-least, greatest) < self._largest else None


def _is_packed(content: bytes, part: Part) -> bool:
    last = content[part.size - 1 :: part.size]
    if part.is_unsigned and b"\xff" in last.translate(_PACKED_SIGNS):
        return False
    if part.has_spare_digit and content[:: part.size].translate(None, _ZERO_FIRST):
        return False
    return not last.translate(None, _DIGIT_AND_SIGN) and len(content.translate(None, _TWO_DIGITS)) == len(last)


def _packed(content: bytes, part: Part) -> pa.Array | None:
    if not _is_packed(content, part):
        return None
    size = part.size
    last, digits = content[size - 1 :: size], bytearray(content)
    digits[size - 1 :: size] = last.translate(_WITHOUT_SIGN)
    tenfold = texts_of_width(hexlify(digits), 2 * size).cast(pa.int64())
    return _signed(compute.divide(tenfold, number(10)), last.translate(_PACKED_SIGNS))


def _zoned(content: bytes, part: Part) -> pa.Array | None:
    size = part.size
    if part.is_unsigned and not content.isdigit():
        return None
    digits, first, last = bytearray(content), content[::size], content[size - 1 :: size]
    sign_first, sign_last = (size > 1 and not each.translate(None, b"+-") for each in (first, last))
    if sign_first or sign_last:
        del digits[0 if sign_first else size - 1 :: size]
    else:
        digits[size - 1 :: size] = last.translate(_ZONED_DIGITS)
    if not digits.isdigit():
        return None
    values = texts_of_width(digits, size - (sign_first or sign_last)).cast(pa.int64())
    return _signed(values, (first if sign_first else last).translate(_ZONED_SIGNS))


def _signed(values: pa.Array, signs: bytes) -> pa.Array:
    return compute.multiply(values, from_bytes(signs, pa.int8())) if b"\xff" in signs else values


def _texts(content: bytes, size: int, encoding: str) -> pa.Array | None:
    try:
        text = content.decode(encoding.removesuffix("-sig"))
    except UnicodeError:
        return None
    if len(text) * (4 if encoding == WIDE else 1) != len(content):
        return None
    encoded = text.encode()
    if len(encoded) == len(text):
        return texts_of_width(encoded, size)
    starts = compute.indices_nonzero(from_bytes(encoded.translate(_STARTS_A_CHARACTER), pa.uint8()))
    return texts(encoded, pa.concat_arrays([starts[::size].cast(pa.int64()), from_integers([len(encoded)])]))
