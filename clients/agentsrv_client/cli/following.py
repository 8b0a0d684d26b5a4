"""Prints a run's log as it comes."""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import groupby
from typing import TYPE_CHECKING, TextIO

from agentsrv import api
from agentsrv.durations import seconds_between
from agentsrv_client.cli.layout import fit_for, local_time
from agentsrv_client.client import Client

if TYPE_CHECKING:
    from agentsrv_client.cli.progress import Bars

_PROGRESS_SECONDS = 0.2
_LONG_SECONDS = 0.5


class Printer:
    """Prints a log: output and results to standard output, and the rest to standard error unless `together`.

    With `outlive_reader`, a closed pipe only loses the text: `agentsrv run load | head` must not cut the load short.
    """

    def __init__(
        self, client: Client, *, together: bool = False, times: bool = False, outlive_reader: bool = False
    ) -> None:
        self._client = client
        self._together = together
        self._times = times
        self._outlive_reader = outlive_reader
        self._bars: Bars | None = None
        self.had_enough = False
        """Once this is set, `show` returns after the page that it is printing."""
        self.fault: OSError | None = None
        """Why output was lost, such as a full disk. That too leaves the run to go on."""

    def show(self, run: api.RunRef, *, follow: bool, progress: bool = False) -> None:
        pages = self._client.log_pages(run, follow=follow, progress_every=_PROGRESS_SECONDS if progress else None)
        with ExitStack() as cleanup:
            for page in pages:
                is_idle = progress and not (page.lines or page.ended)
                steps = page.progress or (self._long_steps(run) if is_idle else [])
                if steps and not self._bars:
                    from agentsrv_client.cli.progress import Bars

                    self._bars = Bars()
                    cleanup.callback(self._bars.hide)
                if self._bars and page.lines:
                    self._bars.hide()
                self._print(page.lines)
                if self._bars:
                    self._bars.show(steps)
                if self.had_enough:
                    return

    def _long_steps(self, run: api.RunRef) -> list[api.Step]:
        """List the steps that have been running for long, so that a flow that waits for a file does not look hung."""
        running = [step for step in self._client.get(run, output=False).steps if step.status == "running"]
        return [step for step in running if step.started and seconds_between(step.started, None) > _LONG_SECONDS]

    def _print(self, lines: list[api.LogLine]) -> None:
        for kind, group in groupby(lines, lambda line: line.kind):
            if kind == "result":
                for line in group:
                    self._write(sys.stdout, self._client.result(line.run, line.text))
            else:
                stream = sys.stdout if kind == "output" or self._together else sys.stderr
                self._write(stream, ["".join(map(self._text, group)).encode()])

    def _text(self, line: api.LogLine) -> str:
        stamp = f"{local_time(line.time)} [{line.run}] " if self._times else ""
        return f"{stamp}{line.text}\n"

    def _write(self, stream: TextIO, pieces: Iterable[bytes]) -> None:
        try:
            write_bytes(stream, fit_for(stream, pieces), outlive_reader=self._outlive_reader)
        except OSError as error:
            if not self._outlive_reader:
                raise
            self.fault = error


def write_bytes(stream: TextIO, pieces: Iterable[bytes], *, outlive_reader: bool) -> None:
    try:
        stream.buffer.writelines(pieces)
        stream.buffer.flush()
    except OSError as error:
        # What is still buffered would fail again as the interpreter exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not (outlive_reader and (isinstance(error, BrokenPipeError) or stream is sys.stderr)):
            raise
