"""Writes each error to the log once, with its source line, however many runs it passes through on its way up."""

import re
from collections.abc import Iterable
from itertools import islice

from agentsrv.project.folder import Project
from agentsrv.project.masking import masked_lines
from fexlang.file_types import is_code

_HEAD = re.compile(r"(?:(?P<file>.+?):(?P<line>\d+): )?.*?\(FOC\d+\) ")
_MOST_QUOTED = 160
_MOST_REMEMBERED = 200


class ErrorLog:
    """Remembers the latest error lines of a run and of its ended descendants, so that none is logged twice."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.known: dict[str, None] = {}

    def remember(self, lines: Iterable[str]) -> None:
        self.known.update(dict.fromkeys(lines))
        for line in list(islice(self.known, max(len(self.known) - _MOST_REMEMBERED, 0))):
            del self.known[line]

    def news(self, lines: list[str], *, is_latest: bool) -> list[str]:
        """What to log of one error. If it is known, that is only the callers that it has gained.

        `is_latest` says that it is also the last thing in the log, so that they can simply follow on.
        """
        head = _HEAD.match(lines[0])
        if head and lines[0] in self.known:
            news = [line for line in lines if line not in self.known]
            if news and not is_latest:
                news.insert(0, f"the error at {lines[0].partition(': (FOC')[0]} was")
        else:
            quoted = self._source_line(head["file"], int(head["line"])) if head and head["file"] else ""
            news = [lines[0], f"    {quoted}", *lines[1:]] if quoted else lines
        self.remember(lines)
        return news

    def _source_line(self, file: str, number: int) -> str:
        lines = masked_lines(self._project, self._project.absolute(file)) if is_code(file) else []
        text = lines[max(number - 1, 0)].strip() if max(number, 1) <= len(lines) else ""
        return f"{number} | {text}" if 0 < len(text) <= _MOST_QUOTED else ""
