"""Reads a procedure once from top to bottom, carrying what is known along its jumps."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from fexlang import statements
from fexlang.checking.calls import call_facts
from fexlang.checking.commands import perhaps_made
from fexlang.checking.facts import Fields, Makes
from fexlang.checking.findings import UNKNOWN, EarlyUse, Findings, Need
from fexlang.checking.flows import flow_facts
from fexlang.checking.partial_text import DraftLine, PartialText
from fexlang.checking.shell_lines import files_read
from fexlang.checking.stacking import Stack
from fexlang.checking.variables import Variables
from fexlang.errors import Code, FexError, Place
from fexlang.flows.reading import second_flow
from fexlang.outcomes import OUTCOMES
from fexlang.procedure import Kind, Line, Procedure, jump_targets
from fexlang.references import NAME, Template
from fexlang.settings import find_setting

MOST_INCLUDED_LINES = 100_000
_DEEPEST_INCLUDE = 20
_AFTER_THEN = re.compile(r"\b(?:THEN|ELSE)\s+(?!GOTO\b|IF\b)(:?\w+)")

ReadInclude = Callable[[str, str], tuple[str, str] | None]
"""From a name and the file that includes it, to the included file and its text."""

procedure_of = lru_cache(maxsize=64)(Procedure)


class State(Struct):
    variables: Variables
    stack: Stack

    def copy(self) -> "State":
        return State(self.variables.copy(), self.stack.copy())


class Walk:
    """Reads one procedure, with all that it includes, and gathers the findings."""

    def __init__(self, file: str, read_include: ReadInclude, *, included: bool = False) -> None:
        self.file = file
        self.read_include = read_include
        self.included = included
        self.findings = Findings()
        self.reading: list[str] = []
        self.room = MOST_INCLUDED_LINES

    @property
    def judges(self) -> bool:
        """Whether it checks the commands, and does not only gather them."""
        return self.findings.commands is None

    def through(self, text: str, *, guessing: bool = True) -> Findings:
        state = State(Variables(guessing=guessing), Stack(self.findings, self.file, adrift=self.included))
        if end := self.read(self.file, text, state):
            end.stack.finish(included=self.included)
        return self.findings

    def read(self, file: str, text: str, state: State) -> State | None:
        self.reading.append(file)
        end = _Pass(self, file, procedure_of(text), state).run()
        self.reading.pop()
        return end

    def included_text(self, name: str, includer: str) -> tuple[str, str] | None:
        found = self.read_include(name, includer)
        if found is None or found[0] in self.reading or len(self.reading) > _DEEPEST_INCLUDE:
            return None
        self.room -= found[1].count("\n") + 1
        return found if self.room >= 0 else None


class _Pass:
    """A walk through one file. The state is None where no run can be."""

    def __init__(self, walk: Walk, file: str, procedure: Procedure, state: State) -> None:
        self.walk = walk
        self.file = file
        self.procedure = procedure
        self.findings = walk.findings if file == walk.file else Findings()
        self.state: State | None = state
        self.start = state.copy()
        self.arriving: dict[str, State] = {}
        self.last_jump: dict[str, int] = {}
        self.last_computed_jump = -1
        self.jumped_blindly = False
        self.jumped_while_open = False
        for index, line in enumerate(procedure.lines):
            for target in _targets(line) if line.word != "REPEAT" else ():
                self.last_jump[target] = index
                if "&" in target:
                    self.last_computed_jump = index

    def run(self) -> State | None:
        noted = False
        for index, line in enumerate(self.procedure.lines):
            if line.word in self.procedure.labels and (line.kind is Kind.LABEL or line.word in ("EXIT", "QUIT")):
                self._arrive(line.word, index)
            if self.state:
                noted = False
                self._line(line, index, self.state)
            elif not noted and _has_work(line):
                self.findings.note("not judged: no run can reach these lines", Place(self.file, line.number))
                noted = True
        for state in self.arriving.values():
            state.stack.abandon()
        return self.state

    def _arrive(self, label: str, index: int) -> None:
        other = self.arriving.pop(label, None)
        # With two labels of one name, a jump may lead to either.
        from_anywhere = self.jumped_blindly or max(self.last_computed_jump, self.last_jump.get(label, -1)) > index
        from_anywhere |= label in self.last_jump and len(self.procedure.labels[label]) > 1
        if self.state and (other or from_anywhere):
            self.state.stack.branch()
        self.state = _met(self.state, other)
        if from_anywhere:
            if self.state is None:
                self.state = State(
                    self.start.variables.copy(), Stack(self.walk.findings, self.walk.file, at_start=False)
                )
            self.state.variables.doubt_all()
            self.state.stack.in_force = {}
            self.state.stack.inside |= self.jumped_while_open and not self.state.stack.lines

    def _line(self, written: Line, index: int, state: State) -> None:
        place = Place(self.file, written.number)
        if written.kind is Kind.FLOW:
            self._flow(written, index, state)
            return
        if "&" in written.text and not OUTCOMES.isdisjoint(NAME.findall(written.text)):  # which runs the stack
            state.stack.settle()
            state.stack.unwritten = {}
        try:
            line, guessed = state.variables.read(written)
        except FexError as error:
            self.findings.note(f"not judged: {error.message}", place)
            line, guessed = Line(Kind.TEXT, UNKNOWN, 0), True
        if line.kind in (Kind.TEXT, Kind.BLANK):
            state.stack.push(line.text, written.text, place, guessed=guessed)
            return
        if statement := self._judged(line, written, guessed):
            state.variables.follow(statement, guessed=guessed)
            self._statement(statement, written, index, state, guessed)
        else:
            state.variables.doubt_all()
            if line.word == "HTMLFORM":
                state.stack.settle(final=True)
                state.stack.lost = "BEGIN" in line.text.upper()
            self.jumped_blindly |= index <= self.last_computed_jump
            for target in _targets(line):
                self._leave_for(target, index, state)

    def _judged(self, line: Line, written: Line, guessed: bool) -> statements.Statement | None:
        """Parse a statement and report its faults. None if it cannot be parsed."""
        statement, is_plain = _parsed(line.kind, line.text, line.word)
        if self.walk.judges and not is_plain:
            draft = PartialText(self._draft_lines(line, written, guessed), self.findings)
            draft.judge(lambda text: call_facts(statements.parse_statement(line), in_request=False))
        return statement

    def _draft_lines(self, line: Line, written: Line, guessed: bool) -> list[DraftLine]:
        originals = written.text.split("\n")
        drafts = []
        for index, text in enumerate(line.text.split("\n")):
            original = min(index, len(originals) - 1)  # .EVAL may have pasted more lines in
            drafts.append(DraftLine(text, originals[original], Place(self.file, written.number + original), guessed))
        return drafts

    def _flow(self, line: Line, index: int, state: State) -> None:
        state.stack.run()
        state.stack.in_force = {}
        if index != self.procedure.flows[0]:
            self.findings.problem(second_flow(), Place(self.file, line.number))
        if self.walk.judges:
            PartialText(self._draft_lines(line, line, False), self.findings).judge(flow_facts)
        state.variables.doubt_all()

    def _statement(self, statement: statements.Statement, line: Line, index: int, state: State, guessed: bool) -> None:
        def named(template: Template) -> tuple[str, Place, bool]:
            name, certain = state.variables.expanded(template)
            return name.strip(), _place_of(name.strip(), line, self.file), certain and not guessed

        match statement:
            case statements.Goto(label):
                self._jump(*named(label), index, state)
                self.state = None
            case statements.If(jumps, otherwise):
                targets = [named(label) for label in (*(label for _, label in jumps), otherwise) if label]
                for target in targets:
                    if target[0].upper() != "CONTINUE":
                        self._jump(*target, index, state)
                if otherwise and all(name.upper() != "CONTINUE" and certain for name, _, certain in targets):
                    self.state = None
            case statements.Repeat(label):
                self._jump(*named(label), index, state, ahead=True)
                state.stack.in_force = {}
            case statements.Include(name):
                self._include(*named(name), state)
            case statements.ReadFile(name, _, connection):
                self.findings.needs.append(Need("connection" if connection else "synonym", *named(connection or name)))
            case statements.CopySetting(parameter):
                self._setting(*named(parameter))
            case statements.Shell(template):
                self._shell(state.variables.expanded(template)[0], line, state)
            case statements.Write(name):
                self.walk.findings.made.add(Makes("field", named(name)[0], fields=Fields(data_file=UNKNOWN)))
            case statements.RunStack():
                state.stack.run()
            case statements.Exit():
                state.stack.finish(included=self.walk.included or bool(self.arriving and state.stack.branched))
                self.state = None
            case statements.Quit():
                state.stack.settle()
                state.stack.abandon()
                self.state = None

    def _shell(self, text: str, line: Line, state: State) -> None:
        self.walk.findings.made.update(perhaps_made(text, understood=False))
        state.stack.settle()
        unwritten = state.stack.unwritten
        for path in files_read(text, unwritten):
            self.findings.early_uses.append(EarlyUse(path, _place_of(path, line, self.file), unwritten[path]))
        # What this line names, it may make for a later one.
        self.walk.findings.paths_written.update(text.split())
        state.stack.unwritten = {path: number for path, number in unwritten.items() if path not in text}

    def _setting(self, name: str, place: Place, certain: bool) -> None:
        try:
            find_setting(name)
        except FexError as error:
            if certain:
                self.findings.problem(error, place)

    def _jump(self, name: str, place: Place, certain: bool, index: int, state: State, *, ahead: bool = False) -> None:
        label = name.upper()
        self.jumped_blindly |= not certain
        if self.procedure.labels.get(label, [-1])[-1] <= (index if ahead else -1):
            # An included file may jump to a label of its includer.
            self.findings.needs.append(Need("label", label, place, certain and (ahead or not self.walk.included)))
        self._leave_for(label, index, state)

    def _leave_for(self, label: str, index: int, state: State) -> None:
        state.stack.branch()
        self.jumped_while_open |= bool(state.stack.lines) or state.stack.inside
        if self.procedure.labels.get(label, [-1])[-1] > index:
            self.arriving[label] = _met(self.arriving.get(label), state.copy()) or state
        elif self.procedure.lines[index].word == "GOTO":
            state.stack.abandon()

    def _include(self, name: str, place: Place, certain: bool, state: State) -> None:
        self.findings.needs.append(Need("procedure", name, place, certain))
        found = self.walk.included_text(name, self.file) if certain else None
        if found and procedure_of(found[1]).flows:
            message = f"{found[0]} holds a process flow, so call it with EX, not -INCLUDE"
            self.findings.problem(FexError(Code.BAD_FLOW, message), place)
        elif found and (end := self.walk.read(*found, state.copy())):
            self.state = end
        else:
            state.stack.branch()
            state.stack.adrift |= not state.stack.lines
            state.stack.unwritten, state.stack.in_force = {}, {}
            state.variables.doubt_all()


def _targets(line: Line) -> set[str]:
    if line.word != "IF" and "GOTO" not in (upper := line.text.upper()) and "REPEAT" not in upper:
        return set()
    without_goto = _AFTER_THEN.findall(line.text.upper()) if line.word == "IF" else []
    return jump_targets(line.text).union(without_goto)


def _has_work(line: Line) -> bool:
    return line.kind not in (Kind.BLANK, Kind.LABEL) and line.word not in ("EXIT", "RUN", "TYPE", "GOTO")


def _met(state: State | None, other: State | None) -> State | None:
    if state and other:
        state.variables.meet(other.variables)
        state.stack.meet(other.stack)
    return state or other


def _place_of(name: str, line: Line, file: str) -> Place:
    offset = line.text.upper().rfind(name.upper())
    return line.source(file).place_of(max(offset, 0))


@lru_cache(maxsize=8192)
def _parsed(kind: Kind, text: str, word: str) -> tuple[statements.Statement | None, bool]:
    """A statement, unless it cannot be parsed, and whether it is plain: with no fault and no call to judge."""
    try:
        statement = statements.parse_statement(Line(kind, text, 0, word))
    except FexError:
        return None, False
    return statement, not any(call_facts(statement, in_request=False))
