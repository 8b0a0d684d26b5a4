"""Gives a synonym's variables their values. It is parsed first, so no value can change its shape."""

import re
from collections.abc import Callable

from msgspec import structs

from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.holes import punch
from fexlang.references import Variable, parse_template
from fexlang.synonyms.model import Segment, Synonym, VirtualField
from fexlang.values import Piece, Value, concatenate, plain

LookUp = Callable[[str], Value | None]

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_SIGNS = ("DELIMITER", "RDELIMITER", "ENCLOSURE")


def bound(synonym: Synonym, look_up: LookUp) -> Synonym:
    """The synonym with values in its DATASET, its Access File and its expressions."""
    defaults = dict(synonym.defaults)

    def value_of(name: str) -> Value | None:
        value = look_up(name)
        return defaults.get(name.upper()) if value is None else value

    segments = tuple([_segment(segment, value_of) for segment in synonym.segments])
    return structs.replace(synonym, dataset=_substituted(synonym.dataset, value_of), segments=segments)


def _segment(segment: Segment, look_up: LookUp) -> Segment:
    access = tuple([(name, _substituted(value, look_up, strict=name not in _SIGNS)) for name, value in segment.access])
    virtual_fields = tuple([_virtual_field(field, look_up) for field in segment.virtual_fields])
    return structs.replace(segment, access=access, virtual_fields=virtual_fields)


def _virtual_field(field: VirtualField, look_up: LookUp) -> VirtualField:
    holes: list[Piece] = []

    def change(node: nodes.Expression) -> nodes.Expression:
        if isinstance(node, nodes.Text):
            return structs.replace(node, text=punch(_substituted(node.text, look_up, strict=False), holes))
        # One with no value fails only a request that uses this field, as with a filter that would prompt for it.
        if not isinstance(node, Variable) or look_up(node.name) is None:
            return node
        value = _value(node, look_up)
        if node.suffix != "QUOTEDSTRING" and _NUMBER.fullmatch(plain(value)):
            return nodes.Number(plain(value), offset=node.offset)
        return nodes.Text(punch(value, holes), offset=node.offset)

    try:
        return structs.replace(field, expression=nodes.rewrite(field.expression, change), holes=tuple(holes))
    except FexError as error:
        raise error.at(field.place) from None


def _substituted(text: Value, look_up: LookUp, *, strict: bool = True) -> Value:
    """Replace a text's variables. Unless `strict`, a lone & that starts no known one is text, as in 'R&D'."""
    if not isinstance(text, str) or "&" not in text:
        return text
    parts = parse_template(text)
    names = [part.name for part in parts if isinstance(part, Variable)]
    if not strict and not any(name.startswith("&&") or look_up(name) is not None for name in names):
        return text
    return concatenate([part if isinstance(part, str) else _value(part, look_up) for part in parts])


def _value(variable: Variable, look_up: LookUp) -> Value:
    if variable.indexes or variable.suffix not in ("", "EVAL", "QUOTEDSTRING"):
        message = f"in a synonym, {variable.name} can have no index, and no suffix but .EVAL and .QUOTEDSTRING"
        raise FexError(Code.NOT_SUPPORTED, message)
    value = look_up(variable.name)
    if value is None:
        raise FexError(Code.VARIABLE_HAS_NO_VALUE, f"the synonym uses {variable.name}, which has no value")
    return value
