"""Analyses one text that an editor holds, which need not be saved."""

import os
from functools import cached_property

from agentsrv.project.checking import Checker
from agentsrv.project.folder import Project
from fexlang.checking.facts import source_key
from fexlang.checking.fields import Binder
from fexlang.checking.findings import UNKNOWN, Findings, Report
from fexlang.checking.makers import Makers, StoredField
from fexlang.checking.passwords import with_passwords_noted, without_passwords
from fexlang.checking.walking import Walk
from fexlang.nodes import FileName
from fexlang.passwords.tracing import passwords_alone


class Analysis:
    """What is known of one text in its project.

    Make a new one for each version of the text. What was read and parsed for the one before is used again.
    """

    def __init__(self, project: Project, path: str, text: str, unsaved: dict[str, str] | None = None) -> None:
        """`unsaved` has the texts of the editor's other files, by their absolute paths."""
        self.path = os.path.abspath(path)
        self.text = text
        texts = (unsaved or {}) | {self.path: text}
        self.checker = Checker(project, texts, texts)

    @cached_property
    def report(self) -> Report:
        """The problems and notes. One that lies in an included file has that `file`."""
        passwords = passwords_alone(self.path, self.text)
        return with_passwords_noted(without_passwords(self.checker.report(self.path, self.text), passwords), passwords)

    def fields_of(self, source: FileName) -> list[StoredField]:
        """List the fields that a source is known to have, with those of its DEFINEs and JOINs."""
        known = self._binder.fields_of(source_key(source)).fields
        by_name = {field.name.upper(): field for field in reversed(known) if UNKNOWN not in field.name}
        return list(by_name.values())[::-1]

    @cached_property
    def _findings(self) -> Findings:
        return Walk(self.path, self.checker.procedure).through(self.text)

    @cached_property
    def _binder(self) -> Binder:
        return Binder(Makers(self._findings.made, self.path, self.text, self.checker))
