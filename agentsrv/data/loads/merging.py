"""Lowers ON TABLE MERGE INTO FILE to a plan."""

from collections.abc import Iterator

from sqlglot import exp

from agentsrv.data.core.duckdb_session import sql_of
from agentsrv.data.core.types import Typed
from agentsrv.data.expressions.compiling import compile_expression
from agentsrv.data.loads.fitting import fit
from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.loads.plan import Check, Plan, Rule, case
from agentsrv.data.loads.scope import RowScope, stored_fields
from agentsrv.data.loads.target import Target
from agentsrv.data.requests.query_builder import column, fresh_name
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.formats import Kind
from fexlang.loads.syntax import Clause, MergeInto


def plan_merge(merge: MergeInto, target: Target, incoming: Incoming) -> Plan:
    plan, scope = Plan(), RowScope(incoming.context, incoming.fields, stored_fields(target))
    if merge.matching:
        for test in _conjuncts(merge.matching):
            if not _take_key(test, plan, target, incoming):
                plan.matching.append(scope.condition(test))
        if not plan.keys and not scope.reads:
            message = f"MATCHING must use a field of {target.name}, as in TRG.ID EQ SRC.ID"
            raise FexError(Code.BAD_REQUEST, message, offset=merge.matching.offset)
    for clause in merge.clauses:
        # A row that is inserted has no stored one to look at.
        own = RowScope(incoming.context, incoming.fields) if clause.action == "INSERT" else scope
        plan.rules.append(_rule(clause, plan, target, own))
    plan.reads = scope.reads
    return plan


def _conjuncts(node: nodes.Expression) -> Iterator[nodes.Expression]:
    if isinstance(node, nodes.Group):
        yield from _conjuncts(node.inner)
    elif isinstance(node, nodes.Logic) and node.connective == "AND":
        for each in node.operands:
            yield from _conjuncts(each)
    else:
        yield node


def _take_key(test: nodes.Expression, plan: Plan, target: Target, incoming: Incoming) -> bool:
    """Make a key of `TRG.f EQ value`, by which the target is searched. As in SQL, a missing value matches nothing."""
    if not isinstance(test, nodes.Compare) or test.relation != "EQ" or len(test.values) > 1:
        return False
    for one, other in ((test.left, test.values[0]), (test.values[0], test.left)):
        ours, theirs = (RowScope(incoming.context, incoming.fields, stored_fields(target)) for _ in range(2))
        compile_expression(one, theirs)
        value = compile_expression(other, ours)
        if not isinstance(one, nodes.Name) or not theirs.reads or ours.reads or theirs.reads <= plan.keys.keys():
            continue
        (slot,) = theirs.reads
        if value.format.kind is Kind.TEXT or target.slots[slot].format.kind is not Kind.TEXT:
            fitted = fit(value, target.slots[slot], ours.setting, other.offset)
            plan.keys[slot] = case([(check.fails, "NULL") for check in fitted.checks], fitted.sql)
            return True
    return False


def _rule(clause: Clause, plan: Plan, target: Target, scope: RowScope) -> Rule:
    tests = ["NOT found" if clause.action == "INSERT" else "found"]
    tests += [f"NOT {earlier.condition}" for earlier in plan.rules]
    if clause.condition:
        tests.append(scope.condition(clause.condition))
    applies = fresh_name("applies")
    plan.steps[applies] = " AND ".join(tests)
    values: dict[int, str] = {}
    checks: list[Check] = []
    for equation in clause.equations:
        slot = target.require(nodes.Name(equation.name.upper().removeprefix("TRG."), offset=equation.offset))
        if slot in values:
            raise FexError(Code.BAD_REQUEST, f"{equation.name} is given two values", offset=equation.offset)
        value = compile_expression(equation.expression, scope)
        if not isinstance(value.sql, exp.Column | exp.Literal | exp.Null):
            # As a column it is worked out once, and only for the rows that the rule applies to.
            name = fresh_name("value")
            plan.steps[name] = f"CASE WHEN {applies} THEN {sql_of(value.sql)} END"
            value = Typed(column(name), value.format, value.missing)
        fitted = fit(value, target.slots[slot], scope.setting, equation.expression.offset)
        values[slot] = fitted.sql
        checks += fitted.checks
    if clause.action == "INSERT":
        return Rule(applies, tuple(checks), insert=values)
    return Rule(applies, tuple(checks), update=values, delete=clause.action == "DELETE")
