"""The CREATE SYNONYM command."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from fexlang.errors import Code, FexError
from fexlang.parsing import offset_of, parse, unquote


class CreateSynonym(Struct, frozen=True):
    name: str
    drop: bool
    target: str
    options: tuple[tuple[str, str], ...]


@lru_cache(maxsize=256)
def parse_create_synonym(text: str) -> CreateSynonym:
    if re.match(r"\s*CREATE\s+FILE\b", text, re.IGNORECASE):
        raise FexError(Code.NOT_SUPPORTED, "CREATE FILE is not supported", offset=0)
    return parse("create", text, _convert)


def _convert(node: Any) -> CreateSynonym:
    if node.refused:
        message = f"CREATE SYNONYM with {node.refused.word.upper()} is not supported"
        raise FexError(Code.NOT_SUPPORTED, message, offset=offset_of(node.refused))
    options = tuple((option.name.upper(), unquote(option.value or "")) for option in node.options)
    return CreateSynonym(unquote(node.name), node.drop or node.drop_last, unquote(node.target), options)
