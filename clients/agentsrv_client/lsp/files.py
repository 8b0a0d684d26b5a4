"""A project's files as the editor sees them: those that are open as they are typed, and the others from the disk."""

import os
from contextlib import suppress
from pathlib import Path

from agentsrv.project.analysis import Analysis
from agentsrv.project.checking import files_in
from agentsrv.project.config import FILE_NAME, Config
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.project.procedure_index import current_text
from agentsrv_client.lsp.texts import Text
from fexlang.errors import FexError
from fexlang.file_types import LANGUAGE_ENDINGS
from fexlang.source import lines_of

_HEADER_BYTES = 65_536
_WITH_HEADER = (".csv", ".tsv", ".tab", ".txt")


def root_of(path: str, workspace_folders: list[str]) -> Path:
    """A file's project: the nearest folder with a configuration, or else the editor's folder, or else its own."""
    parents = Path(path).parents
    marked = (folder for folder in parents if os.path.isfile(folder / FILE_NAME))
    opened = (folder for folder in parents if str(folder) in workspace_folders)
    return next(marked, None) or next(opened, parents[0])


class ProjectFiles:
    def __init__(self, root: Path, open_texts: dict[str, Text]) -> None:
        self.configuration = saved_text(str(root / FILE_NAME))
        self.fault: FexError | None = None
        """What is wrong with the configuration, for which the defaults then stand in."""
        try:
            self.project = Project.open(root, needs_variables=False)
        except FexError as error:
            self.project, self.fault = Project(root, Config()), error
        self.open_texts = open_texts
        self._read: dict[str, Text] = {}

    @property
    def finder(self) -> Finder:
        return Finder(self.project)

    def text(self, path: str) -> Text:
        """A file's text; an empty one if it cannot be read."""
        if path in self.open_texts:
            return self.open_texts[path]
        content = saved_text(path)
        if path not in self._read or self._read[path].content != content:
            self._read[path] = Text(path, content)
        return self._read[path]

    def line(self, path: str, number: int) -> str:
        lines = (self.text(path) if is_source_code(path) else header_of(path)).lines
        return lines[number] if number < len(lines) else ""

    def analysis(self, text: Text) -> Analysis:
        unsaved = {path: self.open_texts[path].content for path in self._open_paths()}
        return Analysis(self.project, text.path, text.content, unsaved)

    def all_texts(self) -> list[Text]:
        """Every procedure, synonym and script."""
        return list(map(self.text, dict.fromkeys([*files_in([str(self.project.root)]), *self._open_paths()])))

    def _open_paths(self) -> list[str]:
        return [path for path in self.open_texts if path.startswith(f"{self.project.root}/")]

    def procedure(self, name: str, beside: Text) -> str | None:
        with suppress(FexError, ValueError):
            return self.finder.find_procedure(name, os.path.dirname(beside.path))
        return None

    def with_included(self, text: Text) -> list[Text]:
        """A procedure, and all that it includes at any depth."""
        found = [text]
        for each in found:
            for name in each.includes:
                if (path := self.procedure(name, each)) and all(path != known.path for known in found):
                    found.append(self.text(path))
        return found

    def sharing_locals(self, text: Text) -> list[Text]:
        """The files that have a procedure's locals and labels: those that include it, and all that any includes."""
        own = Path(text.path).stem
        mentioning = (each for each in self.all_texts() if each.has("INCLUDE") and each.has(own))
        families = (self.with_included(each) for each in (text, *mentioning))
        found = (each for family in families if text in family for each in family)
        return list(dict.fromkeys(found))


def is_source_code(path: str) -> bool:
    """Whether a file is one to read whole. A data file may be of any size."""
    return path.lower().endswith((*LANGUAGE_ENDINGS, ".ddf", FILE_NAME))


def header_of(path: str) -> Text:
    """The first line of a delimited file, which has its fields' names. Any other file gives an empty text."""
    with suppress(OSError):
        if path.lower().endswith(_WITH_HEADER) and os.path.isfile(path):
            with open(path, "rb") as file:
                return Text(path, lines_of(file.readline(_HEADER_BYTES).decode("utf-8-sig", "replace"))[0])
    return Text(path, "")


def saved_text(path: str) -> str:
    """A file's text on the disk; empty if it cannot be read."""
    with suppress(FexError):
        return current_text(path) if os.path.isfile(path) else ""
    return ""
