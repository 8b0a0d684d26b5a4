"""The order in which a procedure with no flow block makes its calls and loads, found by following its jumps."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator

from agentsrv.documents import flow_text
from agentsrv.documents.catalog import Document
from agentsrv.documents.diagram import Arrow, Box, Diagram, Kind
from agentsrv.documents.fragments import Fragment
from fexlang import statements
from fexlang.errors import FexError
from fexlang.procedure import Line, jump_targets
from fexlang.references import Template

MOST_ARROWS = 12
"""Out of one box. Where every call may be jumped over, each would otherwise lead to all the later ones."""

_CODE = re.compile(
    r"\(?(?P<variable>&&CM__RETURN|&FOCERRNUM|&RETCODE|&RET_CODE|&&\w+_RC) (?P<relation>EQ|NE) 0\)?", re.IGNORECASE
)
_BUILT_IN = re.compile(r"\b(CMWAIT|EDAMAIL)\b", re.IGNORECASE)
_ELSE = "ELSE"

_Way = tuple[int, str]
"""The index of a line that may come next, and the test that leads there."""


def chain_diagram(document: Document, found: list[Fragment]) -> Diagram:
    lines = document.procedure.lines
    numbers = [line.number for line in lines]
    boxes: dict[int, Box] = {}
    for fragment in found:
        if box := _box(fragment, document):
            boxes.setdefault(bisect_left(numbers, fragment.line), box)
    ways = _Ways(document)
    order = list(ways.boxes_from(0, boxes, most=len(boxes)))
    positions = {index: position for position, index in enumerate(order)}
    arrows = []
    for index in order:  # which grows, so that the boxes stand in the order in which a run meets them
        following = ways.boxes_from(index + 1, boxes, most=MOST_ARROWS)
        for target, test in following.items():
            if target not in positions:
                positions[target] = len(order)
                order.append(target)
            arrows.append(_arrow(positions[index], positions[target], test, len(following) == 1))
    order += (index for index in boxes if index not in positions)
    return Diagram("", tuple(boxes[index] for index in order), tuple(arrows))


def _box(fragment: Fragment, document: Document) -> Box | None:
    where, note = (f"line {fragment.line}",), document.comment_above(fragment.line)
    if call := next((use for use in fragment.uses if use.role == "calls"), None):
        word, _, waiting = call.how.partition(", ")
        kind: Kind = "stored" if word == "EX" else "include" if word == "-INCLUDE" else "agent"
        rows = tuple(f"FOR EACH ROW IN {use.written}" for use in fragment.uses if use.role == "iterates over")
        application, _, name = call.written.rpartition("/")
        lines = (f"{word} in {application}" if application else word, *rows)
        return Box(name, kind, "", lines, (waiting,) if waiting else (), where, note, repeats=bool(rows))
    if fragment.word == "EX" and (built_in := _BUILT_IN.search(fragment.source.text)):
        return Box(built_in[1].upper(), "action", details=where, note=note)
    if load := next((use for use in fragment.uses if use.is_kept and use.how != "CREATE SYNONYM"), None):
        return Box(load.written, "data", lines=(load.how,), details=where, note=note)
    return None


def _arrow(source: int, target: int, test: str, is_alone: bool) -> Arrow:
    if code := _CODE.fullmatch(test):
        ending = "SUCCEEDED" if code["relation"] == "EQ" else "FAILED"
        return Arrow(source, target, ending, test=ending)
    return Arrow(source, target, "NEXT", test="" if test == _ELSE and is_alone else test)


def _otherwise(tests: list[str]) -> str:
    if len(tests) == 1 and (code := _CODE.fullmatch(tests[0])):
        return f"{code['variable']} {'NE' if code['relation'] == 'EQ' else 'EQ'} 0"
    return _ELSE


class _Ways:
    def __init__(self, document: Document) -> None:
        self.lines = document.procedure.lines
        self.labels = document.procedure.labels
        self.loops: dict[int, int] = {}
        """For the label that ends a -REPEAT, the line that starts it."""
        self.known = {index: list(self._from(line, index)) for index, line in enumerate(self.lines)}

    def boxes_from(self, start: int, boxes: dict[int, Box], most: int) -> dict[int, str]:
        """The boxes that can come first, each with the first test that holds on the way."""
        found: dict[int, str] = {}
        seen, pending = set(), deque([(start, "", "")])
        while pending and len(found) < most:
            index, test, failed = pending.popleft()
            if index in boxes:
                found.setdefault(index, test)
            elif index in self.known and (index, failed) not in seen:
                seen.add((index, failed))
                line = self.lines[index]
                # A return code that was found not to be 0 stays so, until it is set.
                failed = "" if line.word == "SET" and failed in line.text.partition("=")[0] else failed
                for following, taken in self.known[index]:
                    code = _CODE.fullmatch(taken)
                    if not (code and code.groups() == (failed, "EQ")):
                        failing = code["variable"] if code and code["relation"] == "NE" else failed
                        pending.append((following, test if test not in ("", _ELSE) else taken or test, failing))
        return found

    def _from(self, line: Line, index: int) -> Iterator[_Way]:
        if index in self.loops:
            yield self.loops[index] + 1, "REPEAT"
        if line.word not in ("IF", "GOTO", "REPEAT", "EXIT", "QUIT"):
            yield index + 1, ""
            return
        try:
            statement = statements.parse_statement(line)
        except FexError:
            yield from (way for label in jump_targets(line.text) for way in self._to((label,), index, ""))
            yield index + 1, ""
            return
        match statement:
            case statements.Goto(label):
                yield from self._to(label, index, "")
            case statements.If(jumps, otherwise):
                tests = [flow_text.expression(test) for test, _ in jumps]
                for test, (_, label) in zip(tests, jumps, strict=True):
                    yield from self._to(label, index, test)
                yield from self._to(otherwise or ("CONTINUE",), index, _otherwise(tests))
            case statements.Repeat(label):
                self.loops.update((end, index) for end, _ in self._to(label, index, "") if end > index)
                yield index + 1, ""

    def _to(self, label: Template, index: int, test: str) -> Iterator[_Way]:
        """Yield the ways to a label. One that a variable names may be any that fits."""
        if all(isinstance(part, str) for part in label):
            name = "".join(map(str, label)).upper()
            targets = [index + 1] if name == "CONTINUE" else self.labels.get(name, [])
            yield from ((target, test) for target in sorted(targets, key=lambda target: target <= index)[:1])
        else:
            pattern = "".join(re.escape(part.upper()) if isinstance(part, str) else ".*" for part in label)
            yield from ((found[0], name) for name, found in self.labels.items() if re.fullmatch(pattern, name))
