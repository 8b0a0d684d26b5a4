"""Functions of dates held as digits, or as days since the base date."""

import re
from datetime import date
from functools import partial

from msgspec import Struct

from agentsrv.data.core.clock import business_weekdays, holidays
from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import DATE, INTEGER, Typed, default_value, failure
from agentsrv.data.expressions import dates
from agentsrv.data.expressions.conversion import whole
from agentsrv.data.expressions.display import bare
from agentsrv.data.expressions.functions.call import ANY_TEXT, Call, Functions
from fexlang.errors import Code
from fexlang.formats import Kind, parse_format
from fexlang.pictures import width_of
from fexlang.secrets import shortened
from fexlang.signatures.dates import DAY_NUMBER_ORDERS

_PERIODS = {"M": "month", "Q": "quarter", "Y": "year"}
_ORDER = re.compile(r"(?:YY|Y|M|D){1,3}[TX]?")
_DIRECTIVES = {"YY": "%Y", "Y": "%y", "M": "%m", "D": "%d"}
# How a point finds its working day: from the date or the day after it, the first working day or the one before that.
_WORKING_POINTS = {"N{}": (1, 0), "P{}": (0, -1), "{}+": (0, 0), "{}-": (1, -1)}
_FIRST_MONDAY = "DATE '0001-01-01'"
_DAY_ZERO = "DATE '1899-12-31'"
_LAST_DAY_NUMBER = (date.max - date(1899, 12, 31)).days


class _Calendar(Struct, frozen=True):
    """Numbers the working days, so that moving and measuring are sums. A day's rank counts those before it."""

    weekdays: list[int]
    """The working days of the week; Monday is 0."""
    holidays: list[int]
    """In order, as days since the first Monday; only those that fall on working weekdays."""

    def rank(self, day: Sql) -> Sql:
        days = sql(f":day - {_FIRST_MONDAY}", day=day)
        template = ":days // 7 * :count + list_extract([:earlier], :days % 7 + 1)"
        if self.holidays:
            template += " - len(list_filter([:holidays], lambda holiday: holiday < :days))"
        earlier = [sum(each < weekday for each in self.weekdays) for weekday in range(7)]
        return sql(template, days=days, count=len(self.weekdays), earlier=earlier, holidays=self.holidays)

    def day(self, rank: Sql) -> Sql:
        count = len(self.weekdays)
        if self.holidays:
            ranks = [
                days // 7 * count + self.weekdays.index(days % 7) - index for index, days in enumerate(self.holidays)
            ]
            rank = sql(":rank + len(list_filter([:ranks], lambda holiday: holiday <= :rank))", rank=rank, ranks=ranks)
        template = f"{_FIRST_MONDAY} + CAST(:rank // :count * 7 + list_extract([:weekdays], :rank % :count + 1) AS INT)"
        return sql(template, rank=rank, count=count, weekdays=self.weekdays)


def _calendar(call: Call, unit: str) -> _Calendar:
    """The calendar of WD, or that of BD, which follows SET BUSDAYS and SET HDAY."""
    if unit == "WD":
        return _Calendar([0, 1, 2, 3, 4], [])
    weekdays = business_weekdays(call.settings)
    days_off = holidays(call.workspace, call.settings, call.offset)
    return _Calendar(weekdays, sorted({(day - date.min).days for day in days_off if day.weekday() in weekdays}))


def _number(value: Typed) -> Sql:
    """The digits of a legacy date as a number; NULL for text that is none."""
    if value.format.kind is Kind.TEXT:
        return sql(
            "CASE WHEN regexp_full_match(:text, ' *[0-9]{1,9} *') THEN CAST(:text AS BIGINT) END", text=value.sql
        )
    return whole(value)


def _is_short(value: Typed, picture: str) -> Sql:
    """Whether the digits have a two-digit year."""
    if value.format.temporal:
        return sql("false")
    return sql(":number < :limit", number=_number(value), limit=10 ** (width_of(picture) - 2))


def _day(call: Call, name: str, picture: str = "%Y%m%d") -> Sql:
    """The DATE that an argument spells, with either length of year; NULL if it spells none."""
    value = call.values[name]
    if value.format.temporal:
        return value.sql
    number = Typed(_number(value), INTEGER)
    long, short = (dates.from_digits(number, each, call.settings) for each in (picture, picture.replace("Y", "y")))
    return sql(
        "CASE WHEN :is_short THEN :short ELSE :long END", is_short=_is_short(value, picture), short=short, long=long
    )


