"""Finds how sh quotes each hole of a shell line.

It knows only the syntax that all shells read alike. At anything else it stops, and the holes from there on are
refused, so a gap in its knowledge never gives a program the wrong text.
"""

import re
from enum import Enum
from functools import lru_cache

from fexlang.holes import HOLE, HOLE_RANGE


class Quoting(Enum):
    EXPANDING = "bare, in double quotes or in a here-document"
    SINGLE = "in single quotes"
    ARITHMETIC = "anywhere in $(( ))"


Quotings = dict[tuple[int, int], Quoting | str]
"""By the span of each hole, with any `$` or backslash that would act on it. A text says where a refused one stands."""

_PART = re.compile(rf"[$\\]?[{HOLE_RANGE}]|\\.|\$\(\(|\$[$(\[{{']|\w+|.", re.DOTALL)
_BETWEEN_WORDS = re.compile(r"(?:[ \t]|\\\n)+|#[^\n]*|<<<|<<-?|[<>][&|]?|\(\(|[;&|()\n]")
_HERE_WORD = re.compile(r"""[ \t]*(?:(['"]?)([\w.-]+)\1|(\\)([\w.-]+))(?=[ \t\n;&|<>)])""")
_PLAIN_PARAMETER = re.compile(rf"""[^'"`\\$(){{}}{HOLE_RANGE}]+\}}""")
_PARAMETER = re.compile(r"(?:\w+|[@*])(:?[-+?=]|##?|%%?)", re.ASCII)
_BACKQUOTED = re.compile(r"((?:[^`\\]|\\.)*+)`", re.DOTALL)
_UNESCAPED_IN_BACKQUOTES = re.compile(rf"""\\[\\`$"\n{HOLE_RANGE}]""")
_CASE_SUBJECT = re.compile(r"[ \t]+[^\s|)]")
_BEFORE_COMMANDS = frozenset(("if", "then", "else", "elif", "while", "until", "do", "{", "!", "fi", "done", "}"))
_WORD_ENDS = " \t\n;&|<>()"
_DEEPEST = 50


class _UnclearError(Exception):
    """Raised where the quoting is not understood. Its text says where the following holes stand."""


@lru_cache(maxsize=1024)
def quotings(line: str) -> Quotings:
    found: Quotings = {}
    _Reader(line, 0, len(line), found).read_all()
    return dict(sorted(found.items()))


