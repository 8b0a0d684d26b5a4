"""The SQLite files that this process has open. Opening and closing one as a plain file would drop its locks."""

import errno
import os
from contextlib import closing, suppress
from pathlib import Path

_BUSY_SECONDS = 10

_paths: dict[object, str] = {}


def opened(connection: object, path: str) -> None:
    _paths[connection] = path


def closed(connection: object) -> None:
    _paths.pop(connection, None)


def is_live(path: str) -> bool:
    for live in list(_paths.values()):
        with suppress(OSError):
            if os.path.samefile(live, path):
                return True
    return False


def refuse(path: str) -> None:
    if is_live(path):
        raise OSError("it is an open database; use its tables through their connection")


def read_bytes(path: str) -> bytes:
    """Read any file, going through a copy if it is a database that this process has open."""
    if not is_live(path):
        return Path(path).read_bytes()
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        copy(path, f"{folder}/copy")
        return Path(folder, "copy").read_bytes()


def copy(path: str, target: str) -> None:
    """Copy all that a database has committed, some of which may be only in the write-ahead log."""
    import sqlite3

    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as source, closing(sqlite3.connect(target)) as made:
            # Unlike the backup itself, this gives up if a writer keeps readers out.
            source.executescript("BEGIN; SELECT count(*) FROM sqlite_master;")
            made.execute("PRAGMA journal_mode = OFF")
            source.backup(made)
    except sqlite3.Error as error:
        raise OSError(errno.EIO, str(error), path) from None
