"""Cuts a procedure into the passages that use something: commands, steps and statements."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from agentsrv.documents.catalog import Document
from agentsrv.documents.uses import READERS, Found, Role, guessed_uses, step_uses
from agentsrv.project.finder import hold_key
from agentsrv.project.scripts import is_script
from fexlang.applications import as_filedef
from fexlang.checking.drafts import Draft, DraftLine
from fexlang.checking.findings import UNKNOWN, Fact, Findings
from fexlang.checking.walking import Walk
from fexlang.environment import parse_filedef
from fexlang.errors import FexError, Place
from fexlang.flows.reading import read_flow
from fexlang.procedure import Line
from fexlang.references import REFERENCE
from fexlang.source import Source
from fexlang.sql import ANSWER_SET
from fexlang.stack import Command
from fexlang.statements import Include, Read, ReadFile, Write, parse_statement

_STATEMENTS: dict[str, Role] = {"INCLUDE": "calls", "READFILE": "reads", "READ": "reads", "WRITE": "writes"}
_REFUSED = ("GRAPH", "MAINTAIN")
_PARTS = {"reads": "source", "looks up": "lookup", "iterates over": "iterator", "writes": "target"}
_EXECUTE = re.compile(r"(?:^[ \t]*|')EX(?:EC)?\s", re.IGNORECASE | re.MULTILINE)
_OPENS_OR_ENDS = re.compile(
    r"^[ \t]*(?:(TABLEF?|DEFINE|MODIFY|MATCH|SELECT|INSERT|MERGE|DELETE|UPDATE)\b|(&)|-RUN\b)|\bEND[ \t\r]*$",
    re.IGNORECASE | re.MULTILINE,
)
_VARIABLES = rf"(?:{re.sub(r'[?]P<[a-z]+>', '?:', REFERENCE.pattern)}\|?)+"


class Use(Struct, frozen=True):
    role: Role
    name: str
    """UNKNOWN in it stands for what only a run knows."""
    written: str
    """The name with its variables."""
    line: int
    how: str
    is_table: bool = False
    path: str = ""
    """What the nearest FILEDEF above gives the name, with UNKNOWN as in a name."""
    written_path: str = ""

    @property
    def kind(self) -> str:
        return "procedure" if self.role == "calls" else "synonym"

    @property
    def is_kept(self) -> bool:
        """Whether it writes something that outlasts the agent."""
        temporary = self.how.startswith(("HOLD", "SAV", "SQL PREPARE", "WORK", "step", "REJECTS", "CREATE SYNONYM"))
        placed = self.path or self.is_table or "." in self.name or "/" in hold_key(self.name)
        return self.role == "writes" and bool(placed or not temporary)


class Passage(Struct, frozen=True):
    word: str
    """The first of a command or a statement; or STEP, SCHEDULE, or UNKNOWN if a variable supplies it."""
    source: Source
    """With the values of the variables that are certain, and UNKNOWN for the others."""
    uses: tuple[Use, ...]

    @property
    def line(self) -> int:
        return self.source.places[0].line


_known: WeakKeyDictionary[Document, list[Passage]] = WeakKeyDictionary()


def passages(document: Document) -> list[Passage]:
    """In the order of its lines. What it includes is left to the included procedure."""
    if document not in _known:
        _known[document] = _read(document, only_calls=False)
    return _known[document]


def calling_passages(document: Document) -> list[Passage]:
    """Quicker, since it leaves out the commands that work on data."""
    return _read(document, only_calls=True)


def _read(document: Document, *, only_calls: bool) -> list[Passage]:
    walk = Walk(document.file, lambda name, file: None)
    commands: list[Command] = []
    walk.findings.commands = commands
    if not only_calls or _may_call(document.text):
        walk.through(document.text, guessing=False)
    paths: dict[str, list[_Path]] = {}
    for name, path in sorted(_filedefs(commands), key=lambda each: each[1][1]):
        paths.setdefault(name, []).append(path)
    pieces = [
        _command(command)
        for command in dict.fromkeys(commands)
        if not only_calls or command.word not in READERS or command.word == "EX"
    ]
    for line in document.procedure.lines:
        if line.word in _STATEMENTS:
            pieces.append((line.word, line.source(document.file), list(_statement(line))))
    for index in document.procedure.flows:
        pieces += _flow(document.procedure.lines[index].source(document.file))
    found = (
        Passage(word, source, tuple(dict.fromkeys(_placed(each, source, document, paths) for each in uses)))
        for word, source, uses in pieces
    )
    return sorted(found, key=lambda passage: passage.line)


_Piece = tuple[str, Source, list[Found]]
_Path = tuple[str, int]
"""What a FILEDEF names, and its line."""


def _may_call(text: str) -> bool:
    """Whether it has an EX, or a variable where a command could start. This spares most procedures the walk."""
    inside = False
    for found in _OPENS_OR_ENDS.finditer(text):
        if found[2] and not inside:
            return True
        inside = bool(found[1] or found[2])
    return bool(_EXECUTE.search(text))


def _command(command: Command) -> _Piece:
    return UNKNOWN if UNKNOWN in command.word else command.word, command, _uses_of(command.word, command.text)


@lru_cache(maxsize=4096)
def _uses_of(word: str, text: str) -> list[Found]:
    """The phrases that stop the parser are left out, as in a check, and read by their plain signs."""
    uses: list[Found] = []
    read = ""

    def attempt(rest: str) -> Iterable[Fact]:
        nonlocal read
        uses[:], read = list(READERS[word](rest)), rest
        return ()

    if word in READERS:
        lines = [DraftLine(line, line, Place("")) for line in text.split("\n")]
        Draft(lines, Findings()).judge(attempt)
    if read != text and word in (*READERS, *_REFUSED):
        uses += (each for each in guessed_uses(word, text) if read[each.offset : each.offset + 1] in ("", " "))
    return uses


def _statement(line: Line) -> Iterator[Found]:
    with suppress(FexError):
        if isinstance(statement := parse_statement(line), Include | ReadFile | Read | Write):
            name = "".join(part if isinstance(part, str) else UNKNOWN for part in statement.name)
            yield Found(_STATEMENTS[line.word], name, -1, "-" + line.word)


def _flow(block: Source) -> Iterator[_Piece]:
    """The header, and then each step."""
    try:
        flow = read_flow(block.text)
    except FexError:
        yield UNKNOWN, block, []
        return
    holidays = [Found("looks up", each.holidays, each.offset, "EXCEPT") for each in flow.schedules if each.holidays]
    starts = [0, *(step.offset for step in flow.steps), len(block.text)]
    line = 0
    for (start, end), uses in zip(pairwise(starts), [holidays, *map(step_uses, flow.steps)], strict=True):
        text = block.text[start:end]
        source = Source(text, block.places[line : line + text.count("\n") + 1])
        line += text.count("\n")
        yield "STEP" if start else "SCHEDULE", source, [replace(each, offset=each.offset - start) for each in uses]


def _filedefs(commands: list[Command]) -> Iterator[tuple[str, _Path]]:
    for command in commands:
        if text := command.text if command.word == "FILEDEF" else as_filedef(command.text):
            with suppress(FexError):
                if path := (filedef := parse_filedef(text)).path:
                    yield filedef.name.upper(), (path, command.places[0].line)


def _placed(found: Found, source: Source, document: Document, paths: dict[str, list[_Path]]) -> Use:
    """Some offsets are those of the phrase, which may start on a line before the name."""
    name, start = found.name.strip(), max(found.offset, 0)
    spelled = re.compile(rf"(?<!\w){re.escape(name.rpartition('/')[2])}(?!\w)", re.I).search(source.text, start)
    line = source.place_of(spelled.start() if spelled else start).line
    given = paths.get(name.upper(), [("", line)])
    path, path_line = given[max(bisect_right(given, line, key=lambda each: each[1]) - 1, 0)]
    written_path = _written(path, path_line, document)
    if path and is_script(document.path):  # the name is the translator's own
        return Use(found.role, path, written_path.removeprefix("./").replace("|", ""), path_line, "SortCL")
    return Use(found.role, name, _written(name, line, document), line, found.how, found.is_table, path, written_path)


def _written(name: str, line: int, document: Document) -> str:
    if UNKNOWN not in name:
        return name
    pattern = _VARIABLES.join(map(re.escape, re.split(f"{UNKNOWN}+", name)))
    found = re.findall(rf"(?<![\w&/.]){pattern}(?![\w&/])", document.lines[line - 1][:2000], re.IGNORECASE)
    return found[0] if len(set(found)) == 1 else name.replace(UNKNOWN, "&...")


def data_uses(found: list[Passage]) -> list[tuple[Use, str]]:
    """Each with the part that it plays: source, lookup, iterator, target, or work file if it only passes data on."""
    uses = [use for passage in found for use in passage.uses if use.role not in ("calls", "extends")]
    read = {ANSWER_SET, *(use.written.upper() for use in uses if use.role != "writes")}
    kept = {use.written.upper() for use in uses if use.is_kept}
    passing = {ANSWER_SET, *(use.written.upper() for use in uses if use.role == "writes")} & read - kept
    return [(use, "work file" if use.written.upper() in passing else _PARTS[use.role]) for use in uses]
