"""How supervisors on one host know which of them are alive: each holds a file lock that its death frees."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

from agentsrv.project.files import file_error
from agentsrv.project.folder import Project
from fexlang.errors import Code

_ABANDONED_SECONDS = 60


def make_state_folder(project: Project) -> None:
    try:
        project.state_folder.mkdir(mode=0o700, exist_ok=True)
        if not _folder(project).exists():
            project.state_folder.chmod(0o700)
            (project.state_folder / ".gitignore").write_text("*\n")
            _folder(project).mkdir(exist_ok=True)
    except OSError as error:
        raise file_error("make", str(project.state_folder), error, Code.STORE_ERROR) from None


class Presence:
    """Shows, until it is closed, that the supervisor called `owner` is alive."""

    def __init__(self, project: Project) -> None:
        make_state_folder(project)
        self.owner = f"{os.getpid()}-{os.urandom(6).hex()}"
        self._path = _folder(project) / self.owner
        try:
            self.descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
        except OSError as error:
            raise file_error("write in", str(project.state_folder), error, Code.STORE_ERROR) from None

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        if self.descriptor >= 0:
            os.close(self.descriptor)
            self.descriptor = -1


def is_locked(project: Project, owner: str) -> bool | None:
    """Whether a supervisor's file is locked; None if it has none. Only `database.dead` says whether it is alive."""
    try:
        with open(_folder(project) / owner, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return None
    return False


def processes(project: Project) -> list[str]:
    """The process ids of the living supervisors."""
    return sorted(path.name.partition("-")[0] for path in _folder(project).iterdir() if is_locked(project, path.name))


def sweep(project: Project) -> None:
    """Remove the files of killed supervisors. A young file may belong to one that is about to lock it."""
    for path in _folder(project).iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS and not is_locked(project, path.name):
                path.unlink()


def _folder(project: Project) -> Path:
    return project.state_folder / "supervisors"
