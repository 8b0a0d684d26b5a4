"""MATCH FILE: merges the lines of several requests on the sort fields that they share."""

from itertools import takewhile

from msgspec import Struct, structs
from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import default_value
from agentsrv.data.expressions.widening import widened
from agentsrv.data.requests.blending import uses_several_facts
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.extracts import held_name, relation_of
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.plan import Lines, Output, Role
from agentsrv.data.requests.planning import plan_request
from agentsrv.data.requests.query_builder import Ordering, Rows, column, fresh_name, row_number, same, window
from agentsrv.data.requests.widening import shared_format
from agentsrv.data.targets.writing import write
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.requests.syntax import Match, Request

_KEPT = {
    "OLD-OR-NEW": ":old OR :new",
    "OLD-AND-NEW": ":old AND :new",
    "OLD": ":old",
    "NEW": ":new",
    "OLD-NOT-NEW": "NOT :new",
    "NEW-NOT-OLD": "NOT :old",
    "OLD-NOR-NEW": "NOT (:old AND :new)",
}


class _Side(Struct, frozen=True):
    rows: Rows
    keys: list[Field]
    descending: list[bool]
    values: list[Field]
    """All the columns, keys among them, under the names that they are held by."""
    summed: bool
    """Whether it has only one line for each combination of its keys."""
    records: int
    depths: dict[str, int]
    """For each column, how many of the keys settle it."""

    def repeats(self, shared: list[Field]) -> bool:
        """Whether it has one line for each shared key, which then stands beside all the other side's lines."""
        return bool(shared) and self.summed and len(self.keys) == len(shared)


def hold_match(match: Match, destination: Destination, context: Context) -> tuple[int, int]:
    """Write the merged lines, and return the numbers of records and of lines."""
    merged = _side(match.first, context)
    for step in match.steps:
        merged = _merged(merged, _side(step.request, context), step.keep, step.request.offset, context)
    outputs = [Output(field, Role.VALUE) for field in merged.values]
    relation = relation_of(Lines(merged.rows, tuple(outputs), None), outputs, "OFF", destination, context)
    return merged.records, write(relation, destination, context.workspace)


def _side(request: Request, context: Context) -> _Side:
    plan = plan_request(request, context, converts_keys=True)
    if uses_several_facts(plan):
        message = f"a side of MATCH FILE can use only one fact of {plan.records.main.name}"
        raise FexError(Code.NOT_SUPPORTED, message, offset=request.offset)
    lines = make_lines(plan)
    values = [structs.replace(output.field, name=held_name(output, "ON", context)) for output in lines.outputs]
    keys = [values[index] for index, output in enumerate(lines.outputs) if output.role in (Role.KEY, Role.HIDDEN_KEY)]
    rows, stored = context.store(lines.rows, [field.column for field in values], in_order=True)
    records = stored if lines.records is None else lines.records
    depths = {output.field.column: len(keys) if output.depth is None else output.depth for output in lines.outputs}
    return _Side(rows, keys, [key.sort.descending for key in plan.keys], values, not plan.detail, records, depths)


def _merged(old: _Side, new: _Side, keep: str, offset: int, context: Context) -> _Side:
    pairs = takewhile(lambda pair: pair[0].name.upper() == pair[1].name.upper(), zip(old.keys, new.keys, strict=False))
    keys = [_shared_key(one, other, offset) for one, other in pairs]
    places = [fresh_name("place"), fresh_name("place")]
    old_rows, new_rows = (_numbered(side, keys, place) for side, place in zip((old, new), places, strict=True))
    old_repeats, new_repeats = old.repeats(keys), new.repeats(keys)

    tests = [same(f"{places[0]}_{key.column}", f"{places[1]}_{key.column}") for key in keys]
    if not old_repeats and not new_repeats:
        tests.append(exp.EQ(this=column(places[0]), expression=column(places[1])))
    line = fresh_name("line")
    values = {
        key.column: sql("coalesce(:either)", either=[column(f"{place}_{key.column}") for place in places])
        for key in keys
    }
    rows = old_rows.joining(new_rows, tests, "FULL")
    rows = rows.adding({**values, line: sql("greatest(:places)", places=[column(place) for place in places])})

    # A key is on a side if any of its lines is; with no shared key, each line stands alone.
    partition = [] if old_repeats or new_repeats else [key.column for key in keys]
    rows = rows.adding({f"{place}_found": _found(place, partition) for place in places})
    rows = rows.where([sql(_KEPT[keep], old=column(f"{places[0]}_found"), new=column(f"{places[1]}_found"))])

    own = [[field for field in side.values if field not in side.keys[: len(keys)]] for side in (old, new)]
    defaults = {
        field.column: _or_default(field, place)
        for fields, place in zip(own, places, strict=True)
        for field in fields
        if not _is_declared_missing(field)
    }
    order = [
        Ordering(key.column, descending, not descending) for key, descending in zip(keys, old.descending, strict=False)
    ]
    rows = rows.replacing(defaults).ordered([*order, Ordering(line)])
    summed = old_repeats and new_repeats
    depths = {name: min(depth, len(keys)) for name, depth in (old.depths | new.depths).items()}
    depths |= {key.column: depth for depth, key in enumerate(keys, 1)}
    shared = {own.column: key for own, key in zip(old.keys, keys, strict=False)}
    fields = [*(shared.get(field.column, field) for field in old.values), *own[1]]
    if context.setting("MATCHCOLUMNORDER") == "GROUPED":
        fields.sort(key=lambda field: (depths[field.column], field not in keys))
    return _Side(rows, keys, old.descending, fields, summed, old.records + new.records, depths)


def _shared_key(one: Field, other: Field, offset: int) -> Field:
    format = shared_format(one, other, Code.JOIN_KEY_UNUSABLE, offset)
    missing, absent = one.missing or other.missing, one.absent or other.absent
    return structs.replace(one, format=format, column=fresh_name("key"), missing=missing, absent=absent)


def _numbered(side: _Side, keys: list[Field], place: str) -> Rows:
    """Add the shared keys in their common formats, and each line's place among those of its key."""
    values = {
        f"{place}_{key.column}": widened(own.typed, key.format) for key, own in zip(keys, side.keys, strict=False)
    }
    number = row_number([own.column for own in side.keys[: len(keys)]], side.rows.order)
    return side.rows.adding({**values, place: sql("1") if side.repeats(keys) else number})


def _found(place: str, partition: list[str]) -> Sql:
    found = sql(":place IS NOT NULL", place=column(place))
    return window(sql("bool_or(:found)", found=found), partition) if partition else found


def _is_declared_missing(field: Field) -> bool:
    """Whether a Master or a DEFINE says MISSING ON. Any column of a file or a table with no Master may be missing."""
    return field.missing and not (field.inferred or field.format.inferred or field.format.data_type)


def _or_default(field: Field, place: str) -> Sql:
    template = "CASE WHEN :place IS NULL THEN :default ELSE :value END"
    return sql(template, place=column(place), default=default_value(field.format), value=field.typed.sql)
