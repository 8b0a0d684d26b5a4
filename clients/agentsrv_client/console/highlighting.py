"""Colours for what is being typed."""

import re
from collections.abc import Callable

from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from agentsrv_client.console.words import KEYWORDS
from fexlang.commands import FOCUS_COMMANDS
from fexlang.signatures.registry import SIGNATURES

# The terminal's own colours, which suit its background.
STYLE = Style.from_dict(
    {
        "keyword": "ansiblue bold",
        "statement": "ansimagenta bold",
        "variable": "ansicyan",
        "literal": "ansigreen",
        "number": "ansiyellow",
        "function": "ansiblue",
        "comment": "ansibrightblack italic",
        "prompt": "bold",
        "continuation": "ansibrightblack",
        "bottom-toolbar.failed": "bg:ansiwhite ansired",
    }
)

_VARIABLE = r"(?P<variable>&&?\w+)"
_START = r"(?P<comment>^\s*-\*.*)|(?P<statement>^\s*(?:-[\w?]+|\\\w*))"
_FREE_TEXT = re.compile(r"\s*(-(TYPE|WRITE|UNIX|SYSTEM|PROMPT)\b|[!\\])", re.IGNORECASE)
_IN_FREE_TEXT = re.compile(f"{_START}|{_VARIABLE}")
_IN_CODE = re.compile(
    rf"""{_START}|{_VARIABLE}|(?P<literal>'[^']*'?|"[^"]*"?)|(?P<number>\d+(?:\.\d+)?\b)|(?P<word>[\w$#@][\w$#@/-]*)"""
)
_KEYWORDS = KEYWORDS | FOCUS_COMMANDS | {"EX", "EXEC", "FILEDEF", "JOIN", "TABLEF"}


class FexLexer(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        return lambda number: coloured(document.lines[number])


def coloured(line: str) -> StyleAndTextTuples:
    pieces: StyleAndTextTuples = []
    position = 0
    for found in (_IN_FREE_TEXT if _FREE_TEXT.match(line) else _IN_CODE).finditer(line):
        kind = found.lastgroup
        if kind == "word":
            word, called = found[0].upper(), line.startswith("(", found.end())
            kind = "function" if called and word in SIGNATURES else "keyword" if word in _KEYWORDS else None
        if kind:
            pieces += [("", line[position : found.start()]), (f"class:{kind}", found[0])]
            position = found.end()
    return [*pieces, ("", line[position:])]
