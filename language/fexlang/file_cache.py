"""A cache of what is worked out from files' texts, which keeps one text for each file."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def cached_by_file(work: Callable[[str], T]) -> Callable[[str, str], T]:
    """Make `work(text)` a function of a file and its text. A cache by text would grow with each keystroke."""
    latest: dict[str, tuple[str, T]] = {}

    def cached(file: str, text: str) -> T:
        known = latest.get(file)
        if known is None or known[0] != text:
            known = latest[file] = text, work(text)
        return known[1]

    return cached
