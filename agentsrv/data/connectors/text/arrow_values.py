"""Turns a column of items into values with Arrow. It gives what `Decoder` gives, or fails with a ValueError."""

import re
from array import array

import pyarrow as pa
from pyarrow import compute

from agentsrv.data.connectors.text.blocks import Unusual
from agentsrv.data.connectors.text.decoding import EXACT_DIGITS, Decoder
from agentsrv.data.connectors.text.spellings import date_shape

_TYPES = {
    "VARCHAR": pa.string(),
    "BIGINT": pa.int64(),
    "DOUBLE": pa.float64(),
    "DATE": pa.date32(),
    "TIMESTAMP": pa.timestamp("us"),
}
_DECIMALS = {"18": pa.decimal64, "38": pa.decimal128}
_SWAP_MARKS = bytes.maketrans(b",.", b".,")


def arrow_type(decoder: Decoder) -> pa.DataType:
    found = re.fullmatch(r"DECIMAL\((\d+), (\d+)\)", decoder.type)
    return _DECIMALS[found[1]](int(found[1]), int(found[2])) if found else _TYPES[decoder.type]


def numbers(text: pa.Array, type: pa.DataType, decimal_mark: str) -> pa.Array:
    """Arrow's cast, less what it forgives: 0x1F, a decimal's exponent or overflow, and nan."""
    *places, digits = text.buffers()
    content = digits.to_pybytes()
    if decimal_mark == ",":
        text = pa.Array.from_buffers(text.type, len(text), [*places, pa.py_buffer(content.translate(_SWAP_MARKS))])
    if pa.types.is_decimal(type):
        refuse_if(has_one_of(content, b"eE"))
        return _decimals(text, type)
    refuse_if(type == pa.int64() and has_one_of(content, b"xX"))
    values = text.cast(type)
    refuse_if(type == pa.float64() and any_true(compute.invert(compute.is_finite(values))))
    return values


def _decimals(text: pa.Array, type: pa.DataType) -> pa.Array:
    most_digits = (compute.max(compute.binary_length(text)).as_py() or 0) + type.scale
    if most_digits > EXACT_DIGITS or type.bit_width > 64:
        refuse_if(most_digits > type.precision)
        return text.cast(type)
    # A double keeps this many digits, so it shows whether any would be rounded away, and is read in half the time.
    doubles, unit = text.cast(pa.float64()), constant(f"1e{type.scale}", pa.float64())
    units = compute.floor(compute.add(compute.multiply(doubles, unit), constant("0.5", pa.float64())))
    refuse_if(any_true(compute.not_equal(compute.divide(units, unit), doubles)))
    return units.cast(pa.int64()).view(type)


def iso_dates(text: pa.Array, type: pa.DataType) -> pa.Array:
    """Arrow would forgive an hour with no minutes."""
    refuse_if(pa.types.is_timestamp(type) and any_true(compute.match_like(text, "_" * len("2030-01-01 10"))))
    return text.cast(type)


def days(text: pa.Array, picture: str) -> pa.Array:
    """Few days differ, so each is respelt as ISO only once. Arrow's own strptime would take 31 February."""
    coded = text.dictionary_encode()
    refuse_if(any_true(compute.invert(compute.match_substring_regex(coded.dictionary, f"^{date_shape(picture)}$"))))
    parts = [
        compute.ascii_lpad(compute.replace_substring_regex(coded.dictionary, date_shape(picture, part), r"\2"), 2, "0")
        for part in ("%Y", "%m", "%d")
    ]
    return compute.binary_join_element_wise(*parts, constant("-", pa.string())).cast(pa.date32()).take(coded.indices)


def constant(text: str, type: pa.DataType) -> pa.Scalar:
    """To convert a Python value, Arrow would load pandas where that is installed."""
    return as_one_text(text.encode()).cast(type)[0]


def as_one_text(content: bytes | memoryview) -> pa.Array:
    """An array of one text, which is not copied."""
    offsets = pa.py_buffer(array("q", [0, len(content)]))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(content)])


def has_one_of(content: bytes, letters: bytes) -> bool:
    return any(letter in content for letter in letters)


def any_true(*tests: pa.Array) -> bool:
    return any(compute.any(test).as_py() for test in tests)


def refuse_if(is_unusual: bool) -> None:
    if is_unusual:
        raise Unusual
