"""Puts Ctrl-Z off while this process may hold the store's lock, for which every other command would then wait.

It uses no lock of its own, because a signal's handler may interrupt the main thread anywhere.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.002

_writers: set[int] = set()
"""The threads that are within `postponed`."""
_is_asked = False


def install() -> None:
    """Handle SIGTSTP from now on, unless the program has its own plans for it. Only the main thread can."""
    if _is_main_thread() and all(signal.getsignal(each) is signal.SIG_DFL for each in (signal.SIGTSTP, signal.SIGCONT)):
        signal.signal(signal.SIGTSTP, _ask)
        signal.signal(signal.SIGCONT, _withdraw)


@contextmanager
def postponed() -> Iterator[None]:
    """Put off suspending the process until the block ends."""
    thread = threading.get_ident()
    if thread in _writers:
        yield
        return
    try:
        _writers.add(thread)
        while _is_asked and not _is_main_thread():
            _writers.remove(thread)
            time.sleep(_POLL_SECONDS)
            _writers.add(thread)
        yield
    finally:
        _writers.discard(thread)
        if _is_asked and _is_main_thread():
            _suspend()


def _ask(*_: object) -> None:
    global _is_asked
    _is_asked = True
    if threading.get_ident() not in _writers:
        _suspend()


def _withdraw(*_: object) -> None:
    global _is_asked
    _is_asked = False


def _suspend() -> None:
    """Wait for the other threads' transactions, and stop as the signal would have. It returns after SIGCONT."""
    try:
        while _is_asked and _writers:
            time.sleep(_POLL_SECONDS)
        if _is_asked:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
    finally:
        _withdraw()
        signal.signal(signal.SIGTSTP, _ask)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
