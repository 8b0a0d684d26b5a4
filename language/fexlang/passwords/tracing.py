"""Traces each password back to the literals and variables that it is made of.

The order of lines plays no part: a variable may have any value that some line or call gives it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache

from fexlang.passwords.definitions import SEPARATOR, Definitions
from fexlang.passwords.files import SourceFile, callee_pattern, source_file
from fexlang.passwords.found import Passwords
from fexlang.passwords.links import Links
from fexlang.passwords.names import SHORTEST, is_ordinary_word, is_password_name, password_names
from fexlang.passwords.reading import Assignment
from fexlang.passwords.sections import Section
from fexlang.passwords.spans import Evidence, has_sign, is_open, password_spans
from fexlang.passwords.values import Choice, Computed, Joined, Literal, Pieces, Reference, Text, Value, reference
from fexlang.values import plain, quoted

_PART_OF_NAME = re.compile(r"&&?\w*")


def passwords_in(name: str, text: str, links: Links, *, with_missing: bool = True) -> Passwords:
    """Find the passwords of a text that joins the linked files, or takes the place of the one with its name.

    `with_missing` counts whatever is given to a missing procedure. In a large project that is most of the work.
    """
    file = links.files.get(name)
    file = file if file and file.text == text else source_file(name, text)
    return _traced(links.connected(file) if file.is_procedure else frozenset([file]), with_missing)[file.name]


def passwords_for_missing_files(name: str, text: str, links: Links) -> Passwords:
    """Find what a text itself gives to the procedures that the linked files lack."""
    return _Tracer([source_file(name, text)]).trace(among=links)[name]


def passwords_alone(name: str, text: str) -> Passwords:
    """Find the passwords of a text that is read without its project."""
    file = SourceFile(name, text)
    return _Tracer([file]).trace()[name] if file.has_sign else Passwords(text)


def passwords_among(parameters: Mapping[str, str], procedure: SourceFile, files: list[SourceFile]) -> set[str]:
    """Find the passwords in a procedure's parameters, whole or as a part, such as of `LOGIN=etl:secret`."""
    found = trace(files)[procedure.name]
    values = {value.strip() for name, value in parameters.items() if found.always_holds_one(name)}
    lines = [
        f"-SET {name} = {plain(quoted(value))};"
        for name, value in parameters.items()
        if name.upper() in found.parts and SEPARATOR.search(value) and value.isprintable()
    ]
    if lines:
        caller = SourceFile("<parameters>", "\n".join([*lines, f"-INCLUDE '{procedure.stem}'"]))
        values |= _Tracer([caller, *files]).trace()[caller.name].values
    return {value for value in values if len(value) >= SHORTEST}


def trace(files: Iterable[SourceFile]) -> dict[str, Passwords]:
    """Find the passwords of each file, by its name."""
    return _traced(frozenset(files))


@lru_cache(maxsize=64)
def _traced(files: frozenset[SourceFile], with_missing: bool = True) -> dict[str, Passwords]:
    tracer = _Tracer(sorted(files, key=lambda file: file.name))
    return tracer.trace(with_missing=with_missing)


