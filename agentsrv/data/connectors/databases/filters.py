"""Turns a request's tests into a WHERE clause for the database.

The request still applies its tests to what comes back. So the clause may keep too many rows, but never too few: what
depends on a collation, a rounding or an engine's habits is left out.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from msgspec import Struct
from sqlalchemy import types
from sqlglot import exp

from agentsrv.data.connectors.engines.generic.types import Types
from agentsrv.data.connectors.engines.schema import TableColumn
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.expressions.predicates import bare_column, constant_of
from fexlang.formats import Format, Kind

_MOST_VALUES = 500
_RELATIONS: dict[type, tuple[str, Callable[[Any, Any], bool]]] = {
    exp.EQ: ("=", operator.eq),
    exp.LT: ("<", operator.lt),
    exp.LTE: ("<=", operator.le),
    exp.GT: (">", operator.gt),
    exp.GTE: (">=", operator.ge),
}
_DEFAULTS = {Kind.TEXT: "", Kind.DATE: "1900-12-31"}


class Subject(Struct, frozen=True):
    """A column that may be tested."""

    sql: str
    column: TableColumn
    format: Format


class Filter:
    def __init__(self, subjects: Mapping[str, Subject], engine_types: Types) -> None:
        self._subjects = subjects
        self._formats = {name: each.format for name, each in subjects.items()}
        self._types = engine_types

    def of(self, tests: Iterable[Sql]) -> str:
        """The condition for those tests; empty if no row can be left out."""
        if not self._types.takes_literals:
            return ""
        return " AND ".join(filter(None, map(self._clause, tests)))

    def _clause(self, test: Sql) -> str:
        test = test.unnest() if isinstance(test, exp.Paren) else test
        if isinstance(test, exp.And):
            return self.of(test.flatten())
        if isinstance(test, exp.Or):
            parts = [self._clause(part) for part in test.flatten()]
            return f"({' OR '.join(parts)})" if all(parts) and len(parts) <= _MOST_VALUES else ""
        subject = self._subjects.get(bare_column(test.this, self._formats)) if isinstance(test, exp.Predicate) else None
        if subject is None or test.args.get("negate"):
            return ""
        if isinstance(test, exp.Is) and isinstance(test.expression, exp.Null):
            return "" if subject.format.temporal and self._types.has_zero_dates else f"{subject.sql} IS NULL"
        if isinstance(test, exp.In):
            return self._any_of(subject, [(exp.EQ, value) for value in test.expressions])
        if isinstance(test, exp.Between) and not test.args.get("symmetric"):
            ends = (exp.GTE, test.args["low"]), (exp.LTE, test.args["high"])
            return " AND ".join(filter(None, (self._any_of(subject, [end]) for end in ends)))
        return self._any_of(subject, [(type(test), test.expression)]) if type(test) in _RELATIONS else ""

    def _any_of(self, subject: Subject, tests: list[tuple[type, Sql]]) -> str:
        clauses, keeps_default = [], False
        for relation, tree in tests:
            sign, holds = _RELATIONS[relation]
            constant = constant_of(tree, subject.format)
            clause = "" if constant is None else self._comparison(subject, sign, constant)
            if not clause:
                return ""
            clauses.append(clause)
            keeps_default |= holds(_DEFAULTS.get(subject.format.kind, 0), constant)
        if keeps_default:
            if subject.format.temporal and self._types.has_zero_dates:
                return ""
            clauses += [f"{subject.sql} IS NULL"] if subject.column.nullable else []
        return f"({' OR '.join(clauses)})" if 0 < len(tests) <= _MOST_VALUES else ""

    def _comparison(self, subject: Subject, sign: str, constant: Decimal | str) -> str:
        name, stored, kind = subject.sql, subject.column.type, subject.format.kind
        if isinstance(constant, Decimal):
            exact = isinstance(stored, types.Numeric) and not isinstance(stored, types.Float)
            if isinstance(stored, types.Integer) or (exact and self._types.enforces_types):
                is_float = constant % 1 and not self._types.enforces_types
                return "" if is_float else f"{name} {sign} {constant.normalize():f}"
        elif kind is Kind.DATE:
            if isinstance(stored, types.Date) and self._types.enforces_types:
                return f"{name} {sign} DATE '{constant}'"
        elif sign == "=" and (
            isinstance(stored, types.VARCHAR | types.CHAR | types.TEXT) or type(stored) is types.String
        ):
            # Trailing blanks do not count for us. The range takes them in whatever the collation, and suits an index.
            text = constant.rstrip(" ").replace("'", "''")
            return f"({name} >= '{text}' AND {name} < '{text}0' AND rtrim({name}) = '{text}')" if text else ""
        return ""
