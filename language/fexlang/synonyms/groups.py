"""A GROUP declaration, which gives one name to the fields that follow it."""

import re
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate

from fexlang import nodes
from fexlang.errors import Place
from fexlang.formats import Kind, text_format
from fexlang.synonyms.declarations import Declaration
from fexlang.synonyms.model import Field, VirtualField


def group_field(declaration: Declaration, following: Sequence[Field], place: Place) -> VirtualField:
    """Make a GROUP's text field: its members side by side, numbers and dates as their digits."""
    members = [field for field in following[: _member_count(declaration, following)] if field.name]
    if not members:
        name = declaration.values["GROUP"]
        raise declaration.fault("", f"the GROUP {name} needs ELEMENTS=n, or a length that the fields after it fill")
    parts: list[nodes.Expression] = [
        nodes.Name(field.name) if field.usage.kind is Kind.TEXT else nodes.Call("EDIT", (nodes.Name(field.name),))
        for field in members
    ]
    value = reduce(lambda left, right: nodes.Binary("|", left, right), parts)
    format = text_format(sum(field.usage.width for field in members))
    return VirtualField("DEFINE", declaration.values["GROUP"].upper(), format, value, place)


def _member_count(declaration: Declaration, following: Sequence[Field]) -> int:
    values = declaration.values
    if "ELEMENTS" in values:
        return _length(values["ELEMENTS"])
    if "ACTUAL" in values:
        length, sizes = _length(values["ACTUAL"]), [_length(field.actual) for field in following]
    else:
        length, sizes = _length(values.get("USAGE", "")), list(map(_internal_size, following))
    ends = list(accumulate(sizes))
    return ends.index(length) + 1 if length in ends else 0


def _length(format: str) -> int:
    found = re.search("[0-9]{1,9}", format)
    return int(found[0]) if found else 0


def _internal_size(field: Field) -> int:
    """The bytes that FOCUS counts for a member."""
    usage = field.usage
    if usage.kind is Kind.TEXT:
        return usage.width
    if usage.kind is Kind.PACKED:
        return 8 if usage.width <= 15 else 16
    return 8 if usage.spelling.upper().startswith("D") and usage.numeric else 4
