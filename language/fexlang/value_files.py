"""The lines of a file of values, as DECODE and IN FILE read them."""

import re

from fexlang.parsing import unquote

_ITEM = re.compile(r"'(?:[^']|'')*+'|[^\s,]+")


def items_on(line: str) -> list[str]:
    """Blanks or commas part them, and quotes protect those."""
    return [unquote(item) for item in _ITEM.findall(line)]
