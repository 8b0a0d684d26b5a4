"""Values that remember which of their parts came from outside the procedure.

Text that a procedure spells out is a plain `str`, and may become code. Text from a client, a row, a file or a
program is `Marked`, and stays marked however it is copied or joined. `Marked` is no `str` subclass, because every
string method would drop the mark unnoticed.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, structs


class Piece(Struct, frozen=True, array_like=True, omit_defaults=True):
    text: str
    origin: str = ""
    """The variable through which outside text came in; empty for the author's own."""
    from_admin: bool = False
    """Whether it is a whole parameter from the command line or an administrator, which as a path may lead anywhere."""
    found_in: tuple[str, ...] = ()
    """For a path that a pattern has found: the folders that it must stay under, of which the last was searched."""

    def __repr__(self) -> str:
        """Show only the text and the origin: journals hold digests of this, which must not depend on who gave it."""
        return f"Piece(text={self.text!r}, origin={self.origin!r})"


@dataclass(slots=True)
class Marked:
    """It never changes. msgspec stores a dataclass as it does a Struct, and lets a subclass work a field out."""

    pieces: tuple[Piece, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Marked) and self.pieces == other.pieces

    def __hash__(self) -> int:
        return hash(self.pieces)

    def __repr__(self) -> str:
        return f"Marked(pieces={self.pieces!r})"


_Tree = tuple["Piece | _Tree", ...]


class _Joined(Marked):
    """A long value that shares the pieces of its parts. To copy them at each join would take time by the square."""

    __slots__ = ("_pieces", "_tree", "count", "last", "text")  # with a __dict__, msgspec would seek the pieces there

    def __init__(self, parts: "list[Piece | _Joined]") -> None:
        self.text: str = "".join([part.text for part in parts])
        self.count: int = sum([part.count if isinstance(part, _Joined) else 1 for part in parts])
        self.last: Piece = parts[-1].last if isinstance(parts[-1], _Joined) else parts[-1]
        self._tree: _Tree = tuple([part._tree if isinstance(part, _Joined) else part for part in parts])
        self._pieces: tuple[Piece, ...] = ()

    @property
    def pieces(self) -> tuple[Piece, ...]:  # type: ignore[override]
        self._pieces = self._pieces or _leaves(self._tree)
        return self._pieces


def _leaves(tree: _Tree) -> tuple[Piece, ...]:
    """List the pieces in order. The tree is as deep as there were joins, so this does not recurse."""
    found, waiting = [], list(tree)
    while waiting:
        node = waiting.pop()
        if isinstance(node, Piece):
            found.append(node)
        else:
            waiting += node
    return tuple(reversed(found))


Value = str | Marked

DOUBLED_QUOTE = Piece("'", "''")
"""The extra quote that .QUOTEDSTRING shows for one in outside text. A hole needs no escape, so it goes again."""

_NEGATIVE = re.compile(r"-\.?\d[\d.]*")
_MOST_PIECES_COPIED = 64


def outside(text: str, origin: str) -> Marked:
    return Marked((Piece(text, origin),))


def plain(value: Value) -> str:
    """The text alone. Never hand it to a parser or a shell: see `fexlang.holes`."""
    if isinstance(value, str):
        return value
    if isinstance(value, _Joined):
        return value.text
    pieces = value.pieces
    return pieces[0].text if len(pieces) == 1 else "".join([piece.text for piece in pieces])


def pieces_of(value: Value) -> tuple[Piece, ...]:
    return (Piece(value),) if isinstance(value, str) else value.pieces


def piece_count(value: Marked) -> int:
    return value.count if isinstance(value, _Joined) else len(value.pieces)


def _last_piece(value: Marked) -> Piece:
    return value.last if isinstance(value, _Joined) else value.pieces[-1]


def origin_of(value: Value) -> str:
    """Where the first outside part came from; empty if there is none."""
    return "" if isinstance(value, str) else next((piece.origin for piece in value.pieces if piece.origin), "")


def after_minus(value: Value) -> Value:
    """Mark a leading negative number as outside text, since after a minus its sign would start a SQL comment."""
    first, *rest = pieces_of(value)
    number = None if first.origin else _NEGATIVE.match(first.text)
    if not number:
        return value
    pieces = Piece(number[0], "a negative number"), Piece(first.text[number.end() :]), *rest
    return Marked(tuple(piece for piece in pieces if piece.text))


def derived(text: str, sources: Iterable[Value]) -> Value:
    """Text worked out from other values: it is outside text if any of them holds some."""
    if "--" in text:
        sources = map(after_minus, sources)
    pieces = [piece for source in sources if not isinstance(source, str) for piece in source.pieces if piece.origin]
    if not pieces:
        return text
    first, is_alone = pieces[0], len(pieces) == 1
    is_same = is_alone and first.text.strip(" ") == text.strip(" ")
    return Marked((Piece(text, first.origin, first.from_admin and is_same, first.found_in if is_alone else ()),))


def concatenate(values: Iterable[Value]) -> Value:
    parts: list[Any] = []  # pieces, and long values whole
    authored = last = ""
    is_long = False
    for given in values:
        value = after_minus(given) if (authored or last)[-1:] == "-" else given
        if isinstance(value, str):
            authored += value
            continue
        if authored:
            parts.append(Piece(authored))
            authored = ""
        if isinstance(value, _Joined):
            parts.append(value)
            last, is_long = value.last.text, True
        else:
            parts += value.pieces
            last = parts[-1].text
    if not parts:
        return authored
    if authored:
        parts.append(Piece(authored))
    return _Joined(parts) if is_long or len(parts) > _MOST_PIECES_COPIED else Marked(tuple(parts))


def without_trailing_blanks(value: Value) -> Value:
    if isinstance(value, str):
        return value.rstrip(" ")
    if _last_piece(value).text[-1:].strip(" "):
        return value
    pieces = list(value.pieces)
    while len(pieces) > 1 and not pieces[-1].text.strip(" "):
        pieces.pop()
    return Marked((*pieces[:-1], structs.replace(pieces[-1], text=pieces[-1].text.rstrip(" "))))


def without_start(value: Value, count: int) -> Value:
    """The value without its first `count` characters."""
    if isinstance(value, str):
        return value[count:]
    pieces = []
    for piece in value.pieces:
        pieces.append(structs.replace(piece, text=piece.text[max(count, 0) :]))
        count -= len(piece.text)
    return Marked(tuple(pieces))


def stripped(value: Value) -> Value:
    """The value without blanks at either end."""
    text = plain(value)
    return without_trailing_blanks(without_start(value, len(text) - len(text.lstrip(" "))))


def quoted(value: Value) -> Value:
    """The value as a literal: in single quotes, with its own quotes doubled."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    pieces = [Piece("'")]
    for piece in value.pieces:
        if not piece.origin:
            pieces.append(Piece(piece.text.replace("'", "''")))
            continue
        *before_quotes, rest = piece.text.split("'")
        for part in before_quotes:
            pieces += (structs.replace(piece, text=part + "'", from_admin=False), DOUBLED_QUOTE)
        pieces.append(structs.replace(piece, text=rest, from_admin=False) if before_quotes else piece)
    return Marked((*pieces, Piece("'")))


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text


def is_pattern(path: Value) -> bool:
    """Whether a path has a `*` or a `?`, and the author wrote all of them."""
    if not has_wildcard(plain(path)):
        return False
    return not any(piece.origin and has_wildcard(piece.text) for piece in pieces_of(path))
