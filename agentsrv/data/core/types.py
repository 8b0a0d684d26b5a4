"""Values as SQL: how each format is stored, and what a value is when it has none."""

from decimal import Decimal

from msgspec import Struct
from sqlglot import exp

from agentsrv.data.core.clock import Settings as Settings
from agentsrv.data.core.sql_trees import Sql, costly, literal, sql
from fexlang.errors import Code
from fexlang.formats import DataType, Format, Kind, parse_format, text_format

INTEGER, FLOAT, DATE, DATETIME = map(parse_format, ("I11", "D12.2", "YYMD", "HYYMDm"))
INSTANT, LOCAL_TIME = DATETIME.typed_as(DataType.INSTANT), DATETIME.typed_as(DataType.LOCAL_TIME)
MOST_EXACT_DECIMALS = 18

_BASE_DATES = {"day": "1900-12-31", "month": "1900-12-01", "quarter": "1900-10-01"}
_TYPES = {
    Kind.TEXT: "VARCHAR",
    Kind.INTEGER: "BIGINT",
    Kind.FLOAT: "DOUBLE",
    Kind.DATE: "DATE",
    Kind.DATETIME: "TIMESTAMP",
}


class Typed(Struct, frozen=True):
    """A value in a query.

    Text of a fixed width (An) has no trailing blanks in SQL: its format stands for them. Varying text may have some.
    A date that counts months or quarters is the first day of one.
    """

    sql: Sql
    format: Format
    missing: bool = False
    """Whether it may be NULL."""

    @property
    def constant(self) -> str | None:
        """The text of a literal, with any trailing blanks."""
        if not isinstance(self.sql, exp.Literal):
            return None
        fixed = self.sql.is_string and not self.format.varying
        return self.sql.name.ljust(self.format.width) if fixed else self.sql.name


def type_name(format: Format) -> str:
    if format.kind is not Kind.PACKED:
        return _TYPES[format.kind]
    # Up to 18 digits DuckDB computes in 64 bits, which is several times faster.
    return f"DECIMAL({18 if format.width <= 15 else 38}, {format.decimals})"


def cast(value: Sql, format: Format) -> Sql:
    """A plain SQL cast to the format's type. For FOCUS's rules, see `expressions.conversion.convert`."""
    return sql(f"CAST(:value AS {type_name(format)})", value=value)


def default_value(format: Format) -> Sql:
    """Zero, blank or the base date."""
    if format.kind is Kind.TEXT:
        return literal("")
    return cast(literal(default_text(format) if format.temporal else 0), format)


def default_text(format: Format) -> str:
    if format.temporal:
        return _BASE_DATES[format.unit if format.kind is Kind.DATE else "day"]
    return "" if format.kind is Kind.TEXT else "0"


def present(value: Typed) -> Typed:
    """The value, with its format's default in place of a missing one."""
    if not value.missing:
        return value
    return Typed(sql("coalesce(:value, :default)", value=value.sql, default=default_value(value.format)), value.format)


def decided(value: Typed, format: Format) -> Typed:
    """A value of the `UNDECIDED` format, in the format that its use calls for."""
    result = Typed(cast(sql("nullif(:text, '')", text=value.sql), format), format, True)
    return result if value.missing else present(result)


def as_written(value: Typed) -> Typed:
    """Turn an inferred whole number into text, where text is needed: it may be a code that as yet has no letter."""
    if not value.format.inferred or value.format.kind is not Kind.INTEGER:
        return value
    digits = sql("CAST(:number AS VARCHAR)", number=value.sql)
    return Typed(digits, text_format(value.format.width, varying=True), value.missing)


def text_constant(text: str) -> Typed:
    return Typed(literal(text.rstrip(" ")), text_format(len(text)))


def padded(value: Typed) -> Sql:
    """Text with the trailing blanks that its format stands for. Text longer than its format stays whole."""
    if value.format.varying:
        return value.sql
    if value.constant is not None:
        return literal(value.constant)
    return sql(":text || repeat(' ', :width - length(:text))", text=value.sql, width=value.format.width)


def trimmed(value: Typed) -> Sql:
    """Text without trailing blanks."""
    if value.constant is not None:
        return literal(value.constant.rstrip(" "))
    return without_blanks(value.sql) if value.format.varying else value.sql


def without_blanks(text: Sql) -> Sql:
    """Trim trailing blanks. A test spares most values the RTRIM, which is ten times slower."""
    if costly(text, 3):
        return sql("rtrim(:text, ' ')", text=text)
    return sql("CASE WHEN suffix(:text, ' ') THEN rtrim(:text, ' ') ELSE :text END", text=text)


def number_constant(text: str) -> Typed:
    """A numeric literal. One with a point stays exact, as a packed number."""
    number = Decimal(text)
    whole, _, fraction = text.lstrip("+-").partition(".")
    if "E" in text.upper() or len(fraction) > MOST_EXACT_DECIMALS or len(whole + fraction) > 31:
        return Typed(cast(literal(text), FLOAT), FLOAT)
    if not fraction and abs(number) < 2**63:
        return Typed(literal(int(number)), parse_format(f"I{len(text)}"))
    return Typed(literal(number), packed_format(len(whole), len(fraction)))


def packed_format(whole_digits: int, decimals: int) -> Format:
    return parse_format(f"P{min(whole_digits + decimals + 2, 33)}.{decimals}")


def whole_digits(format: Format) -> int:
    return max(format.width - (format.decimals + 2 if format.kind is Kind.PACKED and format.decimals else 0), 1)


def failure(code: Code, message: Sql | str) -> Sql:
    """SQL that fails the request on the first row that reaches it."""
    return sql("error(concat(:code, :message))", code=f"(FOC{code:03}) ", message=message)
