"""Speaks the Language Server Protocol, through pygls."""

import asyncio
import os
from importlib.metadata import version
from pathlib import Path

from lsprotocol import types
from pygls import uris
from pygls.lsp.server import LanguageServer

from agentsrv.project.config import FILE_NAME
from agentsrv_client.lsp.completion import completions
from agentsrv_client.lsp.diagnostics import Diagnostic, diagnose
from agentsrv_client.lsp.files import ProjectFiles, root_of, saved_text
from agentsrv_client.lsp.hover import hover
from agentsrv_client.lsp.navigation import Navigator
from agentsrv_client.lsp.symbols import Symbol, symbol_at
from agentsrv_client.lsp.texts import Span, Text

# Long enough for the edits that came during a check to be read, so that only the newest text is checked.
_TYPING_SECONDS = 0.005
_PAUSE_SECONDS = 0.5
_BETWEEN_FILES_SECONDS = 0.1
_AtPlace = types.CompletionParams | types.HoverParams | types.DefinitionParams | types.ReferenceParams
_SEVERITIES = {
    "problem": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Hint,
}
_ITEM_KINDS = {
    **dict.fromkeys(("keyword", "command", "statement"), types.CompletionItemKind.Keyword),
    **dict.fromkeys(("field", "column"), types.CompletionItemKind.Field),
    **dict.fromkeys(("procedure", "source", "filedef"), types.CompletionItemKind.File),
    "function": types.CompletionItemKind.Function,
    "variable": types.CompletionItemKind.Variable,
}


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, since pygls would apply an edit by Python's line ends, which include a form feed.
        super().__init__("agentsrv", version("agentsrv"), types.TextDocumentSyncKind.Full)
        self._texts: dict[str, Text] = {}
        self._uris: dict[str, str] = {}
        """As the editor spells those of the open files."""
        self._projects: dict[Path, ProjectFiles] = {}
        self._checks: dict[str, asyncio.TimerHandle] = {}

    def take(self, uri: str) -> None:
        """Note an open file's new text, and have it checked."""
        if path := _path_of(uri):
            self._texts[path] = Text(path, self.workspace.get_text_document(uri).source)
            self._uris[path] = uri
            self._check_after(_TYPING_SECONDS, path)

    def forget(self, uri: str) -> None:
        if (path := _path_of(uri)) in self._texts:
            del self._texts[path], self._uris[path]
            self._checks.pop(path).cancel()
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def check_all(self, after: float = _TYPING_SECONDS, but: str = "") -> None:
        """Have each open file checked again, with room between two for a keystroke's check."""
        for turn, path in enumerate(each for each in self._texts if each != but):
            self._check_after(after + turn * _BETWEEN_FILES_SECONDS, path)

    def files_of(self, path: str) -> ProjectFiles:
        folders = [_path_of(each) for each in (self.workspace.root_uri or "", *self.workspace.folders)]
        root = root_of(path, folders)
        known = self._projects.get(root)
        if known is None or known.configuration != saved_text(str(root / FILE_NAME)):
            self._projects[root] = ProjectFiles(root, self._texts)
        return self._projects[root]

    def place(self, params: _AtPlace) -> tuple[Text, int, int] | None:
        """The text that a request is about, with its line and its column in code points."""
        if not (path := _path_of(params.text_document.uri)):
            return None
        text, line = self.files_of(path).text(path), params.position.line
        if line >= len(text.lines):
            return None
        return (
            text,
            line,
            self.workspace.position_codec.position_from_client_units(
                [text.lines[line] + "\n"], types.Position(0, params.position.character)
            ).character,
        )

    def range_of(self, span: Span) -> types.Range:
        if span == Span(span.path):  # a whole file, which may be large
            return types.Range(types.Position(0, 0), types.Position(0, 0))
        line, units = (
            self.files_of(span.path).line(span.path, span.line),
            self.workspace.position_codec.client_num_units,
        )
        return types.Range(*(types.Position(span.line, units(line[:at])) for at in (span.start, span.end)))

    def location_of(self, span: Span) -> types.Location:
        return types.Location(self._uris.get(span.path) or Path(span.path).as_uri(), self.range_of(span))

    def _check_after(self, seconds: float, path: str) -> None:
        if waiting := self._checks.get(path):
            waiting.cancel()
        self._checks[path] = asyncio.get_running_loop().call_later(seconds, self._check, path)

    def _check(self, path: str) -> None:
        uri = self._uris[path]
        found = list(map(self._diagnostic, diagnose(self._texts[path], self.files_of(path))))
        number = self.workspace.get_text_document(uri).version
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, found, number))

    def _diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        code = f"FOC{found.code:03}" if found.code else None
        return types.Diagnostic(
            self.range_of(found.span), found.message, _SEVERITIES[found.severity], code, source="agentsrv"
        )


def _path_of(uri: str) -> str:
    """A file's path; empty for any other URI."""
    path = uris.to_fs_path(uri) if uri.startswith("file:") else None
    return os.path.normpath(path) if path and "\0" not in path else ""


server = Server()


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: types.DidOpenTextDocumentParams) -> None:
    server.take(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _changed(params: types.DidChangeTextDocumentParams) -> None:
    server.take(params.text_document.uri)
    server.check_all(_PAUSE_SECONDS, but=_path_of(params.text_document.uri))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    server.forget(params.text_document.uri)
    server.check_all(_PAUSE_SECONDS)  # its changes may have been dropped


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: types.DidSaveTextDocumentParams) -> None:
    server.check_all()


@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _changed_on_disk(params: types.DidChangeWatchedFilesParams) -> None:
    server.check_all()


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=["&", "-", "/"]))
def _complete(params: types.CompletionParams) -> types.CompletionList | None:
    if not (place := server.place(params)):
        return None
    text, line, column = place
    word, offers = completions(text, line, column, server.files_of(text.path))
    replaced = server.range_of(Span(text.path, line, column - len(word), column))
    items = [
        types.CompletionItem(
            offer.name,
            kind=_ITEM_KINDS.get(offer.kind, types.CompletionItemKind.Value),
            detail=offer.note or None,
            sort_text=f"{at:04}",
            text_edit=types.TextEdit(replaced, offer.name),
        )
        for at, offer in enumerate(offers)
    ]
    return types.CompletionList(is_incomplete=True, items=items)  # the offers depend on the whole begun word


@server.feature(types.TEXT_DOCUMENT_HOVER)
def _hover(params: types.HoverParams) -> types.Hover | None:
    symbol = _symbol(params)
    if not (symbol and (shown := hover(symbol, server.files_of(symbol.span.path)))):
        return None
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, shown), server.range_of(symbol.span))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def _definition(params: types.DefinitionParams) -> list[types.Location]:
    if not (symbol := _symbol(params)):
        return []
    return list(
        map(server.location_of, dict.fromkeys(Navigator(server.files_of(symbol.span.path)).definitions(symbol)))
    )


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
async def _references(params: types.ReferenceParams) -> list[types.Location]:
    if not (place := server.place(params)):
        return []
    navigator, symbol = Navigator(server.files_of(place[0].path)), symbol_at(*place)
    locations: list[types.Location] = []
    for found in navigator.references(symbol) if symbol and symbol.kind != "word" else navigator.users(place[0]):
        wanted = (each.span for each in found if params.context.include_declaration or not each.is_declared)
        locations += map(server.location_of, dict.fromkeys(wanted))
        await asyncio.sleep(0)  # a large project takes seconds, in which the editor may type, ask or cancel
    return locations


def _symbol(params: _AtPlace) -> Symbol | None:
    place = server.place(params)
    return symbol_at(*place) if place else None
