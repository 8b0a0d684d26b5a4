"""Adding to a file in place, so that a failure or a kill leaves no half record in it.

While a draft is being added, a link beside the file says where that began. Whoever next holds the file's lock and finds
the link knows that its maker died, and takes the addition back.
"""

import fcntl
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from agentsrv.project import live_databases

_CHUNK = 1 << 20


@contextmanager
def turn_to_append(descriptor: int, path: str) -> Iterator[int]:
    """Gives the file's size, which it has again if the block fails. A pipe or a device cannot take anything back."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        size = _take_back_cut_addition(descriptor, path)
        try:
            yield size
        except BaseException:
            with suppress(OSError):
                os.ftruncate(descriptor, size)
            raise
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def append(draft: str, path: str, header_size: int, line_end: bytes) -> None:
    """In a file with content, the draft loses its header, and follows a `line_end` if that is lacking."""
    live_databases.refuse(path)
    with open(draft, "rb") as source, open(path, "ab", 0) as target, turn_to_append(target.fileno(), path) as size:
        lead = b"" if not size or ends_with(path, size, line_end) else line_end
        source.seek(skipped := header_size if size else 0)
        status = os.fstat(target.fileno())
        link = _link_of(path, status)
        if stat.S_ISREG(status.st_mode):
            with suppress(OSError):  # a file system without links does without
                os.symlink(f"{size},{len(lead)},{skipped},{os.path.basename(draft)}", link)
        try:
            with open(target.fileno(), "ab", closefd=False) as buffered:
                buffered.write(lead)
                shutil.copyfileobj(source, buffered)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(link)


def repair(path: str) -> None:
    """Take back an addition that was cut off, if there is one."""
    if os.path.lexists(_link_of(path, os.stat(path))):
        with open(path, "ab") as file, turn_to_append(file.fileno(), path):
            pass


def _take_back_cut_addition(descriptor: int, path: str) -> int:
    """Returns the size. What another program has written since is never cut: the file then stays as it is."""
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
            if size < status.st_size and _is_start_of(draft, file):
                os.ftruncate(descriptor, size)
    os.unlink(link)
    return os.fstat(descriptor).st_size


def _is_start_of(whole: BinaryIO, part: BinaryIO) -> bool:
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
