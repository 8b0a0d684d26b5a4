"""Translates the conditions that mean the same in a database as in DuckDB.

These are comparisons of a field with constants or with another field, IN, BETWEEN, IS NULL and LIKE 'prefix%', joined
by AND, OR and NOT. Text is compared byte by byte, whatever its collation. Unlike `filters`, a translation keeps
exactly the rows that the condition keeps, but for rows with an irregular value: one that is stored otherwise than it
is read.
"""

import re
from datetime import datetime
from decimal import Decimal
from functools import cached_property

from msgspec import Struct
from sqlalchemy import types
from sqlglot import exp

from agentsrv.data.connectors.databases.filters import Filter, Subject
from agentsrv.data.connectors.engines.field_formats import DIGITS_OF_A_FLOAT
from agentsrv.data.connectors.engines.schema import ColumnType, Parsed
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.sql.bound_change import Change
from agentsrv.data.sql.constants import Constant, compared_constant
from fexlang.formats import Kind

_SIGNS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_PREFIX = re.compile(r"([^%_]*)%")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# An engine may limit the depth of an expression.
_MOST_CONDITIONS = 200


class Operand(Struct, frozen=True):
    """A field, in the database's SQL."""

    sql: str
    kind: Kind
    misread: tuple[str, ...] = ()
    """Tests for stored values that are read as others, so that the database cannot tell whether their rows match."""
    unreadable: tuple[str, ...] = ()
    """Tests for stored values that make a bad record."""


class Selection(Struct, frozen=True):
    """A statement's WHERE, in the database's SQL. Each list is of conditions that must all hold."""

    candidates: list[str]
    """These keep every row that the statement changes, and perhaps more."""
    exact: bool
    """Whether they keep no more, unless one of those rows passes a test in `irregular`."""
    irregular: list[str]


class _UntranslatableError(Exception):
    pass


def where_clause(conditions: list[str]) -> str:
    return f" WHERE {' AND '.join(conditions)}" if conditions else ""


