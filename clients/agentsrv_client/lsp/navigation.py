"""Finds where a symbol is declared, and where it is used."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from agentsrv.project.config import FILE_NAME
from agentsrv.project.finder import file_key
from agentsrv.project.folder import is_remote
from agentsrv.project.listings import file_in
from agentsrv_client.lsp.files import ProjectFiles, header_of
from agentsrv_client.lsp.symbols import Symbol, symbol_at
from agentsrv_client.lsp.texts import Span, Text
from fexlang.errors import FexError
from fexlang.nodes import FileName
from fexlang.procedure import Kind

_BEFORE_SOURCE = re.compile(r"\b(?:FILE|IN)\s+'?(?=\S)", re.IGNORECASE)
_DEEPEST = 12
"""Through how many HOLD files and joins a field is followed."""


def occurrences(name: str, kind: str, texts: Iterable[Text]) -> Iterator[Symbol]:
    """The symbols of that kind whose stem is the name."""
    for text in texts:
        for span in text.find(name):
            symbol = symbol_at(text, span.line, span.start)
            if symbol and symbol.kind == kind and symbol.stem.upper() == name.upper():
                yield symbol


class Navigator:
    """Answers one request. It remembers what it has looked up, so it must not outlast an edit."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._declared: dict[tuple[str, str, str], list[Symbol]] = {}
        self._following: set[tuple[str, str, str, int]] = set()

    def definitions(self, symbol: Symbol) -> list[Span]:
        text = self._files.text(symbol.span.path)
        if symbol.is_declared and symbol.kind != "variable":
            return [symbol.span]
        match symbol.kind:
            case "procedure":
                return [Span(path)] if (path := self._files.procedure(symbol.name, text)) else []
            case "source":
                return self._source(symbol.sources[0], text, symbol.span.line)
            case "field":
                return self._field(symbol, text)
            case "connection":
                return self._connection(symbol.name)
            case "word" | "setting":
                return []
        near = self._declarations(symbol.name, symbol.kind, self._files.with_included(text))
        return [each.span for each in near or self._declarations(symbol.name, symbol.kind, self._scope(symbol))]

    def references(self, symbol: Symbol) -> list[Symbol]:
        found = list(occurrences(symbol.stem, symbol.kind, self._scope(symbol)))
        if symbol.kind not in ("procedure", "source", "field"):
            return found
        meant = set(self.definitions(symbol))
        if meant:
            return [each for each in found if meant.intersection(self.definitions(each))]
        return [each for each in found if _keys(each) == _keys(symbol) and not self.definitions(each)]

    def users(self, text: Text) -> list[Symbol]:
        """The places that call, include or read a file."""
        kind = "source" if text.language == "synonym" else "procedure"
        own = str(Path(text.path).with_suffix(""))
        found = occurrences(Path(text.path).stem, kind, self._files.all_texts())
        return [
            each
            for each in found
            if any(own == str(Path(span.path).with_suffix("")) for span in self.definitions(each))
        ]

    def declaring_fields(self, text: Text) -> list[Text]:
        """Where the fields that a synonym's file or a script uses are declared."""
        if text.language == "script":
            layouts = (self._file(each, text) for each in re.findall(r"(?i)/SPEC\w*\s*=\s*(\S+)", text.content))
            return [*map(self._files.text, filter(None, layouts)), text]
        master = file_in(os.path.dirname(text.path), f"{Path(text.path).stem}.mas")
        return [self._files.text(master) if master else text]

    def _scope(self, symbol: Symbol) -> list[Text]:
        text = self._files.text(symbol.span.path)
        if symbol.kind == "step" or (symbol.kind == "field" and text.language == "script"):
            return [text]
        if symbol.kind == "label" or (symbol.kind == "variable" and not symbol.name.startswith("&&")):
            return self._files.sharing_locals(text)
        return list(dict.fromkeys([text, *self._files.all_texts()]))

    def _declarations(self, name: str, kind: str, texts: Iterable[Text]) -> list[Symbol]:
        found = []
        for text in texts:
            if (key := (name, kind, text.path)) not in self._declared:
                self._declared[key] = [each for each in occurrences(name, kind, [text]) if each.is_declared]
            found += self._declared[key]
        return found

    def _above(self, name: str, kind: str, text: Text, line: int) -> list[Symbol]:
        """The declarations above a line or in an included file, the nearest last."""
        found = self._declarations(name, kind, reversed(self._files.with_included(text)))
        return [each for each in found if each.span.path != text.path or each.span.line <= line]

    def _connection(self, name: str) -> list[Span]:
        text = self._files.text(str(self._files.project.root / FILE_NAME))
        entries = (span for span in text.find(name) if re.match(r"\W?\s*=", text.lines[span.line][span.end :]))
        return [span for span in entries if not text.lines[span.line][: span.start].strip(" \t\"'")]

    def _source(self, source: FileName, text: Text, line: int) -> list[Span]:
        """Find what a name stands for, as a run would: what this procedure has made, a file, or what another makes."""
        if source.connection:
            return []
        key = file_key(source.name)
        if text.language == "procedure":
            start = text.context(line, 0).lines[0] if text.context(line, 0).kind is Kind.TEXT else line + 1
            made = self._above(key, "source", text, start - 1)
            # A FILEDEF only tells where the data of a Master File is.
            if made and not (self._is_filedef(made[-1].span) and self._file(source.name, text, (".mas",))):
                return [made[-1].span]
        if path := self._file(source.name, text):
            return [Span(path)]
        return [each.span for each in self._declarations(key, "source", self._files.all_texts())]

    def _is_filedef(self, span: Span) -> bool:
        return self._files.text(span.path).lines[span.line].lstrip().upper().startswith("FI")

    def _file(self, name: str, text: Text, endings: tuple[str, ...] = ()) -> str | None:
        finder, folder = self._files.finder, os.path.dirname(text.path)
        with suppress(FexError, ValueError):
            if is_remote(name):
                return None
            if endings:
                return finder.find(name, endings, folder)
            paths = (finder.find_source(name, folder), os.path.join(folder, name), finder.path(name))
            return next((os.path.normpath(path) for path in paths if path and os.path.isfile(path)), None)
        return None

    def _field(self, symbol: Symbol, text: Text) -> list[Span]:
        name, line = symbol.name, symbol.span.line
        if text.language == "procedure":
            return self._in_command(name, symbol.sources, text, line)
        if text.language == "script":
            return [each.span for each in self._declarations(name, "field", self.declaring_fields(text))[:1]]
        return self._in_file(name, self.declaring_fields(text)[0].path)

    def _in_command(self, name: str, sources: Iterable[FileName], text: Text, line: int) -> list[Span]:
        """Find a field as a command sees it: one that it computes itself, or else one of its sources'."""
        rows = text.context(line, 0).lines
        own = [each.span for each in self._declarations(name, "field", [text]) if rows[0] <= each.span.line <= line]
        return own[-1:] or [span for source in sources for span in self._of_source(name, source, text, line)]

    def _of_source(self, name: str, source: FileName, text: Text, line: int) -> list[Span]:
        key = (name.upper(), str(source).upper(), text.path, line)
        if key in self._following or len(self._following) >= _DEEPEST:
            return []
        self._following.add(key)
        try:
            for each in reversed(self._above(name, "field", text, line)):
                is_define = self._first_words(each.span).startswith("DEFINE")
                if is_define and file_key(source.name) in _keys(each):
                    return [each.span]
            found = [span for place in self._source(source, text, line) for span in self._in_source(name, place)]
            return found or [
                span for child in self._joined(source, text, line) for span in self._of_source(name, child, text, line)
            ]
        finally:
            self._following.discard(key)

    def _joined(self, host: FileName, text: Text, line: int) -> Iterator[FileName]:
        for each in occurrences(file_key(host.name), "source", self._files.with_included(text)):
            if (each.span.path != text.path or each.span.line < line) and self._first_words(each.span).startswith(
                "JOIN"
            ):
                yield from self._sources_named(each.span)[1:]

    def _in_source(self, name: str, place: Span) -> list[Span]:
        """Find a field in a file or, if the place is a command that makes a source, in that command."""
        if place == Span(place.path):
            return self._in_file(name, place.path)
        text = self._files.text(place.path)
        rows, words = text.context(place.line, 0).lines, self._first_words(place)
        if words.startswith("WORK"):
            return list(text.find(name, rows[1:2]))[:1]
        if words.startswith(("TABLE", "MATCH")):
            return self._in_command(name, self._sources_named(place), text, rows[-1])
        return []

    def _in_file(self, name: str, path: str) -> list[Span]:
        if not path.lower().endswith(".mas"):
            return list(header_of(path).find(name, [0]))[:1]
        text = self._files.text(path)
        if declared := self._declarations(name, "field", [text]):
            return [each.span for each in declared]
        aliases = [
            span for span in text.find(name) if re.search(r"(?i)ALIAS\s*=\s*\Z", text.lines[span.line][: span.start])
        ]
        others = re.findall(r"(?i)\bCRFILE\s*=\s*([\w/]+)", text.content)
        return aliases or [span for each in others for span in self._of_source(name, FileName(each), text, 0)]

    def _first_words(self, span: Span) -> str:
        text = self._files.text(span.path)
        return text.lines[text.context(span.line, 0).lines[0]].lstrip().upper()

    def _sources_named(self, span: Span) -> list[FileName]:
        """The sources that the command at a place reads, in their order."""
        text = self._files.text(span.path)
        rows = text.context(span.line, 0).lines
        named = (
            symbol_at(text, row, found.end()) for row in rows for found in _BEFORE_SOURCE.finditer(text.lines[row])
        )
        return [each.sources[0] for each in named if each and each.kind == "source"]


def _keys(symbol: Symbol) -> list[str]:
    return [file_key(each.name) for each in symbol.sources]