class _Reader:
    """Reads the line, or a part of it whose end is known: what is in backquotes, or a here-document."""

    def __init__(self, line: str, start: int, end: int, found: Quotings, depth: int = 0) -> None:
        self.line = line
        self.at = start
        self.end = end
        self.found = found
        self.depth = depth

    def read_all(self, *, as_document: bool = False) -> None:
        try:
            if as_document:
                self._parts("", quoted=True)
            else:
                self._commands(nested=False)
        except _UnclearError as unclear:
            self._mark(self.at, self.end, str(unclear))

    def _commands(self, *, nested: bool) -> None:
        """Read commands: if `nested`, up to the closing parenthesis, which is not one that ends a `case` pattern."""
        parentheses: list[str] = []
        documents: list[tuple[str, bool, bool]] = []
        starts_command = True
        while self.at < self.end:
            start, sign = self.at, self._take(_BETWEEN_WORDS)
            if not sign:
                self._parts(_WORD_ENDS, quoted=False)
                word = self.line[start : self.at]
                if nested and word in ("case", "esac"):
                    self._follow_case(word, starts_command, parentheses)
                starts_command = starts_command and (word in _BEFORE_COMMANDS or word == "esac")
            elif sign[0][0] == "#":
                self._mark(start, self.at, Quoting.EXPANDING)
            elif sign[0] == "((":
                raise _UnclearError("after ((")
            elif sign[0] in ("<<", "<<-"):
                documents.append(self._here_word(strips_tabs=sign[0] == "<<-"))
                starts_command = False
            elif sign[0] == "\n":
                while documents:
                    self._document(*documents.pop(0))
                starts_command = True
            elif sign[0] == ")" and nested and not parentheses:
                if documents:
                    raise _UnclearError("after a here-document that has no lines inside its $( )")
                return
            elif sign[0][0] not in " \t\\":
                if sign[0] == "(":
                    parentheses.append("(")
                elif sign[0] == ")" and parentheses[-1:] == ["("]:
                    parentheses.pop()
                starts_command = sign[0][0] not in "<>"

    def _follow_case(self, word: str, starts_command: bool, parentheses: list[str]) -> None:
        after_bar = self.line[: self.at - len(word)].rstrip(" \t\\\n").endswith("|")
        if starts_command and word == "case" and _CASE_SUBJECT.match(self.line, self.at):
            parentheses.append(word)
        elif starts_command and word == "esac" and parentheses[-1:] == ["case"] and not after_bar:
            parentheses.pop()
        else:
            raise _UnclearError(f"after the unquoted word {word} in $( )")

    def _parts(self, ends: str, *, quoted: bool) -> None:
        """Read text with its quotes and expansions, up to one of the `ends`."""
        self.depth += 1
        if self.depth > _DEEPEST:
            raise _UnclearError("so deep in quotes and substitutions")
        while self.at < self.end and self.line[self.at] not in ends:
            start, found = self.at, self._take(_PART)
            part = found[0] if found else ""
            if HOLE.match(part[-1]):
                is_escaped = part[0] == "\\" and ends not in ('"', "")
                self.found[start, self.at] = "after a backslash" if is_escaped else Quoting.EXPANDING
            elif part in ("\\\n", "$[") or (part == "$" and self.line.startswith("\\\n", self.at)):
                raise _UnclearError("after $[" if part == "$[" else "after a backslash that joins two lines in a word")
            elif part in ("'", "$'") and (not quoted or ends == "}"):
                self._single_quotes(part, quoted)
            elif part == '"' and ends:
                self._parts('"', quoted=True)
                self.at += 1
            elif part == "`":
                self._backquotes()
            elif part == "${":
                self._parameter(quoted)
            elif part == "$(":
                self._commands(nested=True)
            elif part == "$((":
                self._arithmetic()
        self.depth -= 1

    def _single_quotes(self, opening: str, quoted: bool) -> None:
        end = self.line.find("'", self.at, self.end)
        text = self.line[self.at : end]
        if quoted:
            raise _UnclearError('after a single quote in "${ }"')
        if end < 0:
            raise _UnclearError("after a quote that is never closed")
        if opening == "$'" and (text.endswith("\\") or HOLE.search(text)):
            raise _UnclearError("in or after $' '")
        self._mark(self.at, end, Quoting.SINGLE)
        self.at = end + 1

    def _backquotes(self) -> None:
        inside = self._take(_BACKQUOTED)
        if not inside:
            raise _UnclearError("after a backquote that is never closed")
        if _UNESCAPED_IN_BACKQUOTES.search(inside[1]):
            self._mark(*inside.span(1), "in backquotes that hold a backslash escape")
        else:
            _Reader(self.line, *inside.span(1), self.found, self.depth).read_all()

    def _parameter(self, quoted: bool) -> None:
        if self._take(_PLAIN_PARAMETER):
            return
        start, head = self.at, self._take(_PARAMETER)
        if not head:
            raise _UnclearError("in or after this kind of ${ }")
        try:
            self._parts("}", quoted=quoted)
        finally:
            if head[1].endswith("=") and not quoted:
                self._change(start, "in ${name=...} outside double quotes, which splits it into words")
        self.at += 1

    def _arithmetic(self) -> None:
        start, depth = self.at, 0
        try:
            while True:
                self._parts("()'\"", quoted=True)
                sign = self.line[self.at : min(self.at + 2, self.end)]
                if sign == "))" and not depth:
                    break
                depth += 1 if sign.startswith("(") else -1
                if depth < 0 or not sign.startswith(("(", ")")):
                    raise _UnclearError("after $(( that holds a quote or is not closed by ))")
                self.at += 1
        finally:
            self._change(start, Quoting.ARITHMETIC)
        self.at += 2

    def _here_word(self, *, strips_tabs: bool) -> tuple[str, bool, bool]:
        found = self._take(_HERE_WORD)
        if not found:
            raise _UnclearError("after a << that no plain word and lines follow")
        return found[2] or found[4], bool(found[1] or found[3]), strips_tabs

    def _document(self, word: str, is_literal: bool, strips_tabs: bool) -> None:
        tabs = r"\t*" if strips_tabs else ""
        last = re.compile(rf"^{tabs}{re.escape(word)}$", re.MULTILINE).search(self.line, self.at, self.end)
        if not last:
            raise _UnclearError("in a here-document that never ends")
        start, end = self.at, last.start()
        if is_literal:
            self._mark(start, end, "in a here-document whose word is quoted")
        elif "\\\n" in self.line[start:end]:
            raise _UnclearError("in or after a here-document with a line that ends in a backslash")
        else:
            _Reader(self.line, start, end, self.found, self.depth).read_all(as_document=True)
        self.at = last.end()

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.line, self.at, self.end):
            self.at = found.end()
        return found

    def _mark(self, start: int, end: int, quoting: Quoting | str) -> None:
        self.found.update({hole.span(): quoting for hole in HOLE.finditer(self.line, start, end)})

    def _change(self, start: int, quoting: Quoting | str) -> None:
        """Give another quoting to the holes from `start` on. One in single quotes is no longer understood."""
        for span, old in self.found.items():
            if span[0] >= start and isinstance(old, Quoting):
                is_known = old is not Quoting.SINGLE or isinstance(quoting, str)
                self.found[span] = quoting if is_known else "in single quotes inside $(( ))"
