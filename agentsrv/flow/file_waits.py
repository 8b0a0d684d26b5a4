"""Waiting for files to be complete, or gone."""

import asyncio
import os
import re
import time
from collections.abc import Callable

from agentsrv.flow.waits import ForFiles, WatchState
from agentsrv.project.complete_files import Completeness, Sighting, sighting, sightings
from fexlang.errors import Code, FexError

_POLL_SECONDS = 0.2


Pausing = Callable[[ForFiles | None], None]
"""Is told what a wait has seen, at each pause. It gets None for a look, and for what cannot be stored."""


class Watch:
    """The files that match a pattern. `inform` is told once of each that only its writer keeps from being complete."""

    def __init__(
        self, root: str, pattern: str, stable: float, inform: Callable[[str], None], limits: tuple[str, ...] = ()
    ) -> None:
        """Set up the watch. `limits` are the folders that outside text in the pattern must stay under."""
        self._root = root
        self.pattern = pattern
        self.folder = os.path.dirname(re.sub(r"\[([*?[])\]|[*?[].*", lambda found: found[1] or "", pattern))
        """The folder that is searched: all before the first part with a wild card."""
        self.found_in = (*limits, self.folder or ".")
        """The folders that a match must stay under."""
        self._stable = stable
        self._inform = inform
        self._completeness = Completeness[Sighting](stable)
        self._reported: set[str] = set()
        self._in_time: set[Sighting] | None = None
        """Once a deadline has passed: the only files that count."""
        self.still_open: list[str] = []
        self.lacking = f"no file matches {pattern}"
        """Why the last look found no complete file; empty if it found one."""

    @classmethod
    def from_state(cls, state: WatchState, root: str, inform: Callable[[str], None]) -> "Watch":
        watch = cls(root, state.pattern, state.stable, inform, state.limits)
        watch._completeness.go_on_from(state.first_seen)
        watch._reported = state.reported
        return watch

    def state(self) -> WatchState | None:
        """What it has seen. None if the files' sizes and times alone do not show when to look again."""
        if self.still_open:
            return None
        limits = self.found_in[:-1]
        return WatchState(self.pattern, self._stable, limits, self._completeness.first_seen(), self._reported)

    async def look(self) -> tuple[list[Sighting], list[Sighting]]:
        """All matches in name order, and those of them that are complete."""
        found, complete, self.still_open = await self._examine()
        for path in self.still_open:
            if path not in self._reported:
                self._reported.add(path)
                self._inform(f"waiting for {_shown(path)}, which a program still has open for writing")
        if complete:
            self.lacking = ""
        elif self.still_open:
            self.lacking = _held_open(self.still_open[0])
        elif found:
            self.lacking = f"{_shown(found[0].path)} has not been still for long enough"
        else:
            self.lacking = f"no file matches {self.pattern}"
        return found, complete

    async def close_at(self, deadline: float) -> float:
        """Count only files that could be complete by a past deadline. Give the seconds that it takes to judge them.

        Of a file that came while nobody watched, only its modification time can tell.
        """
        seen = self._completeness.first_seen()
        found, _ = await self.look()
        self._in_time = {file for file in found if seen.get(file, file.modified_ns / 1e9) + self._stable <= deadline}
        return self._stable + _POLL_SECONDS if self._in_time.difference(seen) else 0

    async def has_match(self) -> bool:
        found = await asyncio.to_thread(sightings, self._root, self.pattern)
        self._completeness.observe(found)
        return bool(found)

    async def has_folder(self) -> bool:
        return os.path.isdir(os.path.join(self._root, self.folder))

    @property
    def pause_seconds(self) -> float:
        return min(_POLL_SECONDS, max(self._stable, 0.02))

    async def _examine(self) -> tuple[list[Sighting], list[Sighting], list[str]]:
        """The matches, the complete ones, and the paths of those that only a writer keeps from that."""
        return await asyncio.to_thread(self._look)

    def _look(self) -> tuple[list[Sighting], list[Sighting], list[str]]:
        found, complete, still_open = sightings(self._root, self.pattern), [], []
        self._completeness.observe(found)
        for file in found:
            if self._in_time is not None and file not in self._in_time:
                continue
            incomplete = self._completeness.check(file, os.path.join(self._root, file.path))
            if incomplete and incomplete.is_open:
                still_open.append(file.path)
            elif not incomplete and sighting(self._root, file.path) == file:  # its writer may have ended just now
                complete.append(file)
        return found, complete, still_open


def _held_open(path: str) -> str:
    return f"a program still has {_shown(path)} open for writing"


def _shown(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def fit_for_a_variable(path: str) -> str:
    """Return the path, or raise if a variable would change it: one holds Unicode and loses its trailing blanks."""
    shown = _shown(path)
    if shown != path or path.endswith(" "):
        fault = "is not UTF-8" if shown != path else "ends in a blank"
        message = f"no variable can hold the name '{shown}', which {fault}; rename the file, or narrow the pattern"
        raise FexError(Code.FILE_ERROR, message)
    return path


async def until_present(watches: list[Watch], pausing: Pausing) -> str:
    """Waits until every pattern has a complete match, and returns the first pattern's first."""
    while True:
        began = time.time()
        if all(complete := [(await watch.look())[1] for watch in watches]):
            return complete[0][0].path
        await _pause(watches, pausing, began)


async def until_gone(watches: list[Watch], pausing: Pausing) -> None:
    while any([await watch.has_match() for watch in watches]):
        await _pause(watches, pausing, float("inf"))


async def _pause(watches: list[Watch], pausing: Pausing | None = None, looked: float = 0) -> None:
    """Pause between two looks. Files that were not yet still when the last one began will need another."""
    if pausing:
        states = list(filter(None, (watch.state() for watch in watches)))
        still_at = (since + state.stable for state in states for since in state.first_seen.values())
        until = min((each for each in still_at if each > looked), default=None)
        pausing(ForFiles(states, until) if len(states) == len(watches) else None)
    await asyncio.sleep(max(watch.pause_seconds for watch in watches))
    if pausing:
        pausing(None)


async def all_complete(watch: Watch, timeout: float | None) -> list[Sighting]:
    """Wait until the files that match now are complete. Later ones are left, so a busy folder cannot starve it.

    After `timeout` seconds it gives up on a file that is still, but open for writing.
    """
    began = time.monotonic()
    found, complete = await watch.look()
    wanted = {file.path for file in found}
    while {file.path for file in found} & wanted - {file.path for file in complete}:
        if timeout and time.monotonic() - began > timeout and (held := wanted.intersection(watch.still_open)):
            raise FexError(Code.TIMED_OUT, f"the step's TIMEOUT has run out: {_held_open(min(held))}")
        await _pause([watch])
        found, complete = await watch.look()
    return [file for file in complete if file.path in wanted]
