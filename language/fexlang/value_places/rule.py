"""What may stand in a value's place, in SQL and in requests alike."""

import re

from fexlang.errors import Code, FexError
from fexlang.holes import HOLE_RANGE, Holes, content_of, is_literal_list
from fexlang.secrets import shortened

WORD = re.compile(rf"[\w.$#@{HOLE_RANGE}]+")
"""A name or a number, of which any part may be a hole."""
NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

_HOLES = re.compile(f"[{HOLE_RANGE}]+")
_LETTER = re.compile(r"[^\W\d]")
_NAME = re.compile(r"\w[\w$#@]*(?:\.\w[\w$#@]*)*")


def check_word(word: str, holes: Holes, *, may_be_name: bool, offset: int | None = None) -> None:
    """Refuse a `WORD` in a value's place unless it is a literal, or a name that the author has asked for.

    An author asks for one by spelling a part of it, as in `t.&COLUMN`, or by a place that has `may_be_name`.
    """
    if is_literal(word, holes):
        return
    pieces = [content_of(run, holes) for run in _HOLES.findall(word)]
    if may_be_name or has_own_letter(word):
        wrong = [piece for piece in pieces if not _NAME.fullmatch(piece.text)]
        demand = "stands in a name here, so it must be one plain word"
        advice = "Use .TRUSTED if it may be code"
    else:
        wrong = [piece for piece in pieces if not NUMBER.fullmatch(piece.text)] or pieces
        demand = "stands in a value's place, so it must be a number or quoted literals"
        advice = "Put the variable in single quotes for text. To let it name a column, write TABLE.&VARIABLE"
    if wrong:
        origin, text = wrong[0].origin, shortened(wrong[0].text)
        message = f"{origin} came from outside the procedure and {demand}; it is {text!r}. {advice}"
        raise FexError(Code.OUTSIDE_TEXT_REFUSED, message, offset=offset)


def is_literal(word: str, holes: Holes) -> bool:
    """Whether the `WORD`, once filled, is a number or a list of quoted literals."""
    text = text_of(word, holes)
    return bool(NUMBER.fullmatch(text)) or is_literal_list(text)


def text_of(word: str, holes: Holes) -> str:
    return _HOLES.sub(lambda run: content_of(run[0], holes).text, word)


def has_own_letter(word: str) -> bool:
    """Whether the author has spelt a letter or an underscore of the `WORD`."""
    return bool(_LETTER.search(word))
