"""Finds the declarations of names, and what the name of a source stands for."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from agentsrv.project.finder import file_key
from agentsrv.project.folder import is_remote
from agentsrv_client.lsp.files import ProjectFiles
from agentsrv_client.lsp.symbols import Symbol, may_make_source, symbol_at
from agentsrv_client.lsp.texts import Span, Text
from fexlang.errors import FexError
from fexlang.nodes import FileName


def occurrences(name: str, kind: str, texts: Iterable[Text]) -> Iterator[Symbol]:
    """The symbols of that kind whose stem is the name."""
    for text in texts:
        for span in text.find(name):
            symbol = symbol_at(text, span.line, span.start)
            if symbol and symbol.kind == kind and symbol.stem.upper() == name.upper():
                yield symbol


class Declarations:
    """Serves one request. It remembers what it has looked up, so it must not outlast an edit."""

    def __init__(self, files: ProjectFiles) -> None:
        self.text = cache(files.text)
        self.all_texts = cache(files.all_texts)
        self.with_included = cache(files.with_included)
        self.file = cache(self._file)
        self._finder = files.finder
        self._in_text = cache(lambda name, kind, text: [x for x in occurrences(name, kind, [text]) if x.is_declared])
        self._made_anywhere = cache(self._makers)

    def of(self, name: str, kind: str, texts: Iterable[Text]) -> list[Symbol]:
        return [each for text in texts for each in self._in_text(name, kind, text)]

    def above(self, name: str, kind: str, text: Text, line: int) -> list[Symbol]:
        """Those above a line or in an included file, the nearest last."""
        found = self.of(name, kind, reversed(self.with_included(text)))
        return [each for each in found if each.span.path != text.path or each.span.line < line]

    def source(self, source: FileName, text: Text, line: int) -> list[Span]:
        """Find what a name stands for, as a run would: what this procedure has made, a file, or what another makes."""
        if source.connection:
            return []
        key, folder = file_key(source.name), os.path.dirname(text.path)
        made = []
        if text.language == "procedure":
            # A flow's step may be written below one that uses what it makes.
            rows = text.command_at(line)
            made = self.above(key, "source", text, rows[-1] + 1 if text.starts_with(line, "PROCESS") else rows[0])
        path = self.file(source.name, folder)
        # A FILEDEF only tells where the data of a Master File is.
        is_filedef = made and self.text(made[-1].span.path).starts_with(made[-1].span.line, "FI")
        if made and not (is_filedef and path and path.lower().endswith(".mas")):
            return [made[-1].span]
        return [Span(path)] if path else self._made_anywhere(key)

    def _file(self, name: str, folder: str) -> str | None:
        """A synonym or another file, by its name or its path."""
        with suppress(FexError, ValueError):
            if not is_remote(name):
                paths = (self._finder.find_source(name, folder), os.path.join(folder, name), self._finder.path(name))
                return next((os.path.normpath(path) for path in paths if path and os.path.isfile(path)), None)
        return None

    def _makers(self, key: str) -> list[Span]:
        likely = (text for text in self.all_texts() if any(may_make_source(text, span) for span in text.find(key)))
        return [each.span for each in self.of(key, "source", likely)]
