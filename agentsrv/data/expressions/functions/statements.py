"""Runs a function's SQL on single values, for Dialogue Manager. The SQL is made once for each shape of call."""

from datetime import date, datetime
from decimal import Decimal

from sqlglot import exp

from agentsrv.data.core.duckdb_session import scalar, sql_of
from agentsrv.data.core.types import DATE, DATETIME, FLOAT, INTEGER, Typed, cast
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.functions.arguments import Plain
from agentsrv.data.expressions.functions.call import ANY_TEXT, LITERALS, Call
from fexlang.formats import Format
from fexlang.signatures.model import Signature

_MOST_STATEMENTS = 512
_FORMATS = {str: ANY_TEXT, int: INTEGER, float: FLOAT, date: DATE, datetime: DATETIME}


_statements: dict[tuple[object, ...], tuple[str, Format]] = {}


def evaluate(
    signature: Signature, given: list[Plain], settings: tuple[object, ...], workspace: Workspace, offset: int
) -> tuple[Plain | Decimal | None, Format]:
    """The result and its format. `settings` has all else that the SQL depends on."""
    fixed = [parameter.takes in LITERALS for parameter in signature.parameters_for(len(given))]
    shape = (each if is_fixed else type(each) for each, is_fixed in zip(given, fixed, strict=True))
    key = (signature.name, settings, *shape)
    if key not in _statements and len(_statements) >= _MOST_STATEMENTS:
        _statements.clear()
    select, format = _statements[key] = _statements.get(key) or _compile(signature, given, workspace, offset)
    values = [str(each) for each, is_fixed in zip(given, fixed, strict=True) if not is_fixed]
    return scalar(workspace, select, values), format


def _compile(signature: Signature, given: list[Plain], workspace: Workspace, offset: int) -> tuple[str, Format]:
    """The SELECT for a call, and the format of its result."""
    call = Call(signature, workspace, workspace.setting, offset)
    columns: list[str] = []
    for parameter, each in zip(signature.parameters_for(len(given)), given, strict=True):
        if isinstance(each, Format) or (isinstance(each, str) and parameter.takes in LITERALS):
            call.give(parameter, each)
            continue
        format, name = _FORMATS[type(each)], f"argument{len(columns) + 1}"
        columns.append(f"CAST(${len(columns) + 1} AS VARCHAR) AS {name}")
        call.give(parameter, Typed(cast(exp.column(name), format), format))
    result = call.result()
    select = f"SELECT {sql_of(result.sql)}" + (f" FROM (SELECT {', '.join(columns)})" if columns else "")
    return select, result.format
