"""Replaces variables by their values."""

import re
from collections.abc import Callable
from functools import cache

from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.numbers import number_in
from fexlang.errors import Code, FexError
from fexlang.holes import HOLE, fill
from fexlang.limits import MAXIMUM_VALUE_LENGTH
from fexlang.references import NAME, Template, Variable, open_endings, with_endings
from fexlang.secrets import shortened
from fexlang.values import Value, concatenate, piece_count, plain, quoted

Expansion = Callable[[Frame], Value]

_ONE_LITERAL = re.compile(r"'(?:[^']|'')*+'")


def compile_parts(template: Template) -> list[Expansion]:
    parts = list(map(_compile_part, template))
    for at in open_endings(template):
        parts[at : at + 2] = (_compile_open_ended(template[at : at + 2], side) for side in (0, 1))
    return parts


def _compile_part(part: str | Variable) -> Expansion:
    return compile_text(part) if isinstance(part, str) else compile_variable(part)


def _compile_open_ended(pair: Template, side: int) -> Expansion:
    """A variable, or the text after it. Where the name ends depends on which names have values."""
    compiled = cache(_compile_part)
    return lambda frame: compiled(with_endings(pair, lambda name: frame.find(name) is not None)[side])(frame)


def compile_template(template: Template) -> Expansion:
    parts = compile_parts(template)
    if len(parts) == 1:
        return parts[0]
    return lambda frame: joined([part(frame) for part in parts])


def compile_text(text: str) -> Expansion:
    if HOLE.search(text):
        return lambda frame: fill(text, frame.holes)
    return lambda frame: text


def joined(values: list[Value]) -> Value:
    result = concatenate(values)
    if len(plain(result)) > MAXIMUM_VALUE_LENGTH or (
        not isinstance(result, str) and piece_count(result) > MAXIMUM_VALUE_LENGTH
    ):
        raise FexError(Code.LIMIT_EXCEEDED, f"a value may be {MAXIMUM_VALUE_LENGTH:,} characters long at most")
    return result


def full_name(variable: Variable, frame: Frame) -> str:
    """The name with the values of its indexes: `&A2` for `&A.&I`."""
    return variable.name + "".join([plain(frame.get(index, variable.offset)).strip() for index in variable.indexes])


def assignable_name(variable: Variable, frame: Frame) -> str:
    name = full_name(variable, frame)
    if variable.indexes and not NAME.fullmatch(name.replace(variable.name, "&_", 1)):
        raise FexError(
            Code.SYNTAX_ERROR, f"the index makes {shortened(name)!r}, which is no name", offset=variable.offset
        )
    return name


def compile_variable(variable: Variable) -> Expansion:
    if describe := _DESCRIPTIONS.get(variable.suffix):
        return lambda frame: describe(frame.find(full_name(variable, frame)))
    value = _compile_value(variable)
    if variable.suffix == "QUOTEDSTRING":
        return lambda frame: _quoted_string(value(frame))
    if variable.suffix == "TRUSTED":
        return lambda frame: plain(value(frame))
    return value


def _compile_value(variable: Variable) -> Expansion:
    name, offset = variable.name, variable.offset
    if not variable.indexes:
        return lambda frame: frame.get(name, offset)

    def indexed(frame: Frame) -> Value:
        whole = full_name(variable, frame)
        if frame.find(whole) is not None or frame.find(name) is None:
            return frame.get(whole, offset)
        # No such element, but the first name has a value of its own: this is `&SCHEMA.&TABLE`.
        return joined([frame.get(name), *(part for index in variable.indexes for part in (".", frame.get(index)))])

    return indexed


def _quoted_string(value: Value) -> Value:
    return value if _ONE_LITERAL.fullmatch(plain(value)) else quoted(value)


def _type(value: Value | None) -> str:
    if value is None:
        return "U"
    number = number_in(plain(value)) if plain(value).strip() else None
    return "N" if number is not None and abs(number) < 2**31 else "A"


_DESCRIPTIONS: dict[str, Callable[[Value | None], str]] = {
    "EXISTS": lambda value: "0" if value is None else "1",
    "LENGTH": lambda value: "0" if value is None else str(len(plain(value))),
    "TYPE": _type,
}
