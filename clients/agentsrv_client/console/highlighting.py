"""Colours for what is being typed."""

from collections.abc import Callable

from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style

from fexlang.highlighting import pieces_to_colour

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


class FexLexer(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        return lambda number: coloured(document.lines[number])


def coloured(line: str) -> StyleAndTextTuples:
    return [(kind and f"class:{kind}", text) for kind, text in pieces_to_colour(line)]
