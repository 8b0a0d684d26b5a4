"""Translates a SortCL script that lies in or near a project."""

import os
import re
from typing import TYPE_CHECKING

from agentsrv.project.files import read_text
from agentsrv.project.folder import Project

if TYPE_CHECKING:
    from fexlang.checking.findings import Report
    from fexlang.sortcl.translating import Translation

SCRIPT_ENDING = ".scl"
_NUMBERED = re.compile(r"-\* From the lines ((?:[0-9]{1,9} )++)of (.{1,255})\n")


def is_script(path: str) -> bool:
    return path.lower().endswith(SCRIPT_ENDING)


def translated(project: Project, path: str, text: str, shown: str) -> "Translation":
    """Translate a script. `path` is absolute, and `shown` is the same as messages give it."""
    from fexlang.sortcl.translating import translate

    folder = os.path.dirname(os.path.normpath(path))

    def include(written: str) -> tuple[str, str]:
        included = os.path.normpath(os.path.join(folder, project.mapped(written)))
        name = project.relative(included)
        return name, read_text(included, name)

    return translate(text, shown, project.relative(folder + "/").rstrip("/"), include)


def as_sent(translation: "Translation", shown: str) -> str:
    """One text for a server that lacks the script. Its first line tells where each of the others comes from."""
    lines, numbers = zip(*translation.standing_alone(), strict=True)
    return "\n".join([f"-* From the lines 1 {' '.join(map(str, numbers))} of {os.path.basename(shown)!r}", *lines])


def origin_of_sent(text: str) -> tuple[str, tuple[int, ...]] | None:
    """Read the name that messages give a text from `as_sent`, and the number of each of its lines."""
    found = _NUMBERED.match(text)
    numbers = tuple(map(int, found[1].split())) if found else ()
    return (f"<{found[2][1:-1]}>", numbers) if found and len(numbers) == len(text.splitlines()) else None


def check_script(project: Project, path: str, text: str, shown: str) -> "Report":
    """Report what in a script will not translate."""
    from fexlang.checking.findings import Findings, Report

    findings = Findings()
    for error in translated(project, path, text, shown).problems:
        findings.problem(error, error.places[0])
    return Report.of(shown, findings)
