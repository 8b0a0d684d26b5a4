"""Checks names against the patterns under `[names]` in the configuration."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from agentsrv.project.config import Names
from agentsrv.project.files import read_text
from agentsrv.project.finder import PROCEDURE_ENDINGS
from fexlang.checking.findings import Problem, Report
from fexlang.checking.walking import procedure_of
from fexlang.errors import Code, FexError, Place
from fexlang.flows.reading import read_flow
from fexlang.procedure import Kind
from fexlang.system_names import is_system_name

_GIVEN = re.compile(r"(?:^\s*(?:SET|DEFAULT[SH]?)\s+|(?<=,)\s*)(&&?\w+)(?=\s*=)", re.IGNORECASE)


def with_names_checked(report: Report, names: Names) -> Report:
    if names == Names():
        return report
    problems = list(report.problems)
    with suppress(FexError):  # the check has reported it
        for kind, name, place in _names_in(report.file):
            pattern = getattr(names, kind + "s")
            if pattern and not re.fullmatch(pattern, name.lstrip("&")):
                message = f"the {kind} name {name} does not match {pattern}, which names.{kind}s asks for"
                problems.append(Problem(report.file, place.line, place.column, Code.BAD_NAME, message))
    return Report(report.file, not problems, sorted(problems), report.notes)


def _names_in(file: str) -> Iterator[tuple[str, str, Place]]:
    name, ending = os.path.splitext(os.path.basename(file))
    if ending.lower() in (".mas", *PROCEDURE_ENDINGS):
        yield "synonym" if ending.lower() == ".mas" else "procedure", name, Place(file, 1, 1)
    if ending.lower() not in (".fex", ".focexec", ".prf"):
        return
    lines, seen = procedure_of(read_text(file, file)).lines, set()
    for line in lines:
        for found in _GIVEN.finditer(line.text) if line.word.startswith(("SET", "DEFAULT")) else ():
            if found[1] not in seen and not is_system_name(found[1]) and not found[1].startswith("&&CM__"):
                seen.add(found[1])
                yield "variable", found[1], line.source(file).place_of(found.start(1))
    for line in lines:
        for step in read_flow(line.text).steps if line.kind is Kind.FLOW else ():
            written = step.text.split()[1][: len(step.name)]
            yield "step", written, line.source(file).place_of(step.offset + step.text.index(written, len("STEP")))
