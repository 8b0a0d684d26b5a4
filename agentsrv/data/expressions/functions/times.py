"""Functions of date-times, most of which take dates too."""

import re
from functools import partial

from agentsrv.data.core.clock import now
from agentsrv.data.core.sql_trees import Sql, literal, sql
from agentsrv.data.core.types import DATE, DATETIME, Typed, cast, default_value, failure
from agentsrv.data.core.zones import in_utc, moment_in_utc, with_zone
from agentsrv.data.expressions import dates
from agentsrv.data.expressions.functions.call import Call, Functions
from agentsrv.data.expressions.functions.conversions import shown
from fexlang.errors import Code
from fexlang.formats import Kind
from fexlang.secrets import shortened
from fexlang.signatures.times import ABBREVIATIONS

_OF_A_DATE = ("year", "quarter", "month", "week", "day")
_PARTS = {
    "day_of_year": "dayofyear(:moment)",
    "weekday": "dayofweek(:moment) + 1",
    "millisecond": "millisecond(:moment) % 1000",
    "microsecond": "microsecond(:moment) % 1000000",
}
_WEEK = "(dayofyear(:start + 3) + 6) // 7"
_MICROSECONDS = "date_diff('microsecond', date_trunc('day', :moment), :moment)"
_ALL_DIGITS = "%Y%m%d%H%M%S%f"
# Where each part lies among all the digits, by its code in HMASK: its first position and its length.
_PLACES = {"C": (1, 2), "Y": (3, 2), "YY": (1, 4), "M": (5, 2), "D": (7, 2), "H": (9, 2), "I": (11, 2), "S": (13, 2)}
_PLACES |= {"s": (15, 3), "u": (18, 3), "m": (15, 6), "n": (21, 0)}
_CODE_OF = {"year": "YY", "month": "M", "day": "D", "hour": "H", "minute": "I", "second": "S"}
_CODE_OF |= {"millisecond": "s", "microsecond": "m"}
_NAME_WIDTHS = {"year": 4, "quarter": 1, "weekday": 1, "day_of_year": 3, "millisecond": 3, "microsecond": 6}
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
        return call.integer(_WEEK, start=_week_start(call, moment))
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


def _name(call: Call) -> Typed:
    part = _part(call, "part")
    if part == "month":
        return call.text("strftime(:moment, '%b')")
    return call.text("printf(:layout, :number)", layout=f"%0{_NAME_WIDTHS.get(part, 2)}d", number=_extract(call).sql)


def _week_date(call: Call) -> Typed:
    start = _week_start(call, call.values["moment"].sql)
    template = f"printf('%04d-W%02d-%d', year(:start + 3), {_WEEK}, CAST(:moment AS DATE) - :start + 1)"
    return call.text(template, start=start)


def _time_of_day(call: Call) -> Typed:
    part = call.words.get("part", "TIME").lower()
    moment = cast(call.values["moment"].sql, DATETIME)
    moment = moment if part == "time" else sql("date_trunc(:part, :moment)", part=part, moment=moment)
    return _on_day(default_value(DATETIME), moment)


def _today_at(call: Call) -> Typed:
    today = cast(literal(now(call.workspace).date().isoformat()), DATETIME)
    return _on_day(today, cast(call.values["moment"].sql, DATETIME))


def _on_day(midnight: Sql, moment: Sql) -> Typed:
    """The moment's time of day, on another day."""
    return Typed(sql(f":midnight + to_microseconds({_MICROSECONDS})", midnight=midnight, moment=moment), DATETIME)


def _in_zone(template: str, call: Call) -> Typed:
    return Typed(call.sql(template, moment=cast(call.values["moment"].sql, DATETIME)), DATETIME)


def _since_midnight(call: Call) -> Typed:
    return call.integer(
        "CASE :size WHEN 8 THEN :count // 1000 WHEN 10 THEN :count WHEN 12 THEN :count * 1000 ELSE :failure END",
        count=sql(_MICROSECONDS, moment=cast(call.values["moment"].sql, DATETIME)),
        failure=failure(Code.WRONG_ARGUMENT, "the size of HTIME must be 8, 10 or 12"),
    )


def _all_digits(moment: Sql) -> Sql:
    return dates.pictured(cast(moment, DATETIME), _ALL_DIGITS)


def _from_all_digits(digits: Sql) -> Typed:
    template = "coalesce(try_strptime(:digits, :picture), :base)"
    return Typed(sql(template, digits=digits, picture=_ALL_DIGITS, base=default_value(DATETIME)), DATETIME)


def _set_part(call: Call) -> Typed:
    start, length = _PLACES[_CODE_OF[_part(call, "part")]]
    template = (
        f"CASE WHEN :value BETWEEN 0 AND {10**length - 1} "
        f"THEN left(:digits, {start - 1}) || printf('%0{length}d', :value) || substr(:digits, {start + length}) END"
    )
    return _from_all_digits(call.sql(template, digits=_all_digits(call.values["moment"].sql)))


def _masked(call: Call) -> Typed:
    """The target with the moment's parts that the codes name. They end at the first character that is no code."""
    codes = re.split("[^CYMDHISsumn]", call.words["codes"])[0]
    if not codes:
        raise call.refuse(f"'{shortened(call.words['codes'], 20)}' names no part of a date-time, as YYMD or HIS do")
    places = (_PLACES[code] for code in re.findall("YY|.", codes))
    taken = {position for start, length in places for position in range(start, start + length)}
    target = call.values.get("target")
    if target is None and 0 < len(taken.intersection(range(1, 9))) < 8:
        raise call.refuse("a date-time cannot have a year, month or day of zero; take YYMD, or none of them")
    pieces = (f"substr({':own' if position in taken else ':other'}, {position}, 1)" for position in range(1, 21))
    other = _all_digits(target.sql if target else default_value(DATETIME))
    return _from_all_digits(
        sql(f"concat({', '.join(pieces)})", own=_all_digits(call.values["moment"].sql), other=other)
    )


FUNCTIONS: Functions = {
    "DAYNAME": lambda call: call.text("dayname(:moment)", 9),
    "DPART": _extract,
    "DT_TOLOCAL": partial(_in_zone, f"timezone(trim(:zone), {with_zone(':moment')})"),
    "DT_TOUTC": partial(_in_zone, in_utc("timezone(trim(:zone), :moment)")),
    "DTADD": _add,
    "DTDIFF": _difference,
    "DTIME": _time_of_day,
    "DTPART": _extract,
    "DTRUNC": _truncate,
    "HADD": _add,
    "HCNVRT": _to_text,
    "HDATE": lambda call: call.convert(call.values["moment"], DATE),
    "HDIFF": _difference,
    "HDTTM": lambda call: call.values["date"],
    "HEXTR": _masked,
    "HHMS": _time_of_day,
    "HINPUT": _from_text,
    "HMASK": _masked,
    "HMIDNT": lambda call: call.convert(call.values["moment"], DATE),
    "HNAME": _name,
    "HPART": _extract,
    "HSETPT": _set_part,
    "HTIME": _since_midnight,
    "HTMTOTS": _today_at,
    "HYYWD": _week_date,
    "MONTHNAME": lambda call: call.text("monthname(:moment)", 9),
    "TIMETOTS": _today_at,
}
