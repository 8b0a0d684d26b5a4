"""The phrases of a request that are recognised only to be refused by name."""

from typing import Any

from fexlang.errors import Code, FexError
from fexlang.parsing import offset_of

_OF_CHILDREN = "count the children that have each value with SUM, and test the counts with WHERE TOTAL"
_ADVICE = {
    "INCLUDES": _OF_CHILDREN,
    "EXCLUDES": _OF_CHILDREN,
    "WHEN": "a report has no pages, so for a HEADING or FOOTING with a condition write ON field SUBHEAD or SUBFOOT",
    "PCSEND": "for a file for each value, call the request with FOR EACH",
    "SET EXTRACT *": "an extract is always flat",
}


def refused_phrase(node: Any) -> FexError:
    phrase = " ".join(node.word.upper().split())
    advice = f": {_ADVICE[phrase]}" if phrase in _ADVICE else ""
    return FexError(Code.NOT_SUPPORTED, f"{phrase} is not supported in a request{advice}", offset=offset_of(node))
