"""Looks at the matches of thousands of file patterns, again and again."""

import glob
import os
from collections.abc import Set
from itertools import islice

from agentsrv.project.complete_files import fingerprint, sightings

_SEARCHED_IN_TURN = 200
_NO_MATCH = fingerprint([])


class FilePatterns:
    """A pattern with no match is searched again when its folder has changed, and otherwise in its turn.

    The turns catch what a folder's time does not show, such as a link whose target appears.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._unmatched: dict[str, tuple[str, int]] = {}
        """Each one's folder and that folder's time, the longest unsearched first."""

    def look(self, patterns: Set[str]) -> dict[str, str | None]:
        """Give a fingerprint of each one's matches, or None if they cannot be listed."""
        self._unmatched = {
            pattern: (folder, changed)
            for pattern, (folder, changed) in islice(self._unmatched.items(), _SEARCHED_IN_TURN, None)
            if pattern in patterns and _last_change(folder) == changed
        }
        return {pattern: _NO_MATCH if pattern in self._unmatched else self._search(pattern) for pattern in patterns}

    def _search(self, pattern: str) -> str | None:
        folder = os.path.join(self._root, os.path.dirname(pattern))
        changed = _last_change(folder)
        try:
            found = sightings(self._root, pattern)
        except OSError:
            return None
        if not (found or "**" in pattern or glob.has_magic(os.path.dirname(pattern))):
            self._unmatched[pattern] = folder, changed
        return fingerprint(found)


def _last_change(folder: str) -> int:
    try:
        return os.stat(folder).st_ctime_ns
    except OSError:
        return 0
