"""The stack, as far as it can be known without running the procedure."""

import re

from msgspec import Struct, structs

from fexlang.checking.commands import CHECKS, perhaps_made
from fexlang.checking.drafts import Draft, DraftLine
from fexlang.checking.findings import UNKNOWN, Findings
from fexlang.commands import FOCUS_COMMANDS, refusal
from fexlang.errors import Code, FexError, Place
from fexlang.stack import Command, StackedLine, next_command

_END = StackedLine("END", Place(""))
_MAY_END = re.compile(r"(\bEND|\*)\s*$", re.IGNORECASE)
_ENDS = re.compile(r"\s*END\s*", re.IGNORECASE)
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
    """Whether a command may be open whose start was not seen."""
    at_start: bool = True
    lost: bool = False
    """Whether the line before could not be understood, so that the next ones may be the rest of its command."""

    def copy(self) -> "Stack":
        return structs.replace(self, lines=list(self.lines))

    def push(self, text: str, written: str, place: Place, *, guessed: bool) -> None:
        if not self.lines and not text.strip():
            self.adrift |= guessed
            return
        if self.at_start:
            self.adrift |= bool(_STARTS_FRAGMENT.match(text))
            self.at_start = False
        self.lines.append(DraftLine(text, written, place, guessed, self.branched))
        self.branched &= not text.strip()

    def branch(self) -> None:
        """The lines that follow may be left out or repeated."""
        self.settle()
        self.branched = True

    def meet(self, other: "Stack") -> None:
        """Another way leads here. Lines that only it has stacked are judged now, since nothing will finish them."""
        self.adrift |= other.adrift or (bool(other.lines) and not self.lines)
        if other.lines and (
            len(other.lines) > len(self.lines) or other.lines[-1] is not self.lines[len(other.lines) - 1]
        ):
            other.abandon()

    def settle(self, *, final: bool = False) -> None:
        """Judge the commands that are whole. Unless `final`, one that could take more lines is kept."""
        lines = self.lines
        if (
            not final
            and self.open_lines > _LONG
            and not any(_MAY_END.search(each.text) for each in lines[self.open_lines :])
        ):
            self.open_lines = len(lines)
            return
        stacked = [StackedLine(line.text, line.place) for line in lines] + ([] if final else [_END])
        start = 0
        while True:
            command, end = next_command(stacked, start)
            first = end - len(command.places) if command else end
            if any(_ENDS.fullmatch(line.text) for line in lines[start:first]):
                self.adrift = self.lost = False
            if command is None or end > len(lines):
                break
            self._judge(command, lines[first:end])
            start = end
        self.lines = lines[first:]
        self.open_lines = len(self.lines)

    def run(self) -> None:
        self.settle(final=True)
        self.adrift = self.lost = False

    def finish(self, *, included: bool) -> None:
        self.settle(final=True)
        if not self.lines:
            return
        first, rest = self.lines[0], self.lines[1:]
        if included or self.adrift or self.branched or any(line.guessed or line.after_branch for line in rest):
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

    def _judge(self, command: Command, lines: list[DraftLine]) -> None:
        known = command.word in CHECKS or command.word in FOCUS_COMMANDS
        if _ENDS.fullmatch(lines[-1].text) and known:
            self.adrift = self.lost = False
        first = lines[0]
        if all(line.place.file != self.file for line in lines):
            self.adrift |= not known
        elif command.word in CHECKS:
            # After a misspelt SQL or TABLE, a line that starts with SET or JOIN is no command.
            findings = Findings(made=self.findings.made) if self.lost else self.findings
            Draft(lines, findings, may_be_part=self.adrift).judge(CHECKS[command.word])
        else:
            self.findings.made.update(perhaps_made(command.text))
            place = first.place_of(len(first.text) - len(first.text.lstrip()))
            if UNKNOWN in command.word or (first.guessed and first.written.lstrip().startswith("&")):
                self.findings.note("not judged: a variable supplies this command", place)
                self.adrift = True
            elif self.adrift and not known:
                if not self.lost:
                    self.findings.note("not judged: this may be part of a command that starts elsewhere", place)
                self.lost = True
            elif known or not self.lost:
                self.findings.problem(refusal(command.word, CHECKS), place)
                self.lost = len(lines) == 1
