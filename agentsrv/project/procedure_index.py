"""Which of a project's procedures hold a word, and which may run in one agent."""

import os
import re
import time
from collections.abc import Iterable
from functools import cache, cached_property

from agentsrv.project.files import read_text
from agentsrv.project.finder import PROCEDURE_ENDINGS, PROFILE_ENDINGS, Finder
from agentsrv.project.listings import is_settled, listing
from agentsrv.project.scripts import is_script, translated
from agentsrv.project.sources import procedure_paths
from fexlang.errors import FexError
from fexlang.file_cache import cached_by_file
from fexlang.file_types import stem

_PROCEDURES = (*PROCEDURE_ENDINGS, *PROFILE_ENDINGS)
_WORD = re.compile(r"\w+")
_MAKES_NOTHING = re.compile(r"^[ \t]*-(?:\*|TYPE\b|INCLUDE\b)[^\r\n]*", re.IGNORECASE | re.MULTILINE)
_MOST_TEXTS = 16_384

_texts: dict[str, tuple[tuple[int, ...], str]] = {}
"""By absolute path, with the file's stamp. An editor asks for the same texts at each keystroke."""


class ProcedureIndex:
    """A view of the project at one moment. Files are named as the user gave them, or else from the current folder."""

    def __init__(self, finder: Finder, given: Iterable[str] = (), texts: dict[str, str] | None = None) -> None:
        """`texts` stand in for those of some files, such as one that is not saved."""
        self.finder = finder
        self.given = {os.path.abspath(file): file for file in given}
        self.raw_texts = dict(texts or {})
        self.text = cache(self._text)
        self._here = os.getcwd().rstrip("/") + "/"
        self.holding = cache(self._holding)
        self._with_callers = cache(self._callers_of)

    def named(self, path: str) -> str:
        if path in self.given:
            return self.given[path]
        return path[len(self._here) :] if path.startswith(self._here) else os.path.relpath(path)

    def raw_text(self, file: str) -> str:
        """Read a file, once."""
        if file not in self.raw_texts:
            self.raw_texts[file] = current_text(file)
        return self.raw_texts[file]

    def _text(self, file: str) -> str:
        """Give a file's text, or a script's translation. One that cannot be read is reported by its own check."""
        try:
            text = self.raw_text(file)
            project = self.finder.project
            return translated(project, os.path.abspath(file), text, file).procedure if is_script(file) else text
        except FexError:
            return ""

    @cached_property
    def files(self) -> list[str]:
        paths = set(procedure_paths(self.finder))
        for folder in set(map(os.path.dirname, self.given)):
            names = listing(folder).files.values()
            paths.update(f"{folder}/{name}" for name in names if name.lower().endswith(_PROCEDURES))
        paths.update(path for path in self.given if path.lower().endswith(_PROCEDURES))  # which may not be saved yet
        return sorted(map(self.named, paths))

    def holds(self, file: str, name: str, *, in_commands: bool = False) -> bool:
        """Whether a procedure holds all the words of a name, which is in capitals."""
        words = (_command_words if in_commands else words_of)(file, self.text(file))
        return bool(wanted := _WORD.findall(name)) and words.issuperset(wanted)

    def mentioned(self, file: str) -> set[str]:
        """The procedures whose names a file holds, as their stems."""
        words = words_of(file, self.text(file))
        return {name for name, parts in self._stems.items() if parts and parts <= words}

    def is_related(self, other: str, file: str) -> bool:
        """Whether `other` is a caller of the file, a profile, or something that one of these calls."""
        callers = self._with_callers(other)
        return not (callers.isdisjoint(self._with_callers(file)) and callers.isdisjoint(self._profiles))

    def _holding(self, name: str) -> list[str]:
        """List the procedures that hold a name."""
        wanted = set(_WORD.findall(name))
        if not wanted:
            return []
        likely = self._by_word_of_stem.get(next(iter(wanted)), self._words)
        return [file for file, words in likely if wanted <= words]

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
        return [(file, words_of(file, self.text(file))) for file in self.files]

    @cached_property
    def _by_word_of_stem(self) -> dict[str, list[tuple[str, frozenset[str]]]]:
        """For each word of a procedure's name, the part of `_words` that holds it. Finding callers asks for each."""
        holders: dict[str, list[tuple[str, frozenset[str]]]] = {
            word: [] for parts in self._stems.values() for word in parts
        }
        named = frozenset(holders)
        for file, words in self._words:
            for word in named & words:
                holders[word].append((file, words))
        return holders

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


@cached_by_file
def words_of(text: str) -> frozenset[str]:
    """A text's words, in capitals."""
    return _words(text)


@cached_by_file
def _command_words(text: str) -> frozenset[str]:
    return _words(without_idle_lines(text))


def without_idle_lines(text: str) -> str:
    """Drop the lines that neither make nor use data: comments, -TYPE and -INCLUDE."""
    return _MAKES_NOTHING.sub("", text)


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(" ".join(set(text.split())).upper()))
