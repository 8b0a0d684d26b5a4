"""Functions as Dialogue Manager calls them: text in, one value out."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

from agentsrv.data.core.clock import first_year, holidays, now
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.functions import environment
from agentsrv.data.expressions.functions.arguments import Plain, is_count, read_arguments
from fexlang.dates import BASE_DATE
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind
from fexlang.signatures.model import Signature
from fexlang.signatures.registry import FAMILY_OF, require_signature

_MOST_RESULTS = 4096
_LONGEST_REMEMBERED = 1000
_SETTINGS = ("BUSDAYS", "CDN", "CENT-ZERO", "LEADZERO", "WEEKFIRST")
_BUSINESS_DAYS = frozenset(("BD", "NBD", "PBD", "BD+", "BD-"))
_FOLLOW_SETTINGS = ("conversions", "dates", "times")

_results: dict[tuple[object, ...], str | float] = {}


def call_function(name: str, arguments: Sequence[str], workspace: Workspace, offset: int = 0) -> str | float:
    """The result as text, or as a float if it is a number with a fraction."""
    signature = require_signature(name, offset)
    signature.refuse_without_lines(offset)
    if signature.name == "TRUNCATE" and len(arguments) == 1:
        return arguments[0].rstrip(" ") or " "
    if function := environment.FUNCTIONS.get(signature.name):
        given = read_arguments(signature, arguments, workspace.setting, offset)
        output = given[-1] if given and isinstance(given[-1], Format) else None
        return _as_variable(function(workspace, *given), output, workspace)
    if FAMILY_OF[signature.name] == "environment":
        raise FexError(Code.NOT_SUPPORTED, f"{signature.name} cannot be used here", offset=offset)
    settings = _settings(workspace, arguments, offset) if FAMILY_OF[signature.name] in _FOLLOW_SETTINGS else ()
    key = (signature.name, settings, *arguments)
    result = _results.get(key)
    if result is None:
        result = _through_sql(signature, arguments, settings, workspace, offset)
        small = len(str(result)) + sum(map(len, arguments)) < _LONGEST_REMEMBERED
        if small and not signature.varies:
            if len(_results) >= _MOST_RESULTS:
                _results.clear()
            _results[key] = result
    return result


def _settings(workspace: Workspace, arguments: Sequence[str], offset: int) -> tuple[object, ...]:
    """All that a result can depend on besides its arguments."""
    counts_business_days = _BUSINESS_DAYS.intersection(map(str.upper, map(str.strip, arguments)))
    days_off = holidays(workspace, workspace.setting, offset) if counts_business_days else ()
    return (now(workspace).date(), first_year(workspace.setting), days_off, *map(workspace.setting, _SETTINGS))


def _through_sql(
    signature: Signature, texts: Sequence[str], settings: tuple[object, ...], workspace: Workspace, offset: int
) -> str | float:
    from agentsrv.data.core.duckdb_session import QueryError
    from agentsrv.data.expressions.functions.statements import evaluate  # loads SQLGlot and DuckDB

    given = read_arguments(signature, texts, workspace.setting, offset)
    try:
        result, format = evaluate(signature, given, settings, workspace, offset)
    except FexError as error:
        error.offset = error.offset if error.places else offset
        if isinstance(error, QueryError):
            error.message = f"{signature.name}: {error.message}"
        raise
    if format.temporal and isinstance(result, str):  # DuckDB has more years than Python
        raise FexError(Code.INVALID_DATE, f"{signature.name} gives a date beyond the years 1 to 9999", offset=offset)
    counted = signature.name == "DATECVT" or (FAMILY_OF[signature.name] == "dates" and is_count(texts[0]))
    if isinstance(result, date) and format.kind is Kind.DATE and counted:
        return str(_count(result, format.unit))
    return _as_variable(result, format, workspace)


def _count(day: date, unit: str) -> int:
    months = (day.year - BASE_DATE.year) * 12 + day.month - BASE_DATE.month
    return {"day": (day - BASE_DATE).days, "month": months, "quarter": (months + 2) // 3}[unit]


def _as_variable(result: Plain | Decimal | None, format: Format | None, workspace: Workspace) -> str | float:
    if result is None:
        return " "
    if isinstance(result, datetime):
        return result.isoformat()
    if isinstance(result, date):
        return result.isoformat().replace("-", "")
    if isinstance(result, int | float | Decimal):
        if not math.isfinite(result):
            raise FexError(Code.ARITHMETIC_ERROR, "the result is too large, or is not a real number")
        if result != int(result) and not (format and format.kind is Kind.INTEGER):
            return float(result)
        keeps_zeros = format and format.legacy_date and workspace.setting("LEADZERO") == "ON"
        return str(int(result)).zfill(format.width if format and keeps_zeros else 0)
    text = str(result)
    if format is None or format.kind is not Kind.TEXT:
        return text
    return text if format.varying else text[: format.width].ljust(format.width)
