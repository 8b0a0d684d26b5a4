"""Lets SQL over synonyms take a day as Dialogue Manager spells it: `sold = '20310307'`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql
from fexlang.formats import Format

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.In)
_CHOICES = (exp.Coalesce, exp.Greatest, exp.Least, exp.Nullif, exp.Max, exp.Min, exp.Paren)
_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.DateTrunc, exp.TimestampTrunc, exp.LastDay)


def spell_out_days(tree: Sql, fields: Iterable[tuple[str, Format]]) -> None:
    """Rewrite each literal of eight digits as an ISO day, where it is cast to a date or meets one."""
    literals = [each for each in tree.find_all(exp.Literal) if re.fullmatch(r"[0-9]{8}", each.name)]
    if not literals:
        return
    dates = _Dates(tree, fields)
    for literal in filter(dates.must_be_one, literals):
        with suppress(ValueError):  # DuckDB refuses it in its usual words
            literal.replace(exp.Literal.string(date.fromisoformat(literal.name).isoformat()))


class _Dates:
    """Tells which expressions of a statement are sure to be dates or timestamps."""

    def __init__(self, tree: Sql, fields: Iterable[tuple[str, Format]]) -> None:
        self._fields = [(name.upper(), format.temporal) for name, format in fields]
        self._aliases = list(tree.find_all(exp.Alias))
        self._listed = {name.upper() for alias in tree.find_all(exp.TableAlias) for name in _column_names(alias)}

    def must_be_one(self, node: Sql) -> bool:
        parent = node.parent
        if isinstance(parent, exp.Paren):
            return self.must_be_one(parent)
        if isinstance(parent, (*_COMPARISONS, *_CHOICES)):
            return any(map(self._is_one, parent.iter_expressions()))
        if isinstance(parent, exp.If) and node is parent.this and isinstance(case := parent.parent, exp.Case):
            return case.this is not None and self._is_one(case.this)  # CASE sold WHEN '20310307'
        return isinstance(parent, exp.Cast) and self._is_one(parent)

    def _is_one(self, node: Sql, followed: frozenset[str] = frozenset()) -> bool:
        if isinstance(node, exp.Column):
            return self._names_one(node.name.upper(), followed)
        if isinstance(node, exp.Cast):
            return node.is_type("DATE", "TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMPTZ", "DATETIME")
        if isinstance(node, exp.Add | exp.Sub):  # the difference of two dates is a number
            return isinstance(node.right, exp.Interval | exp.Literal) and self._is_one(node.left, followed)
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select):
            return self._is_one(node.this.expressions[0].unalias(), followed)
        if isinstance(node, _CHOICES):
            return any(self._is_one(part, followed) for part in node.iter_expressions())
        return isinstance(node, _CLOCKS)

    def _names_one(self, name: str, followed: frozenset[str]) -> bool:
        """Whether all that has this name in the statement is a date, whichever table it is of."""
        meanings = [is_date for field, is_date in self._fields if field == name]
        if name not in followed:
            aliases = (alias for alias in self._aliases if alias.alias.upper() == name)
            meanings += [self._is_one(alias.this, followed | {name}) for alias in aliases]
        return bool(meanings) and all(meanings) and name not in self._listed


def _column_names(alias: exp.TableAlias) -> list[str]:
    return [column.name for column in alias.columns]
