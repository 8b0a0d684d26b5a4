"""Stopping synchronous work from another thread."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_REPEAT_SECONDS = 0.05


class Cancelled(BaseException):
    """Raised in cancelled work. It is not an `Exception`, so that no handler of errors can swallow it."""


class CancelScope:
    """Cancels one thread's work, at its next `check` or by interrupting the call that it is blocked in."""

    def __init__(self) -> None:
        self.cancelled = False
        self._interrupts: list[Callable[[], object]] = []

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            self._interrupt()
            threading.Thread(target=self._keep_interrupting, daemon=True).start()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    @contextmanager
    def interruptible(self, interrupt: Callable[[], object]) -> Iterator[None]:
        self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        except Exception:
            self.check()  # an interrupted call fails in its own way, which is no news
            raise
        finally:
            self._interrupts.remove(interrupt)
        self.check()

    def _interrupt(self) -> None:
        for interrupt in list(self._interrupts):
            with suppress(Exception):  # the call may have ended meanwhile, and closed what this uses
                interrupt()

    def _keep_interrupting(self) -> None:
        # A database ignores an interrupt that comes just before its query starts.
        while self._interrupts:
            time.sleep(_REPEAT_SECONDS)
            self._interrupt()
