"""Splits a line into pieces to colour. It parses nothing, so a line need be neither whole nor right."""

import re
from collections.abc import Iterator

from fexlang.commands import FOCUS_COMMANDS
from fexlang.signatures.registry import SIGNATURES
from fexlang.words import KEYWORDS

_VARIABLE = r"(?P<variable>&&?\w+)"
_START = r"(?P<comment>^\s*-\*.*)|(?P<statement>^\s*(?:-[\w?]+|\\\w*))"
FREE_TEXT_WORDS = ("TYPE", "WRITE", "UNIX", "SYSTEM", "PROMPT")
_FREE_TEXT = re.compile(rf"\s*(-({'|'.join(FREE_TEXT_WORDS)})\b|[!\\])", re.IGNORECASE)
_IN_FREE_TEXT = re.compile(f"{_START}|{_VARIABLE}")
_IN_CODE = re.compile(
    rf"""{_START}|{_VARIABLE}|(?P<literal>'[^']*'?|"[^"]*"?)|(?P<number>\d+(?:\.\d+)?\b)|(?P<word>[\w$#@][\w$#@/-]*)"""
)
_COMMAND_WORDS = ("EX", "EXEC", "FILEDEF", "JOIN", "TABLEF", "SQL", "ENGINE", "APP", "MODIFY")
COLOURED_WORDS = KEYWORDS.union(FOCUS_COMMANDS, _COMMAND_WORDS)


def pieces_to_colour(line: str) -> Iterator[tuple[str, str]]:
    """Each piece's kind and text: comment, statement, variable, literal, number, function, keyword, or empty."""
    position = 0
    for found in (_IN_FREE_TEXT if _FREE_TEXT.match(line) else _IN_CODE).finditer(line):
        kind = found.lastgroup
        if kind == "word":
            word, called = found[0].upper(), line.startswith("(", found.end())
            kind = "function" if called and word in SIGNATURES else "keyword" if word in COLOURED_WORDS else None
        if kind:
            yield "", line[position : found.start()]
            yield kind, found[0]
            position = found.end()
    yield "", line[position:]
