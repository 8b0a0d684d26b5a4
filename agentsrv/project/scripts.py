"""Translates a SortCL script that lies in or near a project."""

import os
from typing import TYPE_CHECKING

from agentsrv.project.files import read_text
from agentsrv.project.folder import Project

if TYPE_CHECKING:
    from fexlang.checking.findings import Report
    from fexlang.sortcl.translating import Translation

SCRIPT_ENDING = ".scl"


def is_script(path: str) -> bool:
    return path.lower().endswith(SCRIPT_ENDING)


def translated(project: Project, path: str, text: str, shown: str) -> "Translation":
    """`path` is absolute, and `shown` is the same as messages give it."""
    from fexlang.sortcl.translating import translate

    folder = os.path.dirname(os.path.normpath(path))

    def include(written: str) -> tuple[str, str]:
        included = os.path.normpath(os.path.join(folder, project.mapped(written)))
        name = project.relative(included)
        return name, read_text(included, name)

    return translate(text, shown, project.relative(folder + "/").rstrip("/"), include)


def check_script(project: Project, path: str, text: str, shown: str) -> "Report":
    """What will not translate."""
    from fexlang.checking.findings import Findings, Report

    findings = Findings()
    for error in translated(project, path, text, shown).problems:
        findings.problem(error, error.places[0])
    return Report.of(shown, findings)
