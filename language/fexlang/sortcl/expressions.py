"""Turns a script's expressions and conditions into SQL over some rows."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from fexlang.errors import Code, FexError, suggestion
from fexlang.numerals import PLAIN_NUMERAL
from fexlang.sortcl import functions, nodes
from fexlang.sortcl.lookups import looked_up
from fexlang.sortcl.nodes import Expression, Field, Statement, Test, fault
from fexlang.sortcl.rows import Rows
from fexlang.sortcl.spelling import constant, literal
from fexlang.sortcl.values import MOMENT_TYPES, OPEN_SCALE, Value, number, widest
from fexlang.sortcl.writing import Writer

_RELATIONS = {"EQ": "=", "NE": "<>", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_LONGEST_INLINE = 200
_DEEPEST = 60
_WIDEST_PRODUCT = 20


class Scope:
    def __init__(self, rows: Rows, conditions: dict[str, Test], writer: Writer) -> None:
        self.rows = rows
        self.conditions = conditions
        self.writer = writer
        self.own: dict[str, Field] = {}
        """The fields that this layout derives. They hide the record's."""
        self.earlier: dict[str, Field] = {}
        """Those that earlier outputs derived."""
        self.types: dict[str, str] = {}
        """Those that this layout gives its fields."""
        self.at: Statement | None = None
        self._open: list[str] = []

    @contextmanager
    def within(self, statement: Statement) -> Iterator[None]:
        outer, self.at = self.at, statement
        try:
            yield
        except FexError as error:
            raise (error if error.places else error.at(statement.place)) from None
        finally:
            self.at = outer

    def field(self, field: Field) -> Value:
        """What a /FIELD of a layout shows."""
        with self.within(field):
            if field.value is None:
                return self.value(nodes.Name(field.name))
            if id(field) not in self.rows.worked_out:
                with self._opening(field.name.upper()):
                    value = self.value(field.value)
                is_long = len(value.text + value.number) > _LONGEST_INLINE or isinstance(field.value, nodes.Lookup)
                self.rows.worked_out[id(field)] = self.rows.stored(field.name, value) if is_long else value
            value = self.rows.worked_out[id(field)]
            return value if value.number and not value.text else structs.replace(value, type=field.type or value.type)

    def value(self, expression: Expression) -> Value:
        match expression:
            case nodes.Text(parts):
                return Value(text=literal(parts))
            case nodes.Number(digits):
                digits = digits.removesuffix(".")
                return number(f"({digits})" if digits[0] == "-" else digits, len(digits.partition(".")[2]))
            case nodes.Name(name) if len(self._parts(expression)) == 1:
                return self._named(name)
            case nodes.Name():
                return self._arithmetic(nodes.Arithmetic((expression,), ()))
            case nodes.Arithmetic():
                return self._arithmetic(expression)
            case nodes.Choice():
                return self._choice(expression)
            case nodes.Lookup(keys=keys):
                assert self.at
                return looked_up(expression, [self.value(key) for key in keys], self.at, self.writer)
            case nodes.Call(name) if name not in functions.TESTS:
                return functions.call(expression, self.value)
        raise fault("this is a condition, where a value is needed; write IF condition THEN value ELSE value")

    def test(self, expression: Expression) -> str:
        """Translate a condition into SQL that is never NULL."""
        match expression:
            case nodes.Logic("NOT", (test,)):
                return f"NOT ({self.test(test)})"
            case nodes.Logic(connective, tests):
                joined = f" {connective} ".join(map(self.test, tests))
                return f"({joined})" if connective == "OR" else joined
            case nodes.Comparison():
                return self._comparison(expression)
            case nodes.Call(name) if name in functions.TESTS:
                return functions.test(expression, self.value)
            case nodes.Name(name) if condition := self.conditions.get(name.upper()):
                if id(condition) not in self.rows.worked_out:
                    with self.within(condition), self._opening(f"the condition {name.upper()}"):
                        sql = self.test(condition.test)
                    # The test of a join has no rows yet to put a column in.
                    is_long = len(sql) > _LONGEST_INLINE * (1 if self.rows.source else 50)
                    self.rows.worked_out[id(condition)] = Value(self.rows.column(name, sql) if is_long else sql)
                return self.rows.worked_out[id(condition)].text
            case nodes.Name(name):
                value = self.value(expression).comparable()
                before = self.rows.column(f"LAST_{name}", f"LAG({value}) OVER ({self.rows.order_by})")
                return f"{value} IS DISTINCT FROM {before}"
        self.value(expression)
        raise fault("this is a value, where a condition is needed")

    def keep_selected(self, filters: list[Test], checks: Sequence[str] = ()) -> None:
        """Apply /INCLUDE and /OMIT. The first test that holds decides; if none does, the last one's opposite does."""
        kept = ""
        for each in reversed(filters):
            with self.within(each):
                sql = self.test(each.test)
            if each.word == "INCLUDE":
                kept = f"({sql} OR {kept})" if kept else sql
            else:
                kept = f"NOT ({sql}) AND {kept}" if kept else f"NOT ({sql})"
        if checks:  # in one CASE, so that DuckDB cannot make them before the selection
            branches = "\n".join([f"WHEN NOT ({kept or 'TRUE'}) THEN FALSE", *checks, "ELSE TRUE END"])
            kept = "CASE\n" + textwrap.indent(branches, "    ")
        if kept:
            self.rows.keep("selected", f"WHERE {kept}")

    def keep_slice(self, skip: Statement | None, collect: Statement | None, *, after_header: bool = False) -> None:
        """Keep the records that a skip and a collect count leave. With `after_header`, the first has gone already."""
        if skip or collect:
            start = count_in(skip) if skip else "0"
            start = f"GREATEST({start}, 1) - 1" if after_header else start
            position = self.rows.column("RECORD_NUMBER", f"ROW_NUMBER() OVER ({self.rows.order_by})")
            tests = [f"{position} > {start}"] if skip else []
            if collect:
                last = f"{start} + {count_in(collect)}" if skip else count_in(collect)
                tests.append(f"{position} <= {last}")
            self.rows.keep("counted", f"WHERE {' AND '.join(tests)}")

    def mentions(self, expressions: Iterable[Expression]) -> set[str]:
        """The names in them, also by way of conditions and derived fields."""
        found: set[str] = set()
        pending: list[object] = list(expressions)
        while pending:
            each = pending.pop()
            if isinstance(each, nodes.Name):
                for name in {each.name.upper(), *each.name.upper().split("-")} - found:
                    found.add(name)
                    pending += [self.conditions[name].test] if name in self.conditions else []
                    pending += [self.own[name].value] if name in self.own else []
            elif isinstance(each, tuple):
                pending += each
            elif isinstance(each, Expression):
                pending += structs.astuple(each)
        return found

    @contextmanager
    def _opening(self, name: str) -> Iterator[None]:
        if name and name in self._open:
            raise fault(f"{name} is defined in terms of itself")
        if len(self._open) > _DEEPEST:
            raise fault(f"fields and conditions may build on each other {_DEEPEST} deep", code=Code.LIMIT_EXCEEDED)
        self._open.append(name)
        try:
            yield
        finally:
            self._open.pop()

    def _knows(self, name: str) -> bool:
        return any(name.upper() in names for names in (self.own, self.rows.fields, self.earlier))

    def _named(self, name: str) -> Value:
        key = name.upper()
        if key in self.own and not (key in self._open and key in self.rows.fields):
            return self.field(self.own[key])
        if value := self.rows.fields.get(key):
            return value
        if key in self.earlier:
            return self.field(self.earlier[key])
        if key == "SEQUENCER":
            return number(self.rows.column(key, f"ROW_NUMBER() OVER ({self.rows.order_by})"), 0)
        known = [each for each in (*self.own, *self.rows.fields) if each]
        raise fault(f"there is no field {name}{suggestion(name, known)}", code=Code.FIELD_NOT_FOUND)

    def _parts(self, operand: Expression) -> list[Expression]:
        """Split `A-B` into the operands of a subtraction, unless a field has that name."""
        if isinstance(operand, nodes.Name) and "-" in operand.name and not self._knows(operand.name):
            names = operand.name.split("-")
            if all(self._knows(name) or re.fullmatch(r"[0-9]+(\.[0-9]+)?", name) for name in names):
                return [nodes.Name(name) if self._knows(name) else nodes.Number(name) for name in names]
        return [operand]

    def _arithmetic(self, expression: nodes.Arithmetic) -> Value:
        terms: list[tuple[str, Value]] = []
        for written, operand in zip(("+", *expression.operators), expression.operands, strict=True):
            for index, part in enumerate(self._parts(operand)):
                operator, value = "-" if index else written, self.value(part).as_number()
                if operator in "+-":
                    terms.append((operator, value))
                else:
                    terms[-1] = (terms[-1][0], _product(terms[-1][1], operator, value))
        if len(terms) == 1:
            return terms[0][1]
        sql = " ".join(f"{operator} {value.or_zero()}" for operator, value in terms)[2:]
        return number(f"({sql})", widest([value.scale for _, value in terms]))

    def _choice(self, choice: nodes.Choice) -> Value:
        tests = [self.test(test) for test, _ in choice.branches]
        results = [self.value(result) for _, result in choice.branches]
        results.append(self.value(choice.otherwise or nodes.Text(())))

        def case(values: list[str]) -> str:
            branches = " ".join(f"WHEN {test} THEN {value}" for test, value in zip(tests, values, strict=False))
            return f"CASE {branches} ELSE {values[-1]} END"

        text, given = case([each.as_text() for each in results]), [each for each in results if each.text != "''"]
        if not given or not all(each.number for each in given):
            return Value(text=text, padded=any(each.padded for each in results))
        scale = widest([each.scale for each in given])
        numbers = case([each.at_scale(scale) if each.number else "NULL" for each in results])
        has_text = any(each.text for each in results)
        return Value(text if has_text else "", numbers, scale, "NUMERIC", shows_blank=True)

    def _comparison(self, comparison: nodes.Comparison) -> str:
        operator, sides = comparison.operator, [self.value(comparison.left), self.value(comparison.right)]
        if operator in ("CT", "NC"):
            contains = f"CONTAINS({sides[0].as_text()}, {sides[1].trimmed()})"
            return f"NOT {contains}" if operator == "NC" else contains
        texts = [constant(each.parts) for each in (comparison.left, comparison.right) if isinstance(each, nodes.Text)]
        moment = next((side.type for side in sides if side.type in MOMENT_TYPES), "")
        if any(text is not None and not text.strip(" ") for text in texts):
            compared = [side.text if side.text == "''" else f"RTRIM({side.as_text()})" for side in sides]
        elif any(side.numeric for side in sides) and all(
            text is None or PLAIN_NUMERAL.fullmatch(text.strip(" ")) for text in texts
        ):
            compared = [side.or_zero() for side in sides]
        elif moment:
            compared = [side.comparable(moment) for side in sides]
        elif any(side.padded for side in sides):
            compared = [f"RTRIM({side.as_text()})" for side in sides]
        else:
            compared = [side.as_text() for side in sides]
        return f" {_RELATIONS[operator]} ".join(compared)


