"""A file's text as an editor has it, and the command that stands round a place in it."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from agentsrv_client.console.splitting import extents
from fexlang.procedure import Kind, Procedure
from fexlang.references import NAME
from fexlang.source import line_starts, lines_of

Language = Literal["procedure", "synonym", "script"]

_LANGUAGES: dict[str, Language] = {".mas": "synonym", ".acx": "synonym", ".scl": "script", ".ddf": "script"}


class Span(NamedTuple):
    """A part of one line. Lines and characters count from 0, and a character is a code point."""

    path: str
    line: int = 0
    start: int = 0
    end: int = 0


class Context(NamedTuple):
    """The statement, flow or stacked command round a place, without the lines of others in between."""

    kind: Kind
    before: str
    after: str


class Text:
    def __init__(self, path: str, content: str) -> None:
        self.path = path
        self.content = content
        self.language = _LANGUAGES.get(os.path.splitext(path)[1].lower(), "procedure")

    @cached_property
    def lines(self) -> list[str]:
        return lines_of(self.content)

    @cached_property
    def _upper(self) -> str:
        return _in_capitals(self.content)

    @cached_property
    def variables(self) -> list[str]:
        """The names of those that it mentions, in order."""
        return list(dict.fromkeys(NAME.findall(self.content)))

    def context(self, line: int, column: int) -> Context:
        """The context of a place in a procedure. A comment has an empty one."""
        kind, rows = self._extents.get(line, (Kind.BLANK, []))
        if not (rows and self._code[line]):
            return Context(Kind.BLANK, "", "")
        texts = [self._code[row] for row in rows]
        at = bisect_left(rows, line)
        before, after = [*texts[:at], texts[at][:column]], [texts[at][column:], *texts[at + 1 :]]
        return Context(kind, "\n".join(before), "\n".join(after))

    def has(self, part: str) -> bool:
        """Whether it holds that text anywhere, in any letter case."""
        return _in_capitals(part) in self._upper

    def find(self, name: str) -> Iterator[Span]:
        """Each place at which a name stands as a whole word. Only a variable's letter case counts."""
        is_variable = name.startswith("&")  # which may follow any text
        sought = re.escape(name if is_variable else _in_capitals(name))
        # With the name first, the search skips to it.
        word = rf"{sought}(?<!&{sought})(?!\w)" if is_variable else rf"{sought}(?<![\w&$#@]{sought})(?![\w$@])"
        for found in re.finditer(word, self.content if is_variable else self._upper) if name else ():
            line = bisect_right(self._starts, found.start()) - 1
            yield Span(self.path, line, found.start() - self._starts[line], found.end() - self._starts[line])

    @cached_property
    def includes(self) -> list[str]:
        """The names after -INCLUDE."""
        return Procedure(self.content).includes if self.language == "procedure" and self.has("INCLUDE") else []

    def command_at(self, line: int) -> list[int]:
        """The lines of the statement, flow or stacked command that a line is part of."""
        return self._extents[line][1] if line in self._extents else [line]

    def starts_with(self, line: int, *words: str) -> bool:
        """Whether the command round a line starts with one of the words, which are in capitals."""
        return self.lines[self.command_at(line)[0]].lstrip().upper().startswith(words)

    @cached_property
    def _code(self) -> list[str]:
        return ["" if line.lstrip().startswith("-*") else line for line in self.lines]

    @cached_property
    def _starts(self) -> list[int]:
        return line_starts(self.content)

    @cached_property
    def _extents(self) -> dict[int, tuple[Kind, list[int]]]:
        found: dict[int, tuple[Kind, list[int]]] = {}
        for kind, numbers in extents(self.content):
            rows = [number - 1 for number in numbers]
            found |= dict.fromkeys(rows, (kind, rows))
        return found


def _in_capitals(text: str) -> str:
    """The text with each character in its place: ß stays, since SS is two."""
    upper = text.upper()
    return upper if len(upper) == len(text) else "".join(x.upper() if len(x.upper()) == 1 else x for x in text)