class _Tracer:
    def __init__(self, files: list[SourceFile]) -> None:
        self.links = Links(files)
        self.definitions = Definitions(self.links)
        self.found = {file.name: Passwords(file.text) for file in files}
        self.variables: dict[Reference, Evidence] = {}
        self.shared: dict[tuple[str, frozenset[SourceFile]], Evidence] = {}
        self._scope = cache(lambda file: frozenset(self.links.scope(self.links.files[file]) if file else ()))
        self.unread: list[tuple[SourceFile, Section]] = []
        self.examined: set[Section] = set()
        self.followed: set[Reference] = set()

    def trace(self, *, with_missing: bool = True, among: Links | None = None) -> dict[str, Passwords]:
        """`among` are the files that exist, if there are more than those that are traced."""
        for file in self.links.files.values():
            for section in file.sections if file.has_sign else ():
                if has_sign(section.text.upper()):
                    self.unread.append((file, section))
            if with_missing:
                self._mark_for_missing_files(file, among or self.links)
        while self.unread:
            file, section = self.unread.pop()
            if section not in self.examined:
                self.examined.add(section)
                self._examine(file, section)
        while unknown := self.definitions.not_followed - self.variables.keys():
            for variable in unknown:
                self._mark(variable, Evidence.UNKNOWN)
        for variable in self.definitions.spelt_out:
            for file in self._users(variable):
                self.found[file.name].parts.add(variable.name)
        return self.found

    def _examine(self, file: SourceFile, section: Section) -> None:
        reading = file.reading(section)
        for word in set(password_names(section.text.upper())) if file.is_procedure else ():
            for name in ("&&" + word, "&" + word):
                if name in section.text.upper():
                    self._mark(reference(name, file.name), Evidence.NAME)
        for value in reading.texts:
            self._search(value, self.definitions.spellings(value))
        for assignment in reading.assignments:
            self._examine_assignment(assignment, file, [file])
        calls = self.definitions.calls(file, section)
        for call in calls:
            for argument in call.arguments:
                self._examine_assignment(argument, file, self.links.named(callee_pattern(call.callee)))
        if reading.command and (section.in_comment or not calls or any(x.is_guess for x in calls[0].arguments)):
            self._search(Joined(reading.command), self.definitions.spellings(Joined(reading.command)))

    def _examine_assignment(self, assignment: Assignment, own: SourceFile, files: list[SourceFile]) -> None:
        """Look for passwords in an assignment. `files` are those in which the variable has the value."""
        name = assignment.name
        if is_password_name(name) and not (assignment.is_field and is_ordinary_word(name)):
            self._mark(assignment.value, Evidence.NAME)
        if self._search(assignment.value, self.definitions.given_by(assignment, reference(name, own.name))):
            for variable in {reference(name, file.name) for file in files} - self.followed:
                self.followed.add(variable)
                self.unread += ((user, each) for user in self._users(variable) for each in user.mentioning(name))

    def _search(self, value: Value, spellings: list[Pieces]) -> bool:
        """Mark the passwords inside a value. Returns whether one could follow it."""
        may_go_on = False
        for text in map(Text, spellings):
            for span, evidence in password_spans(text.text):
                self._mark(Joined(text.between(*span)), evidence)
            may_go_on = may_go_on or is_open(text.text)
        for call in _functions(value):
            # As in REPLACE(&URL, '{password}', 'x'), one argument may end up in another's password.
            holding = [each for each in call.arguments if self._holds_password(each)]
            for argument in call.arguments if holding else ():
                if argument not in holding:
                    self._mark(argument, Evidence.NAME)
        return may_go_on

    def _holds_password(self, value: Value) -> bool:
        return any(password_spans(Text(pieces).text) for pieces in self.definitions.spellings(value))

    def _mark_for_missing_files(self, file: SourceFile, links: Links) -> None:
        """Mark the values given to a missing procedure, since nothing is known of what it does with them."""
        if not all(links.named(callee_pattern(name)) for name in file.callees):
            for section in file.calling:
                for call in () if section.in_comment else self.definitions.calls(file, section):
                    for argument in () if links.named(callee_pattern(call.callee)) else call.arguments:
                        self._mark(argument.value, Evidence.UNKNOWN)
        if not all(links.named(callee_pattern(name)) for name in file.includes):
            for name in _only_set(file):
                self._mark(reference(name, file.name), Evidence.UNKNOWN)

    def _mark(self, value: Value, evidence: Evidence) -> None:
        """Note that all of a value is in a password."""
        pending = [(value, evidence)]
        while pending:
            value, evidence = pending.pop()
            match value:
                case Literal():
                    self.found[value.file].add(value, evidence)
                    if _PART_OF_NAME.fullmatch(value.text) and value.end - value.start == len(value.text):
                        # .EVAL may make a variable of it.
                        pending.append((reference(value.text + "*", value.file), Evidence.UNKNOWN))
                case Reference():
                    pending += self._mark_variable(value, evidence)
                case Joined() if evidence is Evidence.USE or not _is_short(value):
                    pending += ((part, evidence) for part in _flattened(value))
                case Choice(options):
                    pending += ((option, evidence) for option in options)
                case Computed(arguments):
                    # `&TOKEN = GET_TOKEN(&LIST, ...)` does not make the list a password.
                    kept = (each for each in arguments if evidence is Evidence.USE or not isinstance(each, Reference))
                    pending += ((argument, evidence) for argument in kept)

    def _mark_variable(self, written: Reference, evidence: Evidence) -> Iterator[tuple[Value, Evidence]]:
        """Note that a variable is in a password, and yield what is to be marked in turn."""
        variable = Reference(written.name, written.file)
        if written.written and evidence is Evidence.USE and self._is_stray(variable):
            self.found[written.written.file].add(written.written, evidence)
        if variable.name == "&" or self.variables.get(variable, 0) >= evidence:
            return
        self.variables[variable] = evidence
        # Hundreds of files may share their locals, and what is set in them is marked once for them all.
        shared = (variable.name, self._scope(variable.file))
        is_new = self.shared.get(shared, 0) < evidence
        if is_new:
            self.shared[shared] = evidence
            for file in self._users(variable):
                self.found[file.name].add_variable(variable.name, evidence)
        for each in self.definitions.of(variable) if is_new else self.definitions.passed_to(variable):
            is_sure = not (each.is_guess and "*" in each.name) and not _is_ordinary_field(each, evidence)
            if is_sure or each.is_guess:
                yield each.value, evidence if is_sure else Evidence.UNKNOWN

    def _is_stray(self, variable: Reference) -> bool:
        """Whether it is named once and never set, as the `&up` of the password `made&up` is."""
        mentions = sum(len(file.mentioning(variable.name)) for file in self._users(variable))
        return mentions == 1 and not self.definitions.of(variable)

    def _users(self, variable: Reference) -> list[SourceFile]:
        links = self.links
        return links.scope(links.files[variable.file]) if variable.file else links.sharing(variable.name)


def _is_ordinary_field(assignment: Assignment, evidence: Evidence) -> bool:
    return assignment.is_field and evidence is Evidence.NAME and is_ordinary_word(assignment.name)


def _is_short(value: Joined) -> bool:
    """Whether it is too short to be taken for a password on a guess: `-SET &PASS = 1;`."""
    size = 0
    for part in _flattened(value):
        if not isinstance(part, Literal):
            return False
        size += len(part.text.strip())
    return size < SHORTEST


def _flattened(value: Joined) -> Iterator[Value]:
    for part in value.parts:
        yield from _flattened(part) if isinstance(part, Joined) else [part]


def _functions(value: Value) -> Iterator[Computed]:
    """The calls in it that have several texts."""
    if isinstance(value, Computed) and len(value.arguments) > 1:
        yield value
    match value:
        case Joined(parts) | Choice(parts) | Computed(parts):
            for part in parts:
                yield from _functions(part)


def _only_set(file: SourceFile) -> set[str]:
    """The variables that a file sets and never reads."""
    mentions = re.findall(r"(&&?\w++)(?:[#?]\w*+(?= ))*+(\s*+=)?", file.text.upper())
    return {name for name, equals in mentions if equals} - {name for name, equals in mentions if not equals}
