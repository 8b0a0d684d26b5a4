"""Values as SQL: how each format is stored, and what a value is when it has none."""

from collections.abc import Callable
from datetime import date

from msgspec import Struct
from sqlglot import exp

from agentsrv.data.sql import Sql, literal, sql
from fexlang.formats import Format, Kind, parse_format, text_format

Settings = Callable[[str], str]
"""Gives the value of a SET parameter, as `Workspace.setting` does."""

BASE_DATE = date(1900, 12, 31)
INTEGER, FLOAT, DATE, DATETIME = map(parse_format, ("I11", "D12.2", "YYMD", "HYYMDm"))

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


def storage_type(format: Format) -> exp.DataType:
    data_type: exp.DataType = sql(f"CAST(NULL AS {type_name(format)})").args["to"]
    return data_type


def cast(value: Sql, format: Format) -> Sql:
    """A plain SQL cast to the format's type. For FOCUS's rules, see `agentsrv.data.conversion.convert`."""
    return sql(f"CAST(:value AS {type_name(format)})", value=value)


def default_value(format: Format) -> Sql:
    """Zero, blank or the base date."""
    if format.kind is Kind.TEXT:
        return literal("")
    if format.temporal:
        return cast(literal(_BASE_DATES[format.unit if format.kind is Kind.DATE else "day"]), format)
    return cast(literal(0), format)


def present(value: Typed) -> Typed:
    """The value, with its format's default in place of a missing one."""
    if not value.missing:
        return value
    return Typed(sql("coalesce(:value, :default)", value=value.sql, default=default_value(value.format)), value.format)


def text_constant(text: str) -> Typed:
    return Typed(literal(text.rstrip(" ")), text_format(len(text)))


def padded(value: Typed) -> Sql:
    """Text with the trailing blanks that its format stands for. Text longer than its format stays whole."""
    if value.format.varying:
        return value.sql
    if value.constant is not None:
        return literal(value.constant)
    return sql(
        "rpad(:text, CAST(greatest(length(:text), :width) AS INT), ' ')", text=value.sql, width=value.format.width
    )


def trimmed(value: Typed) -> Sql:
    """Text without trailing blanks."""
    if value.constant is not None:
        return literal(value.constant.rstrip(" "))
    return sql("rtrim(:text, ' ')", text=value.sql) if value.format.varying else value.sql
