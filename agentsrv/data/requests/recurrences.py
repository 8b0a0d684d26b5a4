"""Fields that depend on their own previous value: counters, running totals, and values carried forward.

Those three become window functions. Anything else is worked out one row after another, by a recursive query.
"""

from contextlib import suppress

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, case, literal, sql
from agentsrv.data.core.types import cast, default_value, present
from agentsrv.data.expressions.compiling import compile_condition, compile_expression
from agentsrv.data.requests.formulas import Formula, Formulas, FormulaScope
from agentsrv.data.requests.query_builder import (
    Rows,
    column,
    columns,
    columns_in,
    fresh_name,
    named,
    row_number,
    running,
    select_from,
    window,
)
from fexlang import nodes
from fexlang.formats import Format, Kind


def solve(rows: Rows, circle: set[str], formulas: Formulas) -> Rows:
    """Add at least those columns of the circle that are not a previous value."""
    members = [formula for name, formula in formulas.formulas.items() if name in circle]
    if len(members) == 1 and not members[0].field.missing and members[0].assignment.expression is not None:
        with suppress(_NoAccumulation):
            return _Accumulation(members[0], formulas).added_to(rows, members[0].assignment.expression)
    return _row_by_row(rows, members, circle, formulas)


class _NoAccumulation(Exception):
    pass


class _Accumulation:
    """A formula that on each row either starts afresh with a term, or adds a term to its previous value."""

    def __init__(self, formula: Formula, formulas: Formulas) -> None:
        self.formula = formula
        self.formulas = formulas
        self.field = formula.field
        self.scope = FormulaScope(formulas, formula.operands, formula.origin, formula)
        self.restarts = self.adds = False

    def added_to(self, rows: Rows, expression: nodes.Expression) -> Rows:
        restarts, term = self._split(expression)
        terms, run = fresh_name("term"), fresh_name("run")
        runs = {run: running(sql("sum(:restarts)", restarts=restarts), rows.order)} if self.restarts else {}
        rows = rows.adding({terms: term, **runs})
        if self.adds:
            total = running(sql("sum(:term)", term=column(terms)), rows.order, runs)
            return rows.adding({self.field.column: cast(total, self.field.format)})
        return rows.adding({self.field.column: window(sql("first_value(:term)", term=column(terms)), runs, rows.order)})

    def _split(self, node: nodes.Expression | None) -> tuple[Sql, Sql]:
        """Split a formula into a flag, which is 1 where it starts afresh and else 0, and its term."""
        if node is None or self._is_previous(node):
            return literal(0), default_value(self.field.format)
        match node:
            case nodes.Group(inner):
                return self._split(inner)
            case nodes.If(branches, otherwise):
                tests = [self._independent(compile_condition(test, self.scope)) for test, _ in branches]
                parts = [self._split(result) for _, result in branches]
                last = self._split(otherwise)
                restarts, term = (
                    case([(test.copy(), part[side]) for test, part in zip(tests, parts, strict=True)], last[side])
                    for side in (0, 1)
                )
                return restarts, term
            case nodes.Binary("+", left, right) if self._is_previous(left) or self._is_previous(right):
                return literal(0), self._addend(right if self._is_previous(left) else left)
            case nodes.Binary("-", left, right) if self._is_previous(left):
                return literal(0), sql("-:term", term=self._addend(right))
        self.restarts = True
        return literal(1), self._independent(self.formulas.assigned(self.formula, node).sql)

    def _is_previous(self, node: nodes.Expression) -> bool:
        if not isinstance(node, nodes.Name | nodes.Last):
            return False
        return compile_expression(node, self.scope).sql == self.formulas.last(self.field).sql

    def _addend(self, node: nodes.Expression) -> Sql:
        value = present(compile_expression(node, self.scope))
        if not _adds_exactly(value.format, self.field.format):
            raise _NoAccumulation
        self.adds = True
        return cast(self._independent(value.sql), self.field.format)

    def _independent(self, tree: Sql) -> Sql:
        if self.formulas.last(self.field).sql.name in columns_in(tree):
            raise _NoAccumulation
        return tree


def _adds_exactly(addend: Format, total: Format) -> bool:
    """Whether the total holds the addend exactly. If not, each row's sum is cut or rounded before the next."""
    if not addend.numeric or not total.numeric or total.date_order:
        return False
    if total.kind is Kind.FLOAT or addend.kind is Kind.INTEGER:
        return True
    return addend.kind is Kind.PACKED and addend.decimals <= (total.decimals if total.kind is Kind.PACKED else 0)


def _row_by_row(rows: Rows, members: list[Formula], circle: set[str], formulas: Formulas) -> Rows:
    number, done, name = fresh_name("number"), fresh_name("done"), fresh_name("step")
    fields = [member.field for member in members]
    numbered = rows.adding({number: row_number(order=rows.order)})
    needed = set().union(*map(formulas.inputs, circle)) & rows.columns
    inputs = numbered.only(columns([number, *sorted(needed)]))
    solved = Rows(name, frozenset([done, *(field.column for field in fields)]))

    before = {each: column(formulas.previous[each].column) for each in sorted(circle & formulas.previous.keys())}
    follows = exp.Join(this=inputs.table, on=sql(":number = :done + 1", number=column(number), done=column(done)))
    step = solved.select(named(columns(sorted(inputs.columns)) | before), joins=[follows])
    for field in fields:
        value = named({field.column: cast(formulas.value(field.column), field.format)})
        step = select_from(step, [exp.Star(), *value])
    step = select_from(step, named({done: column(number), **columns(field.column for field in fields)}))

    start = {done: sql("CAST(0 AS BIGINT)"), **{field.column: default_value(field.format) for field in fields}}
    recursion = exp.Union(this=exp.Select(expressions=named(start)), expression=step, distinct=False)
    whole = solved.select([exp.Star()])
    definition = exp.CTE(this=recursion, alias=exp.TableAlias(this=exp.Identifier(this=name)))
    whole.set("with_", exp.With(expressions=[definition], recursive=True))
    return numbered.joining(inputs.then(whole, solved.columns), [exp.EQ(this=column(number), expression=column(done))])
