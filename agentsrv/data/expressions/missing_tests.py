"""Decides when an IF under MISSING ON is missing because it had only missing fields to go on."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, case, joined, operand, sql
from agentsrv.data.core.types import Typed
from fexlang import nodes
from fexlang.nodes import Expression

CompileTest = Callable[[Expression], tuple[Sql | None, list[Typed]]]
"""Compiles a condition, and lists the fields whose values it compares."""


class MissingTests:
    """Builds the SQL that tells whether an IF has met a value. It follows the tests only until one decides."""

    def __init__(self, compile_test: CompileTest, guarded: set[str] | None) -> None:
        # With `guarded`, only a test of those fields can make a result missing, and only a result that is a constant.
        self.compile_test = compile_test
        self.guarded = guarded

    def has_value(self, node: Expression) -> Sql:
        match node:
            case nodes.Group(inner):
                return self.has_value(inner)
            case nodes.If(branches, otherwise):
                steps = [(test, False, result) for test, result in branches]
                return self._in_turn(steps, otherwise or nodes.Last(""))
        return exp.Boolean(this=self.guarded is not None and bool(_names(node)))

    def _of_test(self, node: Expression) -> Sql:
        match node:
            case nodes.Group(inner) | nodes.Not(inner):
                return self._of_test(inner)
            case nodes.Logic(connective, operands):
                return self._in_turn([(each, connective == "AND", None) for each in operands], None)
        if self.guarded is not None and self.guarded.isdisjoint(_names(node)):
            return exp.true()
        fields = self.compile_test(node)[1]
        if not fields or not all(field.missing for field in fields) or any(map(_is_about_missing, nodes.walk(node))):
            return exp.true()
        return joined(exp.Or, [sql(":field IS NOT NULL", field=field.sql) for field in fields])

    def _in_turn(self, steps: Sequence[tuple[Expression, bool, Expression | None]], last: Expression | None) -> Sql:
        """Each step is a test, whether it decides by failing, and the result that it then chooses, if any."""
        branches: list[tuple[Sql, Sql]] = []
        for test, decides_by_failing, result in steps:
            has_value = self._of_test(test)
            if has_value == exp.true():
                return case(branches, has_value) if branches else has_value
            holds = self.compile_test(test)[0] or exp.true()
            decides = exp.Not(this=operand(holds)) if decides_by_failing else holds
            branches += [(has_value, exp.true()), (decides, self.has_value(result) if result else exp.false())]
        return case(branches, self.has_value(last) if last else exp.false())


def names_in_results(node: Expression) -> set[str]:
    """The fields that the results of an IF name, at any depth."""
    match node:
        case nodes.Group(inner):
            return names_in_results(inner)
        case nodes.If(branches, otherwise):
            results = filter(None, (otherwise, *(result for _, result in branches)))
            return set().union(*map(names_in_results, results))
    return _names(node)


def _names(node: Expression) -> set[str]:
    """Those of its fields, without prefixes and qualifiers."""
    fields = (each for each in nodes.walk(node) if isinstance(each, nodes.Name | nodes.Last))
    return {each.name.rpartition(".")[2].upper() for each in fields if not _is_about_missing(each)}


def _is_about_missing(node: object) -> bool:
    spelling = node.name if isinstance(node, nodes.Name) else node.text if isinstance(node, nodes.Text) else ""
    return isinstance(node, nodes.IsMissing | nodes.Missing) or spelling.rstrip() == "_FOC_MISSING"
