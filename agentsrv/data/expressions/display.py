"""Builds the SQL that shows a value as text. Nothing pads it, and only `as_variable` gives text for a missing one."""

from decimal import Decimal

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import DATE, Settings, Typed, default_value, packed_format, trimmed
from agentsrv.data.expressions import dates
from agentsrv.data.expressions.conversion import convert, nudged
from fexlang.dates import MONTHS, WEEKDAYS
from fexlang.formats import MAXIMUM_DECIMALS, Kind
from fexlang.pictures import DIRECTIVE, width_of

_MARKS = {
    **dict.fromkeys(("ON", "DOTS_COMMA"), ".,"),
    **dict.fromkeys(("SPACE", "SPACES_COMMA"), " ,"),
    **dict.fromkeys(("QUOTE", "QUOTES_COMMA"), "',"),
}
_SIGNS = {"B": ("(", ")"), "R": ("", " CR"), "-": ("", "-")}
_NAMES = {"b": MONTHS, "B": MONTHS, "a": WEEKDAYS, "A": WEEKDAYS}


def displayed(value: Typed, settings: Settings) -> Sql:
    """The text that a report shows: with edit options and separators, and asterisks beyond `display_width`."""
    format = value.format
    if format.temporal:
        return _date_or_blank(value, format.picture) if format.date_order else dates.pictured(value.sql, format.picture)
    if format.date_order:
        return _legacy_date(value, settings)
    if format.kind is Kind.TEXT:
        return value.sql
    template = "CASE WHEN length(:text) > :width THEN repeat('*', :width) ELSE :text END"
    return sql(template, text=_edited(value, settings), width=format.display_width)


def bare(value: Typed) -> Sql:
    """The text in FOCUS's extracts: the format's decimals, `.85`, dates as digits. It may be wider than its format."""
    format = value.format
    if format.temporal:
        return dates.pictured(value.sql, format.digits)
    if format.kind is Kind.TEXT:
        return value.sql
    if format.legacy_date:
        return dates.digits_of(value, width_of(format.digits))
    if format.kind is Kind.INTEGER or not format.decimals:
        return _decimal_text(value, 0)
    template = "CASE WHEN :number >= 1 OR :number <= -1 THEN :text ELSE regexp_replace(:text, '^(-?)0', '\\1') END"
    return sql(template, number=value.sql, text=_exact_text(value))


def portable(value: Typed) -> Sql:
    """The text that other programs read: the format's decimals, `0.85`, dates and date-times in ISO 8601."""
    format = value.format
    if format.kind is Kind.DATE and format.unit == "month":
        return dates.pictured(value.sql, "%Y-%m")
    if format.is_instant:
        return sql("CAST(:moment AS VARCHAR) || 'Z'", moment=value.sql)
    if format.temporal:
        time_only = not format.date_order
        return sql(
            "CAST(CAST(:moment AS TIME) AS VARCHAR)" if time_only else "CAST(:moment AS VARCHAR)", moment=value.sql
        )
    if format.kind is Kind.TEXT or format.legacy_date:
        return bare(value)
    return _exact_text(value)


def as_variable(value: Typed) -> Sql:
    """The text that Dialogue Manager sees: dates as digits, date-times in ISO 8601, and a blank if missing."""
    match value.format.kind:
        case Kind.TEXT:
            return sql("coalesce(nullif(:text, ''), ' ')", text=trimmed(value))
        case Kind.DATETIME:
            zone = " || 'Z'" if value.format.is_instant else ""
            text = sql(f"replace(CAST(:moment AS VARCHAR), ' ', 'T'){zone}", moment=value.sql)
        case Kind.DATE:
            text = bare(value)
        case _:
            text = portable(value)
    return sql("coalesce(:text, ' ')", text=text) if value.missing else text


def _exact_text(value: Typed) -> Sql:
    """A number with its format's decimals. Where those are all that a format can have, a float may need an exponent."""
    text = _decimal_text(value, value.format.decimals)
    if value.format.kind is not Kind.FLOAT or value.format.decimals < MAXIMUM_DECIMALS:
        return text
    template = "CASE WHEN TRY_CAST(:text AS DOUBLE) = :number THEN :text ELSE CAST(:number AS VARCHAR) END"
    return sql(template, text=text, number=value.sql)


