"""What a procedure makes, and how the check learns of a project's other files."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from msgspec import Struct

from fexlang.checking.facts import Kind, Makes
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.walking import Walk
from fexlang.file_cache import cached_by_file
from fexlang.file_types import stem

_MADE_BY_ANY_WORD = ("synonym", "procedure", "function", "field", "connection", "setting")


class Made:
    """An index of the names that a procedure makes."""

    def __init__(self, made: Iterable[Makes]) -> None:
        self.by_stem: dict[str, list[Makes]] = {}
        for each in made:
            self.by_stem.setdefault(stem(each.name), []).append(each)
        self.patterns = [name for name in self.by_stem if UNKNOWN in name]
        """The names that a variable is part of."""

    def named(self, name: str, *kinds: Kind) -> list[Makes]:
        return _of_kinds(self.by_stem.get(stem(name), ()), kinds)

    def fitting(self, name: str, *kinds: Kind) -> list[Makes]:
        """What it makes under a name with a variable that could be this one."""
        wanted = stem(name)
        fitting = (
            pattern
            for pattern in self.patterns
            if wanted.startswith(pattern.partition(UNKNOWN)[0]) and wanted.endswith(pattern.rpartition(UNKNOWN)[2])
        )
        return _of_kinds((each for pattern in fitting for each in self.by_stem[pattern]), kinds)

    def names(self, kind: Kind) -> list[str]:
        known = (name for name, made in self.by_stem.items() if any(x.kind == kind and x.understood for x in made))
        return sorted(name for name in known if name and UNKNOWN not in name)


def _of_kinds(made: Iterable[Makes], kinds: tuple[Kind, ...]) -> list[Makes]:
    return [each for each in made if each.kind in kinds or (each.kind == "anything" and kinds[0] in _MADE_BY_ANY_WORD)]


@cached_by_file
def made_by(text: str) -> Made:
    """Find the names that a text makes. No guess is used, so one that depends on a variable is a pattern."""
    return Made(Walk("", lambda name, file: None).through(text, guessing=False).made)


class StoredField(Struct, frozen=True):
    name: str
    alias: str = ""
    format: str = ""
    qualifiers: tuple[str, ...] = ()
    source: str = ""
    """The file that declares it, as messages name it."""
    inferred: bool = False
    """Whether a header names it, so that it may not be cut short."""


class Stored(Struct, frozen=True):
    """What the project's files say of a source."""

    fields: tuple[StoredField, ...] | None
    """None if only a run can tell."""
    has_master: bool = False
    members: tuple[str, ...] = ()
    """The synonyms that its Master File joins."""
    connection: str = ""
    fault: str = ""
    """Why it cannot be opened."""


class Surroundings(Protocol):
    """The other files of a project. Each `file` is the one that asks, as problems name it."""

    def procedure(self, name: str, file: str) -> tuple[str, str] | None:
        """The file and the text of a procedure."""

    def exists(self, kind: Kind, name: str, file: str) -> bool: ...

    def check_python_function(self, name: str, file: str) -> None:
        """Raise if `module:function` is certainly not there."""

    def names(self, kind: Kind, file: str) -> Iterable[str]: ...

    def stored(self, name: str, file: str) -> Stored | None:
        """Describe a synonym or a data file. None if there is none."""

    def makers(self, name: str, file: str, *, related: bool) -> Iterator[tuple[str, Made]]:
        """The procedures that make something of that name; for UNKNOWN, under any name with a variable.

        A `related` one may have run in the file's agent, or lent it something, before any of its lines.
        """


class Makers:
    """Answers who makes a name that one file needs: the file itself, or another procedure."""

    def __init__(self, made: Iterable[Makes], file: str, text: str, surroundings: Surroundings) -> None:
        self.own = Made(made)
        """With the likely values of its variables."""
        self.file = file
        self.text = text
        self.surroundings = surroundings

    def related(self, name: str, *kinds: Kind) -> Iterator[Makes]:
        for _, made in self.surroundings.makers(stem(name), self.file, related=True):
            yield from made.named(name, *kinds)

    def by_variable(self, name: str, *kinds: Kind) -> Iterator[Makes]:
        """What the file or a related one makes under a name that could be this one."""
        yield from self.own.fitting(name, *kinds)
        yield from made_by(self.file, self.text).fitting(name, *kinds)
        for _, made in self.surroundings.makers(UNKNOWN, self.file, related=True):
            yield from made.fitting(name, *kinds)

    def unrelated(self, name: str, *kinds: Kind) -> Iterator[tuple[str, Makes]]:
        for file, made in self.surroundings.makers(stem(name), self.file, related=False):
            yield from ((file, each) for each in made.named(name, *kinds) if each.understood)

    def is_made(self, name: str, kind: Kind) -> bool:
        return bool(self.own.named(name, kind)) or any(self.related(name, kind))

    def may_be_set(self, setting: str) -> bool:
        """Whether any procedure may have changed a setting."""
        kind: Kind = "setting"
        return self.is_made(setting, kind) or any(self.unrelated(setting, kind)) or any(self.by_variable(setting, kind))
