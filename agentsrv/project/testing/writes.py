"""Keeps a test's writes inside its copy of the project.

Python announces each change that it makes to a file as an audit event, so one hook holds every command to the rule.
SQLite and DuckDB open files without Python, and their drivers call `check_write` themselves.
"""

import errno
import os
import stat
import sys
import tempfile
from contextlib import suppress
from functools import partial
from typing import Any

from agentsrv.project.files import ExplainedError
from agentsrv.project.folder import Project

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_FOLLOWING_LINKS = ("os.truncate", "os.chmod", "os.chown", "os.utime")
# For each event that changes a name itself: where its paths are among its arguments, and where each one's `dir_fd`.
_ON_NAMES = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "shutil.rmtree": [(0, 1)],
}


class OutsideCopy(ExplainedError):
    def __init__(self, path: str) -> None:
        super().__init__(errno.EROFS, "a test may change nothing outside its copy of the project", path)

    def __str__(self) -> str:
        return str(self.strerror)


def confine_writes(project: Project) -> None:
    """Hold this process to the rule, for the rest of its life."""
    tempfile.tempdir = str(project.test_folder)
    sys.addaudithook(partial(_audit, _writable_folders(project)))


def check_write(path: str, project: Project) -> None:
    """In a test, raise OutsideCopy unless the file may be changed."""
    if project.is_test:
        _check(os.path.realpath(project.absolute(path)), _writable_folders(project))


def _writable_folders(project: Project) -> tuple[str, ...]:
    """The copy, and the test locations that are given as absolute paths. A relative one must stay in the copy."""
    folders = [site.folder for site in project.sites.values() if site.folder and os.path.isabs(site.folder)]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in (str(project.root), *folders))


def _check(real_path: str, folders: tuple[str, ...]) -> None:
    if not f"{real_path}/".startswith(folders) and real_path != os.devnull:
        raise OutsideCopy(real_path)


def _audit(folders: tuple[str, ...], event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" or event in _FOLLOWING_LINKS:
        path = arguments[0]
        if not isinstance(path, int) and (event != "open" or arguments[2] & _WRITING or _is_pipe(path)):
            _check(os.path.realpath(os.fsdecode(path)), folders)
    for path_at, folder_at in _ON_NAMES.get(event, ()):
        if arguments[folder_at] in (None, -1):  # only rmtree gives a descriptor, and its own event has been checked
            path = os.fsdecode(arguments[path_at]).rstrip("/") or "/"
            if not (event == "os.mkdir" and os.path.lexists(path)):
                folder, name = os.path.split(path)
                _check(os.path.normpath(os.path.join(os.path.realpath(folder), name)), folders)


def _is_pipe(path: Any) -> bool:
    """Whether it is a named pipe, from which reading takes what is meant for another."""
    with suppress(OSError, ValueError):
        return stat.S_ISFIFO(os.stat(path).st_mode)
    return False