def _decimal_text(value: Typed, decimals: int) -> Sql:
    if value.format.kind is Kind.INTEGER:
        return sql("CAST(:number AS VARCHAR)", number=value.sql)
    if value.format.kind is Kind.PACKED:
        template = f"CAST(CAST(:number AS DECIMAL(38, {decimals})) AS VARCHAR)"
        if value.format.width <= 15:  # much the faster, but a total may outgrow it
            template = f"coalesce(CAST(TRY_CAST(:number AS DECIMAL(18, {decimals})) AS VARCHAR), {template})"
        return sql(template, number=value.sql)
    # printf rounds halves to even, so it serves only numbers too large to have halves.
    template = f"printf('%.{decimals}f', CAST(:number AS DOUBLE))"
    if decimals < 16:
        template = f"coalesce(CAST(TRY_CAST(:nudged AS DECIMAL(16, {decimals})) AS VARCHAR), {template})"
    return sql(template, number=value.sql, nudged=nudged(value.sql, decimals))


def _edited(value: Typed, settings: Settings) -> Sql:
    format, options = value.format, value.format.options
    if format.kind is Kind.INTEGER and format.decimals:
        scaled = sql(":number * :factor", number=value.sql, factor=Decimal(10) ** -format.decimals)
        value = Typed(scaled, packed_format(19, format.decimals))
    if "p" in options:
        value = Typed(sql(":number * 100", number=value.sql), value.format)
    if "E" in options:
        text = sql("printf(:layout, CAST(:number AS DOUBLE))", layout=f"%.{format.decimals}E", number=value.sql)
    else:
        text = _decimal_text(value, format.decimals)
    marks = _MARKS.get(settings("CDN"), ",.")
    drops_zero = bool(format.decimals) and "E" not in options and settings("CENT-ZERO") != "ON"
    percent = " || '%'" if "%" in options or "p" in options else ""
    if set(options).isdisjoint([*_SIGNS, "L", "M"]):  # the minus stays where it is
        number = "regexp_replace(:text, '^(-?)0', '\\1')" if drops_zero else ":text"
        template = _punctuated(number, options, marks) + percent
    else:
        digits = "ltrim(:text, '-0')" if drops_zero and "L" not in options else "ltrim(:text, '-')"
        if "L" in options:
            digits = f"repeat('0', {format.width} - length(:text)) || {digits}"
        currency = "'$' || " if "M" in options else ""
        body = currency + _punctuated(digits, options, marks) + percent
        before, after = next((signs for letter, signs in _SIGNS.items() if letter in options), ("-", ""))
        negative, positive = f"'{before}' || {body} || '{after}'", f"{body} || '{' ' * len(after)}'"
        template = f"CASE WHEN starts_with(:text, '-') THEN {negative} ELSE {positive} END"
    if "N" in options:
        template = f"'$' || printf('%{format.display_width - 1}s', {template})"
    if "S" in options:
        template = f"CASE WHEN trim(:text, '0.') = '' THEN '' ELSE {template} END"
    return sql(template, text=text, marks=marks)


def _punctuated(number: str, options: str, marks: str) -> str:
    """The template for a number's text with the marks that stand between its thousands and before its decimals."""
    if "C" in options:
        # Reversed, the digits before the point can be taken in threes.
        whole_part = f"reverse(regexp_extract({number}, '^-?\\d*'))"
        grouped = f"reverse(regexp_replace({whole_part}, '(\\d{{3}})\\B', '\\1,', 'g'))"
        number = f"{grouped} || regexp_extract(:text, '[.E].*')"
    return number if marks == ",." else f"translate({number}, ',.', :marks)"


def _date_or_blank(value: Typed, picture: str) -> Sql:
    template = "CASE WHEN :moment = :base THEN '' ELSE :text END"
    return sql(template, moment=value.sql, base=default_value(value.format), text=dates.pictured(value.sql, picture))


def _legacy_date(value: Typed, settings: Settings) -> Sql:
    format = value.format
    if format.date_part and format.picture[-1] in _NAMES:
        letter = format.picture[-1]
        names = [name[:3] if letter.islower() else name for name in _NAMES[letter]]
        names = [name.upper() for name in names] if "^" in format.picture else names
        template = "CASE WHEN :number NOT BETWEEN 1 AND len([:names]) THEN '' ELSE list_extract([:names], :number) END"
        return sql(template, number=value.sql, names=names)
    if DIRECTIVE.findall(format.picture) != DIRECTIVE.findall(format.digits):
        return _date_or_blank(convert(value, DATE, settings), format.picture)
    # The digits are shown as they are, whether or not they make a date.
    pieces = DIRECTIVE.split(format.picture)
    pattern = "^" + "".join(f"(.{{{width_of(directive)}}})" for directive in pieces[1::2]) + "$"
    layout = "".join(f"\\{index // 2 + 1}" if index % 2 else piece for index, piece in enumerate(pieces))
    template = "CASE WHEN trim(:digits, '0') = '' THEN '' ELSE regexp_replace(:digits, :pattern, :layout) END"
    return sql(template, digits=dates.digits_of(value, width_of(format.digits)), pattern=pattern, layout=layout)
