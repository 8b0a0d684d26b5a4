"""Works out the constant parts of SQL over synonyms here, so that a database is sent only their values."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

from sqlglot import exp

from agentsrv.data.connectors.holds import held_columns, read_parquet
from agentsrv.data.core.duckdb_session import execute, sql_of
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.types import DATE, Typed, cast
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sql.queries import run_query
from agentsrv.data.sql.translation import varies
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind

Constant = Decimal | str | date | datetime

_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,9})?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"-?\d{1,18}", re.ASCII)
_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_MOMENT = re.compile(_DAY.pattern + r"( \d\d:\d\d:\d\d(\.\d{1,6})?)?", re.ASCII)


def typed_constant(tree: Sql, workspace: Workspace) -> Typed | None:
    """The expression's value. None if it is not the same for every row, or cannot be worked out."""
    if (evaluated := _evaluated(tree, workspace)) is None:
        return None
    text, format = evaluated
    return Typed(exp.Null() if text is None else cast(exp.Literal.string(text), format), format, text is None)


def _evaluated(tree: Sql, workspace: Workspace) -> tuple[str | None, Format] | None:
    if varies(tree) or tree.find(exp.Column, exp.Query, exp.Star, exp.AggFunc, exp.Window, exp.Collate):
        return None
    try:
        hold, _ = run_query(exp.select(tree.copy()), workspace)
    except FexError as error:
        if error.code == Code.CANCELLED:
            raise
        return None  # it is an error only if a row needs it
    path, format = workspace.project.absolute(hold.path), held_columns(hold)[0].format
    text = execute(workspace, f"SELECT CAST(#1 AS VARCHAR) FROM {read_parquet(path)}").value()
    Path(path).unlink()
    return text, format


def compared_constant(tree: Sql, kind: Kind, workspace: Workspace) -> Constant | None:
    """What a field of that kind is compared with, if that is a constant which no comparison would round."""
    if isinstance(tree, exp.Literal) and tree.is_string:
        # A quoted literal takes the type of what it is compared with.
        patterns = {Kind.DATE: _DAY, Kind.DATETIME: _MOMENT}
        is_plain = kind is Kind.TEXT or patterns.get(kind, _WHOLE_NUMBER).fullmatch(tree.name)
        return _parsed(tree.name, kind) if is_plain else None
    is_number = kind in (Kind.INTEGER, Kind.PACKED)
    if tree.is_number:
        return _parsed(sql_of(tree), kind) if is_number else None
    is_day = isinstance(tree, exp.Cast) and tree.is_type("DATE") and tree.this.is_string and _DAY.fullmatch(tree.name)
    text, format = (tree.name, DATE) if is_day else _evaluated(tree, workspace) or (None, DATE)
    if text is None:
        return None
    if is_number and format.kind in (Kind.INTEGER, Kind.PACKED):
        return _parsed(text, kind)
    if kind in (Kind.DATE, Kind.DATETIME) and format.temporal:
        return _parsed(text.removesuffix(" 00:00:00"), kind)
    return None


def _parsed(text: str, kind: Kind) -> Constant | None:
    if kind is Kind.TEXT:
        return text
    if kind in (Kind.INTEGER, Kind.PACKED):
        return Decimal(text) if _NUMBER.fullmatch(text) else None
    with suppress(ValueError):
        moment = (date if kind is Kind.DATE else datetime).fromisoformat(text)
        return moment if moment.year > 1000 else None  # MariaDB's dates start there
    return None
