"""Follows a field through DEFINEs, JOINs and HOLD files to where it is declared."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from agentsrv.project.finder import file_key
from agentsrv.project.listings import file_in
from agentsrv_client.lsp.declarations import Declarations, occurrences
from agentsrv_client.lsp.files import header_of
from agentsrv_client.lsp.symbols import Symbol, symbol_at
from agentsrv_client.lsp.texts import Span, Text
from fexlang.nodes import FileName
from fexlang.synonyms.model import field_name

_BEFORE_SOURCE = re.compile(r"\b(?:FILE|IN)\s+'?(?=\S)", re.IGNORECASE)
_BEFORE_ALIAS = re.compile(r"ALIAS\s*=\s*\Z", re.IGNORECASE)
_MEMBER = re.compile(r"\bCRFILE\s*=\s*([\w/]+)", re.IGNORECASE)
_LAYOUT = re.compile(r"/SPEC\w*\s*=\s*(\S+)", re.IGNORECASE)
_TITLE = re.compile(r'[^,;|"\s](?:[^,;|"\t]*[^,;|"\s])?')
_MOST_SOURCES = 100

_Reading = tuple[FileName, Text, int]
"""A source, as the command that starts at a line names it."""


class FieldFinder:
    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        self._through = cache(self._search)
        self._joins = cache(self._joins_of)
        self._sources = cache(_sources_named)

    def definitions(self, field: Symbol) -> list[Span]:
        name, line, text = field.name.upper(), field.span.line, self._declarations.text(field.span.path)
        if text.language == "script":
            return [each.span for each in self._declarations.of(name, "field", self.declaring(text))[:1]]
        if text.language == "synonym":
            found, readings = self._in_file(name, self.declaring(text)[0].path)
        else:
            found, readings = self._in_command(name, field.sources, text, line)
        return found or self._through(name, tuple(readings))

    def declaring(self, text: Text) -> list[Text]:
        """The files that declare the fields which a script, or a synonym's file, uses."""
        folder = os.path.dirname(text.path)
        if text.language == "script":
            layouts = (self._declarations.file(each, folder) for each in _LAYOUT.findall(text.content))
            return [*map(self._declarations.text, filter(None, layouts)), text]
        master = file_in(folder, f"{Path(text.path).stem}.mas")
        return [self._declarations.text(master) if master else text]

    def _search(self, name: str, first: tuple[_Reading, ...]) -> list[Span]:
        """Look in each source, then in what it was made from, and then in what is joined to it."""
        pending, seen = list(reversed(first)), set[_Reading]()
        while pending and len(seen) < _MOST_SOURCES:
            if (reading := pending.pop()) in seen:
                continue
            seen.add(reading)
            if defined := self._defined(name, *reading):
                return defined
            pending += reversed(list(self._joined(*reading)))
            for place in self._declarations.source(*reading):
                found, further = self._in_source(name, place)
                if found:
                    return found
                pending += reversed(further)
        return []

    def _defined(self, name: str, source: FileName, text: Text, line: int) -> list[Span]:
        for each in reversed(self._declarations.above(name, "field", text, line)):
            is_define = self._declarations.text(each.span.path).starts_with(each.span.line, "DEFINE")
            if is_define and file_key(source.name) in each.source_keys:
                return [each.span]
        return []

    def _joined(self, host: FileName, text: Text, line: int) -> Iterator[_Reading]:
        for span, child in reversed(self._joins(file_key(host.name), text)):
            if span.path != text.path or span.line < line:
                yield child, text, line

    def _joins_of(self, host: str, text: Text) -> list[tuple[Span, FileName]]:
        joins = []
        for each in self._declarations.with_included(text):
            for symbol in occurrences(host, "source", [each] if each.has("JOIN") else []):
                sources = self._sources(each, symbol.span.line) if each.starts_with(symbol.span.line, "JOIN") else []
                joins += [(symbol.span, child) for child in sources[1:] if file_key(sources[0].name) == host]
        return joins

    def _in_source(self, name: str, place: Span) -> tuple[list[Span], list[_Reading]]:
        """Look in a file, or in the command that makes a source. Give what is found, or else where to go on."""
        if place == Span(place.path):
            return self._in_file(name, place.path)
        text = self._declarations.text(place.path)
        rows = text.command_at(place.line)
        if text.starts_with(place.line, "WORK"):
            return [span for span in text.find(name) if span.line in rows[1:2]][:1], []
        if text.starts_with(place.line, "TABLE", "MATCH"):
            return self._in_command(name, self._sources(text, rows[0]), text, rows[-1])
        return [], []

    def _in_command(
        self, name: str, sources: Iterable[FileName], text: Text, line: int
    ) -> tuple[list[Span], list[_Reading]]:
        first = text.command_at(line)[0]
        own = [each.span for each in self._declarations.of(name, "field", [text]) if first <= each.span.line <= line]
        return own[-1:], [(source, text, first) for source in sources]

    def _in_file(self, name: str, path: str) -> tuple[list[Span], list[_Reading]]:
        if not path.lower().endswith(".mas"):
            titles = _TITLE.finditer(header_of(path).content)
            return [Span(path, 0, *title.span()) for title in titles if field_name(title[0]) == name][:1], []
        text = self._declarations.text(path)
        declared = [each.span for each in self._declarations.of(name, "field", [text])]
        aliases = [span for span in text.find(name) if _BEFORE_ALIAS.search(text.lines[span.line][: span.start])]
        return declared or aliases, [(FileName(each), text, 0) for each in _MEMBER.findall(text.content)]


def _sources_named(text: Text, line: int) -> list[FileName]:
    """The sources that the command round a line reads, in their order."""
    places = ((row, found.end()) for row in text.command_at(line) for found in _BEFORE_SOURCE.finditer(text.lines[row]))
    return [each.sources[0] for place in places if (each := symbol_at(text, *place)) and each.kind == "source"]
