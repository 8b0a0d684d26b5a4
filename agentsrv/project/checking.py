"""Checks files, looking up what they refer to in a project."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from agentsrv.project.config import FILE_NAME
from agentsrv.project.files import read_text
from agentsrv.project.finder import PROCEDURE_ENDINGS, PROFILE_ENDINGS, SOURCE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.listings import file_in, listing
from fexlang.checking.findings import Kind, Report
from fexlang.checking.procedures import check_procedure
from fexlang.checking.synonyms import check_access, check_master
from fexlang.checking.walking import procedure_of
from fexlang.errors import FexError

_PROCEDURES = (*PROCEDURE_ENDINGS, *PROFILE_ENDINGS)
_CHECKED = (*_PROCEDURES, ".mas", ".acx")
_WORD = re.compile(r"\w+")


def files_in(paths: Iterable[str]) -> list[str]:
    """Each file that is named, and the procedures and synonyms at any depth of each folder."""
    found = (file for path in paths for file in (_under(path, _CHECKED) if os.path.isdir(path) else [path]))
    return list(dict.fromkeys(map(os.path.normpath, found)))


class Checker:
    """Files are named as the user gave them, or else from the current folder."""

    def __init__(self, project: Project, files: Iterable[str] = ()) -> None:
        self.finder = Finder(project)
        self.given = {os.path.abspath(file): file for file in files}
        self._texts: dict[str, str] = {}

    def check(self, file: str, *, syntax_only: bool = False) -> Report:
        try:
            text = read_text(file, file)
        except FexError as error:
            return Report.of_error(file, error)
        surroundings = None if syntax_only else self
        if file.lower().endswith(".mas"):
            access = file_in(_folder_of(file), os.path.basename(file)[:-4] + ".acx")
            return check_master(text, file, surroundings, self._text(access) if access else "")
        if file.lower().endswith(".acx"):
            return check_access(text, file)
        report = check_procedure(text, file, surroundings)
        if not report.ok and self._is_included(file):
            return check_procedure(text, file, surroundings, included=True)
        return report

    def procedure(self, name: str, file: str) -> tuple[str, str] | None:
        path = self._procedure(name, file)
        return (self._named(path), self._text(self._named(path))) if path else None

    def exists(self, kind: Kind, name: str, file: str) -> bool:
        if kind == "procedure":
            return self._procedure(name, file) is not None
        if kind != "synonym" or "\0" in name:
            return False
        by_path = "/" in name and os.path.exists(self.finder.path(name))
        return by_path or self.finder.find(name, SOURCE_ENDINGS, _folder_of(file)) is not None

    def names(self, kind: Kind, file: str) -> Iterable[str]:
        return self.finder.names(PROCEDURE_ENDINGS if kind == "procedure" else SOURCE_ENDINGS, _folder_of(file))

    def relatives(self, file: str) -> Iterable[str]:
        """A procedure that holds another's name is taken to call it, which errs on the side of knowing too much."""
        callers = _reachable([file], lambda each: (other for other, _ in self.mentioning(_stem(each))))
        profiles = [each for each in self._words if each.lower().endswith(PROFILE_ENDINGS)]
        return map(self._text, _reachable([*callers, *profiles], self._callees))

    def mentioning(self, word: str) -> Iterable[tuple[str, str]]:
        parts = set(_WORD.findall(word))
        return ((file, self._text(file)) for file, words in self._words.items() if parts <= words)

    def _callees(self, file: str) -> Iterator[str]:
        words = self._words.get(file, frozenset())
        return (other for other, parts in self._name_parts.items() if parts <= words)

    def _is_included(self, file: str) -> bool:
        stem = _stem(file)
        return any(
            _stem(name) == stem
            for _, text in self.mentioning(stem)
            if "INCLUDE" in text.upper()
            for name in procedure_of(text).includes
        )

    def _procedure(self, name: str, file: str) -> str | None:
        return self.finder.find_procedure(name, _folder_of(file)) if "\0" not in name else None

    @cached_property
    def _words(self) -> dict[str, frozenset[str]]:
        """Those of every procedure, in capitals."""
        finder = self.finder
        # With nothing to mark it as a project, the current folder may be a whole home directory.
        marked = (finder.project.root / FILE_NAME).is_file() or finder.application_root != str(finder.project.root)
        paths = list(_under(finder.application_root, _PROCEDURES)) if marked else []
        for folder in dict.fromkeys((str(finder.project.root), *finder.folders(), *map(os.path.dirname, self.given))):
            paths += (
                f"{folder}/{name}" for name in listing(folder).files.values() if name.lower().endswith(_PROCEDURES)
            )
        files = dict.fromkeys(map(self._named, paths))
        return {file: frozenset(_WORD.findall(" ".join(set(self._text(file).upper().split())))) for file in files}

    @cached_property
    def _name_parts(self) -> dict[str, frozenset[str]]:
        return {file: frozenset(_WORD.findall(_stem(file))) for file in self._words}

    def _named(self, path: str) -> str:
        return self.given.get(path) or os.path.relpath(path)

    def _text(self, file: str) -> str:
        """A file that cannot be read is reported when it is checked itself."""
        if file not in self._texts:
            try:
                self._texts[file] = read_text(file, file)
            except FexError:
                self._texts[file] = ""
        return self._texts[file]


def _reachable(files: list[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    found = dict.fromkeys(files)
    pending = list(found)
    while pending:
        new = [file for file in neighbours(pending.pop()) if file not in found]
        found |= dict.fromkeys(new)
        pending += new
    return list(found)


def _under(top: str, endings: tuple[str, ...]) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(endings))
        yield from filter(os.path.isfile, paths)


def _folder_of(file: str) -> str:
    return os.path.dirname(os.path.abspath(file))


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0].upper()
