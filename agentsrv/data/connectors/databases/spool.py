"""A database's rows as text in a work file: which formats hold them, and their values in those formats."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from sqlalchemy import types
from sqlalchemy.dialects import mysql

from agentsrv.data.connectors.databases.column_types import (
    FLOAT,
    LONG_TEXT,
    MOST_DIGITS,
    ColumnType,
    DecimalText,
    decimal_format,
    float_format,
    format_of,
)
from agentsrv.data.connectors.text.decoding import default_sql
from agentsrv.data.connectors.text.headers import field_names
from agentsrv.data.connectors.text.records import item
from agentsrv.data.core.duckdb_session import execute, literal, path_literal, shortened_sql
from agentsrv.data.core.relation import Column
from agentsrv.data.core.types import type_name, whole_digits
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code
from fexlang.formats import MAXIMUM_DECIMALS, MAXIMUM_TEXT_WIDTH, UNDECIDED, Format, Kind, text_format

_LONGEST_ROW = 16 << 20
_WHOLE_NUMBER = decimal_format(18, 0)


class Spool(Struct, frozen=True):
    """Each line is a JSON array."""

    path: str
    width: int
    rows: int

    @property
    def table(self) -> str:
        """Its columns are `item(position)`."""
        items, file = [item(position) for position in range(self.width)], path_literal(self.path)
        if not self.rows:
            return f"(SELECT {', '.join(f'CAST(NULL AS VARCHAR) AS {each}' for each in items)} WHERE false)"
        values = ", ".join(f"row[{position}] AS {each}" for position, each in enumerate(items, 1))
        return (
            f"(SELECT {values} FROM read_json({file}, format = 'newline_delimited', records = false, "
            f"hive_partitioning = false, maximum_object_size = {_LONGEST_ROW}, columns = {{row: 'VARCHAR[]'}}))"
        )


class Stored(Struct, frozen=True):
    """A column of a spool."""

    position: int
    type: ColumnType
    backend: str

    @property
    def first_format(self) -> Format:
        """The format that its type suggests. `fitted_formats` has the last word."""
        return format_of(self.type) or (UNDECIDED if isinstance(self.type, types.NullType) else _WHOLE_NUMBER)

    @property
    def is_open(self) -> bool:
        """Whether its values may need a wider format than that. SQLite holds no value to its declared size."""
        format = self.first_format
        sized_by_values = format in (LONG_TEXT, FLOAT) or format_of(self.type) is None
        return sized_by_values or (self.backend == "sqlite" and format.kind in (Kind.PACKED, Kind.TEXT))

    @property
    def text(self) -> str:
        text = item(self.position)
        if self.backend == "mysql" and isinstance(self.type, types.Date | types.DateTime):
            return f"CASE WHEN NOT prefix({text}, '0000-00-00') THEN {text} END"
        if _is_shortened(self.type):
            return f"CAST(CAST({text} AS FLOAT) AS VARCHAR)"
        if self.backend == "sqlite" and isinstance(self.type, types.Numeric) and not isinstance(self.type, types.Float):
            # A decimal is kept as a float there, of which fifteen digits are meant.
            rounded = f"coalesce(printf('%.15g', TRY_CAST({text} AS DOUBLE)), {text})"
            return f"CASE WHEN length({text}) > 16 AND contains({text}, '.') THEN {rounded} ELSE {text} END"
        return text

    def parsed(self, format: Format) -> tuple[str, str]:
        """The value in the format, and the test that it fits; that is empty if it always does."""
        text, wanted = self.text, type_name(format)
        if format.legacy_date and isinstance(self.type, types.Date | types.DateTime):
            text = f"strftime(TRY_CAST({text} AS TIMESTAMP), {literal(format.digits)})"
        elif isinstance(self.type, types.Boolean) and self.backend == "postgresql":
            text = f"translate({text}, 'tf', '10')"
        if format.kind is Kind.TEXT:
            return text if format.varying else f"rtrim({text}, ' ')", ""
        value = f"TRY_CAST({text} AS {wanted})"
        if format.kind is Kind.DATETIME and not format.date_order:
            value = f"coalesce({value}, TRY_CAST('1900-12-31 ' || {text} AS TIMESTAMP))"
        fits = f"isfinite({value})" if format.temporal or format.kind is Kind.FLOAT else f"{value} IS NOT NULL"
        if format.kind is Kind.DATE:
            fits += f" AND (length({text}) = 10 OR {value} = TRY_CAST({text} AS TIMESTAMP))"
            value = value if format.unit == "day" else f"CAST(date_trunc('{format.unit}', {value}) AS DATE)"
        elif format.kind in (Kind.INTEGER, Kind.PACKED) and not self._has_no_more_decimals(format):
            decimals = format.decimals if format.kind is Kind.PACKED else 0
            fits += f" AND {decimals_in(text, significant=True)} <= {decimals}"
        return value, fits

    def _has_no_more_decimals(self, format: Format) -> bool:
        own = format_of(self.type)
        exact = own is not None and own.kind in (Kind.INTEGER, Kind.PACKED) and self.backend != "sqlite"
        return exact and own is not None and own.decimals <= format.decimals * (format.kind is Kind.PACKED)

    def fault(self, column: Column) -> str:
        """Why a row's value does not fit the column; NULL if it does."""
        _, fits = self.parsed(column.format)
        why = f"concat({literal(f'{column.name} holds ')}, {shortened_sql(self.text, 80)}, ', which does not fit "
        why += f"{column.format.spelling}')"
        return f"CASE WHEN {self.text} IS NULL OR {fits} THEN NULL ELSE {why} END" if fits else "NULL"

    def value(self, column: Column, source: str) -> str:
        """As a `Relation` has it. A value that does not fit fails the query."""
        value, fits = self.parsed(column.format)
        if fits:
            failure = f"error(concat({literal(f'(FOC{Code.RECORD_UNREADABLE:d}) {source}: ')}, {self.fault(column)}))"
            value = f"CASE WHEN {self.text} IS NULL OR {fits} THEN {value} ELSE {failure} END"
        return value if column.missing else f"coalesce({value}, {default_sql(column.format)})"


