"""Tells whether an expression's date-time is an instant. A format such as HYYMDS does not say."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from agentsrv.data.core.types import DATETIME
from fexlang import nodes
from fexlang.errors import FexError
from fexlang.formats import Format, Kind

CLOCKS = ("DT_CURRENT_DATETIME", "HGETC")
_CHOOSING = ("COALESCE", "MAX", "MIN")
"""The functions whose result may be any of their arguments. The others work on their first."""


def with_zone_of(node: nodes.Expression | None, format: Format, format_of: Callable[[str], Format]) -> Format:
    """The format for the expression's value: that of an instant, if the value comes from a field that holds one."""
    if node is None or format.kind is not Kind.DATETIME:
        return format
    for name in _sources(node):
        with suppress(FexError):  # it is no field, which is for the compiler to judge
            format = format.for_values_of([format_of(name)])
    return format


def clock_beside_instant(test: nodes.Expression, format_of: Callable[[str], Format]) -> bool:
    """Whether a test compares an instant with the present time, which the agent tells in its own zone."""
    compared = [test.left, *test.values] if isinstance(test, nodes.Compare) else []
    compared += [test.operand, test.low, test.high] if isinstance(test, nodes.Between) else []
    calls = (each.name for node in compared for each in nodes.walk(node) if isinstance(each, nodes.Call))
    return any(name in CLOCKS for name in calls) and any(
        with_zone_of(node, DATETIME, format_of).is_instant for node in compared
    )


def _sources(node: nodes.Expression) -> Iterator[str]:
    pending: list[nodes.Expression | None] = [node]
    for each in pending:
        match each:
            case nodes.Name() | nodes.Last():
                yield each.name
            case nodes.Group():
                pending.append(each.inner)
            case nodes.If():
                pending += [*(result for _, result in each.branches), each.otherwise]
            case nodes.Call():
                pending += each.arguments if each.name in _CHOOSING else each.arguments[:1]