def _as_digits(day: Sql, picture: str, is_short: Sql, format: str) -> Typed:
    number = sql("CAST(strftime(:day, :picture) AS BIGINT)", day=day, picture=picture)
    template = "coalesce(:number % CASE WHEN :is_short THEN :limit ELSE :limit * 100 END, 0)"
    return Typed(
        sql(template, number=number, is_short=is_short, limit=10 ** (width_of(picture) - 2)), parse_format(format)
    )


def _add(name: str, count: str, picture: str, unit: str, format: str, call: Call) -> Typed:
    day = dates.moved(_day(call, name, picture), call.values[count].sql, unit)
    return _as_digits(day, picture, _is_short(call.values[name], picture), format)


def _respell(old: str, new: str, format: str, call: Call) -> Typed:
    narrow = call.formats["output"].width < width_of(new) and not call.formats["output"].temporal
    return _as_digits(_day(call, "date", old), new, sql(str(narrow)), format)


def _days_between(picture: str, call: Call) -> Typed:
    return call.integer("coalesce(:b - :a, 0)", a=_day(call, "start", picture), b=_day(call, "end", picture))


def _weekday(picture: str, call: Call) -> Typed:
    return call.text("coalesce(:name, '')", name=dates.pictured(_day(call, "date"), picture))


def _chgdat(call: Call) -> Typed:
    old, new = (_picture(call, call.words[name]) for name in ("old_order", "new_order"))
    value = call.values["date"]
    if "%^" in old:
        text = sql("trim(regexp_replace(:text, '[ ,]+', ' ', 'g'))", text=bare(value))
        day = sql("try_strptime(:text, :picture)", text=text, picture=old.replace("^", ""))
        if "%y" in old:
            digits = Typed(dates.pictured(day, "%y%m%d"), ANY_TEXT)
            day = dates.from_digits(digits, "%y%m%d", call.settings)
    else:
        digits = Typed(sql("regexp_replace(:text, '[ /.-]', '', 'g')", text=bare(value)), ANY_TEXT)
        day = dates.from_digits(value if value.format.numeric else digits, old, call.settings)
    return call.text("coalesce(:text, '')", text=dates.pictured(day, new))


def _picture(call: Call, order: str) -> str:
    if not _ORDER.fullmatch(order):
        raise call.refuse(f"{shortened(order, 20)} is no order of date parts, such as YYMD or MDYYX")
    directives = _DIRECTIVES | {"M": {"T": "%^b", "X": "%^B"}.get(order[-1], "%m")}
    return (" " if order[-1] in "TX" else "").join(directives[part] for part in re.findall("YY|[YMD]", order))


def _dateadd(call: Call) -> Typed:
    day, count, unit = call.values["date"].sql, call.values["count"].sql, call.words["unit"]
    if unit not in ("WD", "BD"):
        return Typed(dates.moved(day, count, _PERIODS.get(unit, "day")), DATE)
    days = _calendar(call, unit)
    # A day off first moves to a working day, in the direction of travel.
    start = days.rank(call.sql(":date + CAST(:count < 0 AS INT)"))
    return Typed(days.day(call.sql(":start + :count - CAST(:count < 0 AS INT)", start=start)), DATE)


def _datecvt(call: Call) -> Typed:
    value, old, new = call.values["date"], call.formats["old_format"], call.formats["new_format"]
    if not value.format.temporal and old.legacy_date:
        value = Typed(_number(value), parse_format(f"I{old.width}{old.date_order}"))
        value = Typed(sql("coalesce(:number, 0)", number=value.sql), value.format)
    day = call.convert(value, old if old.temporal else DATE)
    if not new.date_order and not new.numeric:
        raise call.refuse(f"{new.spelling} is no date format")
    return call.convert(day, new)


def _datedif(call: Call) -> Typed:
    unit = call.words["unit"]
    if unit in ("WD", "BD"):
        days = _calendar(call, unit)
        return call.integer(":b - :a", a=days.rank(call.values["start"].sql), b=days.rank(call.values["end"].sql))
    if unit == "D":
        return call.integer(":end - :start")
    months = (
        "date_diff('month', :start, :end) + CASE "
        "WHEN :start < :end AND day(:end) < day(:start) AND :end <> last_day(:end) THEN -1 "
        "WHEN :end < :start AND day(:start) < day(:end) AND :start <> last_day(:start) THEN 1 ELSE 0 END"
    )
    return call.integer(months if unit == "M" else f"({months}) // 12")


