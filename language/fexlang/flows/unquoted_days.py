"""Keeps a day that a flow spells without quotes, such as 2031-03-07, from being worked out as arithmetic."""

import re
from datetime import date

from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.nodes import Expression

_YEAR = r"(?:19|20)\d\d"
_DAY_OR_MONTH = re.compile(rf"{_YEAR}-(?:0[1-9]|1[0-2])(?:-\d\d)?")
_LIKE_A_DAY = re.compile(
    rf"(?:\d{{4}}([-/])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2{_YEAR}|{_YEAR}[-/]0\d|{_YEAR}-1[0-2])(?![\d.])"
)


def with_days(expression: Expression) -> Expression:
    """Replace each day or month that was parsed as a subtraction by its text."""
    return nodes.rewrite(expression, _as_day)


def refuse_days_in_arithmetic(tree: object, text: str) -> None:
    """Refuse what looks like a day and is still arithmetic: another spelling, or a part of a longer expression."""
    for node in nodes.walk(tree):
        if isinstance(node, nodes.Number) and (found := _LIKE_A_DAY.match(text, node.offset)):
            message = (
                f"{found[0]} would be worked out as arithmetic; write a day as '2031-03-07', in quotes, "
                "or arithmetic with blanks between its parts"
            )
            raise FexError(Code.BAD_FLOW, message, offset=node.offset)


def _as_day(node: Expression) -> Expression:
    match node:
        case nodes.Binary("-", nodes.Number(start) | nodes.Text(start), nodes.Number(end) as right):
            text = f"{start}-{end}"
            # The offsets tell that there is no blank or quote between the parts.
            if right.offset == node.offset + len(start) + 1 and _DAY_OR_MONTH.fullmatch(text):
                try:
                    date.fromisoformat(f"{text}-01"[:10])
                except ValueError:
                    raise FexError(Code.BAD_FLOW, f"there is no day {text}", offset=node.offset) from None
                return nodes.Text(text, offset=node.offset)
    return node
