"""ROW-TOTAL: a column that adds up the numbers of each line."""

from functools import reduce

from msgspec import structs

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import Typed, cast
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.plan import Lines, Output, Plan, Role
from agentsrv.data.requests.steps import fresh_name
from agentsrv.data.requests.widening import resized, shared_format
from fexlang.errors import Code


def with_row_totals(lines: Lines, plan: Plan) -> Lines:
    """Under ACROSS, each displayed field has its own total."""
    item = plan.request.row_total
    if item is None:
        return lines
    amounts = list(filter(plan.adds_up, lines.outputs))
    cells = [output for output in amounts if output.across is not None]
    per_set = sum(cell.across == cells[0].across for cell in cells)
    groups = [cells[index::per_set] for index in range(per_set)] if cells else [amounts]
    values: dict[str, Sql] = {}
    outputs = list(lines.outputs)
    for group in filter(None, groups):
        widest = reduce(_wider, [output.field for output in group])
        format = resized(widest.format, widest.format.width + len(str(len(group))))
        addends = [cast(output.field.typed.sql, format) for output in group]
        total = Typed(cast(sql("coalesce(list_sum([:addends]), 0)", addends=addends), format), format)
        total = convert(total, item.format, plan.context.setting, item.offset) if item.format else total
        title = f"TOTAL {widest.name}" if per_set > 1 else ""
        field = Field("TOTAL", total.format, fresh_name("total"), inferred=item.format is None, title=title)
        values[field.column] = total.sql
        outputs.append(Output(field, Role.VALUE, item.title))
    return Lines(lines.rows.adding(values), tuple(outputs), lines.records)


def _wider(left: Field, right: Field) -> Field:
    return structs.replace(left, format=shared_format(left, right, Code.BAD_REQUEST, 0))
