"""CREATE SYNONYM, CREATE FILE and DROP FILE."""

from functools import lru_cache
from typing import Any

from msgspec import Struct

from fexlang.errors import Code, FexError
from fexlang.parsing import kind_of, offset_of, parse, unquote


class CreateSynonym(Struct, frozen=True):
    name: str
    drop: bool
    target: str
    """As it is written, since double quotes are part of a table's name."""
    options: tuple[tuple[str, str], ...]


class FileCommand(Struct, frozen=True):
    name: str
    create: bool
    drop: bool


@lru_cache(maxsize=256)
def parse_create_or_drop(text: str) -> CreateSynonym | FileCommand:
    return parse("create", text, _convert)


def _convert(node: Any) -> CreateSynonym | FileCommand:
    if kind_of(node) != "CreateSynonym":
        creates = kind_of(node) == "CreateFile"
        return FileCommand(unquote(node.name), creates, not creates or node.drop)
    if node.refused:
        message = f"CREATE SYNONYM with {node.refused.word.upper()} is not supported"
        raise FexError(Code.NOT_SUPPORTED, message, offset=offset_of(node.refused))
    options = tuple((option.name.upper(), unquote(option.value or "")) for option in node.options)
    return CreateSynonym(unquote(node.name), node.drop or node.drop_last, node.target, options)
