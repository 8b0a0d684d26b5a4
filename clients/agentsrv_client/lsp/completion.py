"""Completion in an editor: the console's offers, with the names that the project and the text hold."""

import os
import re
from collections.abc import Iterable

from agentsrv.project.terms import project_terms
from agentsrv.protocol import Term
from agentsrv_client.console.expecting import Expected, expected_in
from agentsrv_client.console.offers import Offer, offers_for
from agentsrv_client.console.splitting import last_command
from agentsrv_client.lsp.files import ProjectFiles
from agentsrv_client.lsp.navigation import Navigator
from agentsrv_client.lsp.symbols import declared_fields, symbol_at
from agentsrv_client.lsp.texts import Text
from fexlang.checking.commands import CHECKS
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.makers import made_by
from fexlang.checking.walking import procedure_of
from fexlang.nodes import FileName
from fexlang.procedure import Kind

_STEP = re.compile(r"\bSTEP\s+(\w+)", re.IGNORECASE)
_MADE_AS = {"source": "synonym", "filedef": "synonym", "function": "function", "connection": "connection"}
_OF_PROJECT = ("procedure", "source", "variable")


def completions(text: Text, line: int, column: int, files: ProjectFiles) -> tuple[str, list[Offer]]:
    """The begun word before a place, and what it could become."""
    typed = "\n".join([*text.lines[:line], text.lines[line][:column]])
    if text.language == "procedure":
        word, expected = expected_in(*last_command(typed), text.context(line, column).after)
    else:
        word, expected = _expected_in_declarations(text, line, column)
    if "console" in expected.kinds:
        return word, []
    return word, offers_for(word, expected, _Names(text, line, word, files), typed, is_asked=bool(word))


def _expected_in_declarations(text: Text, line: int, column: int) -> tuple[str, Expected]:
    """In a synonym or a script, expect what a name at that place would be taken for."""
    before = text.lines[line][:column]
    probe = symbol_at(Text(text.path, before + "x"), 0, column + 1)
    if probe is None or probe.is_declared:
        return "", Expected()
    has_functions = (
        probe.kind == "field" and text.language == "synonym" and re.match(r"(?i)\s*(DEFINE|COMPUTE)", before)
    )
    return probe.name[:-1], Expected(
        (probe.kind, "function") if has_functions else (probe.kind,), sources=(FileName(""),)
    )


class _Names:
    """The names that are known at a line. No database is asked."""

    def __init__(self, text: Text, line: int, word: str, files: ProjectFiles) -> None:
        self._text, self._line, self._word, self._files = text, line, word, files
        self._analysis = files.analysis(text)
        self._family = files.with_included(text) if text.language == "procedure" else []

    def of_kind(self, kind: str) -> list[Term]:
        text = self._text
        match kind:
            case "command":
                return [Term("command", word) for word in CHECKS]
            case "label":
                labels = (
                    line.word
                    for each in self._family
                    for line in procedure_of(each.content).lines
                    if line.kind is Kind.LABEL
                )
                return [Term("command", name) for name in labels]
            case "step":
                return [Term("command", name) for name in _STEP.findall(text.context(self._line, 0).after)]
            case "variable":
                everywhere = self._files.all_texts() if self._word.startswith("&&") else []
                names = [name for each in (*self._family, *everywhere) for name in each.variables]
                own = [Term("variable", name) for name in dict.fromkeys(names) if name != self._word]
            case "connection":
                own = [Term("connection", name) for name in self._analysis.checker.names("connection", text.path)]
            case _:
                own = []
        made = (
            each for file in self._family for same in made_by(file.path, file.content).by_stem.values() for each in same
        )
        own += [
            Term("command", each.name, "made here")
            for each in made
            if each.kind == _MADE_AS.get(kind) and each.understood and each.name and UNKNOWN not in each.name
        ]
        stored = project_terms(self._files.finder, os.path.dirname(text.path)) if kind in _OF_PROJECT else []
        return own + [term for term in stored if term.kind == kind]

    def fields(self, source: FileName, kind: str) -> list[Term]:
        if self._text.language != "procedure":
            texts = Navigator(self._files).fields.declaring(self._text)
            return [Term("field", name) for text in texts for name in declared_fields(text)]
        return [Term("field", each.name, each.format) for each in self._analysis.fields_of(source)]

    def tables(self, connections: Iterable[str], *, may_connect: bool) -> dict[str, list[Term]]:
        return {}
