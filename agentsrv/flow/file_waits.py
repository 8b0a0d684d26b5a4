"""Waiting for files to be complete, or gone."""

import asyncio
import glob
import os
import stat
import time
from contextlib import suppress

from msgspec import Struct

from fexlang.errors import Code, FexError

_POLL_SECONDS = 0.2


class Sighting(Struct, frozen=True):
    path: str
    size: int
    modified_ns: int


class Watch:
    """The files that match a pattern. Stillness is observed, since an upload may carry an old time stamp."""

    def __init__(self, root: str, pattern: str, stable: float) -> None:
        self._root = root
        self.pattern = pattern
        self._stable = stable
        self._first_seen: dict[Sighting, float] = {}

    async def look(self) -> tuple[list[Sighting], list[Sighting]]:
        """All matches in name order, and those of them that have been still for long enough."""
        found, now = await asyncio.to_thread(self._matches), time.monotonic()
        self._first_seen = {sighting: self._first_seen.get(sighting, now) for sighting in found}
        return found, [sighting for sighting in found if now - self._first_seen[sighting] >= self._stable]

    @property
    def has_match(self) -> bool:
        return bool(self._first_seen)

    async def pause(self) -> None:
        await asyncio.sleep(min(_POLL_SECONDS, max(self._stable, 0.02)))

    def _matches(self) -> list[Sighting]:
        found = []
        for path in sorted(glob.glob(self.pattern, root_dir=self._root, recursive=True)):
            with suppress(FileNotFoundError):
                status = os.stat(os.path.join(self._root, path))
                if not stat.S_ISDIR(status.st_mode):
                    found.append(Sighting(path, status.st_size, status.st_mtime_ns))
        return found


def fit_for_a_variable(path: str) -> str:
    """A variable holds Unicode and loses its trailing blanks, so such a path would come to mean another file."""
    shown = os.fsencode(path).decode(errors="backslashreplace")
    if shown != path or path.endswith(" "):
        fault = "is not UTF-8" if shown != path else "ends in a blank"
        message = f"no variable can hold the name '{shown}', which {fault}; rename the file, or narrow the pattern"
        raise FexError(Code.FILE_ERROR, message)
    return path


async def until_present(watches: list[Watch]) -> str:
    """Waits until every pattern has a still match, and returns the first pattern's first."""
    while not all(still := [(await watch.look())[1] for watch in watches]):
        await watches[0].pause()
    return still[0][0].path


async def until_gone(watches: list[Watch]) -> None:
    while any([(await watch.look())[0] for watch in watches]):
        await watches[0].pause()


async def all_still(watch: Watch) -> list[Sighting]:
    """The files that match now, once each is still. Later arrivals are left, so that a busy folder cannot starve it."""
    found, still = await watch.look()
    wanted = {sighting.path for sighting in found}
    while {sighting.path for sighting in found} & wanted - {sighting.path for sighting in still}:
        await watch.pause()
        found, still = await watch.look()
    return [sighting for sighting in still if sighting.path in wanted]
