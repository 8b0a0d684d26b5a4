"""What is known of a date-time's zone, which a format such as HYYMDS does not say, and conversions that follow it."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from sqlglot import exp

from agentsrv.data.core.duckdb_session import sql_of
from agentsrv.data.core.sql_trees import sql
from agentsrv.data.core.types import INSTANT, LOCAL_TIME, Typed
from agentsrv.data.core.zones import as_its_source_showed, from_local_time
from fexlang import nodes
from fexlang.dates import has_zone
from fexlang.errors import FexError
from fexlang.formats import DataType, Format, Kind
from fexlang.holes import Holes, fill
from fexlang.values import plain

_CLOCKS = ("DT_CURRENT_DATETIME", "HGETC")
_IN_UTC = ("DT_TOUTC", "HGETZ")
_WITH_NO_ZONE = ("DT_TOLOCAL",)
_CHOOSING = ("COALESCE", "MAX", "MIN", "HINPUT")
"""The functions whose result may come from any of their arguments. The others work on their first."""


def with_zone_of(
    node: nodes.Expression | None, format: Format, format_of: Callable[[str], Format], holes: Holes
) -> Format:
    """The format for the expression's value, with what is known of the zone of the date-times that it comes from."""
    if node is None or format.kind is not Kind.DATETIME:
        return format
    return format.for_values_of(_sources(node, format_of, holes))


def as_instant(value: Typed) -> Typed:
    """A time by the agent's clock as an instant. Any other value is left as it is."""
    if value.format.data_type is not DataType.LOCAL_TIME:
        return value
    return Typed(
        sql(from_local_time(":clock"), clock=value.sql), value.format.typed_as(DataType.INSTANT), value.missing
    )


def without_zone(value: Typed) -> Typed:
    """An instant for a place that holds no zone. Any other value is left as it is."""
    if not value.format.source_zone:
        return value
    clock = exp.Var(this=as_its_source_showed(f"({sql_of(value.sql)})", value.format))
    return Typed(clock, value.format.typed_as(None), value.missing)


def _sources(node: nodes.Expression, format_of: Callable[[str], Format], holes: Holes) -> Iterator[Format]:
    pending: list[nodes.Expression | None] = [node]
    for each in pending:
        match each:
            case nodes.Name() | nodes.Last():
                with suppress(FexError):  # it is no field, which is for the compiler to judge
                    yield format_of(each.name)
            case nodes.Text() | nodes.DateTime() if has_zone(plain(fill(each.text, holes))):
                yield INSTANT
            case nodes.Group():
                pending.append(each.inner)
            case nodes.If():
                pending += [*(result for _, result in each.branches), each.otherwise]
            case nodes.Call() if each.name in _CLOCKS:
                yield LOCAL_TIME
            case nodes.Call() if each.name in _IN_UTC:
                yield INSTANT
            case nodes.Call() if each.name not in _WITH_NO_ZONE:
                pending += each.arguments if each.name in _CHOOSING else each.arguments[:1]
