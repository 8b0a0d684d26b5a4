"""A run's own files: HOLD files, results, and handing them to other owners."""

import itertools
import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from agentsrv.data.core.attempts import digest_of
from agentsrv.project.files import link_or_copy
from agentsrv.project.folder import Project
from agentsrv.state import Hold


class WorkFolder:
    def __init__(self, project: Project, run: int, journal: int) -> None:
        self._project = project
        self._run = run
        self._journal = journal
        self._serial = itertools.count(1)
        self._path: Path | None = None
        self._unshared: set[str] = set()

    @property
    def path(self) -> Path:
        if self._path is None:
            path = self._project.work_folder(self._run)
            path.mkdir(parents=True, exist_ok=True)
            self._path = path
        return self._path

    @property
    def is_made(self) -> bool:
        return self._path is not None

    def count_files(self) -> int:
        """Give a number beyond that of each file so far."""
        return next(self._serial)

    def go_on_from(self, count: int) -> None:
        """Take over from the run's earlier worker."""
        self._serial = itertools.count(count)
        if (path := self._project.work_folder(self._run)).is_dir():
            self._path = path

    def new_file(self, ending: str) -> Path:
        path = self.path / f"{self._run}-{next(self._serial)}.{ending.removeprefix('.')}"
        self._unshared.add(str(path))
        return path

    @property
    def journal_folder(self) -> Path:
        """The journal's folder, which may not exist. Work that is no run, such as finding holidays, uses its own."""
        return self._project.journal_folder(self._journal) if self._journal else self.path

    def new_journal_file(self, ending: str) -> Path:
        self.journal_folder.mkdir(parents=True, exist_ok=True)
        return self.journal_folder / f"{self._run}-{next(self._serial)}{ending}"

    def versions_folder(self, file: str) -> Path:
        """The folder that notes which versions of a procedure rows run in its place."""
        return self.journal_folder / "versions" / digest_of(os.path.normpath(file))

    def drop_versions(self, file: str) -> None:
        """Forget a procedure's versions once the top run has rewritten it, so that rows run the new text."""
        shutil.rmtree(self.versions_folder(file), ignore_errors=True)

    @property
    def has_journal_files(self) -> bool:
        return bool(self._journal) and self.journal_folder.is_dir()

    def share(self) -> None:
        """Mark all files so far as shared: a flow's steps, children or journal may now refer to any of them."""
        self._unshared = set()

    def discard(self, hold: Hold) -> None:
        """Remove a HOLD file that has lost its name, if it is this run's alone."""
        path = self._project.absolute(hold.path)
        if path in self._unshared:
            self._unshared.discard(path)
            with suppress(FileNotFoundError):
                os.unlink(path)

    def is_removed(self, hold: Hold) -> bool:
        """Whether it is a work file that has gone, as all do when their top run succeeds."""
        path = Path(self._project.absolute(hold.path))
        return path.is_relative_to(self._project.state_folder) and not path.exists()

    def linked(self, hold: Hold, folder: Path) -> Hold:
        """Link a HOLD file into another owner's folder. One that the user has placed stays where it is."""
        path = Path(self._project.absolute(hold.path))
        if path.parent == folder or not path.is_relative_to(self._project.state_folder):
            return hold
        return structs.replace(hold, path=self._project.relative(self.link(path, folder)), limit=())

    def link(self, path: Path, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        target = folder / path.name  # the run's number in it makes the name unique
        with suppress(FileExistsError):
            link_or_copy(path, target)
        return target

    def remove(self) -> None:
        if self._path:
            shutil.rmtree(self._path, ignore_errors=True)


def remove_others(folder: Path, kept: Collection[Hold]) -> None:
    names = {os.path.basename(hold.path) for hold in kept}
    with suppress(FileNotFoundError):
        for name in set(os.listdir(folder)) - names:
            (folder / name).unlink()
