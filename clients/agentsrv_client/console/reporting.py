"""Shows a run's log as it comes, and then how the run ended."""

import codecs
import re
import sys
from itertools import groupby
from typing import TYPE_CHECKING

from agentsrv import api
from agentsrv.protocol import Failure, Status
from agentsrv.supervisor.error_log import MAY_HOLD_SECRET
from agentsrv_client.cli import summary
from agentsrv_client.client import Client
from agentsrv_client.console.screen import Screen, as_text
from agentsrv_client.console.splitting import Entry
from fexlang.errors import Place

if TYPE_CHECKING:
    from agentsrv_client.cli.progress import Bars

_TYPED = "<text>"
"""What a run calls text that is in no file."""
_TYPED_PLACE = re.compile(rf"(?:^|(?<=from )|(?<=at )){_TYPED}(?::(\d+))?(: )?")
_COLOURS = {"error": "red", "warning": "yellow"}


class Report:
    def __init__(self, client: Client, screen: Screen, entry: Entry, *, typed: bool) -> None:
        """Text that was `typed` is on the screen, so a single line needs no number."""
        self._client = client
        self._screen = screen
        self._entry = entry
        self._typed = typed
        self._numbered = not typed or entry.line > 1 or "\n" in entry.text
        self._bars: Bars | None = None

    def show(self, page: api.LogPage) -> None:
        if page.lines:
            self.pause()
        for kind, group in groupby(page.lines, lambda line: line.kind):
            if kind == "output":
                self._screen.output("".join(f"{line.text}\n" for line in group), whole=page.ended)
            elif kind == "result":
                for line in group:
                    self._result(line)
            elif kind != "prompt":
                for line in group:
                    if self._numbered or not line.text.startswith(f"  called from {_TYPED}"):
                        self._screen.say(_TYPED_PLACE.sub(self._place, line.text), _COLOURS.get(kind))
        if self._typed and (page.progress or self._bars) and not self._screen.is_paging:
            from agentsrv_client.cli.progress import Bars

            self._bars = self._bars or Bars()
            self._bars.show(page.progress)

    def pause(self) -> None:
        """Clear the way for other text."""
        if self._bars:
            self._bars.hide()

    def close(self, run: api.Run) -> None:
        self.pause()
        self._screen.end_paging()
        if run.error and run.status is Status.FAILED:
            for line in self._pointer(run.error):
                self._screen.say(line)
        if run.steps and (self._typed or run.status is not Status.SUCCEEDED):
            for line in summary.step_lines(run.steps):
                self._screen.say(f"  {line}")

    def _place(self, found: re.Match[str]) -> str:
        return f"line {self._entry.line + int(found[1] or 1) - 1}{found[2] or ''}" if self._numbered else ""

    def _pointer(self, error: Failure) -> list[str]:
        """The line at fault, with the word at which the error was met marked below it."""
        places = [Place(error.file or "", error.line or 0, error.column or 0), *error.callers]
        place = next((place for place in places if place.file == _TYPED and place.line), None)
        lines = self._entry.text.split("\n")
        if place is None or place.line > len(lines) or not (place.column or self._numbered):
            return []
        line = lines[place.line - 1].replace("\t", " ")
        if MAY_HOLD_SECRET.search(line) and not self._typed:
            return []
        margin = f"  {self._entry.line + place.line - 1} | " if self._numbered else "  "
        if not place.column:
            return [margin + line]
        from prompt_toolkit.utils import get_cwidth

        word = re.match(r"&*[\w$#@]*", line[place.column - 1 :])
        indent = len(margin) + get_cwidth(as_text(line[: place.column - 1]))
        return [margin + line, " " * indent + "^" * max(get_cwidth(word[0]) if word else 0, 1)]

    def _result(self, line: api.LogLine) -> None:
        pieces = self._client.result(line.run, line.text)
        if not sys.stdout.isatty():
            sys.stdout.buffer.writelines(pieces)
            sys.stdout.buffer.flush()
            return
        result = next((each for each in self._client.results(line.run) if each.name == line.text), None)
        if result and not (result.media_type.startswith("text/") or "json" in result.media_type):
            self._screen.say(f"The result is not text. To save it: agentsrv results {line.run} {line.text} > FILE")
            return
        for text in codecs.iterdecode(pieces, "utf-8", "replace"):
            self._screen.output(text)
