"""Small helpers for Arrow's arrays."""

from array import array

import pyarrow as pa
from pyarrow import compute

TEXT = pa.string()


def constant(text: str, type: pa.DataType = TEXT) -> pa.Scalar:
    """To convert a Python value, Arrow would load pandas where that is installed."""
    return as_one_text(text.encode()).cast(type)[0]


def as_one_text(content: bytes | memoryview) -> pa.Array:
    """An array of one text, which is not copied."""
    offsets = pa.py_buffer(array("q", [0, len(content)]))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(content)])


def as_bytes(content: bytes | memoryview) -> pa.Array:
    """An array of the bytes, which are not copied."""
    return pa.Array.from_buffers(pa.uint8(), len(content), [None, pa.py_buffer(content)])


def has_match(content: bytes | memoryview, pattern: str) -> bool:
    """Whether a regular expression matches somewhere. It takes each byte for a character."""
    return any_true(compute.match_substring_regex(as_one_text(content).view(pa.large_binary()), pattern))


def any_true(*tests: pa.Array) -> bool:
    return any(compute.any(test).as_py() for test in tests)


def is_padded(text: pa.Array) -> bool:
    """Whether any has a blank at either end."""
    return b" " in bytes_of(text) and any_true(compute.starts_with(text, " "), compute.ends_with(text, " "))


def bytes_of(text: pa.Array) -> bytes:
    """All its texts, one after another."""
    content: bytes = text.buffers()[2].to_pybytes()
    return content


def trimmed(text: pa.Array) -> pa.Array:
    return empty_as_null(compute.ascii_trim(text, " "))


def empty_as_null(text: pa.Array) -> pa.Array:
    is_empty = compute.equal(text, constant(""))
    return compute.if_else(is_empty, pa.nulls(len(text), TEXT), text) if any_true(is_empty) else text
