"""Compiles the expressions of requests to SQL."""

from itertools import groupby
from typing import Literal

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql, case, joined, operand, sql
from agentsrv.data.core.types import (
    DATETIME,
    FLOAT,
    Typed,
    as_written,
    cast,
    default_value,
    number_constant,
    present,
    text_constant,
)
from agentsrv.data.expressions import arithmetic, comparison, dates, value_lists
from agentsrv.data.expressions.conversion import convert, refuse_cutting
from agentsrv.data.expressions.functions.in_requests import SEE_MISSING, compile_call
from agentsrv.data.expressions.instants import with_zone_of
from agentsrv.data.expressions.missing_tests import MissingTests, names_in_results
from agentsrv.data.expressions.scope import Scope
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind, parse_format
from fexlang.holes import fill
from fexlang.nodes import Expression
from fexlang.numerals import is_number
from fexlang.references import Variable
from fexlang.values import plain

Needs = Literal["SOME", "ALL"]

_TRUTH = parse_format("I1")


def compile_expression(node: Expression, scope: Scope) -> Typed:
    return _Compiler(scope).value(node)


def compile_condition(node: Expression, scope: Scope) -> Sql:
    """A selection test, which is never NULL. It is TRUE if `_FOC_NULL` leaves nothing of it."""
    return _Compiler(scope).test(node, masks=scope.setting("EQTEST") != "EXACT") or exp.true()


def compile_assignment(name: str, format: Format, needs: Needs | None, node: Expression, scope: Scope) -> Typed:
    """`name/format [MISSING ON NEEDS needs] = node`. An IF with no ELSE asks the scope for `LAST name`."""
    compiler = _Compiler(scope, (name, format))
    value = compiler.assigned(node, compiler.with_zone(node, format), needs)
    rule = scope.setting("MISSINGTEST") if needs == "SOME" and isinstance(_ungrouped(node), nodes.If) else "NEW"
    if rule == "NEW":
        return value
    guarded = names_in_results(node) if rule == "DEFAULT" else None
    has_value = MissingTests(compiler.test_with_fields, guarded).has_value(node)
    return value if has_value == exp.true() else Typed(case([(has_value, value.sql)], exp.null()), value.format, True)


