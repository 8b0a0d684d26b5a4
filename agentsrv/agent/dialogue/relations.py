"""Comparing two operands: as numbers if both look like one, else as text. A day is the same however spelt."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from agentsrv.agent.dialogue.numbers import Number, Operand, number_in, spelled
from fexlang.nodes import Relation
from fexlang.values import plain

Test = Callable[[Operand, Operand], bool]

_DAY = re.compile(r"\d{4}(-?)\d\d\1\d\d *")

ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "EQ": operator.eq,
    "IN": operator.eq,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}


def text_of(operand: Operand) -> str:
    return spelled(operand) if isinstance(operand, int | float) else plain(operand)


def test(relation: Relation, escape: str = "", as_text: bool = False) -> Test:
    if relation == "CONTAINS":
        return lambda a, b: text_of(b) in text_of(a)
    if relation == "LIKE":
        return lambda a, b: fnmatchcase(text_of(a).rstrip(" "), _glob(text_of(b).rstrip(" "), escape))
    order = ORDERS[relation]

    def ordered(a: Operand, b: Operand) -> bool:
        if not as_text and (first := _number(a)) is not None and (second := _number(b)) is not None:
            return order(first, second)
        left, right = text_of(a), text_of(b)
        if not as_text and _DAY.fullmatch(left) and _DAY.fullmatch(right):
            left, right = left.replace("-", ""), right.replace("-", "")
        return order(left.ljust(len(right)), right.ljust(len(left)))

    return ordered


_at_most = test("LE")


def between(value: Operand, low: Operand, high: Operand) -> bool:
    return _at_most(low, value) and _at_most(value, high)


def _number(operand: Operand) -> Number | None:
    return operand if isinstance(operand, int | float) else number_in(plain(operand))


@lru_cache(maxsize=256)
def _glob(mask: str, escape: str) -> str:
    """Translate a LIKE mask into a pattern for fnmatch, whose matching cannot take exponential time."""

    def translate(found: re.Match[str]) -> str:
        character = found[0][-1]
        if len(found[0]) == 1 and character in "%_":
            return "*" if character == "%" else "?"
        return f"[{character}]" if character in "*?[" else character

    return re.sub(f"(?s){re.escape(escape)}.|." if escape else "(?s).", translate, mask)
