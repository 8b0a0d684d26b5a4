"""Waits for a listener's files, and takes those that are complete."""

import fnmatch
import os
import threading
import time

from agentsrv.data.sources.claims import Arrival, content_stamp
from agentsrv.data.workspace import Workspace
from agentsrv.project import own_writes
from agentsrv.project.complete_files import Completeness
from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError
from fexlang.synonyms.listeners import Listener

_STILL_SECONDS = 2.0
_SHORTEST_PAUSE = 0.02
_NAMES_SHOWN = 5


def arrivals(listener: Listener, workspace: Workspace) -> list[Arrival]:
    """In name order. It returns once it has the most files, or none has come for the listener's time-out."""
    watch = _Watch(listener, workspace)
    own_writes.need(watch.folder)
    workspace.claims.listens_again(workspace)
    if watch.look():
        workspace.poll(watch.look)
    workspace.claims.reads({arrival.path for arrival in watch.taken})
    shown = f"{workspace.project.relative(watch.folder)}/{listener.pattern}"
    reasons = watch.left if watch.taken else watch.left | watch.untriggered
    left = [f"{name} is left: {why}" for name, why in sorted(reasons.items())[:_NAMES_SHOWN]]
    if left or not watch.taken:
        workspace.log("warning", left if watch.taken else [f"no file has arrived for {shown}", *left])
    return sorted(watch.taken, key=lambda arrival: arrival.path)


class _Watch:
    def __init__(self, listener: Listener, workspace: Workspace) -> None:
        self._listener, self._workspace = listener, workspace
        # Its real path, since two synonyms may reach one folder by different ways.
        self.folder = os.path.realpath(workspace.finder.path(listener.directory))
        self._archive = workspace.finder.path(listener.archive) if listener.discard == "ARCHIVE" else ""
        if self._archive and os.path.realpath(self._archive) == self.folder:
            raise FexError(Code.BAD_SYNONYM, "a listener's ARCHIVE must be another folder than its DIRECTORY")
        self._reader = threading.current_thread()
        self.taken: set[Arrival] = set()
        self.left: dict[str, str] = {}
        """Why, by name."""
        self.untriggered: dict[str, str] = {}
        """The same, for files that may well have been loaded before."""
        self._completeness = Completeness[Arrival](_STILL_SECONDS)
        self._seen: set[str] = set()
        self._deadline = time.monotonic() + listener.timeout

    def look(self) -> float:
        """The seconds until the next look; 0 if this was the last."""
        listener, claims, now = self._listener, self._workspace.claims, time.monotonic()
        candidates = self._candidates()
        self._completeness.observe(candidates)
        for changed in self.taken.difference(candidates):
            self.taken.remove(changed)
            claims.release(changed.path)
        pause = listener.polling
        for arrival in (each for each in candidates if each not in self.taken):
            if incomplete := self._completeness.check(arrival, arrival.path, triggered=_is_triggered(arrival)):
                name, wait = os.path.basename(arrival.path), incomplete.seconds_left
                self.left[name] = "it is still being written"
                pause = min(pause, wait) if wait > 0 else pause
                # Once only, so that a file which never stops growing cannot hold the listener for ever.
                self._deadline = max(self._deadline, now + wait * (name not in self._seen))
                self._seen.add(name)
            elif claims.take(arrival, listener.discard, self._archive, self._reader):
                self.taken.add(arrival)
                self._deadline = max(self._deadline, now + listener.timeout)
                if len(self.taken) == listener.most_files:
                    return 0
        return max(min(pause, self._deadline - now), _SHORTEST_PAUSE) if now < self._deadline else 0

    def _candidates(self) -> list[Arrival]:
        listener, found = self._listener, []
        try:
            with os.scandir(self.folder) as entries:
                names = sorted(entry.name for entry in entries if entry.is_file() and not entry.name.startswith("."))
        except OSError as error:
            raise file_error("listen in", self._workspace.project.relative(self.folder), error) from None
        spelt, ending = {name.lower(): name for name in names}, listener.trigger.lower()
        pattern, self.left, self.untriggered = listener.pattern.lower().replace("[", "[[]"), {}, {}
        for name in names:
            if not fnmatch.fnmatchcase(name.lower(), pattern) or (ending and name.lower().endswith(ending)):
                continue
            if ending and name.lower() + ending not in spelt:
                self.untriggered[name] = f"there is no {name}{listener.trigger}"
                continue
            path, trigger = f"{self.folder}/{name}", ending and f"{self.folder}/{spelt[name.lower() + ending]}"
            arrival = Arrival(path, content_stamp(path), trigger, content_stamp(trigger) if trigger else ())
            if arrival.stamp and (arrival.trigger_stamp or not trigger):
                found.append(arrival)
        return [each for each in found if not self._workspace.claims.was_loaded(each)]


def _is_triggered(arrival: Arrival) -> bool:
    """A trigger vouches only for what was written before it."""
    return bool(arrival.trigger) and _changed_at(arrival.path) <= _changed_at(arrival.trigger)


def _changed_at(path: str) -> int:
    """By the file system's clock, which no program can set back."""
    try:
        return os.stat(path).st_ctime_ns
    except FileNotFoundError:
        return 0