class _Compiler:
    """Compiles one expression. Each tree that it returns is new, and can join another without being copied."""

    def __init__(self, scope: Scope, target: tuple[str, Format] | None = None) -> None:
        self.scope = scope
        self.target = target
        self.operands: list[Typed] = []
        """The fields that the value so far is made of, which decide whether it is missing."""

    def assigned(self, node: Expression, format: Format, needs: Needs | None) -> Typed:
        node = _ungrouped(node)
        if isinstance(node, nodes.If):
            results = [self.assigned(result, format, needs) for result in self._results(node)]
            return self._chosen(node, results, format)
        self.operands = []
        value = self._decode(node, format) if isinstance(node, nodes.Decode) else self.value(node)
        joins_text = isinstance(node, nodes.Binary) and node.operator in ("|", "||")
        if joins_text or (format.varying and isinstance(node, nodes.Name) and not value.format.varying):
            value = refuse_cutting(value, format)
        value = convert(value, format, self.scope.setting, node.offset)
        if needs is None:
            return present(value)
        absent = [field.sql for field in self.operands if field.missing]
        always_known = needs == "SOME" and len(absent) < len(self.operands)
        if always_known or not absent or isinstance(node, nodes.Name | nodes.Last):
            return value
        tests = [sql(":field IS NOT NULL", field=each) for each in absent]
        known = joined(exp.Or if needs == "SOME" else exp.And, tests)
        return Typed(case([(known, value.sql)], exp.null()), format, True)

    def value(self, node: Expression) -> Typed:
        match node:
            case nodes.Group():
                return self.value(node.inner)
            case nodes.Missing() | nodes.Name(name="_FOC_MISSING"):
                return Typed(exp.null(), FLOAT, True)
            case nodes.Name():
                return self._operand(self.scope.field(node))
            case nodes.Last():
                return self._operand(self.scope.last(node))
            case nodes.Text():
                return text_constant(self._text(node.text))
            case nodes.Number():
                return number_constant(node.text)
            case nodes.DateTime():
                return self._zoned(node, self._date_time(node))
            case Variable():
                raise FexError(Code.VARIABLE_HAS_NO_VALUE, f"{node.name} has no value", offset=node.offset)
            case nodes.Negative():
                number = arithmetic.as_number(present(self.value(node.operand)), node.offset)
                return Typed(exp.Neg(this=operand(number.sql)), arithmetic.common_number_format([number.format]))
            case nodes.Binary():
                return self._chain(node)
            case nodes.If():
                results = [self.value(result) for result in self._results(node)]
                known = [result for result in results if not isinstance(result.sql, exp.Null)] or results
                format = comparison.common_format(known, node.offset)
                alike = [comparison.in_common_format(each, format, self.scope.setting, node.offset) for each in results]
                return self._chosen(node, alike, format)
            case nodes.Decode():
                return self._decode(node, None)
            case nodes.Call():
                return self._zoned(node, self._call(node))
        return Typed(cast(self.test(node) or exp.true(), _TRUTH), _TRUTH)

    def test(self, node: Expression, *, masks: bool = False) -> Sql | None:
        """Compile a condition; None if `_FOC_NULL` has removed it. Its fields are not among the `operands`."""
        return self.test_with_fields(node, masks=masks)[0]

    def test_with_fields(self, node: Expression, *, masks: bool = False) -> tuple[Sql | None, list[Typed]]:
        operands, self.operands = self.operands, []
        try:
            return self._test(_ungrouped(node), masks), self.operands
        finally:
            self.operands = operands

    def _test(self, node: Expression, masks: bool) -> Sql | None:
        match node:
            case nodes.Logic():
                tests = [test for each in node.operands if (test := self.test(each))]
                return joined(exp.And if node.connective == "AND" else exp.Or, tests) if tests else None
            case nodes.Not():
                test = self.test(node.operand, masks=masks)
                return test and exp.Not(this=operand(test))
            case nodes.IsMissing():
                return sql(":value IS NULL", value=self.value(node.operand).sql)
            case nodes.InFile():
                return value_lists.in_file(self.value(node.operand), node.file, self.scope, node.offset)
            case nodes.Between():
                value = self.value(node.operand)
                tests = [
                    comparison.compare(relation, value, self.value(end), self.scope.setting, end.offset)
                    for relation, end in (("GE", node.low), ("LE", node.high))
                    if not _is(end, "_FOC_NULL")
                ]
                return joined(exp.And, tests) if tests else None
            case nodes.Compare():
                return self._compare(node, masks)
        number = arithmetic.as_number(present(self.value(node)), node.offset)
        return sql(":number <> 0", number=number.sql)

    def _compare(self, node: nodes.Compare, masks: bool) -> Sql | None:
        wanted = [each for each in node.values if not _is(each, "_FOC_NULL")]
        if not wanted or _is(node.left, "_FOC_NULL"):
            return None
        left, settings = self.value(node.left), self.scope.setting
        masks = masks and node.relation == "EQ" and _takes_masks(left.format)
        tests: list[Sql] = []
        equal: list[Typed] = []
        for each in wanted:
            if node.relation == "CONTAINS":
                tests.append(comparison.contains(left, self.value(each), node.offset))
            elif node.relation == "LIKE":
                tests.append(comparison.like(left, self.value(each), self._text(node.escape), node.offset))
            elif node.relation not in ("EQ", "IN"):
                tests.append(comparison.compare(node.relation, left, self.value(each), settings, each.offset))
            elif _is(each, "_FOC_MISSING") or isinstance(each, nodes.Missing):
                tests.append(sql(":value IS NULL", value=left.sql))
            elif masks and isinstance(each, nodes.Text) and "$" in each.text:
                tests.append(comparison.masked(as_written(left), each.text, self.scope.holes))
            elif name := self._file_named(each):
                tests.append(
                    value_lists.in_file(left, nodes.FileName(name, offset=each.offset), self.scope, each.offset)
                )
            else:
                equal.append(self.value(each))
        if equal:
            tests.append(comparison.among(left, equal, settings, wanted[0].offset))
        return joined(exp.Or, tests)

    def _file_named(self, node: Expression) -> str:
        """The file in `f EQ (name)`, unless the name is a field's."""
        if isinstance(node, nodes.Group) and isinstance(node.inner, nodes.Name):
            try:
                self.scope.field(node.inner)
            except FexError:
                return node.inner.name
        return ""

    def _operand(self, field: Typed) -> Typed:
        self.operands.append(field)
        return Typed(field.sql.copy(), field.format, field.missing)

    def with_zone(self, node: Expression, format: Format) -> Format:
        return with_zone_of(node, format, lambda name: self.scope.field(nodes.Name(name)).format, self.scope.holes)

    def _zoned(self, node: Expression, value: Typed) -> Typed:
        return Typed(value.sql, self.with_zone(node, value.format), value.missing)

    def _text(self, text: str) -> str:
        return plain(fill(text, self.scope.holes))

    def _date_time(self, node: nodes.DateTime) -> Typed:
        text = self._text(node.text)
        # Only a date that does not start with its year needs an order.
        order = "YYMD" if text[:4].isdecimal() else self.scope.setting("DATEFORMAT").replace("Y", "YY")
        format = parse_format(f"H{order}m") if order in ("MDYY", "DMYY") else DATETIME
        return dates.date_literal(text, format, self.scope.setting, node.offset, order)

    def _chain(self, node: nodes.Binary) -> Typed:
        """Compile a chain of operators. It walks down the left side in a loop, as a sum may have hundreds of terms."""
        steps: list[tuple[str, Expression]] = []
        first: Expression = node
        while isinstance(first, nodes.Binary):
            steps.append((first.operator, first.right))
            first = first.left
        result = self.value(first)
        result = present(as_written(result) if "|" in steps[-1][0] else result)
        for operator, run in groupby(reversed(steps), key=lambda step: step[0]):
            values = [(self.value(right), right.offset) for _, right in run]
            if operator in ("|", "||"):
                texts = [present(comparison.as_text(*each)) for each in ((result, first.offset), *values)]
                result = arithmetic.concatenate(operator, texts)
                continue
            for value, offset in values:
                at_fault = offset if result.format.numeric or result.format.kind is Kind.DATE else first.offset
                result = arithmetic.calculate(operator, result, present(value), self.scope.setting, at_fault)
        return result

    def _results(self, node: nodes.If) -> list[Expression]:
        if node.otherwise is None and self.target is None:
            raise FexError(Code.MALFORMED_IF, "this IF needs an ELSE", offset=node.offset)
        otherwise = node.otherwise or nodes.Last(self.target[0] if self.target else "", offset=node.offset)
        return [*(result for _, result in node.branches), otherwise]

    def _chosen(self, node: nodes.If, results: list[Typed], format: Format) -> Typed:
        branches = [
            (self.test(test) or exp.true(), result.sql)
            for (test, _), result in zip(node.branches, results, strict=False)
        ]
        return Typed(case(branches, results[-1].sql), format, any(result.missing for result in results))

    def _decode(self, node: nodes.Decode, wanted: Format | None) -> Typed:
        subject, settings = self.value(node.subject), self.scope.setting
        if node.file:
            pairs = value_lists.pairs_in(node.file, self.scope, node.offset)
        else:
            pairs = [(self._item(code), self._item(result)) for code, result in node.pairs]
        texts = [result for _, result in pairs] + ([self._item(node.otherwise)] if node.otherwise else [])
        quoted = any(isinstance(result, nodes.Text) for _, result in (*node.pairs, (None, node.otherwise)))
        numbers = wanted.numeric if wanted else not quoted and all(map(_reads_as_number, texts))
        results = [_constant(text, numbers) for text in texts]
        format = wanted or comparison.common_format(results or [text_constant(" ")], node.offset)
        outcomes = [convert(result, format, settings, node.offset).sql for result in results]
        if not all(_reads_as_number(code) for code, _ in pairs):
            subject = as_written(subject)
        codes = [_constant(code, subject.format.numeric) for code, _ in pairs]
        subject, *codes = comparison.comparable([present(subject), *codes], settings, node.offset)
        otherwise = outcomes.pop() if node.otherwise else default_value(format)
        return Typed(value_lists.decoded(subject, codes, outcomes, otherwise), format)

    def _item(self, node: Expression) -> str:
        if isinstance(node, nodes.Text | nodes.Number | nodes.DateTime):
            return self._text(node.text)
        if isinstance(node, nodes.Name):
            return self._text(node.name)
        raise FexError(Code.SYNTAX_ERROR, "the codes and results of DECODE are constants", offset=node.offset)

    def _call(self, node: nodes.Call) -> Typed:
        if result := self.scope.call(node):
            return self._operand(result)
        known = len(self.operands)
        result = compile_call(node, self.scope, self.value, self.target)
        if node.name in SEE_MISSING:
            self.operands[known:] = [result]
            return Typed(result.sql.copy(), result.format, result.missing)
        return result


def _takes_masks(format: Format) -> bool:
    if format.inferred:
        return format.kind in (Kind.TEXT, Kind.INTEGER)
    return format.kind is Kind.TEXT and not format.varying


def _ungrouped(node: Expression) -> Expression:
    while isinstance(node, nodes.Group):
        node = node.inner
    return node


def _is(node: Expression, word: str) -> bool:
    """Whether the author wrote the word, with or without quotes. Outside text is a hole here, and never matches."""
    if isinstance(node, nodes.Text):
        return node.text.rstrip(" ") == word
    return isinstance(node, nodes.Name) and node.name == word


def _reads_as_number(text: str) -> bool:
    return is_number(text) or not text.strip()


def _constant(text: str, as_number: bool) -> Typed:
    return number_constant(text.strip() or "0") if as_number and _reads_as_number(text) else text_constant(text)
