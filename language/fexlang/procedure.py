"""Splits a procedure into its lines, without parsing any: a line that is jumped over need not be valid."""

import re
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct

from fexlang.errors import Place
from fexlang.references import possible_names
from fexlang.source import Source, lines_of

SHELL_WORDS = ("UNIX", "SYSTEM")
FOREIGN_SHELL_WORDS = ("DOS", "WINNT", "VMS", "CMS", "TSO", "MVS", "AS/400")
STATEMENT_WORDS = (
    *("SET", "DEFAULT", "DEFAULTS", "DEFAULTH", "PROMPT", "TYPE", "IF", "GOTO", "REPEAT", "INCLUDE", "RUN", "EXIT"),
    *("QUIT", "READ", "READFILE", "WRITE", "CLOSE", "ASSERT", "HTMLFORM", *SHELL_WORDS, *FOREIGN_SHELL_WORDS),
)


class Kind(Enum):
    BLANK = auto()
    TEXT = auto()
    """Goes on the stack."""
    STATEMENT = auto()
    LABEL = auto()
    FLOW = auto()
    """A whole PROCESS FLOW block."""


class Line(Struct, frozen=True):
    kind: Kind
    text: str
    """With its continuation lines. Hyphens that only mark a line are blanked, so that columns stay true."""
    number: int
    word: str = ""
    """A statement's first word or a label's name, in capitals."""

    def source(self, file: str) -> Source:
        return Source(self.text, tuple(Place(file, self.number + n) for n in range(self.text.count("\n") + 1)))


_COMMENT = re.compile(r"\s*-\*")
_PLAIN_TEXT = re.compile(r"\s*+(?!-|PROCESS|WORK|EX)\S", re.IGNORECASE)
"""Most lines are such, and need none of the other tests."""
_STATEMENT = re.compile(rf"\s*-(\?|TYPE(?=\+|[01]\s)|(?:{'|'.join(STATEMENT_WORDS)})(?=[\s;&(']|$))", re.IGNORECASE)
_LOOKS_LIKE_STATEMENT = re.compile(r"\s*-(TYPE[01]|DEFAULTS?|ASSERT)\b(.*)", re.IGNORECASE)
_LABEL = re.compile(r"(\s*)-([\w:$#@][^\s;]*)")
_JUMP_TARGET = re.compile(r"(?:GOTO|REPEAT)\s+([^\s;]+)", re.IGNORECASE)
_FLOW = re.compile(r"\s*PROCESS\s+FLOW\b", re.IGNORECASE)
_WORK_TABLE = re.compile(r"\s*WORK\s+TABLE\b", re.IGNORECASE)
_CMASAP = re.compile(r"\s*EX(EC)?\s+CMASAP\b", re.IGNORECASE)
_PARAMETER_NAME = re.compile(r"""(?:^|(?<=[",]))\s*&&?(?=\w[\w#?]*\s*=)""")
_LITERAL = re.compile(r"'[^'\n]*'")
_END = re.compile(r"(^|\s)END\s*$", re.IGNORECASE)
_EXPECTS_MORE = re.compile(r"(\b(THEN|ELSE)|[=(])\s*$", re.IGNORECASE)


class Procedure:
    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = _Splitter(text).lines()
        self.labels: dict[str, list[int]] = {}
        for index, line in enumerate(self.lines):
            if line.kind is Kind.LABEL or line.word in ("EXIT", "QUIT"):
                self.labels.setdefault(line.word, []).append(index)
        self.flows = [index for index, line in enumerate(self.lines) if line.kind is Kind.FLOW]
        self.includes = [
            words[1].strip("';")
            for line in self.lines
            if line.word == "INCLUDE" and len(words := line.text.split()) > 1
        ]
        """The names after -INCLUDE, as written."""

    @cached_property
    def variables(self) -> frozenset[str]:
        """The names of the variables that it mentions, with their ampersands."""
        return frozenset(name for line in self.lines for name in possible_names(line.text))

    def spellings(self, name: str) -> list[str]:
        """The ways in which it writes a variable, whatever the letter case."""
        return self._spellings.get(name.upper(), [])

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.variables:
            spellings.setdefault(name.upper(), []).append(name)
        return spellings


