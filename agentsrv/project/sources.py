"""A project's source files, for the tracing of passwords. A file is read again only when it has changed."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache

from agentsrv.project.config import FILE_NAME
from agentsrv.project.finder import PROCEDURE_ENDINGS, PROFILE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.listings import SETTLED_SECONDS, is_settled, listing
from fexlang.limits import MAXIMUM_FILE_SIZE
from fexlang.passwords.files import SourceFile, source_file
from fexlang.passwords.links import Links

_ENDINGS = (*PROCEDURE_ENDINGS, *PROFILE_ENDINGS)
_REST_FOR_EACH_SECOND = 20


class Sources:
    """A cache of a project's source files. Get one with `sources_of`. Any thread may use it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._files: dict[str, tuple[tuple[int, ...] | None, SourceFile]] = {}
        self._links = Links(())
        self._next_scan = 0.0
        self._lock = threading.Lock()

    def file(self, path: str) -> SourceFile | None:
        """Read a source file, unless the cached one is current. None if it cannot be read."""
        try:
            status = os.stat(path)
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            known = self._files.get(path)
            if known and known[0] == stamp:
                return known[1]
            if status.st_size > MAXIMUM_FILE_SIZE or not os.path.isfile(path):
                return None
            with open(path, encoding="utf-8-sig", errors="replace", newline="") as opened:
                text = opened.read()
        except (OSError, ValueError):
            return None
        file = known[1] if known and known[1].text == text else source_file(path, text)
        self._files[path] = stamp if is_settled(status.st_ctime, time.time()) else None, file
        return file

    def reached_from(self, files: Iterable[SourceFile], finder: Finder) -> list[SourceFile]:
        """The files, and all that they call or include by a name that is spelt out."""
        found = {file.name: file for file in files}
        pending = list(found.values())
        while pending:
            caller = pending.pop()
            folder = os.path.dirname(caller.name) if os.path.isabs(caller.name) else None
            for name in caller.callees | caller.includes:
                path = None if "&" in name or "\0" in name else finder.find_procedure(name, folder)
                if path and path not in found and (file := self.file(path)):
                    found[path] = file
                    pending.append(file)
        return list(found.values())

    def links(self, *, may_be_stale: bool = False) -> Links:
        """Give the links among all procedures and profiles. If they `may_be_stale`, little time goes on rescanning."""
        with self._lock:
            if (began := time.monotonic()) >= self._next_scan or not may_be_stale:
                finder = Finder(self._project)
                files = {path: file for path in procedure_paths(finder) if (file := self.file(path))}
                # One that is named by its path may have another ending, or lie outside the applications.
                by_path = [file for file in files.values() if any(map(_is_path, file.callees | file.includes))]
                files |= {file.name: file for file in self.reached_from(by_path, finder)}
                if files != self._links.files:
                    self._links = Links(files.values())
                    self._files = {path: known for path, known in self._files.copy().items() if path in files}
                ended = time.monotonic()
                self._next_scan = ended + min((ended - began) * _REST_FOR_EACH_SECOND, SETTLED_SECONDS)
            return self._links


sources_of = lru_cache(maxsize=8)(Sources)


def _is_path(name: str) -> bool:
    return "." in name and ("/" in name or not name.lower().endswith(PROCEDURE_ENDINGS))


def procedure_paths(finder: Finder) -> Iterator[str]:
    """Yield the project's procedures and profiles."""
    root = str(finder.project.root)
    # With nothing to mark it as a project, the folder may be a whole home directory.
    is_marked = finder.application_root != root or os.path.isfile(f"{root}/{FILE_NAME}")
    folders = list(dict.fromkeys([finder.application_root, root, *(() if is_marked else finder.folders())]))
    seen = set()
    for folder in folders:  # which grows
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            entries = listing(folder)
            yield from (f"{folder}/{file}" for lower, file in entries.files.items() if lower.endswith(_ENDINGS))
            if is_marked and f"{folder}/".startswith(f"{finder.application_root}/"):
                folders += (f"{folder}/{inner}" for inner in entries.folders.values())
