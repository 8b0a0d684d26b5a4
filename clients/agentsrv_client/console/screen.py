"""Where the console's text goes: the terminal, a pager, or a pipe."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from typing import TextIO

import click

from agentsrv_client.cli.following import write_bytes
from agentsrv_client.cli.layout import as_text

_RULE_UNDER_TITLES = re.compile(r"\S\n-+(  -+)*$", re.MULTILINE)


class Screen:
    def __init__(self, *, paging: bool) -> None:
        self._paging = paging and sys.stdout.isatty()
        self._pager: subprocess.Popen[str] | None = None

    @property
    def is_paging(self) -> bool:
        return self._pager is not None

    @property
    def pager_was_left(self) -> bool:
        """Whether the reader has left the pager, so that output is lost until `end_paging`."""
        return self._pager is not None and self._pager.poll() is not None

    def output(self, text: str, *, whole: bool = True) -> None:
        """Write output, to a pager from the point where it does not fit. It is `whole` unless more may be coming."""
        if self._paging and not self._pager and _needs_pager(text, whole):
            self._pager = _start_pager()
        if self._pager and self._pager.stdin:
            with suppress(BrokenPipeError):
                self._pager.stdin.write(as_text(text))
                self._pager.stdin.flush()
        else:
            _write(sys.stdout, text)

    def say(self, text: str, colour: str | None = None) -> None:
        """Write a line that is no output to standard error."""
        self.end_paging()
        _write(sys.stderr, text + "\n", colour)

    def end_line(self) -> None:
        """Start a new line after the ^C that a terminal shows."""
        if sys.stderr.isatty():
            self.say("")

    def end_paging(self) -> None:
        """Close the pager's input, and wait until the reader leaves it."""
        while pager := self._pager:
            with suppress(KeyboardInterrupt):  # it was meant for the pager, which still has the terminal
                with suppress(BrokenPipeError):
                    assert pager.stdin
                    pager.stdin.close()
                pager.wait()
                self._pager = None

    def abandon_pager(self) -> None:
        if self._pager:
            self._pager.terminate()


def _write(stream: TextIO, text: str, colour: str | None = None) -> None:
    if stream.isatty():
        text = as_text(text)
        if colour and not os.environ.get("NO_COLOR"):
            text = click.style(text[:-1], fg=colour) + "\n"
    write_bytes(stream, [text.encode(errors="replace")], outlive_reader=True)


def _needs_pager(text: str, whole: bool) -> bool:
    """Whether text needs paging. Lines that keep coming are progress to watch, unless they are a report."""
    size, lines = shutil.get_terminal_size(), text.splitlines()
    too_long = len(lines) > size.lines - 2
    if _RULE_UNDER_TITLES.search(text):
        return too_long or any(len(line) > size.columns for line in lines)
    return too_long and whole


def _start_pager() -> subprocess.Popen[str] | None:
    command = shlex.split(os.environ.get("PAGER", "less"))
    if not command or not shutil.which(command[0]):
        return None
    # Cut long lines instead of folding them, leave the table on the screen, and say how to get out.
    environment = {"LESS": "-SFX -Psarrows and space scroll, / searches, q leaves", **os.environ}
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, text=True, errors="replace")
