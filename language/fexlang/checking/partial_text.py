"""Judges a text that Dialogue Manager puts together, of which only some parts are known for certain."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct, structs

from fexlang.checking.commands import Check, perhaps_made
from fexlang.checking.facts import Fact, InForce, Makes, Needs, NeedsFields, SqlText, Use
from fexlang.checking.findings import UNKNOWN, Deferred, Findings, Need
from fexlang.errors import Code, FexError, Place

MOST_FAULTS = 20
"""In one command, since each costs another parse."""
MAY_BE_PART = "this may be part of a command that starts elsewhere"

_PHRASE_START = re.compile(
    r"\s*(?:(?:PRINT|SUM|WRITE|BY|ACROSS|WHERE|COMPUTE|HEADING|FOOTING|ON\s+TABLE|STEP)(?=\s|$)(?!\s*[=/])|END\s*$)",
    re.IGNORECASE,
)
_MODIFY = re.compile(r"\s*MODIFY\s", re.IGNORECASE)
_STATEMENT_START = re.compile(
    r"\s*(?:START|STOP|LOG|TYPE|CHECK|SQL|CASE|ENDCASE|DATA|END)(?=\s|$)(?!\s*[=/])", re.IGNORECASE
)
_WRITTEN_WORD = re.compile(r"[^\s,='();]+")
_DEFINE = re.compile(r"\s*DEFINE\s+FILE\s", re.IGNORECASE)
_IN_PHRASES = re.compile(r"\s*(TABLEF?|MATCH|PROCESS|DEFINE\s+FILE)\s", re.IGNORECASE)
# A variable in one of these lines gives a value or a name. In any other it may give a whole phrase.
_TAKES_A_VALUE = re.compile(r"""\s*(?:(?:WHERE|IF|AND|OR|BY|ON|THEN|ELSE|FILEDEF|FI|APP)\s|"|[^&]*=)""", re.IGNORECASE)
_TESTS = re.compile(r"\s*(?:WHERE|IF|AND|OR)\s", re.IGNORECASE)
# Faults that one phrase has by itself, whatever the others are.
_OF_ONE_PHRASE = frozenset(
    {Code.SYNTAX_ERROR, Code.UNCLOSED_QUOTE, Code.UNBALANCED_PARENTHESES, Code.WORD_NOT_RECOGNISED, Code.BAD_FORMAT}
    | {Code.NOT_SUPPORTED, Code.BAD_SETTING, Code.WRONG_ARGUMENT, Code.LIMIT_EXCEEDED}
)


class DraftLine(Struct, frozen=True):
    text: str
    """With values, guesses and stand-ins in place of its variables."""
    written: str
    place: Place
    guessed: bool = False
    """Whether a variable outside quotes may have another value."""
    after_branch: bool = False
    """Whether other lines may come before it."""

    @property
    def start(self) -> Place:
        return self.place_of(len(self.text) - len(self.text.lstrip()))

    def place_of(self, column: int) -> Place:
        """Map a column of the text to the file. One between the first value and the last maps to the first."""
        if not self.written.startswith(self.text[:column]):
            if self.written.endswith(self.text[column:]):
                column += len(self.written) - len(self.text)
            else:
                column = max(self.written.find("&"), 0)
        return Place(self.place.file, self.place.line, column + 1)


