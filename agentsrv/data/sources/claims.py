"""The files that a run has taken from listeners. Each is discarded only once its rows are safely somewhere else."""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from agentsrv.data.databases.sessions import Sessions
from agentsrv.data.sources.trails import Cargo, Trail, current_cargo, own_cargo
from agentsrv.data.sources.versions import Stamp, stamp_of
from agentsrv.project.file_actions import act
from agentsrv.project.files import file_error, put_on_disk, written_aside

if TYPE_CHECKING:
    from agentsrv.data.workspace import Workspace


class Arrival(Struct, frozen=True):
    """A file as it was seen, with its trigger file if it needs one."""

    path: str
    stamp: Stamp
    trigger: str = ""
    trigger_stamp: Stamp = ()


@dataclass(eq=False)
class _Claim:
    arrival: Arrival
    discard: str
    archive: str
    reader: threading.Thread
    """The procedure and its stored steps share one, and each step that iterates has its own."""
    trail: Trail
    is_done: bool = False
    """Whether the command that took the file has also loaded it."""


def content_stamp(path: str) -> Stamp:
    """Empty if there is no such file. The change time is left out, since a new link or owner moves that too."""
    try:
        return stamp_of(os.stat(path))[:-1]
    except FileNotFoundError:
        return ()


class Claims:
    """A claim is a lock on one byte of a shared file, so the system frees it when a run dies."""

    def __init__(self, folder: Path, sessions: Sessions) -> None:
        self._folder = folder
        self._sessions = sessions
        self._locks: int | None = None
        self._held: dict[str, _Claim] = {}
        self._unsynced: set[str] = set()
        """Lasting files that may have the rows, and their folders. They reach the disk before any source goes."""
        self._guard = threading.RLock()
        self.has_passed_on = False
        """Whether the run has loaded any rows or written them to a lasting file, which its parent needs to know."""

    @property
    def any_held(self) -> bool:
        return bool(self._held)

    def take(self, arrival: Arrival, discard: str, archive: str, reader: threading.Thread) -> bool:
        """False if another run or step has the file, or if it has been loaded as it is."""
        path = arrival.path
        with self._guard:
            if held := self._held.get(path):
                if held.trail.written or held.trail.children or held.reader is not reader:
                    return False
            elif not self._lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return False
            self._held[path] = _Claim(arrival, discard, archive, reader, Trail({path: frozenset()}))
            # Another run may have finished with it since it was seen.
            if self.was_loaded(arrival) or _as_it_is_now(arrival) != arrival:
                self.release(path)
            return path in self._held

    def was_loaded(self, arrival: Arrival) -> bool:
        try:
            return self._record(arrival.path).read_text() == _signature(arrival)
        except FileNotFoundError:
            return False

    def release(self, path: str) -> None:
        with self._guard:
            if self._held.pop(path, None):
                self._lock(path, fcntl.LOCK_UN)

    def release_all(self) -> None:
        """After any failure: nobody can tell whether it was that of a load of their rows."""
        for path in list(self._held):
            self.release(path)

    def reads(self, carriers: Collection[str], cargo: Cargo | None = None) -> Cargo:
        """Add the rows in these paths and variables to a cargo; by default, to that of the running command."""
        cargo = current_cargo() if cargo is None else cargo
        cargo.add([claim.trail for claim in list(self._held.values())], carriers)
        return cargo

    def wrote(self, path: str) -> None:
        if self._held:
            with self._guard:
                self._unsynced.update((path, os.path.dirname(path)))

    def passed_on(self, cargo: Cargo | None = None) -> None:
        """Rows have gone into a lasting file, or a child has loaded them."""
        delivered = dict(current_cargo() if cargo is None else cargo)

        def committed() -> None:
            for trail, walks in delivered.items():
                trail.committed.add(walks)

        for trail in delivered:
            trail.written = True
        for action in (self._note_passing, *[committed] * bool(delivered)):
            if not self._sessions.after_commit(action):
                action()

    def loaded(self) -> None:
        """The running command has loaded its rows. A mere file may be a stage on their way, but this is their goal."""
        self.passed_on()
        for claim in list(self._held.values()):
            claim.is_done |= claim.trail in current_cargo()

    @contextmanager
    def command(self, variables: Collection[str], workspace: "Workspace") -> Iterator[None]:
        """One that both takes and loads a file has finished with it, whatever the run does later."""
        before = set(self._held.values())
        try:
            with own_cargo():
                self.reads(variables)
                yield
        except BaseException:
            self.release_all()
            raise
        self._settle([claim for claim in self._used_here() if claim.is_done and claim not in before], workspace)

    def listens_again(self, workspace: "Workspace") -> None:
        """A procedure that loops has finished with the files of its last turn."""
        self._settle(self._used_here(), workspace)

    def succeeded(self, workspace: "Workspace") -> None:
        self._settle(list(self._held.values()), workspace)
        if self._held:
            names = ", ".join(workspace.project.relative(path) for path in list(self._held)[:5])
            why = "not every row" if any(claim.trail.committed for claim in self._held.values()) else "nothing"
            workspace.log("warning", [f"{why} was loaded, so the listener leaves its files for next time: {names}"])

    def _note_passing(self) -> None:
        self.has_passed_on = True

    def close(self) -> None:
        if self._locks is not None:
            os.close(self._locks)

    def _used_here(self) -> list[_Claim]:
        here = threading.current_thread()
        return [claim for claim in list(self._held.values()) if claim.trail.written and claim.reader is here]

    def _settle(self, claims: list[_Claim], workspace: "Workspace") -> None:
        def discard() -> None:
            with self._guard:
                while self._unsynced:
                    with suppress(OSError):  # it may have been moved on
                        put_on_disk(self._unsynced.pop())
                for claim in claims:
                    if claim.trail.is_loaded and self._held.get(claim.arrival.path) is claim:
                        self._discard(claim, workspace)
                        self.release(claim.arrival.path)

        if claims and not self._sessions.after_commit(discard):
            discard()

    def _discard(self, claim: _Claim, workspace: "Workspace") -> None:
        """A file that stays as it is, even because it cannot be removed, gets a record so as not to be loaded again."""
        arrival, record = claim.arrival, self._record(claim.arrival.path)
        shown = workspace.project.relative(arrival.path)
        try:
            try:
                if content_stamp(arrival.path) not in (arrival.stamp, ()):
                    workspace.log("warning", [f"{shown} has changed since it was read, so it is left where it is"])
                elif claim.discard == "ARCHIVE":
                    _archive(arrival.path, claim.archive)
                elif claim.discard == "DELETE":
                    Path(arrival.path).unlink(missing_ok=True)
                if arrival.trigger and content_stamp(arrival.trigger) == arrival.trigger_stamp:
                    os.unlink(arrival.trigger)
            finally:
                if _as_it_is_now(arrival) == arrival:
                    with written_aside(str(record)) as draft:
                        Path(draft).write_text(_signature(arrival))
                else:
                    record.unlink(missing_ok=True)
        except OSError as error:
            workspace.log("warning", [file_error("discard the loaded file", shown, error).message])

    def _record(self, path: str) -> Path:
        return self._folder / _digest(path)

    def _lock(self, path: str, operation: int) -> bool:
        if self._locks is None:
            self._folder.mkdir(exist_ok=True)
            self._locks = os.open(self._folder / "locks", os.O_RDWR | os.O_CREAT | os.O_CLOEXEC, 0o600)
        try:
            fcntl.lockf(self._locks, operation, 1, int(_digest(path)[:15], 16))
        except (BlockingIOError, PermissionError):
            return False
        return True


def _digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def _signature(arrival: Arrival) -> str:
    """A device's number may differ after a restart."""
    return str((arrival.stamp[1:], arrival.trigger_stamp[1:]))


def _as_it_is_now(arrival: Arrival) -> Arrival:
    trigger_stamp = content_stamp(arrival.trigger) if arrival.trigger else ()
    return Arrival(arrival.path, content_stamp(arrival.path), arrival.trigger, trigger_stamp)


def _archive(path: str, folder: str) -> None:
    """An earlier file of the same name stays."""
    stem, ending = os.path.splitext(os.path.basename(path))
    for number in count():
        mark = time.strftime(f".%Y%m%d-%H%M%S-{number}") if number else ""
        with suppress(FileExistsError):
            act("MOVE FILE", path, f"{folder}/{stem}{mark}{ending}", may_exist=False)
            return
