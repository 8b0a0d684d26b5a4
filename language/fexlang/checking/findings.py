"""What checking finds: problems, notes, and the names that a text needs and makes."""

from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct

from fexlang.checking.facts import InForce, Kind, Makes, NeedsFields, SqlText
from fexlang.errors import FexError, Place
from fexlang.stack import Command

UNKNOWN = "\N{MATHEMATICAL BOLD DIGIT ONE}"
"""Stands in for a value that only a run knows. Every grammar takes it for a digit, and so for part of a name too."""


class Problem(Struct, frozen=True, order=True):
    file: str
    line: int
    column: int
    code: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}: {self.message}"


class BuiltInCallError(FexError):
    """A fault in the call of a built-in function. It is no fault if a DEFINE FUNCTION has that name."""

    def __init__(self, function: str, error: FexError) -> None:
        super().__init__(error.code, error.message, offset=error.offset)
        self.function = function


class Need(Struct, frozen=True):
    kind: Kind
    name: str
    place: Place
    certain: bool


class CommandText(Protocol):
    in_force: InForce
    """When the command runs."""

    def place_of(self, offset: int | None) -> Place: ...

    def spells(self, name: str, offset: int) -> bool:
        """Whether the name at that offset is the same in every run."""


class Deferred(Struct, frozen=True):
    """A fact that can be judged only when all that the procedure makes is known."""

    fact: NeedsFields | SqlText
    text: CommandText


class EarlyUse(Struct, frozen=True):
    """A shell line's use of a file that a request on the stack has still to write."""

    path: str
    place: Place
    request_line: int


class Findings(Struct):
    problems: list[Problem] = []
    notes: list[Problem] = []
    """What could not be judged; with a code, what a run will not act on."""
    needs: list[Need] = []
    deferred: list[Deferred] = []
    early_uses: list[EarlyUse] = []
    made: set[Makes] = set()
    filedefs: dict[str, set[str]] = {}
    """The paths that each name, in capitals, has been given so far."""
    paths_written: set[str] = set()
    """By the requests that have been read so far."""
    unless_defined: dict[Problem, Need] = {}
    """The problems that a DEFINE FUNCTION would remove."""
    commands: list[Command] | None = None
    """If there is a list, the commands are put in it instead of being judged."""

    def problem(self, error: FexError, place: Place) -> None:
        self.problems.append(_at(place, error.code, error.message))
        if isinstance(error, BuiltInCallError):
            self.unless_defined[self.problems[-1]] = Need("function", error.function, place, True)

    def note(self, message: str, place: Place, code: int = 0) -> None:
        self.notes.append(_at(place, code, message))


class Report(Struct, frozen=True):
    file: str
    ok: bool
    problems: list[Problem]
    notes: list[Problem]

    @classmethod
    def of(cls, file: str, findings: Findings) -> "Report":
        return cls(file, not findings.problems, _in_order(findings.problems), _in_order(findings.notes))

    @classmethod
    def of_error(cls, file: str, error: FexError) -> "Report":
        return cls(file, False, [_at(error.places[0] if error.places else Place(file), error.code, error.message)], [])


def _at(place: Place, code: int, message: str) -> Problem:
    return Problem(place.file, max(place.line, 1), max(place.column, 1), code, message.replace(UNKNOWN, "&..."))


def _in_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(set(problems))
