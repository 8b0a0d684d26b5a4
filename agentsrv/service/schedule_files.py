"""Finds the procedures that have a SCHEDULE. It blocks, and so runs on a thread."""

import os
import threading
import time
import zlib
from collections.abc import Collection

from msgspec import Struct

from agentsrv.project.files import read_text
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.project.listings import SETTLED_SECONDS
from agentsrv.protocol import Failure
from agentsrv.service.procedures import stored_paths
from fexlang.errors import Code, FexError, Place
from fexlang.flows.nodes import Schedule
from fexlang.flows.schedule_reading import HEADER, schedules_in
from fexlang.limits import refuse_large_file


class ScheduledFile(Struct, frozen=True):
    path: str
    schedules: dict[str, tuple[Schedule, Place]] = {}
    error: Failure | None = None
    """Why its flow cannot run. Its schedules are then not known."""


class _Seen(Struct, frozen=True):
    stamp: tuple[int, ...] | None
    checksum: int | None
    found: ScheduledFile | None


class ScheduleFiles:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._seen: dict[str, _Seen] = {}
        self._lock = threading.Lock()

    def scan(self, known: Collection[str]) -> dict[str, ScheduledFile]:
        """Find the scheduled files, by procedure. Any fault is reported in one `known` to have had a schedule."""
        with self._lock:
            name_of = Finder(self._project).name_of
            names = {path: name_of(path) for path in stored_paths(self._project)}
            self._seen = {path: self._look(path, name in known) for path, name in names.items()}
            return {names[path]: seen.found for path, seen in self._seen.items() if seen.found}

    def _look(self, path: str, is_known: bool) -> _Seen:
        before, shown = self._seen.get(path), self._project.relative(path)
        try:
            status = os.stat(path)
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if before and before.stamp == stamp:
                return before
            if not os.path.isfile(path):
                return _Seen(stamp, 0, None)
            refuse_large_file(status.st_size, shown)
            with open(path, "rb") as file:
                content = file.read()
        except FileNotFoundError:
            return _Seen(None, 0, None)
        except (OSError, FexError) as error:
            cause = error.message if isinstance(error, FexError) else error.strerror
            failure = Failure(Code.FILE_ERROR, f"cannot be read: {cause}", shown)
            return _Seen(None, None, ScheduledFile(path, error=failure) if is_known else None)
        checksum = zlib.crc32(content)
        if before and before.checksum == checksum:
            found = before.found
        else:
            found = (
                _read(path, shown, is_known) if is_known or HEADER.search(content.decode(errors="replace")) else None
            )
        return _Seen(stamp if time.time() - status.st_ctime > SETTLED_SECONDS else None, checksum, found)


def _read(path: str, shown: str, is_known: bool) -> ScheduledFile | None:
    try:
        schedules = schedules_in(read_text(path, shown), shown, is_known=is_known)
    except FexError as error:
        return ScheduledFile(path, error=Failure.of(error))
    return ScheduledFile(path, schedules) if schedules else None
