"""What a killed worker would leave lying about: drafts beside their targets, and DuckDB's spilt data.

Each worker notes those in a file, on which it holds a lock. A supervisor clears up after any whose lock is free.
"""

import fcntl
import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import msgspec

from agentsrv.project.appending import repair

_FOLDER = "unfinished"


class _Notes:
    """They are written before the thing is made. To fail at that only loses the clearing up, so it fails no run."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._descriptor: int | None = None
        self._paths: dict[str, tuple[bytes, bytes]] = {}
        self._guard = threading.Lock()

    def keep_in(self, state_folder: Path) -> None:
        self._folder = state_folder / _FOLDER

    def add(self, path: str, *, appended_to: str = "", role: str = "") -> None:
        """With a `role`, it takes the place of the last path that had it."""
        if self._folder:
            with self._guard, suppress(OSError):
                self._paths[role or path] = os.fsencode(path), os.fsencode(appended_to)
                if self._descriptor is None:
                    self._descriptor = _new_locked_file(self._folder)
                os.pwrite(self._descriptor, msgspec.json.encode([*self._paths.values()]) + b"\n", 0)

    def drop(self, path: str) -> None:
        """The file may go on naming it, since no path is used twice."""
        with self._guard:
            self._paths.pop(path, None)


notes = _Notes()


def clear_up(state_folder: Path, pid: int | None = None) -> None:
    """After all dead workers, or the one with that process id."""
    with suppress(OSError):
        for name in os.listdir(state_folder / _FOLDER):
            if pid is None or name.startswith(f"{pid}-"):
                with suppress(OSError), open(state_folder / _FOLDER / name, "r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    with suppress(msgspec.DecodeError):
                        for pair in msgspec.json.decode(file.readline(), type=list[tuple[bytes, bytes]]):
                            _remove(*map(os.fsdecode, pair))
                    os.unlink(file.name)


def _remove(path: str, appended_to: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if appended_to:
            repair(appended_to)
    with suppress(FileNotFoundError, NotADirectoryError):
        (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)


def _new_locked_file(folder: Path) -> int:
    folder.mkdir(exist_ok=True)
    while True:
        descriptor = os.open(folder / f"{os.getpid()}-{os.urandom(6).hex()}", os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if os.fstat(descriptor).st_nlink:  # or else it was cleared up before it was locked
            return descriptor
        os.close(descriptor)
