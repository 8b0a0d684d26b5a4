""".EVAL: pastes a value into its line before the line is parsed."""

import re
from collections.abc import Callable
from functools import lru_cache

from fexlang.errors import Code, FexError
from fexlang.holes import Holes, confine, punch
from fexlang.limits import MAXIMUM_VALUE_LENGTH
from fexlang.procedure import Kind, Line, Procedure
from fexlang.references import REFERENCE, Variable, variable_of
from fexlang.values import Piece, Value, after_minus

_MOST_ROUNDS = 16
_PARSED_AS_CODE = ("SET", "IF", "REPEAT", "ASSERT")
_EVAL = re.compile(r"\.EVAL", re.IGNORECASE)


def has_eval(line: Line) -> bool:
    return _mentions_eval(line.text)


def pasted(written: Line, value_of: Callable[[Variable], Value]) -> tuple[Line, Holes]:
    """Paste the .EVAL values into a line. Outside text becomes holes, so it is never scanned or parsed."""
    holes: list[Piece] = []
    text = written.text
    dropped = False
    room = 0

    def paste(found: re.Match[str]) -> str:
        nonlocal dropped, room
        variable = variable_of(found, found.start())
        if variable.suffix != "EVAL":
            return found[0]
        value = value_of(variable)
        dropped |= value == "FOC_NONE"
        # What another variable will put just before is not known yet.
        follows_minus = re.search(r"(-|\.EVAL;?)$", text[max(found.start() - 6, 0) : found.start()], re.IGNORECASE)
        punched = punch(after_minus(value) if follows_minus else value, holes)
        room -= len(punched) - len(found[0])
        if room < 0:
            raise _endless()
        return punched

    for _ in range(_MOST_ROUNDS):
        room = MAXIMUM_VALUE_LENGTH - len(text)
        text = REFERENCE.sub(paste, text)
        if not _mentions_eval(text):
            line = _reread(text) if written.kind is Kind.TEXT else Line(written.kind, text, 0, written.word)
            if dropped and line.kind is Kind.TEXT:
                return Line(Kind.BLANK, "", 0), ()
            if line.word in _PARSED_AS_CODE:
                line = Line(line.kind, confine(line.text, holes, paste=False), 0, line.word)
            return line, holes
    raise _endless()


def _endless() -> FexError:
    return FexError(Code.LIMIT_EXCEEDED, "the values that .EVAL pastes here keep asking for more")


def _mentions_eval(text: str) -> bool:
    return bool(_EVAL.search(text)) and any(
        (found["suffix"] or "").upper() == "EVAL" for found in REFERENCE.finditer(text)
    )


@lru_cache(maxsize=1024)
def _reread(text: str) -> Line:
    """Classify a pasted line again: a stacked one may have become a statement or a comment."""
    lines = Procedure(text).lines
    if not lines:
        return Line(Kind.BLANK, "", 0)
    return lines[0] if lines[0].kind is Kind.STATEMENT else Line(Kind.TEXT, text, 0)
