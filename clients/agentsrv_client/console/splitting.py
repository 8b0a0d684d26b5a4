"""Cuts typed text into the commands that can run by themselves, and says what an unfinished one waits for.

It has no grammar of its own. To learn whether a command goes on, it offers the language's splitters one more line.
"""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from fexlang import statements
from fexlang.errors import FexError, Place
from fexlang.procedure import Kind, Line, Procedure
from fexlang.source import lines_of
from fexlang.stack import StackedLine, next_command

SEMICOLON = "a semicolon"
NEXT_LINE = "the next line"

_OPEN = sys.maxsize
_ENDINGS = ("EXIT", "QUIT")


class Entry(NamedTuple):
    """What is sent as one run."""

    text: str
    line: int
    """Where it starts in the whole text, from 1."""
    stops: bool = False
    """It is -EXIT or -QUIT, so nothing after it runs."""


class Waiting(NamedTuple):
    reason: str
    optional: bool = False
    """It could run as it is."""
    hyphen: bool = False
    """The next line must start with one."""


class Split(NamedTuple):
    entries: list[Entry]
    waiting: Waiting | None
    """Set if the last entry is unfinished."""


class _Span(NamedTuple):
    first: int
    last: int
    waiting: Waiting | None = None


def split(text: str, *, final: bool = False) -> Split:
    """Cut typed text into entries that can run alone. If it is `final`, no later line can jump back into it."""
    texts = lines_of(text)
    while texts and not texts[-1].strip():
        texts.pop()
    procedure = Procedure("\n".join(texts))
    spans = [*_stacked(procedure.lines), *_others(procedure.lines, texts), *_jumps(procedure, len(texts), final)]
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda span: span.first):
        if merged and span.first <= merged[-1].last:
            outer = merged.pop()
            # The innermost thing that must be finished is the one to tell of.
            reasons = filter(None, (span.waiting, outer.waiting))
            waiting = min(reasons, key=lambda each: each.optional and not each.hyphen, default=None)
            span = _Span(outer.first, max(outer.last, span.last), waiting)
        merged.append(span)
    stopping = {line.number for line in procedure.lines if line.kind is Kind.STATEMENT and line.word in _ENDINGS}
    entries = [Entry("\n".join(texts[first - 1 : last]), first, first in stopping) for first, last, _ in merged]
    return Split(entries, merged[-1].waiting if merged else None)


def last_command(text: str) -> tuple[Kind, str]:
    """The statement, flow or stacked command in which the text ends, from its start. A comment is BLANK."""
    lines = Procedure(text + "x").lines  # the letter makes an empty last line count
    if not lines or _last_number(lines[-1]) < len(lines_of(text)) or text.rpartition("\n")[2].lstrip()[:2] == "-*":
        return Kind.BLANK, ""
    if lines[-1].kind is not Kind.TEXT:
        return lines[-1].kind, "\n".join(lines_of(text)[lines[-1].number - 1 :])
    first = max((span.first for span in _stacked(lines)), default=lines[-1].number)
    return Kind.TEXT, "\n".join(line.text for line in lines if line.kind is Kind.TEXT and line.number >= first)[:-1]


def extents(text: str) -> Iterator[tuple[Kind, list[int]]]:
    """Each statement, label, flow and stacked command, whole or not, with the numbers of its lines."""
    lines = Procedure(text).lines
    stacked = [line.number for line in lines if line.kind is Kind.TEXT]
    for first, last, _ in _stacked(lines):
        yield Kind.TEXT, stacked[bisect_left(stacked, first) : bisect_right(stacked, last)]
    for line in lines:
        if line.kind not in (Kind.TEXT, Kind.BLANK):
            yield line.kind, list(range(line.number, _last_number(line) + 1))


def _last_number(line: Line) -> int:
    return line.number + line.text.count("\n")


def _stacked(lines: list[Line]) -> Iterator[_Span]:
    stack = [StackedLine(line.text, Place("", line.number)) for line in lines if line.kind in (Kind.TEXT, Kind.BLANK)]
    position = 0
    while position < len(stack):
        start = position
        command, position = next_command(stack, start)
        if command is None:
            if position < len(stack):
                yield _Span(stack[position].place.line, _OPEN, Waiting("END"))
            return
        first, last = command.places[0].line, command.places[-1].line
        if position == len(stack) and _takes_more(stack[start:]):
            yield _Span(first, _OPEN, Waiting(NEXT_LINE, optional=True))
        else:
            yield _Span(first, last)


def _takes_more(command: list[StackedLine]) -> bool:
    found, position = next_command([*command, StackedLine("x", Place(""))], 0)
    return found is None or position > len(command)


def _others(lines: list[Line], texts: list[str]) -> Iterator[_Span]:
    for line in lines:
        if line.kind not in (Kind.TEXT, Kind.BLANK):
            yield _Span(line.number, _last_number(line))
    last = next((line for line in reversed(lines) if line.kind is not Kind.BLANK), None)
    if last and last.kind in (Kind.STATEMENT, Kind.FLOW):
        probed = Procedure("\n".join([*texts[last.number - 1 :], "- x"])).lines[0]
        if _last_number(probed) > len(texts):
            reason = NEXT_LINE if last.word.startswith(("DEFAULT", "READ", "WRITE")) else SEMICOLON
            yield _Span(last.number, _OPEN, Waiting("END") if last.kind is Kind.FLOW else Waiting(reason, True, True))


def _jumps(procedure: Procedure, end: int, final: bool) -> Iterator[_Span]:
    """Yield the span from each jump to its label, since the two must be in one run."""
    lines = procedure.lines
    unused = {index for index, line in enumerate(lines) if line.kind is Kind.LABEL and _parsed(line)}
    spans = []
    for index, line in enumerate(lines):
        for label in _targets(line):
            places = procedure.labels.get(label, []) if label else []
            passed = bisect_right(places, index)
            target = places[passed - 1] if passed and line.word != "REPEAT" else next(iter(places[passed:]), None)
            if target is None:
                waiting = Waiting(f"the label -{label}" if label else "its label", optional=not label)
                spans.append(_Span(line.number, _OPEN, waiting))
            else:
                unused.discard(target)
                first, last = sorted((line.number, lines[target].number))
                # Whether an -EXIT in here is reached is known only to the run, which so needs all that follows.
                may_stop = any(each.word in _ENDINGS for each in lines[min(index, target) : max(index, target) + 1])
                spans.append(_Span(first, end if may_stop else last))
    yield from spans
    if unused and not final:
        label_line = lines[min(unused)]
        yield _Span(label_line.number, _OPEN, Waiting(f"a jump back to -{label_line.word}", optional=True))


def _targets(line: Line) -> list[str]:
    """The labels that a line may go to. One that a variable names is empty."""
    match _parsed(line) if line.kind is Kind.STATEMENT and line.word in ("IF", "GOTO", "REPEAT") else None:
        case statements.If(jumps, otherwise):
            labels = [*(label for _, label in jumps), *filter(None, [otherwise])]
        case statements.Goto(label) | statements.Repeat(label):
            labels = [label]
        case _:
            return []
    names = [label[0].upper() if len(label) == 1 and isinstance(label[0], str) else "" for label in labels]
    return [name for name in names if (line.word, name) != ("IF", "CONTINUE")]


def _parsed(line: Line) -> statements.Statement | None:
    """Parse a statement, or give None for an error. Such a line counts as whole: running it tells of the error."""
    try:
        return statements.parse_statement(line)
    except FexError:
        return None