class PartialText:
    def __init__(self, lines: Sequence[DraftLine], findings: Findings, *, may_be_part: bool = False) -> None:
        """Gather the lines to judge. With `may_be_part`, they may belong to a command that starts somewhere else."""
        self.lines = lines
        self.findings = findings
        self.may_be_part = may_be_part
        self.texts = [line.text for line in lines]
        self.starts = list(accumulate((len(text) + 1 for text in self.texts), initial=0))
        self.phrases = phrase_starts(self.texts)
        self.cut = False
        self.is_read = False
        self.uses: list[Use] = []
        self.made: list[Makes] = []
        self.in_force: InForce = {}

    def judge(self, check: Check) -> None:
        """Run a check on the text. A phrase that stops the parser is blanked, so that the rest is read too."""
        for _ in range(MOST_FAULTS):
            try:
                for fact in check("\n".join(self.texts)):
                    self._take(fact)
                self.is_read = True
                return
            except FexError as error:
                self._take(error)
                if not self._blank_phrase(error):
                    break
        self.findings.made.update(perhaps_made("\n".join(self.texts), understood=False))

    def _take(self, fact: Fact) -> None:
        if isinstance(fact, Makes):
            self.made.append(fact if not fact.fields or self._is_whole() else structs.replace(fact, fields=None))
            self.findings.made.add(self.made[-1])
            if fact.fields and fact.fields.data_file:
                self.findings.filedefs.setdefault(fact.name.upper(), set()).add(fact.fields.data_file)
        elif isinstance(fact, Needs):
            guessed = self.may_be_part or not self._is_spelled_out(fact)
            self.findings.needs.append(Need(fact.kind, fact.name.strip(), self.place_of(fact.offset), not guessed))
        elif isinstance(fact, Use):
            self._take_use(fact)
        elif isinstance(fact, NeedsFields | SqlText):
            if (not isinstance(fact, SqlText) or not (fact.engine or fact.connection)) and self._is_whole():
                self.findings.deferred.append(Deferred(fact, self))
        elif not self.cut or fact.code in _OF_ONE_PHRASE:
            if doubt := self._doubt(fact):
                self.findings.note(f"not judged: {doubt}", self.place_of(fact.offset))
            else:
                self.findings.problem(fact, self.place_of(fact.offset))

    def _take_use(self, use: Use) -> None:
        self.uses.append(use)
        if use.must_exist:
            self._take(Needs("procedure" if use.role == "calls" else "synonym", use.name, use.offset))
        elif use.connection:
            self._take(Needs("connection", use.connection, use.offset))

    def _is_whole(self) -> bool:
        """Whether every run has the same phrases, and all of them have been read."""
        if self.cut or self.may_be_part or any(line.after_branch for line in self.lines[1:]):
            return False
        return all(_TAKES_A_VALUE.match(line.written) for line in self.lines if line.guessed)

    @property
    def is_certain(self) -> bool:
        """Whether it has been read whole, and makes the same names in every run."""
        guesses = (line for line in self.lines if line.guessed)
        return self.is_read and self._is_whole() and all(_TESTS.match(line.written) for line in guesses)

    def spells(self, name: str, offset: int) -> bool:
        line = self.lines[self._line_at(offset)]
        return not line.guessed or bool(re.search(rf"(?<![\w&]){re.escape(name)}(?![\w&])", line.written))

    def _is_spelled_out(self, need: Needs) -> bool:
        if not self.lines[self._line_at(need.offset)].guessed:
            return True
        if need.kind == "location":
            return any(f"{need.name}:" in line.written for line in self.lines)
        words = set(_WRITTEN_WORD.findall(" ".join(line.written for line in self.lines)))
        return need.name.strip() in words or words.issuperset(need.name.strip().split("/"))

    def _doubt(self, error: FexError) -> str:
        if self.may_be_part:
            return MAY_BE_PART
        lines = self.lines
        if error.code == Code.NOT_SUPPORTED and error.offset is None:
            return ""
        if error.code in _OF_ONE_PHRASE and error.offset is not None:
            first, end = self._phrase_round(error)
            # Only a call's arguments may come after the line that is blamed.
            lines = lines[first : end if error.code == Code.WRONG_ARGUMENT else self._line_at(error.offset) + 1]
        if UNKNOWN in error.message or any(line.guessed for line in lines):
            return "this depends on a variable's value"
        if any(line.after_branch for line in lines[1:]):
            return "this depends on a branch, a loop or an -INCLUDE inside the command"
        return ""

    def _phrase_round(self, error: FexError) -> tuple[int, int]:
        """The range of lines in which the cause must lie."""
        offset = error.offset or 0
        line = self._line_at(offset)
        index = bisect_right(self.phrases, line) - 1
        end = self.phrases[index + 1] if index + 1 < len(self.phrases) else len(self.lines)
        at_first_word = self.phrases[index] == line and not self.texts[line][: offset - self.starts[line]].strip()
        at_end = self.texts[line].strip().upper() == "END"  # an unfinished phrase may take it for a name
        if (at_first_word or at_end) and index and error.code not in (Code.NOT_SUPPORTED, Code.BAD_SETTING):
            return self.phrases[index - 1], line if at_end else end
        return self.phrases[index], end

    def _blank_phrase(self, error: FexError) -> bool:
        first, end = self._phrase_round(error)
        if error.offset is None or not first or not "".join(self.texts[first:end]).strip():
            return False
        self.findings.made.update(perhaps_made("\n".join(self.texts[first:end]), understood=False))
        self.texts[first:end] = [" " * len(text) for text in self.texts[first:end]]
        self.phrases = [start for start in self.phrases if not first <= start < end]
        self.cut = True
        return True

    def _line_at(self, offset: int) -> int:
        return min(bisect_right(self.starts, offset), len(self.lines)) - 1

    def place_of(self, offset: int | None) -> Place:
        if not offset:
            return self.lines[0].start
        line = self._line_at(offset)
        return self.lines[line].place_of(offset - self.starts[line])


def phrase_starts(texts: list[str]) -> list[int]:
    """The lines at which a parser is sure to start afresh."""
    is_modify = _MODIFY.match(texts[0])
    if not (is_modify or _IN_PHRASES.match(texts[0])):
        return [0]
    if _DEFINE.match(texts[0]):
        filled = [index for index, text in enumerate(texts) if text.strip()]
        fields = [index for before, index in pairwise(filled) if not before or texts[before].rstrip().endswith(";")]
        return sorted({0, *fields, len(texts) - 1})
    start = _STATEMENT_START if is_modify else _PHRASE_START
    return [0, *(index for index, text in enumerate(texts) if index and start.match(text))]
