"""A file's text as an editor has it, and the command that stands round a place in it."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from agentsrv_client.console.splitting import extents
from fexlang.procedure import Kind
from fexlang.references import NAME
from fexlang.source import lines_of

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
    lines: list[int]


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
        return self.content.upper()

    @cached_property
    def variables(self) -> list[str]:
        """The names of those that it mentions, in order."""
        return list(dict.fromkeys(NAME.findall(self.content)))

    def context(self, line: int, column: int) -> Context:
        """The context of a place in a procedure. A comment has an empty one."""
        kind, rows = self._extents.get(line, (Kind.BLANK, []))
        if not rows or self.lines[line].lstrip().startswith("-*"):
            return Context(Kind.BLANK, "", "", [line])
        texts = ["" if self.lines[row].lstrip().startswith("-*") else self.lines[row] for row in rows]
        at = bisect_left(rows, line)
        before, after = [*texts[:at], texts[at][:column]], [texts[at][column:], *texts[at + 1 :]]
        return Context(kind, "\n".join(before), "\n".join(after), rows)

    def has(self, part: str) -> bool:
        """Whether it holds that text anywhere, in any letter case."""
        return part.upper() in self._upper

    def find(self, name: str, lines: Iterable[int] | None = None) -> Iterator[Span]:
        """Each place at which a name stands as a whole word, in any letter case."""
        if name and self.has(name):
            word = re.compile(rf"(?<![\w&$#@]){re.escape(name)}(?![\w$@])", re.IGNORECASE)
            if name.startswith("&"):  # which may follow any text
                word = re.compile(rf"(?<!&){re.escape(name)}(?!\w)")
            for line in range(len(self.lines)) if lines is None else lines:
                yield from (Span(self.path, line, *found.span()) for found in word.finditer(self.lines[line]))

    @cached_property
    def _extents(self) -> dict[int, tuple[Kind, list[int]]]:
        found: dict[int, tuple[Kind, list[int]]] = {}
        for kind, numbers in extents(self.content):
            rows = [number - 1 for number in numbers]
            found |= dict.fromkeys(rows, (kind, rows))
        return found
