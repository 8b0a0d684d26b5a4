"""Shows a run's log as it comes, and then how the run ended."""

import codecs
import re
import shlex
import sys
from itertools import groupby
from typing import TYPE_CHECKING

from agentsrv import api
from agentsrv.protocol import Failure, Status
from agentsrv_client.cli import summary
from agentsrv_client.cli.following import write_bytes
from agentsrv_client.cli.layout import as_text
from agentsrv_client.client import Client
from agentsrv_client.console.screen import Screen
from agentsrv_client.console.splitting import Entry
from fexlang.errors import Place
from fexlang.passwords.tracing import passwords_alone

if TYPE_CHECKING:
    from agentsrv_client.cli.progress import Bars

_TYPED = "<text>"
"""What a run calls text that is in no file."""
_TYPED_PLACE = re.compile(rf"(?:^|(?<=from )|(?<=at )){_TYPED}(?::(\d+))?(: )?")
_MOST_RESULTS = 3
_COLOURS = {"error": "red", "warning": "yellow"}


class Report:
    def __init__(self, client: Client, screen: Screen, entry: Entry, *, typed: bool) -> None:
        """Prepare to show one entry's run. Text that was `typed` is on the screen, so a single line needs no number."""
        self._client = client
        self._screen = screen
        self._entry = entry
        self._typed = typed
        self._numbered = not typed or entry.line > 1 or "\n" in entry.text
        self._bars: Bars | None = None
        self._skipping = False
        self._results_met: set[tuple[int, str]] = set()

    def show(self, page: api.LogPage) -> None:
        if page.lines:
            self.pause()
        self._results_met.update((line.run, line.text) for line in page.lines if line.kind == "result")
        for kind, group in groupby(page.lines, lambda line: line.kind):
            if kind in ("output", "result") and self._skips(page):
                continue
            if kind == "output":
                self._screen.output("".join(f"{line.text}\n" for line in group), whole=page.ended)
            elif kind == "result":
                for line in group:
                    self._result(line)
            elif kind == "prompt":
                self._skipping = False
            else:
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
        if self._typed and run.status is not Status.CANCELLED:
            self._tell_of_results(run)

    def _tell_of_results(self, run: api.Run) -> None:
        """Say how to get the results that were not printed, such as a workbook."""
        unseen = [each for each in self._client.results(run.id) if (each.run, each.name) not in self._results_met]
        for result in unseen[:_MOST_RESULTS]:
            self._screen.say(f"To get the result: agentsrv results {result.run} {shlex.quote(result.name)} > FILE")
        if len(unseen) > _MOST_RESULTS:
            self._screen.say(f"To list all {len(unseen):,}: agentsrv results {run.id}")

    def _skips(self, page: api.LogPage) -> bool:
        """Whether to skip the output, since the user left the pager. The run goes on: it may write files too."""
        if self._screen.pager_was_left:
            self._skipping = True
            self._screen.say("Skipping the rest of the output." + ("" if page.ended else " Ctrl-C cancels the run."))
        return self._skipping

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
        shown = lines if self._typed else passwords_alone("", self._entry.text).masked().split("\n")
        if shown[place.line - 1] != lines[place.line - 1]:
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
            write_bytes(sys.stdout, pieces, outlive_reader=True)
            return
        for text in codecs.iterdecode(pieces, "utf-8", "replace"):
            if self._screen.pager_was_left:
                return
            self._screen.output(text)
