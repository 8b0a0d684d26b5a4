"""Resolves the fields and conditions in a report's headings, footings and subtotals."""

from msgspec import Struct

from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.requests.expression_scopes import Origin
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.formulas import FormulaScope
from agentsrv.data.requests.operands import Level
from agentsrv.data.requests.plan import Plan
from agentsrv.data.requests.query_builder import columns_in
from fexlang.errors import Code, FexError
from fexlang.nodes import Expression, Name
from fexlang.requests.syntax import Caption, Subtotal, Test

_ONE_PAGE = {"TABPAGENO": "1", "TABLASTPAGE": "1"}


class BoundCaption(Struct, frozen=True):
    depth: int
    """How many sort keys its groups have in common: 0 for the whole report."""
    above: bool
    lines: list[list[str | Field]]
    when: Sql | None
    multilines: bool


class BoundSubtotal(Struct, frozen=True):
    depth: int
    phrase: Subtotal
    when: Sql | None


def bind_caption(caption: Caption, plan: Plan) -> BoundCaption:
    lines = [
        [plan.context.text(part) if isinstance(part, str) else _embedded(part, caption, plan) for part in line]
        for line in caption.lines
    ]
    depth = _depth(caption.on, plan)
    return BoundCaption(depth, caption.above, lines, _condition(caption.when, plan), caption.multilines)


def bind_subtotals(plan: Plan) -> list[BoundSubtotal]:
    """One subtotal for each depth that has any. Its own phrase wins over one passed on from further in."""
    own: dict[int, BoundSubtotal] = {}
    passed_on: dict[int, BoundSubtotal] = {}
    for phrase in plan.request.subtotals:
        depth = _depth(phrase.on, plan)
        own[depth] = BoundSubtotal(depth, phrase, _condition(phrase.when, plan))
        inherited = Subtotal(None, recompute=phrase.recompute, fields=phrase.fields, offset=phrase.offset)
        for outer in range(0 if plan.request.grand_total else 1, depth if phrase.outer else min(depth, 1)):
            passed_on.setdefault(outer, BoundSubtotal(outer, inherited, None))
    return list((passed_on | own).values())


def _embedded(node: Name, caption: Caption, plan: Plan) -> Field | str:
    if node.name.upper() in _ONE_PAGE:
        return _ONE_PAGE[node.name.upper()]
    level = _level(plan)
    if level.split(node.name)[0] == "ST":
        field = level.output(Name(node.name[3:], offset=node.offset), caption.on or Name("TABLE")).field
    else:
        field = FormulaScope(plan.formulas, level, Origin(plan.context.holes)).resolve(node)
    plan.extras.add(field.column)
    return field


def _condition(when: Expression | None, plan: Plan) -> Sql | None:
    if when is None:
        return None
    condition = plan.formulas.condition(Test(when), _level(plan), Origin(plan.context.holes))
    plan.extras |= columns_in(condition)
    return condition


def _depth(on: Name | None, plan: Plan) -> int:
    if on is None:
        return 0
    key = _level(plan).key_named(on) if plan.records.knows(on.name) else None
    for depth, each in enumerate(plan.keys, 1):
        if each == key or each.sort.item.name.upper() == on.name.upper():
            return depth
    if any(each.sort.item.name.upper() == on.name.upper() for each in plan.across):
        message = "subtotals and headings on an ACROSS field are not supported"
        raise FexError(Code.NOT_SUPPORTED, message, offset=on.offset)
    raise FexError(Code.BAD_REQUEST, f"ON {on.name} needs a BY {on.name}", offset=on.offset)


def _level(plan: Plan) -> Level:
    """The level that binds names for a whole row of the last verb."""
    return Level(plan, "PRINT" if plan.detail else "SUM", plan.keys, [])
