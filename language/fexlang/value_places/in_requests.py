"""Finds the places in a request, a DEFINE, a FILTER, a JOIN or a MODIFY that expect a value.

The command's own grammar tells: it is parsed with a plain name in place of each outside word in turn.
"""

import re
from bisect import bisect_left
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any

from fexlang.errors import FexError
from fexlang.holes import content_of, settle, unquoted_runs
from fexlang.parsing import end_of, kind_of, offset_of, parse, parts_of
from fexlang.value_places.rule import WORD, check_word, is_literal
from fexlang.values import Piece

GRAMMARS = {
    "TABLE": "request",
    "MATCH": "request",
    "DEFINE": "define",
    "FILTER": "filter",
    "JOIN": "join",
    "MODIFY": "modify",
}
"""Of the commands that can hold an expression."""

_BEFORE_NAMES = re.compile(r"(?<!\S)(?:FILE|AS|FORMAT|DATASET|LOAD|IN|BY|ACROSS|PRINT|SUM)\s+\Z", re.IGNORECASE)
"""No value follows these, which saves the commonest commands a parse."""
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?")


class _Place(Enum):
    OTHER = auto()
    VALUE = auto()
    TESTED = auto()
    """The left side of a test against literals."""
    TEXT = auto()
    """Where a bare word stands for itself, as after `IF field EQ`."""
    AS_OF = auto()


def confine_request(text: str, holes: list[Piece], grammar: str) -> str:
    """Settle the unquoted holes as `confine` does, and hold those in a value's place to literals."""
    if not (runs := unquoted_runs(text)):
        return text
    parts: list[str] = []
    done = 0
    for run in runs:
        parts += text[done : run.start()], settle(run, holes)
        done = run.end()
    parts.append(text[done:])
    words = list(WORD.finditer(text))
    for number, run in enumerate(runs):
        at, word = 2 * number + 1, words[bisect_left(words, run.end(), key=re.Match.end)]
        if is_literal(word[0], holes) or _BEFORE_NAMES.search(text, max(word.start() - 20, 0), word.start()):
            continue
        before = "".join(parts[:at])
        place = _place_of(len(before), "".join([before, "x", *parts[at + 1 :]]), grammar)
        is_date = place is _Place.AS_OF and _ISO_DATE.fullmatch(content_of(run[0], holes).text)
        if place is _Place.TEXT:
            parts[at] = settle(run, holes, paste=False)
        elif place is not _Place.OTHER and not is_date:
            check_word(word[0], holes, may_be_name=place is _Place.TESTED, offset=run.start())
    return "".join(parts)


@lru_cache(maxsize=256)
def _place_of(offset: int, text: str, grammar: str) -> _Place:
    try:
        return parse(grammar, text, partial(_place_in, offset))
    except FexError:
        # A name cannot stand here, or the command has a fault that its own parse will report.
        return _Place.OTHER


def _place_in(offset: int, command: Any) -> _Place:
    round_it = [node for node in parts_of(command) if offset_of(node) <= offset < end_of(node)]
    match [kind_of(node) for node in round_it]:
        case [*_, "Decode", "Item", "Word"] if len(round_it[-3].items) == 1 and round_it[-2] is round_it[-3].items[0]:
            return _Place.OTHER  # the name of a file of pairs
        case [*_, "Literal"] | [*_, "Decode", "Item", "Word"]:
            return _Place.TEXT
        case [*_, "Decode", "Word"]:
            return _Place.TESTED
        case [*_, "AsOf", "Logic", "Test", "Arithmetic", "Signed", "Named"]:
            return _Place.AS_OF
        case [*_, "Test", "Arithmetic", "Signed", "Named"] if _is_tested(round_it[-4]):
            return _Place.TESTED
        case [*_, "Named"] | [*_, "Item", "Word"]:
            return _Place.VALUE
    return _Place.OTHER


def _is_tested(test: Any) -> bool:
    """Whether the test compares one name with literals alone."""
    if test.relation is None or len(test.left.operands) > 1 or test.left.operands[0].operand.called:
        return False
    return not any(kind_of(node) in ("Named", "Last") for node in parts_of(test.relation))