class Translator:
    def __init__(self, change: Change, target: TableTarget) -> None:
        self.change, self.target, self.types = change, target, target.session.engine.types
        self._used: list[Operand] = []

    def selection(self) -> Selection:
        change = self.change
        tests = _joined_by(exp.And, change.where) if change.where else []
        if change.reads_virtual_fields or change.has_window or len(tests) > _MOST_CONDITIONS:
            return Selection([], False, [])
        candidates, exact, irregular = [], not change.is_filtered, list[str]()
        for test in tests:
            self._used = []
            try:
                condition = self._condition(test)
            except _UntranslatableError:
                exact = False
                continue
            misread = dict.fromkeys(each for operand in self._used for each in operand.misread)
            candidates.append(f"({' OR '.join([condition, *misread])})")
            irregular += [*misread, *(each for operand in self._used for each in operand.unreadable)]
        return Selection([*self._indexed(tests), *candidates], exact, list(dict.fromkeys(irregular)))

    def _indexed(self, tests: list[Sql]) -> list[str]:
        """Conditions that an index can serve, as a request would send them. None serves a comparison of bytes."""
        subjects = {
            column.name.upper(): Subject(self.target.sql_column(index), self.target.columns[index], column.format)
            for index, column in enumerate(self.change.source.columns)
            if column.format.kind is Kind.TEXT and _kind_of(self.target.columns[index].type) is Kind.TEXT
        }
        return list(filter(None, [Filter(subjects, self.types).of(tests), *map(self._indexed_uuid, tests)]))

    def _indexed_uuid(self, test: Sql) -> str:
        index = self.change.column_of(test.this) if isinstance(test, exp.EQ | exp.In) else None
        if index is None or not _is_uuid(self.target.columns[index].type) or test.args.get("negate"):
            return ""
        values = test.expressions if isinstance(test, exp.In) else [test.expression]
        if not values or not all(value.is_string and _UUID.fullmatch(value.name) for value in values):
            return ""
        return f"{self.target.sql_column(index)} IN ({', '.join(value.sql() for value in values)})"

    def _condition(self, test: Sql) -> str:
        negation = "NOT " if test.args.get("negate") else ""
        return f"({negation}({self._affirmed(test)}))"

    def _affirmed(self, test: Sql) -> str:
        match test:
            case exp.Paren():
                return self._condition(test.this)
            case exp.Not():
                return f"NOT {self._condition(test.this)}"
            case exp.And() | exp.Or() if len(parts := _joined_by(type(test), test)) <= _MOST_CONDITIONS:
                return f" {test.key.upper()} ".join(map(self._condition, parts))
            case exp.Is(expression=exp.Null()):
                return f"{self._float(test.this) or self._field(test.this).sql} IS NULL"
            case exp.In() if test.expressions:
                field = self._field(test.this)
                return f"{field.sql} IN ({', '.join(self._compared(each, field) for each in test.expressions)})"
            case exp.Between() if not test.args.get("symmetric"):
                field = self._field(test.this)
                low, high = (self._compared(test.args[end], field) for end in ("low", "high"))
                return f"{field.sql} BETWEEN {low} AND {high}"
            case exp.Like(expression=exp.Literal(is_string=True, name=pattern)) if found := _PREFIX.fullmatch(pattern):
                field, prefix = self._field(test.this), found[1].encode()
                if field.kind is Kind.TEXT:
                    # UTF-8 never has the byte FF.
                    low, high = map(self.types.bytes_literal, (prefix, prefix + b"\xff"))
                    return f"{field.sql} >= {low} AND {field.sql} < {high}"
            case _ if sign := _SIGNS.get(type(test)):
                if self.change.column_of(test.this) is None:
                    field = self._field(test.expression)
                    return f"{self._compared(test.this, field)} {sign} {field.sql}"
                field = self._field(test.this)
                return f"{field.sql} {sign} {self._compared(test.expression, field)}"
        raise _UntranslatableError

    def _field(self, tree: Sql) -> Operand:
        index = self.change.column_of(tree)
        if index is None or (operand := self.operand(index)) is None:
            raise _UntranslatableError
        self._used.append(operand)
        return operand

    def _float(self, tree: Sql) -> str:
        """The column, if the tree is a float that may be missing. Engines differ in all else about floats."""
        index = self.change.column_of(tree)
        if index is None or not isinstance(self.target.columns[index].type, types.Float):
            return ""
        return self.target.sql_column(index) if self.change.source.columns[index].missing else ""

    def _compared(self, tree: Sql, field: Operand) -> str:
        if isinstance(tree, exp.Column):
            other = self._field(tree)
            if other.kind is field.kind:
                return other.sql
        elif (value := compared_constant(tree, field.kind, self.target.context.workspace)) is not None:
            return self._literal(value)
        raise _UntranslatableError

    def _literal(self, value: Constant) -> str:
        if isinstance(value, str):
            return self.types.bytes_literal(value.encode())
        if isinstance(value, datetime):
            return f"'{value.isoformat(' ', 'microseconds')}'"
        if not isinstance(value, Decimal):
            return f"'{value}'"
        value = value.normalize()
        if not self.types.enforces_types and value % 1 and len(value.as_tuple().digits) > DIGITS_OF_A_FLOAT:
            raise _UntranslatableError
        return f"{value:f}"

    def operand(self, index: int) -> Operand | None:
        """The field in SQL, if it has the very values of its column and the database compares those as DuckDB does."""
        field, column = self.change.source.columns[index], self.target.columns[index]
        name = value = self.target.sql_column(index)
        kind, format = _kind_of(column.type), field.format
        if kind is None or kind is not (Kind.PACKED if format.kind is Kind.INTEGER else format.kind):
            return None
        if kind is Kind.TEXT:
            is_padded = format.varying and isinstance(column.type, types.CHAR)
            if is_padded or not self._has_utf_8:
                return None
            text = f"CAST({name} AS CHAR(36))" if _is_uuid(column.type) else name
            value = text if format.varying else f"rtrim({text})"
        if (kind is Kind.DATE and format.unit != "day") or not (sql := self.types.comparable(value, column.type, kind)):
            return None
        # Without MISSING=ON, a NULL is read as zero, blank or the base date.
        misread = [f"{name} IS NULL"] if column.nullable and not field.missing else []
        misread += self.types.misread(name, column.type, kind)
        return Operand(sql, kind, tuple(misread), tuple(self.types.unreadable(name, column.type)))

    @cached_property
    def _has_utf_8(self) -> bool:
        return self.target.session.driver.has_utf_8


def _kind_of(type: ColumnType) -> Kind | None:
    """The kind of a type that can be compared. PACKED stands for every exact number."""
    match type:
        case types.Float():
            return None
        case types.Integer() | types.Boolean() | types.Numeric():
            return Kind.PACKED
        case types.String() | Parsed(name="UUID"):
            return Kind.TEXT
        case types.Date():
            return Kind.DATE
        case types.DateTime():
            return Kind.DATETIME
    return None


def _is_uuid(type: ColumnType) -> bool:
    return isinstance(type, Parsed) and type.name == "UUID"


def _joined_by(connector: type[Sql], test: Sql) -> list[Sql]:
    test = test.unnest() if isinstance(test, exp.Paren) else test
    return list(test.flatten(unnest=False)) if isinstance(test, connector) else [test]
