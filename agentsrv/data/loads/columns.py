"""Which columns of a request are loaded, and which fields of its source they hold."""

from collections.abc import Hashable, Sequence

from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.extracts import held_name, relation_of
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.plan import Lines, Output, Plan, Role
from fexlang.connectors import ENGINES
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.requests.syntax import Sort

LOADED = Destination("HOLD")


def loaded_name(output: Output, context: Context) -> str:
    return held_name(output, "ON", context)


def distinct_outputs(outputs: Sequence[Output], context: Context) -> list[Output]:
    """Each column once: PRINT * with a BY gives that field twice. Hidden ones come last, and are not loaded."""
    in_order = sorted(outputs, key=lambda output: not output.shown)
    distinct: dict[Hashable, Output] = {}
    for output in in_order:
        distinct.setdefault((loaded_name(output, context), output.field.column, output.across), output)
    return list(distinct.values())


def incoming_of(plan: Plan, lines: Lines) -> tuple[Incoming, list[Output]]:
    """The lines as rows to load, and the outputs that go into the target. Those are the rows' first fields."""
    outputs = distinct_outputs(lines.outputs, plan.context)
    shown = [output for output in outputs if output.shown]
    if not shown:
        raise FexError(Code.REQUEST_INCOMPLETE, "this request has no column to load")
    sorts = [index for index, output in enumerate(outputs) if output.role in (Role.KEY, Role.HIDDEN_KEY)]
    relation = relation_of(lines, outputs, "ON", LOADED, plan.context)
    return Incoming(relation, plan.context, sorted_by=None if _has_order(plan) else sorts), shown


def source_key(plan: Plan, outputs: Sequence[Output], fields: Sequence[Field]) -> tuple[str, ...]:
    """The fields that hold the key of the request's one source, if each line is one of its records."""
    segments = [segment for structure in plan.records.structures for segment in structure.segments]
    if len(segments) > 1 or not plan.detail or plan.across:
        return ()
    sorted_by = {key.field.column: plan.records.field(key.sort.item).column for key in plan.keys if _is_plain(key.sort)}
    names = {
        sorted_by.get(output.field.column, output.field.column): field.name
        for output, field in zip(outputs, fields, strict=True)
    }
    key = [segments[0].fields[index].column for index in segments[0].source.key]
    return tuple(names[column] for column in key) if names.keys() >= set(key) else ()


def _is_plain(sort: Sort) -> bool:
    return not (sort.total or sort.bands or sort.item.format)


def _has_order(plan: Plan) -> bool:
    """Whether the request's sources have an order. A table has none, nor has the answer to a query with no ORDER BY."""
    synonyms = [segment.source.synonym for structure in plan.records.structures for segment in structure.segments]
    return not any(each.suffix in ENGINES or each.segments[0].option("ROW_ORDER") == "NONE" for each in synonyms)
