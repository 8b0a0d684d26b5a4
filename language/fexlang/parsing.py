"""Parses text with textX, which nothing else imports: loads a grammar once, and turns failures into located errors."""

import re
import sys
import threading
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from fexlang.errors import Code, FexError, suggestion
from fexlang.holes import HOLE
from fexlang.secrets import shortened

Tree = TypeVar("Tree")

MAXIMUM_NESTING = 50
# textX recurses some thirty times for each level, which is more than Python allows by default.
_FRAMES = 4000
GRAMMARS = Path(__file__).parent / "grammars"

# textX promises no thread safety, and a flow's thread parses too.
_lock = threading.RLock()
# Text that is pasted from a web page or a word processor has no-break spaces.
_BLANKS = " \t\n\r\u00a0\u2007\u202f"
_BRACKET = re.compile(r"""'[^'\n]*'|"[^"\n]*"|[()]""")
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")
_EXPRESSION_WORDS = {"IF", "LAST", "DECODE", "MISSING", "DB_LOOKUP", "DB_INFILE"}
_EXPRESSION_STARTS = {*_EXPRESSION_WORDS, "(", "not", "sign", "number", "name", "variable", "date time"}
_EXPRESSION_GOES_ON = {"operator", "connective", "comparison", "equality", "IN", "FROM", "negation", "("}


def parse(grammar: str, text: str, convert: Callable[[Any], Tree], code: Code = Code.SYNTAX_ERROR) -> Tree:
    """Parse `text` with `grammars/<grammar>.tx` and convert textX's objects, which nothing else may see."""
    from textx import TextXSyntaxError

    _refuse_deep_nesting(text)
    metamodel = load(grammar)
    try:
        with _lock:
            return convert(metamodel.model_from_str(text or " "))
    except TextXSyntaxError as error:
        raise _explain(error, text, code) from None
    except RecursionError:
        raise FexError(Code.LIMIT_EXCEEDED, "this statement is nested too deeply", offset=0) from None


@cache
def load(grammar: str) -> Any:
    from textx import metamodel_from_file

    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))
    with _lock:
        _keep_parsed_grammars()
        return metamodel_from_file(
            GRAMMARS / f"{grammar}.tx", ws=_BLANKS, ignore_case=True, autokwd=True, auto_init_attributes=False
        )


@cache
def _keep_parsed_grammars() -> None:
    """Have textX parse a grammar's file only once, though many grammars import it and many processes load it."""
    import arpeggio
    import textx
    from textx.lang import textX_parsers

    from fexlang.grammar_trees import tree_of

    textx.metamodel_from_str("Nothing: '';")  # textX makes its parser of grammars at first use
    version = f"{textx.__version__} {arpeggio.__version__}"
    for parser in textX_parsers.values():
        parser.parse = cache(partial(tree_of, parser.parse, GRAMMARS, version))


def kind_of(node: Any) -> str:
    """The name of the rule that made a textX object."""
    return type(node).__name__


def offset_of(node: Any) -> int:
    return int(node._tx_position)


def end_of(node: Any) -> int:
    return int(node._tx_position_end)


def parts_of(node: Any) -> list[Any]:
    """A textX object and all those within it, parents first."""
    from textx import get_children

    return list(get_children(lambda _: True, node))


def unquote(literal: str) -> str:
    """The content of a quoted literal; anything else is returned as it is."""
    quote = literal[:1]
    if quote in ("'", '"') and len(literal) > 1 and literal.endswith(quote):
        return literal[1:-1].replace(quote * 2, quote)
    return literal


def _refuse_deep_nesting(text: str) -> None:
    if text.count("(") <= MAXIMUM_NESTING:
        return
    depth = 0
    for token in _BRACKET.finditer(text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth > MAXIMUM_NESTING:
            message = f"parentheses may be nested {MAXIMUM_NESTING} deep at most"
            raise FexError(Code.LIMIT_EXCEEDED, message, offset=token.start())


def _explain(error: Any, text: str, code: Code) -> FexError:
    offset = sum(len(line) + 1 for line in text.split("\n")[: error.line - 1]) + error.col - 1
    rest = text[offset:]
    expected = list(dict.fromkeys(_describe(rule) for rule in error.expected_rules or ()))
    if rest.startswith("'") and rest.partition("\n")[0].count("'") % 2:
        return FexError(Code.UNCLOSED_QUOTE, "this quote is never closed", offset=offset)
    if rest and not rest[0].isascii() and not rest[0].isprintable():
        name = unicodedata.name(rest[0], "character").lower()
        return FexError(code, f"unexpected {name} (U+{ord(rest[0]):04X}); delete it, or type a blank", offset=offset)
    if ")" in expected and text.count("(") > text.count(")"):
        code = Code.UNBALANCED_PARENTHESES
    word = re.match(r"\w+|\S", HOLE.sub("&", rest[:1000]).lstrip())
    found = f"unexpected {_shown(shortened(word[0], 40))}" if word else "the statement ends too early"
    hint = _habit(rest.lstrip(), expected) or (suggestion(word[0], filter(str.isupper, expected)) if word else "")
    offset = min(len(text) - len(rest.lstrip()), len(text.rstrip()))
    return FexError(code, found + (hint or _list(expected)), offset=offset)


def _habit(rest: str, expected: list[str]) -> str:
    """Give a hint for a sign that other languages have in this place."""
    if "operator" in expected and rest.startswith(("<", ">", "!=")):
        return "; compare with EQ, NE, LT, LE, GT or GE"
    return "; text goes in single quotes" if "sign" in expected and rest.startswith('"') else ""


def _shown(token: str) -> str:
    """Spell a token for a message. A bare semicolon would run into the message's own."""
    return "semicolon" if token == ";" else token


def _describe(rule: Any) -> str:
    """A keyword or sign as it is typed; for a pattern, the words of its rule's name."""
    literal = getattr(rule, "to_match", "")
    if literal and not rule.root and not re.search(r"[\\\[]", literal):
        return str(literal)
    return "the end" if rule.name == "EOF" else _WORD_START.sub(" ", rule.rule_name).lower()


def _list(expected: list[str]) -> str:
    if "sign" in expected:
        expected = ["a value", *(word for word in expected if word not in _EXPRESSION_STARTS and word != "quoted")]
    if "operator" in expected:
        expected = [*(word for word in expected if word not in _EXPRESSION_GOES_ON), "an operator"]
    words = [f"'{word}'" if len(word) == 1 else word for word in expected if word and word != "comment"]
    if not words:
        return ""
    return "; expected " + (words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}")