def count_in(statement: Statement) -> str:
    """The number of /INSKIP and its like, which may be a variable."""
    text = statement.text if isinstance(statement, nodes.Setting) else ""
    if found := re.fullmatch(r"\$\{?([A-Za-z_]\w*)\}?", text, re.ASCII):
        return f"CAST('&{found[1].upper()}' AS UBIGINT)"
    if not re.fullmatch("[0-9]{1,15}", text):
        raise fault(f"/{statement.word} needs a number of records, not {text!r}", statement)
    return str(int(text))


def _product(left: Value, operator: str, right: Value) -> Value:
    if operator == "/":
        divisor = right.or_zero()
        if not re.fullmatch(r"[0-9.]*[1-9][0-9.]*", divisor):
            divisor = f"COALESCE(NULLIF({divisor}, 0), ERROR('(FOC{Code.ARITHMETIC_ERROR.value}) division by zero'))"
        return number(f"({left.or_zero()} / {divisor})", None)
    if left.scale is None or right.scale is None:
        return number(f"({left.or_zero()} * {right.or_zero()})", None)
    # Two narrow decimals would give a narrow product, which overflows.
    sql, scale = f"(CAST({left.or_zero()} AS DECIMAL(38, {left.scale})) * {right.or_zero()})", left.scale + right.scale
    return number(sql, scale).rounded(OPEN_SCALE if scale >= _WIDEST_PRODUCT else scale)
