"""Leaves out the phrases of a request or a DEFINE that name no file, which take most of the time to parse."""

import re
from itertools import accumulate, pairwise

from msgspec.structs import replace

from agentsrv.documents.uses import command_uses
from fexlang.checking.facts import Use
from fexlang.checking.partial_text import phrase_starts

# An IF phrase and a DECODE name a file as one word in parentheses.
_MAY_NAME = re.compile(r"\b(?:FILE\b|DB_|(?:EQ|NE|IS|NOT|DECODE\b.*)\s*\(\s*[^\s()']+[\s,]*(?:\)|ELSE\b))", re.I | re.S)
# What follows ON, such as a style sheet, may go on over lines that look like other phrases.
_LAST_PHRASES = re.compile(r"\b(?:ON|END)\b(?<!MISSING ON)", re.I)
# A request is whole without a verb, but a DEFINE with no field would extend nothing.
_STAND_INS = {"TABLE": "", "DEFINE": "X=0;"}


def abridged_uses(word: str, text: str) -> list[Use]:
    """What `command_uses` finds in the text. It raises only for a fault in the phrases that are kept."""
    lines = text.split("\n")
    starts = list(accumulate((len(line) + 1 for line in lines), initial=0))
    idle = _idle_lines(lines) if word in _STAND_INS else []
    kept = sorted(set(range(len(lines))).difference(idle[1:]))
    short = "\n".join(_STAND_INS[word] if index in idle[:1] else lines[index] for index in kept)

    def in_text(offset: int) -> int:
        return starts[kept[short.count("\n", 0, offset)]] + offset - short.rfind("\n", 0, offset) - 1

    return [replace(use, offset=in_text(use.offset)) if use.offset > 0 else use for use in command_uses(word, short)]


def _idle_lines(lines: list[str]) -> list[int]:
    idle: list[int] = []
    for first, end in pairwise([*phrase_starts(lines)[1:], len(lines)]):
        phrase = "\n".join(lines[first:end])
        if _LAST_PHRASES.search(phrase):
            break
        if not _MAY_NAME.search(phrase):
            idle += range(first, end)
    return idle
