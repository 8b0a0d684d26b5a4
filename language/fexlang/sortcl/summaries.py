"""The rows of one output section: its selection, and its sums, counts and their like."""

from msgspec import structs

from fexlang.sortcl.expressions import Scope
from fexlang.sortcl.job import Section
from fexlang.sortcl.nodes import Aggregate, Expression, Logic, Name, fault, refuse
from fexlang.sortcl.values import Value, number

_FUNCTIONS = {"SUM": "SUM", "AVERAGE": "AVG", "MAXIMUM": "MAX", "MINIMUM": "MIN", "COUNT": "COUNT"}

DETAIL, TOTAL = 0, 1000
"""The levels of a section. Those of subtotals lie between, the finer ones lower."""


def select_rows(scope: Scope, section: Section) -> int:
    """Apply an output section's selection and aggregates, and return its level."""
    aggregates, filters = section.aggregates, section.filters
    running = [each for each in aggregates if each.running]
    if running and len(running) < len(aggregates):
        refuse("RUNNING beside an aggregate that is not", running[0], "repeat the /OUTFILE for each kind")
    mentioned = scope.mentions(each.test for each in filters)
    comes_last = bool(mentioned & {*(each.name.upper() for each in aggregates), *(scope.own if running else ())})
    if not comes_last:
        scope.keep_selected(filters)
    level = _summarise(scope, aggregates) if aggregates and not running else DETAIL
    scope.rows.fields |= {each.name.upper(): _running(scope, each) for each in running}
    if comes_last:
        scope.keep_selected(filters)
    scope.keep_slice(section.settings.get("OUTSKIP"), section.settings.get("OUTCOLLECT"))
    return level


def _summarise(scope: Scope, aggregates: list[Aggregate]) -> int:
    """Reduce each group to one row. Every other field has the value of the group's last record."""
    rows, first = scope.rows, aggregates[0]
    for other in aggregates:
        if _spelling(other.at) != _spelling(first.at):
            refuse("a different BREAK in one output section", other, "repeat the /OUTFILE for each level")
    with scope.within(first):
        groups, depth = _groups(scope, first.at)
    totals = {each.name.upper(): _total(scope, each, "") for each in aggregates}
    columns = {name: name if name in groups else f"LAST({name} {rows.order_by})" for name in rows.columns}
    for name, total in totals.items():
        column = rows.namer(name)
        columns[column] = total.number or total.text
        rows.fields[name] = structs.replace(total, number=total.number and column, text=total.text and column)
    rows.select("totals", columns, f"GROUP BY {', '.join(groups)}" if groups else "HAVING COUNT(*) > 0")
    if [term.removesuffix(" DESC") for term in rows.order[: len(groups)]] == groups and groups:
        rows.order = rows.order[: len(groups)]
    rows.in_order = not groups
    return TOTAL - depth


def _spelling(expression: Expression | None) -> str:
    return repr(expression).upper()


def _groups(scope: Scope, at: Expression | None) -> tuple[list[str], int]:
    """The columns that tell a group, and how fine the groups are. A group is a run of records."""
    rows, keys = scope.rows, list(scope.rows.keys)
    if at is None:
        return [], 0
    names = _changing(scope, at)
    values = {scope.value(name).comparable() for name in names}
    if values and values == set(keys[: len(values)]):
        return [rows.keys[key] for key in keys[: len(values)]], len(values)
    starts = f"CASE WHEN {scope.test(at)} THEN 1 ELSE 0 END"
    run = rows.column(
        "RUN", f"SUM({rows.column('STARTS_RUN', starts)}) OVER ({rows.order_by} ROWS UNBOUNDED PRECEDING)"
    )
    depths = [keys.index(value) + 1 if value in keys else len(keys) + len(values) for value in values]
    return [run], min(max(depths, default=len(keys) + 1), TOTAL - 1)


def _changing(scope: Scope, at: Expression) -> list[Name]:
    """The fields of a BREAK that does nothing but test them for a change."""
    if isinstance(at, Name) and (condition := scope.conditions.get(at.name.upper())):
        at = condition.test
    tests = at.tests if isinstance(at, Logic) and at.connective == "OR" else (at,)
    names = [test for test in tests if isinstance(test, Name) and test.name.upper() not in scope.conditions]
    return names if len(names) == len(tests) else []


def _running(scope: Scope, aggregate: Aggregate) -> Value:
    with scope.within(aggregate):
        groups, _ = _groups(scope, aggregate.at)
    partition = f"PARTITION BY {', '.join(groups)} " if groups else ""
    total = _total(scope, aggregate, f" OVER ({partition}{scope.rows.order_by} ROWS UNBOUNDED PRECEDING)")
    return scope.rows.stored(aggregate.name, total)


def _total(scope: Scope, aggregate: Aggregate, window: str) -> Value:
    with scope.within(aggregate):
        function = _FUNCTIONS[aggregate.word]
        rest = (f" FILTER (WHERE {scope.test(aggregate.where)})" if aggregate.where else "") + window
        if function == "COUNT":
            return structs.replace(number(f"COUNT(*){rest}", 0), type="WHOLE_NUMBER")
        if aggregate.source is None and aggregate.name.upper() not in scope.rows.fields:
            raise fault(f"/{aggregate.word} {aggregate.name} needs FROM and a field or an expression")
        value = scope.value(aggregate.source or Name(aggregate.name))
        if function in ("MIN", "MAX") and not value.numeric and not _shown_as_number(scope, aggregate):
            return Value(text=f"COALESCE({function}({value.as_text()}){rest}, '')", type=value.type)
        scale = None if function == "AVG" else value.as_number().scale
        return number(f"COALESCE({function}({value.or_zero()}){rest}, 0)", scale)


def _shown_as_number(scope: Scope, aggregate: Aggregate) -> bool:
    return Value(type=scope.types.get(aggregate.name.upper(), "")).numeric