def selected(column: str, type: ColumnType) -> str:
    """The database's SQL for a table's column that is to be `Stored`."""
    return f"{column} + 0e0" if _is_shortened(type) else column


def _is_shortened(type: ColumnType) -> bool:
    """MariaDB sends six digits of a FLOAT, which holds more."""
    return isinstance(type, mysql.FLOAT) and type.scale is None


def answer_columns(names: Sequence[str], formats: Sequence[Format]) -> list[Column]:
    """Each can also be named by its position, as E01."""
    named = zip(field_names(names), formats, strict=True)
    return [Column(name, format, True, f"E{number:02}") for number, (name, format) in enumerate(named, 1)]


def fitted_formats(spool: Spool, formats: Mapping[Stored, Format], workspace: Workspace) -> dict[Stored, Format]:
    """The formats, each widened if its values need that."""
    measured = [stored for stored in formats if stored.is_open and formats[stored] != UNDECIDED]
    if not measured or not spool.rows:
        return dict(formats)
    measures = ", ".join(_measures(stored, formats[stored]) for stored in measured)
    (sizes,) = execute(workspace, f"SELECT {measures} FROM {spool.table}").fetchall()
    widened = {each: _widened(formats[each], *size) for each, size in zip(measured, sizes, strict=True)}
    return {**formats, **widened}


def _measures(stored: Stored, format: Format) -> str:
    text = stored.text
    if format.kind is Kind.TEXT:
        return f"[coalesce(max(length({text})), 0), 0]"
    largest = f"greatest(least(max(abs(TRY_CAST({text} AS DOUBLE))), 1e99), 1)"
    significant = stored.backend == "sqlite" and not isinstance(stored.type, DecimalText)
    return f"[CAST(floor(log10({largest})) AS INT) + 1, coalesce(max({decimals_in(text, significant=significant)}), 0)]"


def decimals_in(text: str, *, significant: bool) -> str:
    """How many decimals a number has, which may be written with an exponent."""
    fraction = f"split_part(split_part(lower({text}), 'e', 1), '.', 2)"
    fraction = f"rtrim({fraction}, '0 ')" if significant else fraction
    written = f"length({fraction}) - coalesce(TRY_CAST(split_part(lower({text}), 'e', 2) AS INT), 0)"
    has_exponent = f"contains({text}, 'e') OR contains({text}, 'E')"
    after_point = f"CASE WHEN contains({text}, '.') THEN length({text}) - strpos({text}, '.') ELSE 0 END"
    unusual = f"{has_exponent} OR suffix({text}, '0') OR suffix({text}, ' ')" if significant else has_exponent
    return f"(CASE WHEN {unusual} THEN {written} ELSE {after_point} END)"


def _widened(format: Format, length: int, decimals: int) -> Format:
    if format.kind is Kind.TEXT:
        longest = min(length, MAXIMUM_TEXT_WIDTH)
        return text_format(longest, varying=True) if longest > format.width else format
    if decimals <= format.decimals and length <= whole_digits(format):
        return format
    whole, decimals = max(length, whole_digits(format)), max(decimals, format.decimals)
    if format.kind is Kind.FLOAT or decimals > MAXIMUM_DECIMALS or length + decimals > MOST_DIGITS:
        return float_format(length, decimals)
    return decimal_format(min(whole + decimals, MOST_DIGITS), decimals)