class _Splitter:
    def __init__(self, text: str) -> None:
        self.texts = lines_of(text.rstrip("\0\x1a\r\n"))
        self.whole_text = text
        self.next = 0
        self.in_work_table = False
        self.in_cmasap = False

    @cached_property
    def jump_targets(self) -> set[str]:
        return jump_targets(self.whole_text)

    def lines(self) -> list[Line]:
        lines = []
        while self.next < len(self.texts):
            text = self.texts[self.next]
            self.next += 1
            if _PLAIN_TEXT.match(text) and not (self.in_work_table or self.in_cmasap):
                lines.append(Line(Kind.TEXT, text, self.next))
            elif not _COMMENT.match(text):
                lines.append(self._line(text, self.next))
        return lines

    def _line(self, text: str, number: int) -> Line:
        if not text.strip():
            return Line(Kind.BLANK, "", number)
        if (statement := _STATEMENT.match(text)) and not self._is_label_after_all(text):
            word = statement[1].upper()
            return Line(Kind.STATEMENT, self._continued(word, _unmarked(text)), number, word)
        if _FLOW.match(text):
            return Line(Kind.FLOW, self._flow(text), number)
        if not self.in_work_table:
            # An indented `-amount` is more often SQL than a label.
            if (label := _LABEL.match(text)) and (not label[1] or label[2].upper() in self.jump_targets):
                return Line(Kind.LABEL, " " * label.end() + text[label.end() :], number, label[2].upper())
            if text.startswith("-") and not text.startswith("--"):
                return Line(Kind.STATEMENT if text[1:].strip() else Kind.BLANK, _unmarked(text), number)
        return Line(Kind.TEXT, self._stacked(text), number)

    def _is_label_after_all(self, text: str) -> bool:
        """Whether a line is a label: -TYPE1, -DEFAULTS and -ASSERT are statements only if something follows."""
        found = _LOOKS_LIKE_STATEMENT.match(text)
        return bool(
            found and (not found[2].strip(" \t;") or (found[1][-1].isdigit() and found[1].upper() in self.jump_targets))
        )

    def _stacked(self, text: str) -> str:
        self.in_work_table = bool(_WORK_TABLE.match(text)) or (self.in_work_table and text.strip().upper() != "END")
        if self.in_cmasap or _CMASAP.match(text):
            self.in_cmasap = text.rstrip().endswith(",")
            return _PARAMETER_NAME.sub(lambda name: name[0].replace("&", "&|"), text)
        return text

    def _continued(self, word: str, text: str) -> str:
        parts = [text]
        ends_at_semicolon = word in ("SET", "IF", "ASSERT") or (word == "REPEAT" and "WHILE" in text.upper())
        ends_without_comma = word.startswith("DEFAULT") or word in ("READ", "WRITE")
        while (ends_at_semicolon and ";" not in _LITERAL.sub("", parts[-1])) or (
            ends_without_comma and parts[-1].rstrip().endswith(",")
        ):
            following = self.next
            while following < len(self.texts) and _is_idle(self.texts[following]):
                following += 1
            if following == len(self.texts) or not _continues(word, parts[-1], self.texts[following]):
                break
            parts += [""] * (following - self.next) + [_unmarked(self.texts[following])]
            self.next = following + 1
        return "\n".join(parts)

    def _flow(self, text: str) -> str:
        parts = [text]
        while self.next < len(self.texts) and not _END.search(_LITERAL.sub("''", parts[-1])):
            parts.append("" if _COMMENT.match(self.texts[self.next]) else self.texts[self.next])
            self.next += 1
        return "\n".join(parts)


def jump_targets(text: str) -> set[str]:
    """What follows each GOTO and REPEAT, found without parsing."""
    return {name.upper() for name in _JUMP_TARGET.findall(text)}


def _is_idle(text: str) -> bool:
    return not text.strip() or bool(_COMMENT.match(text))


def _unmarked(text: str) -> str:
    return text.replace("-", " ", 1)


def _continues(word: str, last: str, following: str) -> bool:
    if not following.lstrip().startswith("-"):
        return False
    if word == "WRITE":
        return following.lstrip().startswith("- ")
    statement = _STATEMENT.match(following)
    if not statement:
        return True
    next_word = statement[1].upper()
    return (next_word == "GOTO" and word == "IF") or (next_word == "IF" and bool(_EXPECTS_MORE.search(last)))
