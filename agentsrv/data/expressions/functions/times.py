"""Functions of date-times, most of which take dates too."""

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import DATE, DATETIME, Typed, cast, default_value
from agentsrv.data.core.zones import moment_in_utc
from agentsrv.data.expressions import dates
from agentsrv.data.expressions.functions.call import Call, Functions
from agentsrv.data.expressions.functions.conversions import shown
from fexlang.formats import Kind
from fexlang.signatures.times import ABBREVIATIONS

_OF_A_DATE = ("year", "quarter", "month", "week", "day")
_PARTS = {
    "day_of_year": "dayofyear(:moment)",
    "weekday": "dayofweek(:moment) + 1",
    "millisecond": "millisecond(:moment) % 1000",
    "microsecond": "microsecond(:moment) % 1000000",
}
_MONTH_FIRST = [
    day + time
    for day in ("%m/%d/%Y", "%m-%d-%Y", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y")
    for time in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M%p", " %I:%M %p", " %I:%M:%S%p", " %I:%M:%S %p")
]
_READ = """coalesce(CASE
    WHEN regexp_full_match(:text, '[0-9]{8}([0-9]{2}){0,2}|[0-9]{14,23}')
        THEN try_strptime(rpad(:text, 14, '0') || '.' || rpad(substr(:text, 15), 6, '0'), '%Y%m%d%H%M%S.%f')
    WHEN regexp_matches(:text, '^[0-9]{4}[-/]') THEN :iso
    WHEN regexp_matches(:text, '[0-9]{4}( |$)') THEN try_strptime(replace(:text, ',', ''), [:pictures])
END, :base)""".replace(":iso", moment_in_utc(":text"))


def _part(call: Call, name: str) -> str:
    return ABBREVIATIONS.get(call.words[name], call.words[name]).lower()


def _unit(call: Call) -> str:
    unit = _part(call, "unit")
    return "day" if unit in ("day_of_year", "weekday") else unit


def _week_start(call: Call, moment: Sql) -> Sql:
    """The first day of the moment's week. SET WEEKFIRST counts from 1 for Sunday."""
    first = int(call.settings("WEEKFIRST")[-1]) - 1
    return sql("CAST(:moment AS DATE) - CAST((dayofweek(:moment) + 7 - :first) % 7 AS INT)", moment=moment, first=first)


def _add(call: Call) -> Typed:
    moment, unit = call.values["moment"], _unit(call)
    size = "INT" if unit in _OF_A_DATE else "BIGINT"
    result = Typed(call.sql(f":moment + to_{unit}s(CAST(:count AS {size}))"), DATETIME)
    return result if "output" in call.formats else call.convert(result, moment.format)


def _difference(call: Call) -> Typed:
    end, start = (value.sql for value in call.all_values)
    if _unit(call) == "week":
        return call.integer("(:b - :a) // 7", a=_week_start(call, start), b=_week_start(call, end))
    return call.integer(":count", count=dates.units_between(start, end, _unit(call)))


def _extract(call: Call) -> Typed:
    moment, part = call.values["moment"].sql, _part(call, "part")
    if part == "week":
        return call.integer("(dayofyear(:start + 3) + 6) // 7", start=_week_start(call, moment))
    return call.integer(_PARTS.get(part, f"{part}(:moment)"), moment=cast(moment, DATETIME))


def _truncate(call: Call) -> Typed:
    moment = call.values["moment"]
    unit, _, end = call.words["period"].lower().partition("_")
    if unit not in _OF_A_DATE:
        return Typed(call.sql("date_trunc(:unit, CAST(:moment AS TIMESTAMP))", unit=unit), DATETIME)
    format = moment.format if moment.format.kind is Kind.DATE and moment.format.unit == "day" else DATE
    if unit == "week":
        return Typed(sql(":start + :days", start=_week_start(call, moment.sql), days=6 if end else 0), format)
    return Typed((dates.end_of if end else dates.start_of)(moment.sql, unit), format)


def _to_text(call: Call) -> Typed:
    text = shown(call, call.values["moment"]).sql
    return call.text("CASE WHEN length(:shown) > :length THEN '' ELSE :shown END", shown=text)


def _from_text(call: Call) -> Typed:
    text = call.sql("trim(:text, ' ')")
    return Typed(sql(_READ, text=text, pictures=_MONTH_FIRST, base=default_value(DATETIME)), DATETIME)


FUNCTIONS: Functions = {
    "DTADD": _add,
    "DTDIFF": _difference,
    "DTPART": _extract,
    "DTRUNC": _truncate,
    "HADD": _add,
    "HCNVRT": _to_text,
    "HDATE": lambda call: call.convert(call.values["moment"], DATE),
    "HDIFF": _difference,
    "HDTTM": lambda call: call.values["date"],
    "HINPUT": _from_text,
    "HMIDNT": lambda call: call.convert(call.values["moment"], DATE),
    "HPART": _extract,
}
