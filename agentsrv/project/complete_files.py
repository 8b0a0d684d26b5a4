"""Tells whether a file is complete, for FOR EACH FILE, WAIT FOR FILE and listeners.

It is complete once it has been still for some time, and no local program has it open for writing.
"""

import fcntl
import glob
import hashlib
import os
import signal
import stat
import sys
import time
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

from msgspec import Struct

from agentsrv.project import live_databases
from agentsrv.project.folder import as_local

Version = TypeVar("Version", bound=Hashable)
"""Stands for one file with one size and time."""


class Sighting(Struct, frozen=True, array_like=True):
    path: str
    size: int
    modified_ns: int


def sightings(root: str, pattern: str) -> list[Sighting]:
    """The files that match a pattern, in name order."""
    paths = sorted(glob.glob(pattern, root_dir=root, recursive=True))
    return [found for path in paths if (found := sighting(root, path))]


def sighting(root: str, path: str) -> Sighting | None:
    with suppress(FileNotFoundError):
        status = os.stat(os.path.join(root, path))
        if not stat.S_ISDIR(status.st_mode):
            return Sighting(as_local(path), status.st_size, status.st_mtime_ns)
    return None


def fingerprint(found: Iterable[Sighting]) -> str:
    return hashlib.blake2b(ascii(list(found)).encode(), digest_size=12).hexdigest()


class Incomplete(Struct, frozen=True):
    seconds_left: float
    """Until it has been still for long enough; 0 if it has, but is open for writing."""

    @property
    def is_open(self) -> bool:
        return not self.seconds_left


class Completeness(Generic[Version]):
    """Tells when files have been still for long enough, by watching them: an upload may carry an old time stamp."""

    def __init__(self, still_seconds: float) -> None:
        self._still_seconds = still_seconds
        self._first_seen: dict[Version, float] = {}
        self._now = 0.0

    def observe(self, versions: Iterable[Version]) -> None:
        """Note the files that are there now, and forget the others."""
        self._now = time.monotonic()
        self._first_seen = {version: self._first_seen.get(version, self._now) for version in versions}

    def first_seen(self) -> dict[Version, float]:
        """Since when each observed file has been as it is, by the clock that other processes share."""
        offset = time.time() - time.monotonic()
        return {version: since + offset for version, since in self._first_seen.items()}

    def go_on_from(self, first_seen: Mapping[Version, float]) -> None:
        offset = time.time() - time.monotonic()
        self._first_seen = {version: since - offset for version, since in first_seen.items()}

    def check(self, version: Version, path: str, *, triggered: bool = False) -> Incomplete | None:
        """Say why an observed file is incomplete, or None. One with a trigger file need not have been still."""
        seconds_left = self._first_seen[version] - self._now + self._still_seconds
        if seconds_left > 0 and not triggered:
            return Incomplete(seconds_left)
        return Incomplete(0) if _is_open_for_writing(path) else None


def _is_open_for_writing(path: str) -> bool:
    """Whether a local program is writing the file, for which Linux refuses a read lease. It tells only the owner."""
    # Opening a pipe would wake its writer, and closing a live database would drop this process's locks on it.
    if sys.platform != "linux" or not os.path.isfile(path) or live_databases.is_live(path):
        return False
    try:
        with open(path, "rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a writer who comes just now would send a fatal SIGIO
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
