"""The types of file that WHENCE, the APP commands and EDAPUT name, and what may be written into them."""

import os
import re

from fexlang.errors import Code, FexError
from fexlang.holes import HOLE, confine, fill, piece_in, punch
from fexlang.values import Piece, Value, origin_of, plain

LANGUAGE_ENDINGS = (".fex", ".focexec", ".scl", ".prf", ".mas", ".acx")
CODE_ENDINGS = (*LANGUAGE_ENDINGS, ".py")

_ENDINGS = {
    "ACCESS": ".acx",
    "DATA": ".dat",
    "EDAPROF": ".prf",
    "ERRORS": ".err",
    "FOCEXEC": ".fex",
    "FOCSTYLE": ".sty",
    "FOCTEMP": ".ftm",
    "FOCUS": ".foc",
    "HTML": ".htm",
    "MASTER": ".mas",
}
_INERT = re.compile(r"[\w .,:/@#+-]*")


def ending_of(type: str) -> str:
    """Give a file type's ending, such as `.mas` for MASTER. Any other word is itself an ending, and a blank is none."""
    word = type.strip()
    return word and _ENDINGS.get(word.upper(), "." + word.lower().removeprefix("."))


def stem(name: str) -> str:
    """A procedure's or synonym's name in capitals, without folder or ending, so that its spellings compare equal."""
    return os.path.splitext(name.rpartition("/")[2])[0].upper()


def is_test_file(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.startswith("test_") and name.endswith(".fex")


def is_code(path: str) -> bool:
    return path.lower().endswith(CODE_ENDINGS)


def refuse_chosen_code(target: str, *names: Value) -> None:
    """Refuse a copy or a move in whose `names` outside text chooses what becomes a procedure or a synonym."""
    if is_code(target) and (origin := next(filter(None, map(origin_of, names)), "")):
        message = f"{origin} came from outside the procedure, so it may not choose what becomes the code in {target}"
        raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{message}; use .TRUSTED if it may")


def line_of_code(line: Value) -> str:
    """Make a line to write to a procedure or a synonym. A file keeps no marks, so its outside text must be harmless."""
    if isinstance(line, str):
        return line
    holes: list[Piece] = []
    punched = punch(line, holes)
    text = confine(punched, holes)
    if first_word := HOLE.match(punched.lstrip(" \t-")):
        unsafe = [piece_in(first_word[0], holes)]
    else:
        quoted = (piece_in(hole, holes) for hole in HOLE.findall(text))
        unsafe = [piece for piece in quoted if not _INERT.fullmatch(piece.text)]
    for piece in unsafe:
        if piece.origin:
            message = f"{piece.origin} came from outside the procedure, and would be code in this file"
            raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{message}; pass it as a parameter, or use .TRUSTED")
    return plain(fill(text, holes))
