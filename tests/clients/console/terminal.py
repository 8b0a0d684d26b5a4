"""The real console in a pseudo-terminal, and the screen that it draws."""

import time
from contextlib import suppress

import pexpect
import pyte

from tests.projects import AGENTSRV

COLUMNS, LINES = 100, 30


class Terminal:
    def __init__(self, folder, environment, *arguments):
        self.process = pexpect.spawn(
            AGENTSRV, ["console", *arguments], cwd=folder, env=environment, dimensions=(LINES, COLUMNS)
        )
        self.process.delaybeforesend = None
        self.screen = pyte.Screen(COLUMNS, LINES)
        self.screen.write_process_input = self.process.send  # it is asked where the cursor is
        self.received = b""
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.text
            with suppress(pexpect.TIMEOUT):
                try:
                    data = self.process.read_nonblocking(1 << 16, 0.02)
                except pexpect.EOF:
                    assert condition() or self.process.isalive(), self.text
                    continue
                self.received += data
                self._stream.feed(data)

    def see(self, text):
        self.wait(lambda: text in self.text)

    def ready(self):
        """Wait for an empty prompt, with its toolbar."""
        cursor, line = self.screen.cursor, lambda: self.screen.display[self.screen.cursor.y]
        self.wait(lambda: line().rstrip().endswith(">") and cursor.x == len(line().rstrip()) + 1 and self.toolbar)

    @property
    def toolbar(self):
        last = self.screen.display[-1].strip()
        return last if " | " in last else ""

    def type(self, keys):
        self.process.send(keys)

    def enter(self, keys, until):
        """Type at a cleared screen, and wait for some text and the next prompt."""
        self.ready()
        self.type("\x0c")
        self.wait(lambda: self.screen.cursor.y == 0)
        self.type(keys + "\r")
        self.see(until)
        self.ready()

    def exit_status(self):
        self.wait(lambda: not self.process.isalive())
        return self.process.exitstatus

    def close(self):
        self.process.close(force=True)
