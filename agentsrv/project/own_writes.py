"""Makes -WRITE close a file that a command of the same procedure needs.

Without that, a command would miss the records of an unclosed draft, and the draft would later replace what it wrote.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Current(threading.local):
    release: Callable[[str], None] | None = None


_current = _Current()


@contextmanager
def released_by(release: Callable[[str], None]) -> Iterator[None]:
    """Have `release` called with each path that this thread's commands need."""
    outer, _current.release = _current.release, release
    try:
        yield
    finally:
        _current.release = outer


def need(path: str) -> None:
    """Have -WRITE put its records in place and close the file, or the files directly in the folder."""
    if _current.release:
        _current.release(path)
