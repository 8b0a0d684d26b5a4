"""How files call and include each other, and which share a global.

A name stands for every file with that stem, in whatever application, since a run may change the application path.
"""

from collections.abc import Callable, Iterable, Iterator
from fnmatch import filter as filter_names
from functools import cache

from fexlang.passwords.files import SourceFile, callee_pattern, matching

_Index = dict[str, list[SourceFile]]


class Links:
    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.files = {file.name: file for file in files}
        self._stems: _Index = {}
        self._globals: _Index = {}
        self._callers: _Index = {}
        self._includers: _Index = {}
        for file in self.files.values():
            if not file.name.lower().endswith((".mas", ".acx")):
                self._stems.setdefault(file.stem, []).append(file)
            for name in file.globals:
                self._globals.setdefault(name, []).append(file)
            for index, names in ((self._callers, file.callees), (self._includers, file.includes)):
                for pattern in set(map(callee_pattern, names)):
                    index.setdefault(pattern, []).append(file)
        self._global_patterns = [name for name in self._globals if "*" in name]
        self._patterns: dict[str, list[str]] = {}
        """By stem, the patterns with a variable that match it."""
        for pattern in {*self._callers, *self._includers}:
            for stem in filter_names(self._stems, pattern) if "*" in pattern else ():
                self._patterns.setdefault(stem, []).append(pattern)
        self._groups: dict[SourceFile, frozenset[SourceFile]] = {}
        self.named = cache(self._named)
        self.scope = cache(self._scope)

    def _named(self, pattern: str) -> list[SourceFile]:
        stems = filter_names(self._stems, pattern) if "*" in pattern else [pattern]
        return [file for stem in stems for file in self._stems.get(stem, ())]

    def patterns_of(self, file: SourceFile) -> list[str]:
        """The names by which others may call it."""
        return [file.stem, *self._patterns.get(file.stem, ())]

    def sharing(self, name: str) -> list[SourceFile]:
        """The files that mention a global."""
        names = matching(name, self._globals) if "*" in name else [name, *matching(name, self._global_patterns)]
        return list(dict.fromkeys(file for each in names for file in self._globals.get(each, ())))

    def callers(self, pattern: str) -> list[SourceFile]:
        return self._callers.get(pattern, [])

    def with_includers(self, file: SourceFile) -> list[SourceFile]:
        return _reach([file], lambda each: self._users(self._includers, each))

    def _scope(self, file: SourceFile) -> list[SourceFile]:
        """The files that share its locals. A name that is all variable does not make every two files do so."""
        beside = _reach(self.with_includers(file), lambda each: self._included(each, but="*"))
        return list(dict.fromkeys([*beside, *_reach([file], self._included)]))

    def connected(self, file: SourceFile) -> frozenset[SourceFile]:
        """All the files between which and this one a value could pass. It takes the place of one with its name."""
        if self.files.get(file.name) is not file:
            return frozenset([file, *(each for each in self._connected(file) if each.name != file.name)])
        if file not in self._groups:
            group = self._connected(file)
            self._groups |= dict.fromkeys(group, group)
        return self._groups[file]

    def _connected(self, file: SourceFile) -> frozenset[SourceFile]:
        seen: set[tuple[str, str]] = set()

        def neighbours(each: SourceFile) -> Iterator[SourceFile]:
            steps = [("callee", callee_pattern(name)) for name in each.callees | each.includes]
            steps += [("caller", pattern) for pattern in self.patterns_of(each)]
            steps += [("global", name) for name in each.globals]
            for kind, name in set(steps) - seen:
                seen.add((kind, name))
                if kind == "caller":
                    yield from (*self._callers.get(name, ()), *self._includers.get(name, ()))
                else:
                    yield from self.named(name) if kind == "callee" else self.sharing(name)

        return frozenset(_reach([file], neighbours))

    def _users(self, index: _Index, file: SourceFile) -> Iterator[SourceFile]:
        return (user for pattern in self.patterns_of(file) for user in index.get(pattern, ()))

    def _included(self, file: SourceFile, but: str = "") -> Iterator[SourceFile]:
        patterns = set(map(callee_pattern, file.includes)) - {but}
        return (each for pattern in sorted(patterns) for each in self.named(pattern))


def _reach(files: list[SourceFile], following: Callable[[SourceFile], Iterable[SourceFile]]) -> list[SourceFile]:
    found, seen = list(files), set(files)
    for file in found:  # which grows
        for other in following(file):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found
