"""A stretch of text together with where each of its lines came from."""

import re

from msgspec import Struct

from fexlang.errors import FexError, Place

_LINE_END = re.compile(r"(?<!\r)\r*+\n|\r")


def lines_of(text: str) -> list[str]:
    """A procedure's lines, as their numbers count them."""
    if "\r\r" in text:
        return _LINE_END.split(text)
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")  # which is ten times as quick


def line_starts(text: str) -> list[int]:
    """The offset of each of those lines."""
    return [0, *(found.end() for found in _LINE_END.finditer(text))]


class Source(Struct, frozen=True):
    text: str
    places: tuple[Place, ...]
    """One for each line of the text. A column there says where in the file's line the text starts."""

    def place_of(self, offset: int) -> Place:
        start = self.places[min(self.text.count("\n", 0, offset), len(self.places) - 1)]
        column = offset - self.text.rfind("\n", 0, offset) - 1
        return Place(start.file, start.line, max(start.column, 1) + column)

    def locate(self, error: FexError) -> FexError:
        """Add this text's place to an error that was raised while it was parsed or run."""
        return error.at(self.places[0] if error.offset is None else self.place_of(error.offset))
