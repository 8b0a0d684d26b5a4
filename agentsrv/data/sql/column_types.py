"""Carries fields' formats and data types through SQL over synonyms, which DuckDB knows only by their SQL types."""

from collections.abc import Sequence
from functools import reduce

from sqlglot import exp

from agentsrv.data.core.duckdb_session import sql_of
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.types import type_name
from agentsrv.data.core.wider_formats import wider_format
from agentsrv.data.core.zones import ZONED, as_its_source_showed, in_utc
from agentsrv.data.requests.fields import Field
from fexlang.errors import Code, FexError
from fexlang.formats import DataType, Format

Fields = Sequence[tuple[str, Field]]
"""Each field, after what the query calls its table, in capitals."""


def selected_formats(query: Sql, fields: Fields, types: Sequence[tuple[str, str]]) -> list[Format | None]:
    """For each column, its format if it is a field as it stands, in each part of a UNION too; else None."""
    selects = list(query.find_all(exp.Select))
    if not selects or any(select.find_ancestor(exp.Select, exp.With) for select in selects):
        return [None] * len(types)
    parts = [_formats_in(select, fields, [name for name, _ in types]) for select in selects]
    return [_united(formats, name, type) for (name, type), *formats in zip(types, *parts, strict=True)]


def refuse_long_decimals(query: Sql, fields: Fields) -> None:
    """Refuse to compute with or to order a decimal that is text. It may be selected, cast and counted."""
    if not any(_is_long_decimal(field.format) for _, field in fields):
        return
    for column in query.find_all(exp.Column):
        format = _format_of(column, fields)
        is_harmless = isinstance(column.parent, exp.Select | exp.Alias | exp.Cast | exp.Count | exp.Is | exp.Group)
        if format and _is_long_decimal(format) and not is_harmless:
            raise FexError(Code.NUMBER_REQUIRED, f"{column.name} can only be selected or cast: {format.why_text}")


def keep_zones(query: Sql, fields: Fields) -> None:
    """Change what would give a time in UTC that does not say so, and would then be loaded as the session's time."""
    for clock in list(query.find_all(exp.Localtimestamp)):
        clock.replace(exp.CurrentTimestamp())
    for cast in list(query.find_all(exp.Cast)):
        format = _format_of(cast.this, fields) if isinstance(cast.this, exp.Column) else None
        if format and format.is_instant and not cast.is_type("TIMESTAMPTZ"):
            cast.set("this", exp.Var(this=as_its_source_showed(in_utc(sql_of(cast.this)), format)))


def _is_long_decimal(format: Format) -> bool:
    return format.misordered and format.data_type is DataType.NUMERIC


def _formats_in(select: exp.Select, fields: Fields, names: list[str]) -> list[Format | None]:
    tables = {table.alias_or_name.upper() for table in select.find_all(exp.Table)}
    own = [(table, field) for table, field in fields if table in tables]
    if select.is_star:
        named = {each.alias_or_name.upper(): each.unalias() for each in reversed(select.expressions)}
        chosen = [named.get(name.upper()) or exp.column(name) for name in names]
    else:
        chosen = [each.unalias() for each in select.expressions[: len(names)]]
        chosen += [None] * (len(names) - len(chosen))
    return [_format_of(each, own) if isinstance(each, exp.Column) else None for each in chosen]


def _united(formats: list[Format | None], name: str, type: str) -> Format | None:
    if None in formats:
        return None
    if {DataType.BYTES, DataType.UTF8_BYTES} <= {each.data_type for each in formats if each}:
        message = f"{name} is bytes in one part of the query and text in another; give both DATA_TYPE=BYTES in a Master"
        raise FexError(Code.BAD_REQUEST, message)
    format = reduce(wider_format, filter(None, formats))
    return format if type == (ZONED if format.is_instant else type_name(format).replace(" ", "")) else None


def _format_of(column: exp.Column, fields: Fields) -> Format | None:
    """None unless the name can mean only fields of one format."""
    name, qualifier = column.name.upper(), column.table.upper()
    formats = {field.format for table, field in fields if field.name.upper() == name and qualifier in ("", table)}
    return formats.pop() if len(formats) == 1 else None
