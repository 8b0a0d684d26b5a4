"""Gathers stacked lines into commands and checks them, as far as can be done without running the procedure."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial

from msgspec import Struct, structs

from fexlang.checking.commands import CHECKS, perhaps_made
from fexlang.checking.facts import Fact, InForce, Makes
from fexlang.checking.findings import UNKNOWN, Findings
from fexlang.checking.in_force import after
from fexlang.checking.partial_text import MAY_BE_PART, DraftLine, PartialText
from fexlang.checking.shell_lines import files_written
from fexlang.commands import FOCUS_COMMANDS, refusal
from fexlang.errors import Code, FexError, Place
from fexlang.stack import END_ALONE, Command, StackedLine, next_command

_END = StackedLine("END", Place(""))
_MAY_END = re.compile(r"(\bEND|\*)\s*$", re.IGNORECASE)
_OPENS = re.compile(r"\s*(?:(?:TABLEF?|DEFINE|MATCH|MODIFY|GRAPH)\s+FILE|WORK\s+TABLE|SQL)\b", re.IGNORECASE)
_LONG = 50
_STARTS_FRAGMENT = re.compile(
    r"\s*(?:(?:PRINT|SUM|LIST|WRITE|COUNT|BY|ACROSS|WHERE|IF|ON|COMPUTE|HEADING|FOOTING|AND|OR|SELECT|FROM|UNION)\b"
    r"|[\w$#@.]++\s*+[/=,]|[\"$,(])",
    re.IGNORECASE,
)


class Stack(Struct):
    findings: Findings
    file: str
    """Commands that lie wholly in other files are left to the check of those."""
    lines: list[DraftLine] = []
    open_lines: int = 0
    """How many of the lines are known to be an unfinished command."""
    branched: bool = False
    adrift: bool = False
    """Whether lines that could not be read may have started a command, so that a strange word is no fault."""
    inside: bool = False
    """Whether there is a sign of such a command, so that even a line which starts with SET may be part of it."""
    lost: bool = False
    """Whether the lines are the rest of a command that has been reported."""
    at_start: bool = True
    unwritten: dict[str, int] = {}
    """The files that its requests will be the first to write, each with its request's line."""
    in_force: InForce = {}

    def copy(self) -> "Stack":
        return structs.replace(self, lines=list(self.lines), unwritten=dict(self.unwritten))

    def push(self, text: str, written: str, place: Place, *, guessed: bool) -> None:
        if not self.lines and not text.strip():
            self.adrift |= guessed
            self.in_force = {} if guessed else self.in_force
            return
        if self.at_start:
            self.adrift |= bool(_STARTS_FRAGMENT.match(text))
            self.at_start = False
        self.lines.append(DraftLine(text, written, place, guessed, self.branched))
        self.branched &= not text.strip()

    def branch(self) -> None:
        """Note a branch: the lines that follow may be left out or repeated."""
        self.settle()
        self.branched = True

    def meet(self, other: "Stack") -> None:
        """Merge another path's stack. Lines that only it has stacked are judged now, since nothing will finish them."""
        self.adrift |= other.adrift
        self.in_force = dict(self.in_force.items() & other.in_force.items())
        self.unwritten = dict(self.unwritten.items() & other.unwritten.items())
        self.inside |= other.inside or (bool(other.lines) and not self.lines)
        if other.lines and (
            len(other.lines) > len(self.lines) or other.lines[-1] is not self.lines[len(other.lines) - 1]
        ):
            other.abandon()

    def settle(self, *, final: bool = False) -> None:
        """Judge the commands that are whole. Unless `final`, one that could take more lines is kept."""
        lines = self.lines
        if not lines or (not final and self._is_still_open()):
            return
        stacked = [StackedLine(line.text, line.place) for line in lines] + ([] if final else [_END])
        ends_ahead: list[bool] = []
        start = 0
        while True:
            command, end = next_command(stacked, start)
            first = end - len(command.places) if command else end
            if any(END_ALONE.fullmatch(line.text) for line in lines[start:first]):
                self._regain()
            if command is None or end > len(lines):
                break
            if command.word not in CHECKS:
                ends_ahead = ends_ahead or _ends_ahead(lines, final)
            self._judge(command, lines[first:end], bool(ends_ahead) and ends_ahead[end])
            start = end
        self.lines = lines[first:]
        self.open_lines = len(self.lines)

    def _is_still_open(self) -> bool:
        """Whether a long command is surely unfinished, which spares cutting it again at each branch inside it."""
        if self.open_lines <= _LONG or any(_MAY_END.search(each.text) for each in self.lines[self.open_lines :]):
            return False
        self.open_lines = len(self.lines)
        return True

    def run(self) -> None:
        if not self._is_still_open():
            self.settle(final=True)
        self._regain()
        self.unwritten = {}

    def finish(self, *, included: bool) -> None:
        self.settle(final=True)
        if not self.lines:
            return
        first, rest = self.lines[0], self.lines[1:]
        if included or self.inside or self.branched or any(line.guessed or line.after_branch for line in rest):
            self.findings.note("not judged: the END of this command may come from elsewhere", first.place)
        else:
            self.findings.problem(FexError(Code.REQUEST_INCOMPLETE, "this command has no END"), first.place)
        self.abandon()

    def abandon(self) -> None:
        """Judge what there is of an unfinished command."""
        if self.lines:
            self.lines.append(DraftLine("END", "END", self.lines[-1].place, after_branch=True))
            self.settle(final=True)
            self.lines, self.open_lines = [], 0

    def _regain(self) -> None:
        self.adrift = self.inside = self.lost = False

    def _judge(self, command: Command, lines: list[DraftLine], end_follows: bool) -> None:
        known = command.word in CHECKS or command.word in FOCUS_COMMANDS
        in_force, self.in_force = self.in_force, {}
        if _OPENS.match(command.text):
            self._regain()
        if self.findings.commands is not None:
            self.findings.commands.append(command)
        elif all(line.place.file != self.file for line in lines):
            self.inside |= not known
        elif self.lost or command.word not in CHECKS:
            self.findings.made.update(perhaps_made(command.text, understood=False))
            if not self.lost and (known or not self._is_excused(command.word, lines[0])):
                self.findings.problem(refusal(command.word, CHECKS), lines[0].start)
                self.lost = len(lines) == 1 and end_follows
        else:
            text = PartialText(lines, self.findings, may_be_part=self.inside)
            text.judge(partial(_facts_of, command.word))
            self.in_force = after(in_force, command.word, text.made, is_certain=text.is_certain)
            # A DEFINE is judged by itself, and a request before its own HOLD replaces anything.
            text.in_force = self.in_force if command.word == "DEFINE" else in_force
            for path in set(files_written(text.uses, self.findings.filedefs)) - self.findings.paths_written:
                self.findings.paths_written.add(path)
                self.unwritten[path] = lines[0].place.line
        if END_ALONE.fullmatch(lines[-1].text):
            self._regain()

    def _is_excused(self, word: str, line: DraftLine) -> bool:
        """Whether a line that starts with no command may be right all the same."""
        if UNKNOWN in word or (line.guessed and line.written.lstrip().startswith("&")):
            self.findings.note("not judged: a variable supplies this command", line.start)
            self.findings.made |= {Makes("field", UNKNOWN), Makes("connection", UNKNOWN), Makes("setting", UNKNOWN)}
            self.adrift = True
            return True
        if self.adrift or self.inside:
            self.findings.note(f"not judged: {MAY_BE_PART}", line.start)
            self.inside = self.lost = True
        return self.inside


def _ends_ahead(lines: list[DraftLine], final: bool) -> list[bool]:
    """For each position, whether an END may come before the next command that takes one."""
    ahead = [not final]
    for line in reversed(lines):
        ahead.append(bool(END_ALONE.fullmatch(line.text)) or (ahead[-1] and not _OPENS.match(line.text)))
    return ahead[::-1]


def _facts_of(word: str, text: str) -> Iterator[Fact]:
    """Run a command's check, or repeat what it gave for that text. An editor asks again at each keystroke."""
    facts, error = _checked(word, text)
    yield from facts
    if error:
        raise error.with_traceback(None)


@lru_cache(maxsize=4096)
def _checked(word: str, text: str) -> tuple[list[Fact], FexError | None]:
    facts: list[Fact] = []
    try:
        for fact in CHECKS[word](text):
            facts.append(fact)
    except FexError as error:
        return facts, error.with_traceback(None)
    return facts, None
