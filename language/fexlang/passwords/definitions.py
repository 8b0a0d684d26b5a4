"""Finds the values that a variable may be given, and spells out those that can decide where a password stands."""

import math
import re
from collections.abc import Iterator
from functools import cache
from itertools import product

from fexlang.passwords.calls import read_call
from fexlang.passwords.files import SourceFile, callee_pattern, same_name
from fexlang.passwords.links import Links
from fexlang.passwords.reading import Assignment, Call
from fexlang.passwords.sections import Section
from fexlang.passwords.values import Choice, Computed, Joined, Literal, Pieces, Reference, Value

SEPARATOR = re.compile(r"[:@,=]|//|CONNECTION_ATTR", re.IGNORECASE)
_MOST_COMBINATIONS = 32
_MOST_PIECES = 500
_DEEPEST = 50
_WORK = 100_000
"""How many pieces may be spelt out, besides one for each character of the files."""


class Definitions:
    def __init__(self, links: Links) -> None:
        self._links = links
        self._room = _WORK + sum(len(file.text) for file in links.files.values())
        self.spelt_out: dict[Reference, list[Pieces]] = {}
        self._open: dict[Reference, list[Pieces]] = {}
        """The variables that are being spelt out, with what they have so far. `&U = &U | 'x'` builds on that."""
        self._given: dict[Assignment, list[Pieces]] = {}
        self._calls: dict[Section, list[Call]] = {}
        self.not_followed: set[Reference] = set()
        """Those that were too deep or too many to spell out."""
        self.of = cache(self._of)
        self._arguments = cache(self._arguments_for)
        self._assigned = cache(self._assigned_in)

    def calls(self, file: SourceFile, section: Section) -> list[Call]:
        if section not in self._calls:
            reading = file.reading(section)
            calls = [call for call in (read_call(reading.command) if reading.command else None,) if call]
            self._calls[section] = [*reading.calls, *calls]
            # A variable in a bare value's place may hold names too: `EX load &ARGUMENTS`.
            if any(each.is_guess or each.name[1:].isdigit() for call in calls for each in call.arguments):
                spelt = self.spellings(Joined(reading.command))[1:]
                self._calls[section] += filter(None, map(read_call, spelt))
        return self._calls[section]

    def spellings(self, value: Value) -> list[Pieces]:
        """Ways in which a value may read. In the first, no variable is replaced."""
        match value:
            case Literal():
                return [(value,)]
            case Reference():
                return [(value,), *self._of_variable(Reference(value.name, value.file))]
            case Choice(options) | Computed(options):
                return [each for option in options for each in self.spellings(option)] or [(Reference("&", ""),)]
        parts = [self.spellings(part) for part in value.parts]
        found = []
        for chosen in _combinations(parts):
            found.append(tuple(piece for part in chosen for piece in part))
            self._room -= len(found[-1])
            if self._room < 0:
                self.not_followed.update(_references(value))
                break
        return found

    def given_by(self, assignment: Assignment, variable: Reference) -> list[Pieces]:
        """The spellings of its value. One that adds to its variable adds only to what earlier lines gave."""
        if variable in _references(assignment.value):
            self._of_variable(variable)
        return self._given.get(assignment) or self.spellings(assignment.value)

    def _of_variable(self, variable: Reference) -> list[Pieces]:
        """Spell a variable's values that have a separator. Any other reads like the variable's stand-in."""
        if variable in self.spelt_out:
            return self.spelt_out[variable]
        if variable in self._open:
            return self._open[variable][: -_MOST_COMBINATIONS // 4 - 1 : -1]
        if len(self._open) >= _DEEPEST:
            self.not_followed.add(variable)
            return []
        found = self._open[variable] = []
        for assignment in self.of(variable):
            for pieces in reversed(self._given.setdefault(assignment, self.spellings(assignment.value))):
                if len(pieces) > _MOST_PIECES:
                    self.not_followed.update(_references(assignment.value))
                elif any(SEPARATOR.search(piece.text) for piece in pieces):
                    found.append(pieces)
        del self._open[variable]
        self.spelt_out[variable] = _covering(found[::-1])
        return self.spelt_out[variable]

    def _of(self, variable: Reference) -> list[Assignment]:
        name, links = variable.name, self._links
        if name == "&":
            return []
        if not variable.file:
            files = links.sharing(name)
            calls = (call for file in files for each in file.mentioning(name) for call in self.calls(file, each))
            passed = [each for call in calls for each in call.arguments if same_name(name, each.name)]
            return passed + [each for file in files for each in self._assigned(file, name)]
        scope = links.scope(links.files[variable.file])
        return self.passed_to(variable) + [each for file in reversed(scope) for each in self._assigned(file, name)]

    def passed_to(self, local: Reference) -> list[Assignment]:
        """What calls give to a local variable."""
        links = self._links
        includers = links.with_includers(links.files[local.file])
        patterns = dict.fromkeys(each for file in includers for each in links.patterns_of(file))
        return [each for pattern in patterns for each in self._arguments(pattern, local.name)]

    def _assigned_in(self, file: SourceFile, name: str) -> list[Assignment]:
        readings = map(file.reading, file.mentioning(name))
        return [each for reading in readings for each in reading.assignments if same_name(name, each.name)]

    def _arguments_for(self, pattern: str, name: str) -> list[Assignment]:
        """What the calls of one name give to a parameter."""
        found = []
        for caller in self._links.callers(pattern):
            for call in (call for section in caller.calling for call in self.calls(caller, section)):
                if not call.callee or callee_pattern(call.callee) == pattern:
                    found += [each for each in call.arguments if same_name(name, each.name)]
                    for file in self._links.scope(caller) if call.passes_fields else ():
                        found += [each for each in self._assigned(file, name) if each.is_field]
        return found


def _combinations(parts: list[list[Pieces]]) -> Iterator[tuple[Pieces, ...]]:
    """Combine the parts' options: in all ways if those are few, or else so that each option is used at least once."""
    sizes = [len(part) for part in parts if len(part) > 1]
    if len(sizes) <= _MOST_COMBINATIONS and math.prod(sizes) <= _MOST_COMBINATIONS:
        return product(*parts)
    rounds = range(max(sizes))
    return (
        tuple(part[turn and 1 + (turn - 1) % (len(part) - 1)] if part[1:] else part[0] for part in parts)
        for turn in rounds
    )


def _covering(spellings: list[Pieces]) -> list[Pieces]:
    """Keep the first few spellings, and each further one that has a new piece."""
    kept: list[Pieces] = []
    seen: set[object] = set()
    for pieces in dict.fromkeys(spellings):
        if len(kept) < _MOST_COMBINATIONS or not seen.issuperset(pieces):
            kept.append(pieces)
            seen.update(pieces)
    return kept


def _references(value: Value) -> Iterator[Reference]:
    match value:
        case Reference(name, file):
            yield Reference(name, file)
        case Joined(parts) | Choice(parts) | Computed(parts):
            for part in parts:
                yield from _references(part)
