"""Parses statements that differ only in their names, literals, numbers and labels just once.

A long procedure repeats a few shapes, and so does a line that .EVAL changes on each pass of a loop. Putting the words
back into a shape's tree is about ten times as quick as parsing.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct

from fexlang.errors import FexError

Tree = TypeVar("Tree")

# A stand-in is all digits, so that it is at once a name, a number and a label.
_MARK = "7306"
_STAND_IN = re.compile(_MARK + r"(\d{3})")
_LONGEST = 1000
_WORD = re.compile(
    r"""&&?(\w+)                                # a variable's name
    |(?<![\w'])'([^'&\n]+)'(?![\w'])            # a literal that stands apart
    |'(?:[^'\n]|'')*+'                          # any other stays as it is
    |(?<![\w.])(?<!E[-+])(\d+)(?![\w.])         # a whole number
    |\b(?:GOTO|REPEAT)\s+:?(\w+)                # a label
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Here the grammar reads free text, in which a quote opens no literal and offsets count from the text's own start.
_IRREGULAR = re.compile(
    r"""(?:GOTO|REPEAT)(?!\s++:?\w++(?![^\s;]))  # a label that is more than a word
    |\A\s*DEFAULT[^&]*&&?+[^&]*&                # a second variable in a -DEFAULT
    |\w\.\(                                     # a list of replies
    |\bDT\s*\(                                  # a date-time literal
    """,
    re.IGNORECASE | re.VERBOSE,
)


def parse_by_shape(text: str, parse: Callable[[str], Tree]) -> Tree:
    """Do `parse(text)` once for each shape of text, given a caching parser that ignores what the words say."""
    if len(text) > _LONGEST or _MARK in text or not text.isascii() or _IRREGULAR.search(text):
        return parse(text)
    words: dict[str, int] = {}
    ends, shifts = [0], [0]
    shape, position = "", 0
    for found in _WORD.finditer(text):
        if found.lastindex:
            start, end = found.span(found.lastindex)
            shape += f"{text[position:start]}{_MARK}{words.setdefault(text[start:end], len(words)):03}"
            position = end
            ends.append(len(shape))
            shifts.append(end - len(shape))
    try:
        tree = parse(shape + text[position:])
    except FexError:
        return parse(text)  # for a message in the author's own words
    spellings = list(words)

    def restored(item: Any) -> Any:
        if isinstance(item, str):
            return _STAND_IN.sub(lambda found: spellings[int(found[1])], item) if _MARK in item else item
        if isinstance(item, tuple):
            return tuple(map(restored, item))
        if not isinstance(item, Struct):
            return item
        fields = {name: restored(getattr(item, name)) for name in item.__struct_fields__}
        if offset := fields.get("offset"):
            fields["offset"] = offset + shifts[bisect_right(ends, offset) - 1]
        return type(item)(**fields)

    result: Tree = restored(tree)
    return result
