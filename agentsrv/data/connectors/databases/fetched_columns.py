"""The columns that were fetched into a spool: which formats hold them, and their values in those formats."""

from collections.abc import Mapping

from msgspec import Struct
from sqlalchemy import types

from agentsrv.data.connectors.engines.field_formats import FLOAT, LONG_TEXT, decimal_format, decimals_in, widened
from agentsrv.data.connectors.engines.generic.types import Types
from agentsrv.data.connectors.engines.schema import ColumnType, Untyped
from agentsrv.data.connectors.engines.spool import Spool
from agentsrv.data.connectors.text.decoding import default_sql
from agentsrv.data.connectors.text.records import item
from agentsrv.data.core.duckdb_session import execute, literal, shortened_sql
from agentsrv.data.core.relation import Column
from agentsrv.data.core.types import type_name
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code
from fexlang.formats import MAXIMUM_DECIMALS, UNDECIDED, DataType, Format, Kind

_WHOLE_NUMBER = decimal_format(18, 0)


class FetchedColumn(Struct, frozen=True):
    """A column of a spool."""

    position: int
    type: ColumnType
    engine_types: Types

    @property
    def first_format(self) -> Format:
        """The format that its type suggests. `fitted_formats` has the last word."""
        if isinstance(self.type, types.NullType):
            return UNDECIDED
        return self.engine_types.format_of(self.type) or _WHOLE_NUMBER.typed_as(
            self.engine_types.data_type_of(self.type)
        )

    @property
    def is_open(self) -> bool:
        """Whether its values may need another format than that."""
        return self.has_open_size or self.other_data_type is not None

    @property
    def has_open_size(self) -> bool:
        """An engine may hold no value to its column's declared size."""
        format = self.first_format
        if format == UNDECIDED:
            return isinstance(self.type, Untyped)
        is_unsized = self.engine_types.usage_of(self.type) in (LONG_TEXT, FLOAT, None)
        is_free = not self.engine_types.enforces_types and format.kind in (Kind.PACKED, Kind.TEXT)
        return is_unsized or is_free or format.data_type is DataType.NUMERIC

    @property
    def other_data_type(self) -> tuple[str, DataType | None] | None:
        return self.engine_types.other_data_type(self.text, self.type)

    @property
    def text(self) -> str:
        return self.engine_types.received(item(self.position), self.type)

    def parsed(self, format: Format) -> tuple[str, str]:
        """The value in the format, and the test that it fits; that is empty if it always does."""
        text, wanted = self.text, type_name(format)
        if format.legacy_date and isinstance(self.type, types.Date | types.DateTime):
            text = f"strftime(TRY_CAST({text} AS TIMESTAMP), {literal(format.digits)})"
        if format.kind is Kind.TEXT:
            return text if format.varying else f"rtrim({text}, ' ')", ""
        is_moment = format.kind is Kind.DATETIME
        value = self.engine_types.moment(text, self.type) if is_moment else f"TRY_CAST({text} AS {wanted})"
        if is_moment and not format.date_order:
            value = f"coalesce({value}, TRY_CAST('1900-12-31 ' || {text} AS TIMESTAMP))"
        fits = f"isfinite({value})" if format.temporal or format.kind is Kind.FLOAT else f"{value} IS NOT NULL"
        if format.temporal:
            fits += f" AND NOT suffix({text}, ' BC')"  # the cast takes it for a zone
        if format.kind is Kind.DATE:
            fits += f" AND (length({text}) = 10 OR {value} = TRY_CAST({text} AS TIMESTAMP))"
            value = value if format.unit == "day" else f"CAST(date_trunc('{format.unit}', {value}) AS DATE)"
        elif format.kind in (Kind.INTEGER, Kind.PACKED):
            decimals, own = format.decimals if format.kind is Kind.PACKED else 0, self.engine_types.format_of(self.type)
            has_no_more = own is not None and own.kind in (Kind.INTEGER, Kind.PACKED) and own.decimals <= decimals
            if not (has_no_more and self.engine_types.enforces_types):
                fits += f" AND {decimals_in(text, significant=True)} <= {decimals}"
        return value, fits

    def fault(self, column: Column) -> str:
        """SQL for why a row's value does not fit the column; NULL if it does."""
        _, fits = self.parsed(column.format)
        why = f"concat({literal(f'{column.name} holds ')}, {shortened_sql(self.text, 80)}, ', which does not fit "
        why += f"{column.format.spelling}')"
        return f"CASE WHEN {self.text} IS NULL OR {fits} THEN NULL ELSE {why} END" if fits else "NULL"

    def value(self, column: Column, source: str) -> str:
        """SQL for the value as a `Relation` has it. A value that does not fit fails the query."""
        value, fits = self.parsed(column.format)
        if fits:
            failure = f"error(concat({literal(f'(FOC{Code.RECORD_UNREADABLE:d}) {source}: ')}, {self.fault(column)}))"
            value = f"CASE WHEN {self.text} IS NULL OR {fits} THEN {value} ELSE {failure} END"
        return value if column.missing else f"coalesce({value}, {default_sql(column.format)})"


def fitted_formats(
    spool: Spool, formats: Mapping[FetchedColumn, Format], workspace: Workspace
) -> dict[FetchedColumn, Format]:
    """The formats, each changed if its values need that."""
    measured = [stored for stored in formats if stored.is_open]
    if not measured or not spool.rows:
        return dict(formats)
    measures = ", ".join(_measures(stored, formats[stored]) for stored in measured)
    (found,) = execute(workspace, f"SELECT {measures} FROM {spool.table}").fetchall()
    fitted = dict(formats)
    for stored, (length, decimals, has_other_type) in zip(measured, found, strict=True):
        format = widened(formats[stored], length, decimals, exact=stored.engine_types.keeps_scale(stored.type))
        other = stored.other_data_type
        fitted[stored] = format.typed_as(other[1]) if other and has_other_type else format
    return fitted


def _measures(stored: FetchedColumn, format: Format) -> str:
    """SQL for the length of the longest value, the most decimals, and whether any has another data type."""
    text, other = stored.text, stored.other_data_type
    length = decimals = "0"
    if stored.has_open_size and format.kind is Kind.TEXT:
        length = f"max(length({text}))"
    elif stored.has_open_size:
        size = f"abs(TRY_CAST({text} AS DOUBLE))"
        length = f"CAST(floor(log10(greatest(max({size}) FILTER (isfinite({size})), 1))) AS INT) + 1"
        decimals = decimals_in(text, significant=True)
        if stored.engine_types.keeps_scale(stored.type):  # unless the zeros are more than a format holds
            written = decimals_in(text, significant=False)
            decimals = f"CASE WHEN {written} > {MAXIMUM_DECIMALS} THEN {decimals} ELSE {written} END"
        decimals = f"max({decimals})"
    return f"[coalesce({length}, 0), coalesce({decimals}, 0), {f'count_if({other[0]})' if other else 0}]"
