"""The one translation of a SortCL script, which running, checking and importing all use."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from fexlang.errors import Code, FexError, Place
from fexlang.references import NAME
from fexlang.sortcl import actions
from fexlang.sortcl.inputs import alias_of, prepare, scan
from fexlang.sortcl.job import Job, Section, job_of
from fexlang.sortcl.nodes import Join, Names, Statement, fault
from fexlang.sortcl.outputs import has_frame, open_transactions, targets, write_target
from fexlang.sortcl.reading import Include, Reader
from fexlang.sortcl.rows import Rows
from fexlang.sortcl.spelling import stacked, template
from fexlang.sortcl.writing import Held, Writer
from fexlang.system_names import is_system_name


class Translation(Struct):
    """The procedure and synonyms that a script becomes. With `problems` it has no lines."""

    problems: list[FexError]
    lines: list[tuple[str, int]] = []
    """Those of the procedure, each with the line of the script that it comes from."""
    synonyms: dict[str, str] = {}
    """The text of each Master and Access File, by its name."""

    @property
    def procedure(self) -> str:
        return "".join(f"{line}\n" for line, _ in self.lines)

    def standing_alone(self) -> list[tuple[str, int]]:
        """The procedure, after lines that make its synonyms for the agent alone."""
        if self.problems:
            raise self.problems[0]
        lines = []
        for name, text in self.synonyms.items():
            stem, ending = name.split(".")
            kind = "MASTER" if ending == "mas" else "ACCESS"
            lines += [f"EX -LINES * EDAPUT {kind}, {stem}, C, MEM", *text.splitlines(), "EDAPUT*"]
        return [(line, 1) for line in lines] + self.lines


def translate(text: str, file: str, folder: str, include: Include) -> Translation:
    """Translate a script. `folder` is its own, from the project folder unless it lies outside."""
    problems: list[FexError] = []
    with _collecting(problems, Place(file, 1, 1)):
        job = job_of(list(Reader(include, problems).statements(text, (file,))), problems)
        if not job.inputs and not problems:
            raise fault("a script needs an /INFILE")
        if not problems:
            writer = Writer(posixpath.splitext(posixpath.basename(file))[0], folder)
            _Translator(job, writer, problems).write()
    if problems:
        distinct = {(error.places[0], error.message): error for error in problems}
        return Translation(sorted(distinct.values(), key=lambda error: (error.places[0].file, error.places[0].line)))
    lines = [(f"-* Translated from the SortCL script {posixpath.basename(file)!r}.", 1), *_variables(writer, text)]
    synonyms = {name: text for synonym in writer.synonyms for name, text in synonym.files().items()}
    return Translation([], lines + writer.lines, synonyms)


@contextmanager
def _collecting(problems: list[FexError], place: Place) -> Iterator[None]:
    try:
        yield
    except FexError as error:
        problems.append(error if error.places else error.at(place))
    except RecursionError:
        problems.append(FexError(Code.LIMIT_EXCEEDED, "this is nested too deeply", place=place))


def _variables(writer: Writer, script: str) -> list[tuple[str, int]]:
    """Write the lines that give each `$NAME` its value: a parameter, or else an environment variable."""
    spellings = {f"&{name.upper()}": name for name in re.findall(r"\$\{?(\w+)", script)}
    first_uses: dict[str, int] = {}
    for line, number in writer.lines:
        for name in NAME.findall("" if line.startswith("-*") else line.replace("&|", "")):
            if name in spellings:
                first_uses.setdefault(name, number)
    return [(line, number) for name, number in first_uses.items() for line in _defaulting(name, spellings[name])]


def _defaulting(name: str, spelling: str) -> list[str]:
    """Write one variable's default. With no value it must fail the run, and not take a system variable's."""
    outside, label = f"GETENV('{spelling}')", f"HAS_{name[1:]}"
    if is_system_name(name):
        lines = [f"-DEFAULT {name} = ' '", f"-IF ASIS({name}) NE ' ' GOTO {label};"]
        return [*lines, f"-SET {name} = IF ASIS({outside}) EQ ' ' THEN {name}_PARAMETER ELSE {outside};", f"-{label}"]
    return [f"-IF {name}.EXISTS OR ASIS({outside}) EQ ' ' GOTO {label};", f"-SET {name} = {outside};", f"-{label}"]


class _Translator:
    def __init__(self, job: Job, writer: Writer, problems: list[FexError]) -> None:
        self.job = job
        self.writer = writer
        self.problems = problems
        self.holds: list[tuple[Held, str]] = []
        self.counts: list[tuple[str, str]] = []
        """For /STATISTICS: each variable, and what it counts."""

    def write(self) -> None:
        job, writer = self.job, self.writer
        action = job.action or job.inputs[-1].head
        if not job.outputs:
            job.outputs.append(Section(Names("OUTFILE", action.place, action.line, ("stdout",))))
        inputs = []
        for section in job.inputs:
            for path in section.head.names:
                with _collecting(self.problems, section.head.place):
                    inputs.append((section, path, self._input(section, path)))
        with _collecting(self.problems, action.place):
            records = None if self.problems else self._action(inputs)
        if self.problems or not records:
            return
        if len(job.outputs) > 1 or has_frame(job.outputs[0]) or job.statistics:
            writer.remark(action, "The records, in order, for every output")
            records = self._held(action, records, "kept", "kept")
        all_targets = targets(job)
        first_table = next((sections for sections in all_targets if sections[0].process == "ODBC"), None)
        for sections in all_targets:
            with _collecting(self.problems, sections[0].head.place):
                if sections is first_table:
                    open_transactions(job, writer)
                self._output(sections, records)
        for head, query, destination in writer.postponed:
            writer.query(head, query, destination)
        for held, count in reversed(self.holds):
            writer.release(held, count)
        if job.statistics:
            self._statistics(job.statistics)

    def _output(self, sections: list[Section], records: Rows) -> None:
        others = write_target(self.job, sections, records.branch(records.namer.copy()), self.writer)
        if count := self._count("written", f"written to {sections[0].path}"):
            lines = f"&LINES - {others}" if others else "&LINES"
            rows = "&TRANS - &REJECTS" if sections[0].process == "ODBC" else lines
            self.writer.write(sections[0].head, "-RUN", f"-SET {count} = {rows};")

    def _input(self, section: Section, path: str) -> Rows:
        rows = scan(self.job, section, path, self.writer)
        if self.job.statistics:
            rows = self._held(section.head, rows, "read", f"read from {path}")
        prepare(self.job, section, path, rows, self.writer)
        return rows

    def _action(self, inputs: list[tuple[Section, str, Rows]]) -> Rows:
        job, writer = self.job, self.writer
        sorts = job.action is None or job.action.word in ("SORT", "MERGE")
        rules = [*job.keys, *(rule for word, rule in job.key_rules.items() if word != "STABLE")]
        if job.action and not sorts and rules:
            raise fault(f"/{rules[0].word} goes with /SORT or /MERGE, not with /{job.action.word}", rules[0])
        if isinstance(job.action, Join):
            sides: dict[str, list[Rows]] = {}
            for section, path, rows in inputs:
                sides.setdefault(alias_of(section, path).upper(), []).append(rows)
            joined = {alias: actions.concatenated(parts, writer) for alias, parts in sides.items()}
            return actions.join(job, job.action, joined, writer)
        rows = actions.concatenated([rows for _, _, rows in inputs], writer)
        if sorts:
            actions.sort(job, rows, writer)
        return rows

    def _held(self, at: Statement, rows: Rows, hint: str, counted: str) -> Rows:
        rows, held = self.writer.hold(at, rows, hint)
        self.holds.append((held, self._count(hint, counted)))
        return rows

    def _count(self, hint: str, counted: str) -> str:
        if not self.job.statistics:
            return ""
        self.counts.append((self.writer.variable(hint), counted))
        return self.counts[-1][0]

    def _statistics(self, statement: Names) -> None:
        writer, name = self.writer, self.writer.file_name("statistics")
        writer.remark(statement, "Statistics")
        began, ended = writer.variable("BEGAN"), writer.variable("ENDED")
        writer.lines.insert(0, (f"-SET {began} = DT_CURRENT_DATETIME(MILLISECOND);", statement.line))
        writer.write(statement, f"FILEDEF {name} DISK {writer.path(statement, statement.names[0])}", "-RUN")
        writer.write(statement, f"-SET {ended} = DT_CURRENT_DATETIME(MILLISECOND);")
        lines = [f"Records {stacked(template(what, escapes=False))}: {count}" for count, what in self.counts]
        for line in (*lines, f"Began: {began}", f"Ended: {ended}"):
            writer.write(statement, f"-WRITE {name} {line}")
        writer.write(statement, f"-CLOSE {name}")
