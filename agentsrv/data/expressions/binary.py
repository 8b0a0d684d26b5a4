"""Bytes, which a field holds as text: Base64, or hexadecimal after `\\x`."""

from agentsrv.data.core.sql_trees import sql
from agentsrv.data.core.types import Typed
from fexlang.formats import DataType

_HEXADECIMAL = r"\\x(?:[0-9a-fA-F]{2})*"


def in_base64(value: Typed) -> Typed:
    """Bytes in one spelling, whatever their source."""
    if value.format.data_type is DataType.UTF8_BYTES:
        template = "to_base64(encode(:text))"
    else:
        template = "CASE WHEN starts_with(:text, :start) THEN to_base64(unhex(substr(:text, 3))) ELSE :text END"
    return Typed(sql(template, text=value.sql, start="\\x"), value.format.typed_as(DataType.BYTES), value.missing)


def bytes_in(text: str) -> str:
    """SQL for the BLOB that the text spells, or NULL."""
    is_hexadecimal = f"regexp_full_match({text}, '{_HEXADECIMAL}')"
    return f"try(CASE WHEN {is_hexadecimal} THEN unhex({text}[3:]) ELSE from_base64({text}) END)"