def _datemov(call: Call) -> Typed:
    day, point = call.values["date"].sql, call.words["point"]
    for unit in ("WD", "BD"):
        for spelling, (later, step) in _WORKING_POINTS.items():
            if point == spelling.format(unit):
                days = _calendar(call, unit)
                rank = days.rank(sql(":day + :later", day=day, later=later))
                return Typed(days.day(sql(":rank + :step", rank=rank, step=step)), DATE)
    if point in ("BOW", "EOW"):
        monday = dates.start_of(call.sql(":date + 2"), "week")
        return Typed(sql(":monday + :days", monday=monday, days=4 if point == "EOW" else 0), DATE)
    if point[:2] in ("BO", "EO") and point[2:] in _PERIODS:
        return Typed((dates.start_of if point[0] == "B" else dates.end_of)(day, _PERIODS[point[2:]]), DATE)
    return Typed(default_value(DATE), DATE)


def _months_between(call: Call) -> Typed:
    months = dates.units_between(_day(call, "start", "%Y%m"), _day(call, "end", "%Y%m"), "month")
    return call.integer("coalesce(:months, 0)", months=months)


def _to_day_number(order: str, call: Call) -> Typed:
    picture = _picture(call, order.replace("Y", "YY"))
    return call.integer(f"coalesce(:day - {_DAY_ZERO}, 0)", day=_day(call, "date", picture))


def _from_day_number(order: str, call: Call) -> Typed:
    output = call.formats["output"]
    day = call.sql(f"CASE WHEN :days BETWEEN 1 AND {_LAST_DAY_NUMBER} THEN {_DAY_ZERO} + CAST(:days AS INT) END")
    if output.temporal:
        return Typed(sql("coalesce(:day, :base)", day=day, base=default_value(DATE)), DATE)
    digits = dates.pictured(day, _picture(call, order if output.width < 8 else order.replace("Y", "YY")))
    if output.kind is Kind.TEXT:
        return call.text("coalesce(:digits, '')", digits=digits)
    return call.integer("coalesce(CAST(:digits AS BIGINT), 0)", digits=digits)


def _fiscal_months(call: Call) -> Sql:
    """The date's fiscal year times 12, plus the whole months of that year that are over."""
    is_valid, rule = {
        "D": (
            ":day BETWEEN 1 AND day(last_day(make_date(2000, least(greatest(:month, 1), 12), 1)))",
            "a month and day",
        ),
        "M": (":day = 1", "day 1 of a month"),
        "Q": (":day = 1 AND :month % 3 = 1", "day 1 of a quarter"),
    }[call.words["lowest"]]
    months = "year(:date) * 12 + month(:date) - :month - CAST(day(:date) < :day AS INT)"
    if call.words["numbering"] == "FYE":
        months += " + CASE WHEN :month = 1 AND :day = 1 THEN 0 ELSE 12 END"
    refusal = failure(Code.WRONG_ARGUMENT, f"the fiscal year of {call.signature.name} must start on {rule}")
    return call.sql(
        f"CASE WHEN :month BETWEEN 1 AND 12 AND {is_valid} THEN {months} ELSE :refusal END", refusal=refusal
    )


def _fiscal_year(call: Call) -> Typed:
    template = ":months // 12 % 100" if call.formats["output"].date_order == "Y" else ":months // 12"
    return call.integer(template, months=_fiscal_months(call))


def _fiscal_date(call: Call) -> Typed:
    first_day = sql("make_date(:months // 12, :months % 12 // 3 * 3 + 1, 1)", months=_fiscal_months(call))
    return Typed(first_day, parse_format("YYQ"))


FUNCTIONS: Functions = {
    "AYM": partial(_add, "month", "months", "%Y%m", "month", "I6YYM"),
    "AYMD": partial(_add, "date", "days", "%Y%m%d", "day", "I8YYMD"),
    "CHGDAT": _chgdat,
    "DATEADD": _dateadd,
    "DATECVT": _datecvt,
    "DATEDIF": _datedif,
    "DATEMOV": _datemov,
    "DMY": partial(_days_between, "%d%m%Y"),
    "DOWK": partial(_weekday, "%^a"),
    "DOWKL": partial(_weekday, "%^A"),
    "FIQTR": lambda call: call.integer(":months % 12 // 3 + 1", months=_fiscal_months(call)),
    "FIYR": _fiscal_year,
    "FIYYQ": _fiscal_date,
    "GREGDT": partial(_respell, "%Y%j", "%Y%m%d", "I8YYMD"),
    "JULDAT": partial(_respell, "%Y%m%d", "%Y%j", "I7YYJUL"),
    "MDY": partial(_days_between, "%m%d%Y"),
    "YM": _months_between,
    "YMD": partial(_days_between, "%Y%m%d"),
    **{f"DA{order}": partial(_to_day_number, order) for order in DAY_NUMBER_ORDERS},
    **{f"DT{order}": partial(_from_day_number, order) for order in DAY_NUMBER_ORDERS},
}
