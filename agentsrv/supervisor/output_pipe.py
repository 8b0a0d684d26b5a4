"""The standard output and error of a worker that runs Python steps.

The supervisor reads them, so that the last words of a crash are kept, and C code that holds Python's lock can print.
"""

import asyncio
import os
from collections.abc import Callable

from agentsrv.output_lines import OutputLines
from fexlang.secrets import Secrets

_READ_BYTES = 1 << 16
"""As much as a pipe holds."""


class OutputPipe:
    def __init__(self, descriptor: int, log: Callable[[list[str]], None]) -> None:
        os.set_blocking(descriptor, False)
        self.secrets = Secrets()
        """Those of the run, through which a long line must not be cut."""
        self._descriptor: int | None = descriptor
        self._loop = asyncio.get_running_loop()
        self._lines = OutputLines()
        self._log = log
        self.resume()

    def pause(self) -> None:
        if self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)

    def resume(self) -> None:
        if self._descriptor is not None:
            self._loop.add_reader(self._descriptor, self._read)

    def flush(self) -> None:
        """Log all that has been printed so far, also a last line that has no end."""
        self._read()
        self._take(b"")

    def close(self) -> None:
        if self._descriptor is not None:
            self.pause()
            os.close(self._descriptor)
            self._descriptor = None

    def _read(self) -> None:
        if self._descriptor is None:
            return
        try:
            data = os.read(self._descriptor, _READ_BYTES)
        except BlockingIOError:
            return
        self._take(data)
        if not data:
            self.close()

    def _take(self, data: bytes) -> None:
        if lines := self._lines.whole_lines(self._lines.decode(data), self.secrets, is_last=not data):
            self._log(lines)
