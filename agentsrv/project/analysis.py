"""Analyses one text that an editor holds, which need not be saved."""

import os
import re
from functools import cached_property

from msgspec import Struct

from agentsrv.project.checking import Checker
from agentsrv.project.folder import Project
from fexlang.checking.facts import Kind, source_key
from fexlang.checking.fields import Binder
from fexlang.checking.findings import UNKNOWN, Findings, Report
from fexlang.checking.makers import Makers, StoredField
from fexlang.checking.passwords import with_passwords_noted, without_passwords
from fexlang.checking.walking import Walk, procedure_of
from fexlang.nodes import FileName
from fexlang.parsing import unquote
from fexlang.passwords.tracing import passwords_alone
from fexlang.references import NAME
from fexlang.source import lines_of
from fexlang.system_names import SYSTEM_NAMES

# The command round a cursor is seldom whole, so it cannot be parsed.
_SOURCE = re.compile(r"(?:\b(?:TABLEF?|DEFINE|MATCH|FILTER|MODIFY)|^)\s*FILE\s+(\S+)(?:[ \t]+IN[ \t]+(\S+))?", re.I)
_END = re.compile(r"(?:^|\s)END\s*$", re.IGNORECASE)


class Reference(Struct, frozen=True):
    """A place that names a procedure, a synonym, a function, a connection or a location."""

    kind: Kind
    name: str
    line: int
    column: int
    path: str | None
    """The file of a procedure, a synonym or a data file, if it is found."""


class Analysis:
    """What is known of one text in its project. Lines and columns count from 1.

    Make a new one for each version of the text. What was read and parsed for the one before is used again.
    """

    def __init__(self, project: Project, path: str, text: str) -> None:
        self.path = os.path.abspath(path)
        self.text = text
        self.checker = Checker(project, [self.path], {self.path: text})

    @cached_property
    def report(self) -> Report:
        """The problems and notes. One that lies in an included file has that `file`."""
        passwords = passwords_alone(self.path, self.text)
        return with_passwords_noted(without_passwords(self.checker.report(self.path, self.text), passwords), passwords)

    @cached_property
    def references(self) -> list[Reference]:
        """The names that a procedure's text spells out, in its order."""
        needs = {need for need in self._findings.needs if need.place.file == self.path and UNKNOWN not in need.name}
        found = (
            Reference(x.kind, x.name, x.place.line, x.place.column, self.checker.path_of(x.kind, x.name, self.path))
            for x in needs
        )
        return sorted(found, key=lambda each: (each.line, each.column, each.kind))

    def fields_of(self, source: FileName) -> list[StoredField]:
        """List the fields that a source is known to have, with those of its DEFINEs and JOINs."""
        known = self._binder.fields_of(source_key(source)).fields
        by_name = {field.name.upper(): field for field in reversed(known) if UNKNOWN not in field.name}
        return list(by_name.values())[::-1]

    def fields_at(self, line: int) -> list[StoredField]:
        """List the fields that the command round a line can name."""
        for number, text in reversed(list(enumerate(lines_of(self.text)[:line], 1))):
            if text.lstrip().startswith("-"):
                continue
            if number < line and _END.search(text):
                break
            if found := _SOURCE.search(text):
                return self.fields_of(FileName(unquote(found[1]), unquote(found[2] or "")))
        return []

    def variables_at(self, line: int) -> list[str]:
        """List the variables that the lines above and the files that they include mention, and then the system's."""
        above = procedure_of("\n".join(lines_of(self.text)[: line - 1]))
        included = filter(None, (self.checker.procedure(name, self.path) for name in above.includes))
        lines = [*above.lines, *(each for _, text in included for each in procedure_of(text).lines)]
        return list(dict.fromkeys([*(name for each in lines for name in NAME.findall(each.text)), *SYSTEM_NAMES]))

    @cached_property
    def _findings(self) -> Findings:
        return Walk(self.path, self.checker.procedure).through(self.text)

    @cached_property
    def _binder(self) -> Binder:
        return Binder(Makers(self._findings.made, self.path, self.text, self.checker))
