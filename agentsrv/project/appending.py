"""Adding to a file in place, so that a failure or a kill leaves no half record in it.

While a draft is being added, a link beside the file says where that began. Whoever next holds the file's lock and finds
the link knows that its maker died, and takes the addition back.

A load copies a file and renames the copy over it. It holds the file's lock meanwhile, and that of its folder, which
stands in for a file that does not exist yet. So whoever gets a file's lock checks that the path still names that file.
"""

import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from typing import BinaryIO

from agentsrv.project import live_databases, own_writes

_CHUNK = 1 << 20

Lock = Callable[[int], None]
"""Waits for the exclusive `flock` of a descriptor."""
BeforeAppend = Callable[[int, int], None]
"""Is given, while the file is locked, its size and the offset at which the new records will start."""

_held: ContextVar[frozenset[str]] = ContextVar("held", default=frozenset())
"""The real paths of the files and folders that the running command has locked, and so must not wait for."""


def _wait_for_lock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_EX)


class Appender:
    """Adds to whichever file has the path at the time, and makes one if there is none."""

    def __init__(self, path: str, lock: Lock = _wait_for_lock, check: Callable[[], None] = lambda: None) -> None:
        """Set the path, without opening it. `check` is called before each opening, and may refuse it."""
        self._path = self._real_path = path
        self._check = check
        self._lock = lock
        self.descriptor = -1
        self.has_added = False
        """Whether a turn has ended well since the file was opened."""

    def open(self) -> None:
        self._check()
        self._real_path = os.path.realpath(self._path)
        self.has_added = False
        try:
            self.descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        except FileNotFoundError:
            with ExitStack() as stack:
                with suppress(PermissionError):  # no load of this user can lock a folder that it cannot read
                    stack.enter_context(_folder_locked(self._real_path, self._lock))
                self.descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)

    def close(self) -> None:
        """Close the file. The next turn opens it again."""
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            with suppress(OSError):
                os.close(descriptor)

    @contextmanager
    def turn(self) -> Iterator[int]:
        """Lock the file and give its size, which it has again if the block fails, unless it is a pipe or a device."""
        while True:
            if self.descriptor < 0:
                self.open()
            self._lock(self.descriptor)
            if _is_at(self._path, self.descriptor):
                break
            self.close()
        try:
            size = _take_back_cut_addition(self.descriptor, self._real_path)
            try:
                yield size
            except BaseException:
                with suppress(OSError):
                    os.ftruncate(self.descriptor, size)
                raise
            self.has_added = True
        finally:
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)


@contextmanager
def turn_to_rewrite(path: str, lock: Lock) -> Iterator[None]:
    """Keep appenders and other rewriters waiting while the file is read and replaced. It need not exist.

    A command may take this again within the block, for the same file or for another.
    """
    live_databases.refuse(path)
    own_writes.need(path)
    real_path = os.path.realpath(path)
    with _folder_locked(real_path, lock):
        while real_path not in _held.get() and os.path.isfile(real_path):
            # NFS locks only a file that is open for writing.
            with open(real_path, "r+b" if os.access(real_path, os.W_OK) else "rb", 0) as file:
                lock(file.fileno())
                if _is_at(real_path, file.fileno()):
                    _take_back_cut_addition(file.fileno(), real_path)
                    with _holding(real_path):
                        yield
                    return
        yield


@contextmanager
def _folder_locked(real_path: str, lock: Lock) -> Iterator[None]:
    os.makedirs(folder := os.path.dirname(real_path), exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if folder not in _held.get():
            lock(descriptor)
        with _holding(folder):
            yield
    finally:
        os.close(descriptor)


@contextmanager
def _holding(real_path: str) -> Iterator[None]:
    token = _held.set(_held.get() | {real_path})
    try:
        yield
    finally:
        _held.reset(token)


def _is_at(path: str, descriptor: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def append(draft: str, path: str, header_size: int, line_end: bytes, before: BeforeAppend | None = None) -> None:
    """Append a draft to a file. After content it loses its header, and a `line_end` is added if that is lacking."""
    live_databases.refuse(path)
    with open(draft, "rb") as source, closing(Appender(path)) as target, target.turn() as size:
        lead = b"" if not size or ends_with(path, size, line_end) else line_end
        source.seek(skipped := header_size if size else 0)
        if before:
            before(size, size + len(lead) + header_size - skipped)
        status = os.fstat(target.descriptor)
        link = _link_of(path, status)
        if stat.S_ISREG(status.st_mode):
            with suppress(OSError):  # a file system without links does without
                os.symlink(f"{size},{len(lead)},{skipped},{os.path.basename(draft)}", link)
        try:
            with open(target.descriptor, "ab", closefd=False) as buffered:
                buffered.write(lead)
                shutil.copyfileobj(source, buffered)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(link)


def repair(path: str) -> None:
    """Take back an addition that was cut off, if there is one."""
    if os.path.lexists(_link_of(path, os.stat(path))):
        with closing(Appender(path)) as file, file.turn():
            pass


def _take_back_cut_addition(descriptor: int, path: str) -> int:
    """Undo a cut-off append and return the size. If another program has written since, the file stays as it is."""
    status = os.fstat(descriptor)
    link = _link_of(path, status)
    if not os.access(link, os.F_OK, follow_symlinks=False):
        return status.st_size
    with suppress(FileNotFoundError, ValueError):
        *numbers, name = os.readlink(link).split(",")
        size, lead, skipped = map(int, numbers)
        with open(path, "rb") as file, open(os.path.join(os.path.dirname(path), name), "rb") as draft:
            file.seek(size + lead)
            draft.seek(skipped)
            if size < status.st_size and is_start_of(draft, file):
                os.ftruncate(descriptor, size)
    os.unlink(link)
    return os.fstat(descriptor).st_size


def is_start_of(whole: BinaryIO, part: BinaryIO) -> bool:
    while chunk := part.read(_CHUNK):
        if chunk != whole.read(len(chunk)):
            return False
    return True


def _link_of(path: str, status: os.stat_result) -> str:
    return f"{os.path.dirname(path)}/.agentsrv-{status.st_ino}.adding"


def ends_with(path: str, size: int, ending: bytes) -> bool:
    with open(path, "rb") as file:
        file.seek(max(size - len(ending), 0))
        return file.read(len(ending)) == ending
