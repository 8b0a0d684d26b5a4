"""Finds where a symbol is declared, and where it is used."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentsrv.project.config import FILE_NAME
from agentsrv_client.lsp.declarations import Declarations, occurrences
from agentsrv_client.lsp.fields import FieldFinder
from agentsrv_client.lsp.files import ProjectFiles
from agentsrv_client.lsp.symbols import Symbol
from agentsrv_client.lsp.texts import Span, Text
from fexlang.signatures.registry import SIGNATURES
from fexlang.system_names import is_system_name


class Navigator:
    """Answers one request, from each text as it first read it."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._declarations = Declarations(files)
        self.fields = FieldFinder(self._declarations)

    def definitions(self, symbol: Symbol) -> list[Span]:
        declarations = self._declarations
        text = declarations.text(symbol.span.path)
        if symbol.is_declared and symbol.kind != "variable":
            return [symbol.span]
        match symbol.kind:
            case "procedure":
                return [Span(path)] if (path := self._files.procedure(symbol.name, text)) else []
            case "source":
                return declarations.source(symbol.sources[0], text, symbol.span.line)
            case "field":
                return self.fields.definitions(symbol)
            case "connection":
                return self._connection(symbol.name)
            case "word" | "setting":
                return []
        found = declarations.of(symbol.name, symbol.kind, declarations.with_included(text))
        if not (found or is_system_name(symbol.name) or symbol.name.upper() in SIGNATURES):
            found = declarations.of(symbol.name, symbol.kind, self._scope(symbol))
        return [each.span for each in found]

    def references(self, symbol: Symbol) -> Iterator[list[Symbol]]:
        """Yield the uses of a symbol, a file at a time."""
        meant = set(self.definitions(symbol))

        def is_same(other: Symbol) -> bool:
            if symbol.kind not in ("procedure", "source", "field"):
                return True
            if places := self.definitions(other):
                return not meant.isdisjoint(places)
            # A field that leads nowhere may be this one, as when a variable names its source.
            return symbol.kind == "field" if meant else other.source_keys == symbol.source_keys

        for text in self._scope(symbol):
            yield list(filter(is_same, occurrences(symbol.stem, symbol.kind, [text])))

    def users(self, text: Text) -> Iterator[list[Symbol]]:
        """Yield the places that call, include or read a file, a file at a time."""

        def leads_here(symbol: Symbol) -> bool:
            return own in (os.path.splitext(span.path)[0] for span in self.definitions(symbol))

        own, kind = os.path.splitext(text.path)[0], "source" if text.language == "synonym" else "procedure"
        for other in self._declarations.all_texts():
            yield list(filter(leads_here, occurrences(Path(text.path).stem, kind, [other])))

    def _scope(self, symbol: Symbol) -> list[Text]:
        """The files in which the same name may mean the same thing."""
        text = self._declarations.text(symbol.span.path)
        if symbol.kind == "step" or (symbol.kind == "field" and text.language == "script"):
            return [text]
        if symbol.kind == "label" or (symbol.kind == "variable" and not symbol.name.startswith("&&")):
            return self._files.sharing_locals(text)
        return list(dict.fromkeys([text, *self._declarations.all_texts()]))

    def _connection(self, name: str) -> list[Span]:
        text = self._files.text(str(self._files.project.root / FILE_NAME))
        entries = (span for span in text.find(name) if re.match(r"\W?\s*=", text.lines[span.line][span.end :]))
        return [span for span in entries if not text.lines[span.line][: span.start].strip(" \t\"'")]
