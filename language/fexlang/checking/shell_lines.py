"""Finds the shell lines that use a file before a stacked request has written it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from fexlang.checking.facts import Use
from fexlang.checking.findings import UNKNOWN

_SEPARATOR = re.compile(r"[;&|]")
_WRITTEN_TO = re.compile(r">\s*\S+")
_WORD = re.compile(r"""[^\s'"<>=@()]+""")
_NEEDS_NO_FILE = ("rm", "mkdir", "touch", "test", "[", "if", "echo", "printf", "ls")


def files_written(uses: Iterable[Use], filedefs: Mapping[str, set[str]]) -> Iterator[str]:
    """Yield the paths that a command's extracts go to. One that is written as `app/name` has no ending."""
    for use in uses:
        if use.role == "writes" and use.how.startswith(("HOLD", "SAV")) and not use.is_table:
            paths = filedefs.get(use.name.upper(), {use.name} if "/" in use.name or "." in use.name else set())
            yield from (os.path.normpath(path) for path in paths if len(paths) == 1 and UNKNOWN not in path)


def files_read(line: str, paths: Iterable[str]) -> Iterator[str]:
    """Yield those of the paths that a shell line seems to read, before it has made or removed them itself."""
    remaining = set(paths)
    for command in _SEPARATOR.split(line):
        words = _WORD.findall(_WRITTEN_TO.sub("", command))
        if words and words[0] not in _NEEDS_NO_FILE:
            # The last path of a copy is its target.
            yield from sorted(_named(words[:-1] if words[0] in ("cp", "mv", "ln") else words, remaining))
        remaining -= _named(_WORD.findall(command), remaining)


def _named(words: list[str], paths: set[str]) -> set[str]:
    spellings = {each for word in map(os.path.normpath, words) for each in (word, os.path.splitext(word)[0])}
    return {path for path in paths if any(each in (path, f"procedures/{path}") for each in spellings)}
