"""Which of a project's procedures hold a word, and which may run in one agent."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache

from agentsrv.project.config import FILE_NAME
from agentsrv.project.files import read_text
from agentsrv.project.finder import PROCEDURE_ENDINGS, PROFILE_ENDINGS, Finder
from agentsrv.project.listings import is_settled, listing
from agentsrv.project.scripts import is_script, translated
from fexlang.errors import FexError
from fexlang.file_types import stem

_PROCEDURES = (*PROCEDURE_ENDINGS, *PROFILE_ENDINGS)
_WORD = re.compile(r"\w+")
_MOST_TEXTS = 16_384

_texts: dict[str, tuple[tuple[int, ...], str]] = {}
"""By absolute path, with the file's stamp. An editor asks for the same texts at each keystroke."""


class ProcedureIndex:
    """A view of the project at one moment. Files are named as the user gave them, or else from the current folder."""

    def __init__(self, finder: Finder, given: Iterable[str] = (), unsaved: dict[str, str] | None = None) -> None:
        """`unsaved` has the texts that stand in for those of some given files."""
        self.finder = finder
        self.given = {os.path.abspath(file): file for file in given}
        self._texts = dict(unsaved or {})
        self._here = os.getcwd().rstrip("/") + "/"
        self.holding = cache(self._holding)
        self._with_callers = cache(self._callers_of)

    def named(self, path: str) -> str:
        if path in self.given:
            return self.given[path]
        return path[len(self._here) :] if path.startswith(self._here) else os.path.relpath(path)

    def text(self, file: str) -> str:
        """Read a file's text, or nothing if it cannot be read: that is reported when it is checked itself."""
        if file not in self._texts:
            try:
                text = current_text(file)
                if is_script(file):
                    text = translated(self.finder.project, os.path.abspath(file), text, file).procedure
                self._texts[file] = text
            except FexError:
                self._texts[file] = ""
        return self._texts[file]

    @cached_property
    def files(self) -> list[str]:
        finder = self.finder
        # With nothing to mark it as a project, the current folder may be a whole home directory.
        marked = (finder.project.root / FILE_NAME).is_file() or finder.application_root != str(finder.project.root)
        paths = list(files_under(finder.application_root, _PROCEDURES)) if marked else []
        for folder in dict.fromkeys((str(finder.project.root), *finder.folders(), *map(os.path.dirname, self.given))):
            names = listing(folder).files.values()
            paths += (f"{folder}/{name}" for name in names if name.lower().endswith(_PROCEDURES))
        return sorted(set(map(self.named, set(paths))))

    def mentioned(self, file: str) -> set[str]:
        """The procedures whose names a file holds, as their stems."""
        words = words_of(self.text(file))
        return {name for name, parts in self._stems.items() if parts and parts <= words}

    def is_related(self, other: str, file: str) -> bool:
        """Whether `other` is a caller of the file, a profile, or something that one of these calls."""
        callers = self._with_callers(other)
        return not (callers.isdisjoint(self._with_callers(file)) and callers.isdisjoint(self._profiles))

    def _holding(self, name: str) -> list[str]:
        """List the procedures that hold all the words of a name, which is in capitals."""
        wanted = set(_WORD.findall(name))
        return [file for file, words in self._words if wanted <= words] if wanted else []

    def _callers_of(self, file: str) -> set[str]:
        """The file, and all that lead to it. Any mention counts as a call."""
        found, pending = {file}, [file]
        while pending:
            new = set(self.holding(stem(pending.pop()))) - found
            found |= new
            pending += new
        return found

    @cached_property
    def _words(self) -> list[tuple[str, frozenset[str]]]:
        return [(file, words_of(self.text(file))) for file in self.files]

    @cached_property
    def _stems(self) -> dict[str, frozenset[str]]:
        return {name: frozenset(_WORD.findall(name)) for name in map(stem, self.files)}

    @cached_property
    def _profiles(self) -> list[str]:
        return [file for file in self.files if file.lower().endswith(PROFILE_ENDINGS)]


def current_text(file: str) -> str:
    """Read a procedure or a synonym, unless it has not changed since the last time."""
    try:
        status, path = os.stat(file), os.path.abspath(file)
    except (OSError, ValueError):
        return read_text(file, file)  # which says what is wrong
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if (known := _texts.get(path)) and known[0] == stamp:
        return known[1]
    if len(_texts) > _MOST_TEXTS:
        _texts.clear()
    is_final = is_settled(status.st_ctime, time.time())
    text = read_text(file, file)
    if is_final:
        _texts[path] = stamp, text
    return text


@lru_cache(maxsize=_MOST_TEXTS)
def words_of(text: str) -> frozenset[str]:
    """A text's words, in capitals."""
    return frozenset(_WORD.findall(" ".join(set(text.split())).upper()))


def files_under(top: str, endings: tuple[str, ...]) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(endings))
        yield from filter(os.path.isfile, paths)
