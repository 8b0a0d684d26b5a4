"""Dates as SQL: literals, digits and counts from the base date."""

from datetime import datetime
from functools import reduce

from agentsrv.data.core.clock import Settings, first_year
from agentsrv.data.core.sql_trees import Sql, literal, sql
from agentsrv.data.core.types import DATE, Typed, cast, default_value, trimmed
from fexlang.dates import read_moment
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind
from fexlang.pictures import DIRECTIVE, width_of
from fexlang.secrets import shortened

# What DuckDB's strftime lacks.
_OWN_DIRECTIVES = {
    "%q": "CAST(quarter(:moment) AS VARCHAR)",
    "%e": "lpad(CAST(day(:moment) AS VARCHAR), 2, ' ')",
    "%P": "lower(strftime(:moment, '%p'))",
} | {f"%^{letter}": f"upper(strftime(:moment, '%{letter}'))" for letter in "aAbB"}


def date_literal(text: str, format: Format, settings: Settings, offset: int | None = None, order: str = "") -> Typed:
    """A date or date-time literal, as a field of that format reads it, or with its parts in another `order`."""
    moment = read_moment(text, order or format.date_order, first_year(settings))
    if moment is None:
        message = f"'{shortened(text.strip())}' is not a valid date for the format {format.spelling}"
        raise FexError(Code.INVALID_DATE, message, offset=offset)
    return moment_constant(moment, format)


def moment_constant(moment: datetime, format: Format) -> Typed:
    if format.kind is Kind.DATETIME:
        return Typed(cast(literal(moment.isoformat(" ")), format), format)
    day = moment.date()
    if format.unit != "day":
        day = day.replace(month=day.month if format.unit == "month" else (day.month - 1) // 3 * 3 + 1, day=1)
    return Typed(cast(literal(day.isoformat()), format), format)


def pictured(moment: Sql, picture: str) -> Sql:
    """A date or timestamp as text."""
    pieces: list[Sql] = []
    usual = ""
    for piece in (*DIRECTIVE.split(picture), None):
        if piece is not None and piece not in _OWN_DIRECTIVES:
            usual += piece
            continue
        if usual:
            pieces.append(sql("strftime(:moment, :picture)", moment=moment, picture=usual))
        if piece:
            pieces.append(sql(_OWN_DIRECTIVES[piece], moment=moment))
        usual = ""
    return reduce(lambda text, following: sql(":text || :following", text=text, following=following), pieces)


def digits_of(value: Typed, width: int) -> Sql:
    """The digits of a legacy date, with the leading zeros that a number lacks."""
    if value.format.kind is Kind.TEXT:
        roomy = value.format.legacy_date and value.format.width > width
        return sql("translate(:text, '/-. ', '')", text=value.sql) if roomy else trimmed(value)
    number = value.sql if value.format.kind is Kind.INTEGER else sql("CAST(trunc(:number) AS BIGINT)", number=value.sql)
    template = "CASE WHEN :number >= :full THEN CAST(:number AS VARCHAR) ELSE printf(:layout, :number) END"
    return sql(template, number=number, full=10 ** (width - 1), layout=f"%0{width}d")


def from_digits(value: Typed, picture: str, settings: Settings) -> Sql:
    """The DATE that digits spell in the order of a picture such as `%m%d%y`; NULL if they spell none."""
    width = width_of(picture)
    digits = digits_of(value, width)
    if picture == "%Y%m%d":
        return sql(
            "CASE WHEN length(:digits) = 8 THEN CAST(try_strptime(:digits, '%Y%m%d') AS DATE) END", digits=digits
        )
    parts = {"Y": "'2000'", "m": "'01'", "d": "'01'"}
    start = 1
    for directive in DIRECTIVE.findall(picture):
        parts[directive[1]] = f"substr(:digits, {start}, {width_of(directive)})"
        start += width_of(directive)
    if "y" in parts:
        parts["Y"] = f"(:first + (TRY_CAST({parts['y']} AS INT) + 100 - :first % 100) % 100)"
    if "q" in parts:
        parts["m"] = f"(TRY_CAST({parts['q']} AS INT) * 3 - 2)"
    day = f"CAST(try_strptime({parts['Y']} || '-' || {parts['m']} || '-' || {parts['d']}, '%Y-%m-%d') AS DATE)"
    if "j" in parts:
        last = f"dayofyear(TRY_CAST({parts['Y']} || '-12-31' AS DATE))"
        number = f"TRY_CAST({parts['j']} AS INT)"
        day = f"CASE WHEN {number} BETWEEN 1 AND {last} THEN {day} + ({number} - 1) END"
    template = f"CASE WHEN length(:digits) = {width} THEN {day} END"
    return sql(template, digits=digits, first=first_year(settings) if "y" in parts else 0)


def count_of(value: Typed) -> Sql:
    """The days, months or quarters since the base date."""
    return units_between(default_value(value.format), value.sql, value.format.unit)


def units_between(start: Sql, end: Sql, unit: str) -> Sql:
    return sql("date_diff(:unit, :start, :end)", unit=unit, start=start, end=end)


def moved(day: Sql, count: Sql, unit: str) -> Sql:
    """A DATE moved by a whole number of days, months or quarters."""
    if unit == "day":
        return sql(":day + CAST(:count AS INT)", day=day, count=count)
    return sql(f"CAST(:day + to_{unit}s(CAST(:count AS INT)) AS DATE)", day=day, count=count)


def start_of(moment: Sql, unit: str) -> Sql:
    """The first day of a date's month, quarter or year."""
    return cast(moment if unit == "day" else sql("date_trunc(:unit, :moment)", unit=unit, moment=moment), DATE)


def end_of(moment: Sql, unit: str) -> Sql:
    """The last day of a date's month, quarter or year."""
    return sql(":following - 1", following=moved(start_of(moment, unit), literal(1), unit))
