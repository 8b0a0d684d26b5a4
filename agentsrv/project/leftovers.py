"""Clears up what a killed worker leaves: drafts beside their targets, DuckDB's spilt data, and shell lines.

Each worker notes those in a file, on which it holds a lock. A supervisor clears up after any whose lock is free.
"""

import fcntl
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import msgspec

from agentsrv.project.appending import repair

_FOLDER = "unfinished"


_Files = list[tuple[bytes, bytes]]
"""Each one's path, and that of the file to which it is being appended, if any."""
_Shells = dict[int, str]
"""Each one's birth, by its process id. They outlive a worker only if its template and supervisor die with it."""


class _Notes:
    """A worker's notes of what it would leave if killed. A failure to write them only loses that, and fails no run."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._descriptor: int | None = None
        self._files: dict[str, tuple[bytes, bytes]] = {}
        self._shells: _Shells = {}
        self._guard = threading.Lock()

    def keep_in(self, state_folder: Path) -> None:
        self._folder = state_folder / _FOLDER

    def add(self, path: str, *, appended_to: str = "", role: str = "") -> None:
        """Note a path before it is made. With a `role`, it takes the place of the last path that had that."""
        with self._guard:
            self._files[role or path] = os.fsencode(path), os.fsencode(appended_to)
            self._write()

    def drop(self, path: str) -> None:
        """Forget a path. The file of notes may go on naming it, since no path is used twice."""
        with self._guard:
            self._files.pop(path, None)

    @contextmanager
    def shell(self, pid: int) -> Iterator[None]:
        with self._guard, suppress(OSError):
            self._shells[pid] = _birth(pid)
            self._write()
        try:
            yield
        finally:
            with self._guard:
                self._shells.pop(pid, None)

    def _write(self) -> None:
        if self._folder:
            with suppress(OSError):
                if self._descriptor is None:
                    self._descriptor = _new_locked_file(self._folder)
                os.pwrite(self._descriptor, msgspec.json.encode([[*self._files.values()], self._shells]) + b"\n", 0)


notes = _Notes()


def clear_up(state_folder: Path, pid: int | None = None) -> None:
    """Clear up after all dead workers, or after the one with that process id."""
    with suppress(OSError):
        for name in os.listdir(state_folder / _FOLDER):
            if pid is None or name.startswith(f"{pid}-"):
                with suppress(OSError), open(state_folder / _FOLDER / name, "r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    with suppress(msgspec.DecodeError):
                        _clear(*msgspec.json.decode(file.readline(), type=tuple[_Files, _Shells]))
                    os.unlink(file.name)


def _clear(files: _Files, shells: _Shells) -> None:
    for pid, birth in shells.items():
        with suppress(OSError):
            if _birth(pid) == birth:
                os.killpg(pid, signal.SIGKILL)
    for path, appended_to in files:
        _remove(os.fsdecode(path), os.fsdecode(appended_to))


def _birth(pid: int) -> str:
    """Tells a process from any other with its id: a later one, or one on another host. Only Linux can say."""
    with open(f"/proc/{pid}/stat", "rb") as status:
        return f"{_boot()} {int(status.read().rpartition(b')')[2].split()[19])}"


@cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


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
