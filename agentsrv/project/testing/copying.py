"""The temporary copy of a project in which a test works."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentsrv.project.files import file_error
from agentsrv.project.folder import KEY_FOLDER, STATE_FOLDER, TEST_FOLDER
from agentsrv.project.testing.stand_ins import BEGAN

_LEFT_OUT = frozenset([STATE_FOLDER, KEY_FOLDER, TEST_FOLDER, ".git", ".hg", ".svn", "__pycache__", "node_modules"])

_Stamp = tuple[int, int, int, int]


class ProjectCopy:
    """A copy that serves one test after another. Between two, only what has changed is copied again."""

    def __init__(self, original: Path, root: Path) -> None:
        self.root = root
        self._original = original
        self._stamps: dict[str, _Stamp] = {}
        """Of the files here, as they were copied."""

    def renew(self) -> None:
        """Make it as the project is, with no state, and mark it as a test's."""
        try:
            self._renew(str(self._original), str(self.root))
            (self.root / TEST_FOLDER).mkdir()
            (self.root / TEST_FOLDER / BEGAN).touch()
        except OSError as error:
            raise file_error("copy", f"{error.filename} for the tests", error) from None

    def _renew(self, original: str, copy: str) -> None:
        os.makedirs(copy, exist_ok=True)
        wanted = {entry.name: entry for entry in self._entries(original)}
        for entry in list(os.scandir(copy)):
            if entry.is_dir(follow_symlinks=False):
                if not (entry.name in wanted and wanted[entry.name].is_dir(follow_symlinks=False)):
                    shutil.rmtree(entry.path)
            elif self._stamps.get(entry.path) == _stamp(entry.path):
                wanted.pop(entry.name, None)
            else:
                os.unlink(entry.path)
        for name, entry in wanted.items():
            target = f"{copy}/{name}"
            if entry.is_symlink():
                os.symlink(self._link_target(entry.path), target)
            elif entry.is_dir():
                self._renew(entry.path, target)
            else:
                with suppress(FileNotFoundError):  # a run of the project may just have removed it
                    shutil.copy2(entry.path, target)
                    self._stamps[target] = _stamp(target)

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        """What is copied of a folder: no pipe, nothing unreadable, no virtual environment, and not the copy itself."""
        for entry in list(os.scandir(folder)):
            if entry.name in _LEFT_OUT or entry.path == str(self.root.parent):
                continue
            is_folder = entry.is_dir() and not os.path.exists(f"{entry.path}/pyvenv.cfg")
            if entry.is_symlink() or ((is_folder or entry.is_file()) and os.access(entry.path, os.R_OK)):
                yield entry

    def _link_target(self, link: str) -> Path:
        """Where a link's copy leads: into the copy if it led into the project, and else to the same place."""
        target, original = Path(os.path.realpath(link)), os.path.realpath(self._original)
        return self.root / target.relative_to(original) if target.is_relative_to(original) else target


def _stamp(path: str) -> _Stamp:
    status = os.lstat(path)
    return status.st_ino, status.st_size if stat.S_ISREG(status.st_mode) else -1, status.st_mtime_ns, status.st_ctime_ns
