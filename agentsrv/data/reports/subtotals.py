"""The lines of sums under a report's groups."""

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.reports.phrases import BoundSubtotal
from agentsrv.data.requests.derivation import derive
from agentsrv.data.requests.fields import Field, require_field
from agentsrv.data.requests.operands import Level
from agentsrv.data.requests.plan import Output, Plan, grouping_of
from agentsrv.data.requests.query_builder import Ordering, Rows, column, columns_in, row_number
from agentsrv.data.requests.summaries import changed, run_number
from agentsrv.data.requests.widening import is_amount
from fexlang.errors import Code, FexError
from fexlang.formats import Kind

LINE = "line"
"""The column with each line's number. A subtotal has that of its group's last line."""

_GROUP = "group_number"


def totalled(shown: list[Output], subtotal: BoundSubtotal, plan: Plan) -> list[Field]:
    """The columns that have a sum on this line."""
    amounts = [output.field for output in shown if plan.adds_up(output)]
    fields = [output.field for output in shown]
    for name in subtotal.phrase.fields:
        if any(Level(plan, "SUM", [], []).split(name.name)[:2]) or name.name.endswith("."):
            message = f"a prefix on a subtotal, as in {name.name}, is not supported"
            raise FexError(Code.NOT_SUPPORTED, message, offset=name.offset)
    names = {require_field(name, fields, truncated=True).name for name in subtotal.phrase.fields}
    return [field for field in amounts if field.name in names or not names]


def subtotal_rows(lines: Rows, sums: list[Field], subtotal: BoundSubtotal, plan: Plan) -> Rows:
    keys = [key.field.column for key in plan.keys[: subtotal.depth]]
    wanted = {field.column for field in sums} | (columns_in(subtotal.when) if subtotal.when else set())
    recomputed = _recomputed(wanted, subtotal, plan)
    inputs = wanted.union(*(plan.formulas.inputs(name) for name in recomputed)) - recomputed
    # Groups are runs of lines, since BY TOTAL may have parted the lines of one value.
    if keys:
        lines = lines.adding({"starts": changed(keys, lines)})
        lines = lines.adding({_GROUP: run_number(["starts"], lines)})
    groups = [_GROUP] if keys else []
    # The aggregate of a wider group is repeated on several lines, and must count once.
    repeated = (each for each in plan.measures if plan.detail or not set(grouping_of(plan.keys)) <= set(each.grouping))
    wider = {plan.measures[measure].column: measure.grouping for measure in repeated}
    lines = lines.adding({f"{name}_place": row_number([*groups, *wider[name]]) for name in inputs & wider.keys()})

    fields = [*plan.read.values(), *plan.measures.values(), *plan.formulas.fields()]
    fields += [*(output.field for output in plan.outputs), *sums]
    amounts = {field.column: field for field in fields if is_amount(field.format)}
    values: dict[str, Sql] = {LINE: sql("max(:line)", line=column(LINE))}
    for name in sorted((inputs | set(keys)) & lines.columns):
        if name not in amounts or name in keys:
            values[name] = sql("arg_max_null(:value, :line)", value=column(name), line=column(LINE))
            continue
        template = "fsum(:value)" if amounts[name].format.kind is Kind.FLOAT else "sum(:value)"
        template += " FILTER (WHERE :place = 1)" if name in wider else ""
        values[name] = sql(template, value=column(name), place=column(f"{name}_place"))
    totals = lines.grouped(groups, values, least=2 if subtotal.phrase.multilines else 1).ordered([Ordering(LINE)])
    return derive(totals, recomputed, plan.formulas).where([subtotal.when] if subtotal.when else [])


def _recomputed(wanted: set[str], subtotal: BoundSubtotal, plan: Plan) -> set[str]:
    """The COMPUTEs that are worked out again from the sums, in place of being summed."""
    if not subtotal.phrase.recompute:
        return set()
    if plan.across and (plan.formulas.formulas or plan.row_formulas.formulas):
        message = "RECOMPUTE and SUMMARIZE of a COMPUTE are not supported with ACROSS"
        raise FexError(Code.NOT_SUPPORTED, message, offset=subtotal.phrase.offset)
    closure = plan.formulas.closure(wanted)
    return {name for name in closure if name in plan.formulas.formulas or name in plan.formulas.previous}
