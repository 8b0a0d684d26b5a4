"""What `check` finds in a text that is being edited, each with the stretch to underline."""

import os
import re
from typing import Literal, NamedTuple

from agentsrv_client.lsp.files import ProjectFiles
from agentsrv_client.lsp.texts import Span, Text
from fexlang.checking.findings import Problem
from fexlang.errors import Code

_TOKEN = re.compile(r"'[^']*'?|-?&*[\w$#@][\w$#@./]*|\S")


class Diagnostic(NamedTuple):
    span: Span
    message: str
    code: int
    severity: Literal["problem", "warning", "note"]
    """A warning is of something that a run will not act on. A note is of something that could not be judged."""


def diagnose(text: Text, files: ProjectFiles) -> list[Diagnostic]:
    report = files.analysis(text).report
    found = [Diagnostic(*_placed(each, text, files), each.code, "problem") for each in report.problems]
    found += [
        Diagnostic(*_placed(each, text, files), each.code, "warning" if each.code else "note") for each in report.notes
    ]
    if fault := files.fault:
        message = f"{fault.places[0]}: {fault.message}" if fault.places else fault.message
        found.append(Diagnostic(_span(text, 0, 0), message, Code.BAD_CONFIGURATION, "problem"))
    return found


def _placed(problem: Problem, text: Text, files: ProjectFiles) -> tuple[Span, str]:
    """Give a problem's place and message. One in another file is shown where this text names that file."""
    path = os.path.abspath(problem.file)
    if path == text.path:
        return _span(text, problem.line - 1, problem.column - 1), problem.message
    mentions = text.find(os.path.splitext(os.path.basename(path))[0])
    in_code = (each for each in mentions if not text.lines[each.line].lstrip().startswith("-*"))
    return next(in_code, _span(text, 0, 0)), f"{files.project.relative(path)}:{problem.line}: {problem.message}"


def _span(text: Text, line: int, column: int) -> Span:
    """The token at a place or, past the end of a line, the line's last."""
    line = min(line, len(text.lines) - 1)
    tokens = list(_TOKEN.finditer(text.lines[line]))
    token = next((each for each in tokens if each.end() > column), tokens[-1] if tokens else None)
    if token is None:
        return Span(text.path, line)
    return Span(text.path, line, column if token.start() < column < token.end() else token.start(), token.end())
