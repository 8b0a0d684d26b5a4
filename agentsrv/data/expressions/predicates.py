"""Recognises the simple parts of a request's tests, by which a source can leave rows out."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from sqlglot import exp

from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.types import Typed, present, trimmed
from fexlang.formats import Format, Kind

_PLAIN_TEXT = re.compile(r"[ -\[\]-~]{1,200}")
_PLAIN_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,9})?")


def equalities(tests: Iterable[Sql], formats: Mapping[str, Format]) -> Iterator[tuple[str, Decimal | str]]:
    """The columns that must equal a constant for a row to pass, each with that constant."""
    for test in (each.unnest() if isinstance(each, exp.Paren) else each for each in tests):
        if isinstance(test, exp.And):
            yield from equalities(test.flatten(), formats)
        elif isinstance(test, exp.EQ) and (name := bare_column(test.this, formats)):
            constant = constant_of(test.expression, formats[name])
            yield from [] if constant is None else [(name, constant)]


def bare_column(tree: Sql, formats: Mapping[str, Format]) -> str:
    """The name, if the tree is one of those columns: as it is, less trailing blanks, or with its default if missing."""
    tree = tree.unnest() if isinstance(tree, exp.Paren) else tree
    found = tree.find(exp.Column)
    if found is None or (name := found.name.upper()) not in formats:
        return ""
    value = Typed(found.copy(), formats[name], missing=True)
    bare = Typed(trimmed(value), formats[name], missing=True)
    return name if tree is found or tree in (bare.sql, present(value).sql, present(bare).sql) else ""


def constant_of(tree: Sql, format: Format) -> Decimal | str | None:
    if format.kind is Kind.DATE and format.unit == "day":
        tree = tree.this if isinstance(tree, exp.Cast) and tree.is_type("DATE") else tree
        is_day = isinstance(tree, exp.Literal) and re.fullmatch(r"[12]\d{3}-\d\d-\d\d", tree.name)
        return tree.name if is_day else None
    tree = tree.unnest() if isinstance(tree, exp.Paren) else tree
    if not isinstance(tree, exp.Literal) or format.date_order:
        return None
    if tree.is_string:
        return tree.name if format.kind is Kind.TEXT and _PLAIN_TEXT.fullmatch(tree.name) else None
    exact = format.kind in (Kind.INTEGER, Kind.PACKED) and _PLAIN_NUMBER.fullmatch(tree.name)
    return Decimal(tree.name) if exact else None
