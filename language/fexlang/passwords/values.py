"""A value as the source text builds it: literals with their places, variables, and how they are put together."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from msgspec import Struct, structs

from fexlang.checking.findings import UNKNOWN


class Literal(Struct, frozen=True):
    text: str
    """As it is meant. It is shorter than its place only for an escape: `''` or `&|`."""
    file: str
    start: int
    end: int
    is_operand: bool = False
    """An unquoted word or number in an expression, where a mask needs quotes."""
    in_comment: bool = False

    def part(self, start: int, end: int) -> "Literal":
        if len(self.text) != self.end - self.start:
            return self
        return structs.replace(self, text=self.text[start:end], start=self.start + start, end=self.start + end)


class Reference(Struct, frozen=True):
    name: str
    """In capitals, with its ampersands. A `*` stands for what only a run knows, as in an indexed variable."""
    file: str
    """Empty for a global."""
    written: Literal | None = None
    """Its own place, if it may be no variable but the rest of a password with an ampersand."""

    @property
    def text(self) -> str:
        return UNKNOWN


Piece = Literal | Reference
Pieces = tuple[Piece, ...]


class Joined(Struct, frozen=True):
    parts: "tuple[Value, ...]"


class Choice(Struct, frozen=True):
    options: "tuple[Value, ...]"


class Computed(Struct, frozen=True):
    """What a function makes of some texts."""

    arguments: "tuple[Value, ...]"


Value = Literal | Reference | Joined | Choice | Computed

NOTHING = Choice(())
"""A value that the source does not spell, such as a sum or an environment variable."""


def reference(name: str, file: str, written: Literal | None = None) -> Reference:
    return Reference(name.upper(), "" if name.startswith("&&") else file, written)


class Text:
    """Pieces as one string, in which each variable is one stand-in character."""

    def __init__(self, pieces: Pieces) -> None:
        self.pieces = pieces
        self.text = "".join([piece.text for piece in pieces])
        self._starts = list(accumulate([len(piece.text) for piece in pieces], initial=0))

    def between(self, start: int, end: int) -> Pieces:
        found: list[Piece] = []
        index = bisect_right(self._starts, start) - 1
        while index < len(self.pieces) and (at := self._starts[index]) < end and start < end:
            piece = self.pieces[index]

            if isinstance(piece, Literal):
                piece = piece.part(max(start - at, 0), min(end - at, len(piece.text)))
            found.append(piece)
            index += 1
        return tuple(found)


def unescaped(literal: Literal, escape: str) -> Iterator[Literal]:
    """Split a literal into parts, of which each `escape` is one that means its first character."""
    done = 0
    for found in re.finditer(re.escape(escape), literal.text):
        if found.start() > done:
            yield literal.part(done, found.start())
        yield structs.replace(literal.part(*found.span()), text=escape[0])
        done = found.end()
    if done < len(literal.text):
        yield literal.part(done, len(literal.text))


def unescaped_pieces(pieces: Pieces, escape: str) -> Pieces:
    return tuple(
        part for piece in pieces for part in (unescaped(piece, escape) if isinstance(piece, Literal) else [piece])
    )
