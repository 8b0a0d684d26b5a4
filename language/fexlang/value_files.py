"""The lines of a file of values, as DECODE and IN FILE read them."""

import re

from fexlang.parsing import unquote

_ITEM = re.compile(r"'(?:[^']|'')*+'|[^\s,]+")


def items_on(line: str) -> list[str]:
    """Split a line into items at blanks or commas, which quotes protect."""
    return [unquote(item) for item in _ITEM.findall(line)]
