"""Puts a value into a format that `wider_format` gave."""

from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.types import Typed, cast
from agentsrv.data.expressions.binary import in_base64
from agentsrv.data.expressions.display import portable
from agentsrv.data.expressions.instants import as_instant
from fexlang.formats import DataType, Format, Kind


def widened(value: Typed, format: Format) -> Sql:
    if (value.format.data_type, format.data_type) == (DataType.UTF8_BYTES, DataType.BYTES):
        return in_base64(value).sql
    if format.kind is Kind.TEXT:
        return value.sql if value.format.kind is Kind.TEXT else portable(value)
    value = as_instant(value) if format.is_instant else value
    return value.sql if format == value.format else cast(value.sql, format)
