"""Cuts a procedure into the fragments that use something: commands, steps and statements."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from agentsrv.documents.abridging import abridged_uses
from agentsrv.documents.catalog import Document
from agentsrv.documents.uses import OF_DATA, command_uses, uses_among
from agentsrv.project.finder import hold_key
from agentsrv.project.scripts import is_script
from fexlang.applications import as_filedef
from fexlang.checking import facts
from fexlang.checking.facts import Fact, Role
from fexlang.checking.findings import UNKNOWN, Findings
from fexlang.checking.flows import schedule_facts, step_facts
from fexlang.checking.partial_text import DraftLine, PartialText
from fexlang.checking.walking import Walk
from fexlang.connectors import ENGINES
from fexlang.environment import parse_filedef
from fexlang.errors import FexError, Place
from fexlang.flows.reading import read_flow
from fexlang.nodes import FileName
from fexlang.procedure import Line
from fexlang.references import REFERENCE, Template
from fexlang.source import Source
from fexlang.sql import ANSWER_SET
from fexlang.stack import Command
from fexlang.statements import Include, Read, ReadFile, Write, parse_statement

_STATEMENTS: dict[str, Role] = {"INCLUDE": "calls", "READFILE": "reads", "READ": "reads", "WRITE": "writes"}
_PARTS = {"reads": "source", "looks up": "lookup", "iterates over": "iterator", "writes": "target"}
_EXECUTE = re.compile(r"(?:^[ \t]*|')EX(?:EC)?\s", re.IGNORECASE | re.MULTILINE)
_OPENS_OR_ENDS = re.compile(
    r"^[ \t]*(?:(TABLEF?|DEFINE|MODIFY|MATCH|SELECT|INSERT|MERGE|DELETE|UPDATE)\b|(&)|-RUN\b)|\bEND[ \t\r]*$",
    re.IGNORECASE | re.MULTILINE,
)
_COMPARED = re.compile(rf"\b(?:EQ|NE|LT|LE|GT|GE|LIKE)\s+(?:'[^'\n]*'|{UNKNOWN}+)")
_FORMAT = re.compile(r"\bFORMAT[ \t]+\S+", re.IGNORECASE)
_FOR_AN_ENGINE = re.compile(rf"SQL (?:{'|'.join(ENGINES.own)})\b")
_WORD = re.compile(r"\w+")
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
    connection: str = ""
    stands_for: FileName | None = None

    @property
    def kind(self) -> str:
        return "procedure" if self.role == "calls" else "synonym"

    @property
    def is_of_database(self) -> bool:
        """Whether it names a table with its connection or engine, and so has nothing to do with a synonym."""
        return bool(self.connection or _FOR_AN_ENGINE.match(self.how))

    @property
    def is_kept(self) -> bool:
        """Whether it writes something that outlasts the agent."""
        temporary = self.how.startswith(("HOLD", "SAV", "SQL PREPARE", "WORK", "step", "REJECTS", "CREATE SYNONYM"))
        placed = self.path or self.is_table or "." in self.name or "/" in hold_key(self.name)
        return self.role == "writes" and bool(placed or not temporary)


_Path = tuple[str, int]
"""What a FILEDEF names, and its line."""


class Fragment:
    """A command, step or statement that uses something. A command is parsed only when its `uses` are asked for."""

    def __init__(self, document: Document, paths: dict[str, list[_Path]], piece: "_Piece") -> None:
        self.word = piece.word
        """The first of a command or a statement; or STEP, SCHEDULE, or UNKNOWN if a variable supplies it."""
        self.source = piece.source
        """With the values of the variables that are certain, and UNKNOWN for the others."""
        self.line = piece.source.places[0].line
        self._found = piece.found
        self._paths = paths
        self._document = document

    @cached_property
    def uses(self) -> tuple[Use, ...]:
        found = _uses_of(self.word, self.source.text) if self._found is None else self._found
        return tuple(dict.fromkeys(_placed(each, self.source, self._document, self._paths) for each in found))

    @cached_property
    def words(self) -> set[str]:
        """Its words in capitals: at least those of the names and paths in its `uses`."""
        if self._found is None:
            text = _COMPARED.sub("", self.source.text.upper())
        else:
            text = " ".join(each.name for each in self._found).upper()
        return words_in([text, *(path for name, paths in self._paths.items() if name in text for path, _ in paths)])


class _Piece(Struct):
    word: str
    source: Source
    found: list[facts.Use] | None
    """None for a command."""


def words_in(names: Iterable[str]) -> set[str]:
    """Split names into words, in capitals. UNKNOWN is one too, if it is part of any."""
    text = " ".join(names).upper()
    words = set(_WORD.findall(text))
    return words | {UNKNOWN} if UNKNOWN in text else words


def fragments(document: Document, *, with_commands: bool = True) -> list[Fragment]:
    """Cut a procedure into fragments, in the order of its lines. What it includes is left to the included one."""
    walk = Walk(document.file, lambda name, file: None)
    commands: list[Command] = []
    walk.findings.commands = commands
    if with_commands:
        walk.through(document.text, guessing=False)
    paths: dict[str, list[_Path]] = {}
    for name, path in sorted(_filedefs(commands), key=lambda each: each[1][1]):
        paths.setdefault(name, []).append(path)
    pieces = [_Piece(UNKNOWN if UNKNOWN in each.word else each.word, each, None) for each in dict.fromkeys(commands)]
    for line in document.procedure.lines:
        if line.word in _STATEMENTS:
            pieces.append(_Piece(line.word, line.source(document.file), list(_statement(line))))
    for index in document.procedure.flows:
        pieces += _flow(document.procedure.lines[index].source(document.file))
    return sorted((Fragment(document, paths, piece) for piece in pieces), key=lambda fragment: fragment.line)


def may_call(text: str) -> bool:
    """Whether it has an EX, or a variable where a command could start. This spares most procedures the walk."""
    inside = False
    for found in _OPENS_OR_ENDS.finditer(text):
        if found[2] and not inside:
            return True
        inside = bool(found[1] or found[2])
    return bool(_EXECUTE.search(text))


@lru_cache(maxsize=4096)
def _uses_of(word: str, text: str) -> list[facts.Use]:
    """Find what a command uses. Phrases that stop the parser are left out."""
    if word == "GRAPH":  # which is refused, but names its files as a request does
        word, text = "TABLE", re.sub("GRAPH", "TABLE", text, count=1, flags=re.IGNORECASE)
    if word not in ("EX", *OF_DATA):
        return []
    with suppress(FexError):
        return abridged_uses(word, text)
    uses: list[facts.Use] = []
    text = _FORMAT.sub(lambda found: " " * len(found[0]), text)  # it may be one that is refused

    def attempt(rest: str) -> Iterable[Fact]:
        uses[:] = command_uses(word, rest)
        return ()

    PartialText([DraftLine(line, line, Place("")) for line in text.split("\n")], Findings()).judge(attempt)
    return uses


def _statement(line: Line) -> Iterator[facts.Use]:
    with suppress(FexError):
        if isinstance(statement := parse_statement(line), Include | ReadFile | Read | Write):
            connection = statement.connection if isinstance(statement, ReadFile) else None
            file = FileName(_spelled(statement.name), _spelled(connection or ()), offset=-1)
            yield facts.use_of(_STATEMENTS[line.word], file, "-" + line.word, must_exist=False)


def _spelled(template: Template) -> str:
    """Give a name with UNKNOWN for each of its variables."""
    return "".join(part if isinstance(part, str) else UNKNOWN for part in template)


def _flow(block: Source) -> Iterator[_Piece]:
    """Cut a flow into pieces: the header, and then each step."""
    try:
        flow = read_flow(block.text)
    except FexError:
        yield _Piece(UNKNOWN, block, [])
        return
    described = [schedule_facts(flow), *map(step_facts, flow.steps)]
    starts = [0, *(step.offset for step in flow.steps), len(block.text)]
    line = 0
    for (start, end), uses in zip(pairwise(starts), map(uses_among, described), strict=True):
        text = block.text[start:end]
        source = Source(text, block.places[line : line + text.count("\n") + 1])
        line += text.count("\n")
        found = [replace(each, offset=each.offset - start) for each in uses]
        yield _Piece("STEP" if start else "SCHEDULE", source, found)


def _filedefs(commands: list[Command]) -> Iterator[tuple[str, _Path]]:
    for command in commands:
        if text := command.text if command.word == "FILEDEF" else as_filedef(command.text):
            with suppress(FexError):
                if path := (filedef := parse_filedef(text)).path:
                    yield filedef.name.upper(), (path, command.places[0].line)


def _placed(found: facts.Use, source: Source, document: Document, paths: dict[str, list[_Path]]) -> Use:
    """Make a use with its line. Some offsets are those of the phrase, which may start on a line before the name."""
    name, start = found.name.strip(), max(found.offset, 0)
    word = re.compile(rf"(?<!\w){re.escape(name.rpartition('/')[2])}(?!\w)", re.I).search(source.text, start)
    line = source.place_of(word.start() if word else start).line
    given = paths.get(name.upper(), [("", line)])
    path, path_line = given[max(bisect_right(given, line, key=lambda each: each[1]) - 1, 0)]
    written_path = _written(path, path_line, document)
    if path and is_script(document.path):  # the name is the translator's own
        return Use(found.role, path, written_path.removeprefix("./").replace("|", ""), path_line, "SortCL")
    how = found.how + (f" IN {found.connection}".replace(UNKNOWN, "&...") if found.connection else "")
    where = (found.is_table, path, written_path, found.connection, found.stands_for)
    return Use(found.role, name, _written(name, line, document), line, how, *where)


def _written(name: str, line: int, document: Document) -> str:
    if UNKNOWN not in name:
        return name
    pattern = _VARIABLES.join(map(re.escape, re.split(f"{UNKNOWN}+", name)))
    found = re.findall(rf"(?<![\w&/.]){pattern}(?![\w&/])", document.lines[line - 1][:2000], re.IGNORECASE)
    return found[0] if len(set(found)) == 1 else name.replace(UNKNOWN, "&...")


def data_uses(found: list[Fragment]) -> list[tuple[Use, str]]:
    """Pair each use of data with its part: source, lookup, iterator, target, or work file if it only passes data on."""
    uses = [use for fragment in found for use in fragment.uses if use.role not in ("calls", "extends")]
    read = {ANSWER_SET, *(use.written.upper() for use in uses if use.role != "writes")}
    kept = {use.written.upper() for use in uses if use.is_kept}
    passing = {ANSWER_SET, *(use.written.upper() for use in uses if use.role == "writes")} & read - kept
    return [(use, "work file" if use.written.upper() in passing else _PARTS[use.role]) for use in uses]
