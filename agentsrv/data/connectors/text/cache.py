"""Remembers what was learnt about a file: in the worker, and for a large file on disk, where all workers share it."""

import hashlib
import os
import shutil
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from agentsrv.data.core.file_versions import SMALL, Version
from agentsrv.data.core.waiting import try_lock, wait_for_lock
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.files import written_aside

Fact = TypeVar("Fact")

_EDITION = "8"
"""Change it when files come to be read differently, so that older facts and copies are not used."""
_MOST_FACTS = 512
_MOST_FILES = 2000
_MEGABYTE = 1 << 20
_WORTH_A_COPY = 4 * _MEGABYTE
_facts: dict[Hashable, Any] = {}


def remembered(
    workspace: Workspace, version: Version, question: Hashable, kind: type[Fact], find: Callable[[], Fact]
) -> Fact:
    """The answer to a question about this version of a file. While one worker finds it, the others wait."""
    key = (version.key, question)
    fact: Fact | None = _facts.get(key)
    if fact is None:
        fact = find() if version.size <= SMALL else _shared(workspace, _entry(workspace, version, question), kind, find)
        if len(_facts) >= _MOST_FACTS:
            _facts.clear()
        _facts[key] = fact
    return fact


def columnar_copy(
    workspace: Workspace, version: Version, question: Hashable, write: Callable[[str], bool]
) -> str | None:
    """A Parquet copy of a large file, linked into the work folder so that clearing the cache cannot take it away.

    A file that is read once is not worth copying, so the first call only leaves a mark, unless another reader is
    known to be waiting. Later ones call `write`, which returns whether the copy is good.
    """
    if not _WORTH_A_COPY <= version.size <= _room(workspace):
        return None
    entry = _entry(workspace, version, question)
    copy = entry.with_suffix(".parquet")
    with suppress(OSError):
        if not copy.exists():
            if _first_use(entry):
                return None
            with _locked(workspace, entry):
                if not copy.exists():
                    _make_room(workspace, entry, version.size)
                    _write(copy, version.size, write)
                    _make_room(workspace, entry, 0)
        os.link(copy, link := workspace.work_file(".parquet"))
        os.utime(copy)
        return str(link)
    return None


def derived_file(workspace: Workspace, version: Version, derivation: str, write: Callable[[str], None]) -> Version:
    """A work file that `write` makes from another file, once for each request.

    What is remembered of it holds while the other file stays the same. If that is large and is read again, the work
    file is kept in the cache too.
    """

    def make() -> Version:
        workspace.reading.scratch.append(path := str(workspace.work_file(".derived")))
        if version.size > SMALL and _room(workspace):
            _link_or_write(workspace, version, _entry(workspace, version, derivation), path, write)
        else:
            write(path)
        steps = f"{version.derivation}/{derivation}"
        return Version(path, os.path.getsize(path), version.stamp, f"{version.key}/{steps}", version.stored_path, steps)

    return workspace.reading.once((version, derivation), make)


def _link_or_write(
    workspace: Workspace, version: Version, entry: Path, path: str, write: Callable[[str], None]
) -> None:
    kept = entry.with_suffix(".derived")
    with suppress(OSError):
        os.utime(kept)
        os.link(kept, path)
        return
    write(path)
    size = os.path.getsize(path)
    with suppress(OSError):
        is_kept = not _first_use(entry) and size <= _room(workspace) // 2 and version.unchanged()
        _make_room(workspace, entry, size if is_kept else 0)
        if is_kept:
            os.link(path, kept)


def _write(copy: Path, size: int, write: Callable[[str], bool]) -> None:
    if shutil.disk_usage(copy.parent).free < 2 * size + 1024 * _MEGABYTE:
        return
    with written_aside(str(copy)) as draft:
        if not write(draft):
            raise OSError


def _shared(workspace: Workspace, entry: Path, kind: type[Fact], find: Callable[[], Fact]) -> Fact:
    path = entry.with_suffix(".json")
    with _locked(workspace, entry):
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(path.read_bytes(), type=kind)
        fact = find()
        with suppress(OSError), written_aside(str(path)) as draft:
            _make_room(workspace, entry, 0)
            Path(draft).write_bytes(msgspec.json.encode(fact))
        return fact


def _entry(workspace: Workspace, version: Version, question: Hashable) -> Path:
    """Named by file, version and question, so that what concerns a file's older versions can be found and removed."""
    parts = (version.stored_path + version.derivation, _EDITION + version.key, repr(question))
    name = "-".join(hashlib.sha256(os.fsencode(part)).hexdigest()[:20] for part in parts)
    # Each host numbers a shared file system in its own way, and would take another's copies for old versions.
    host = f"-{os.uname().nodename}" if workspace.project.config.cluster.broker else ""
    folder = workspace.project.state_folder / f"cache{host}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name


def _first_use(entry: Path) -> bool:
    try:
        entry.with_suffix(".read").touch(exist_ok=False)
    except FileExistsError:
        return False
    return not _mark_of_sharing(entry).exists()


def _mark_of_sharing(entry: Path) -> Path:
    """It says that one worker has waited for another over this version of the file."""
    return entry.with_name(entry.name.rpartition("-")[0] + "-shared")


def _room(workspace: Workspace) -> int:
    return workspace.project.config.agents.cache_mb * _MEGABYTE


def _make_room(workspace: Workspace, entry: Path, needed: int) -> None:
    """Remove what concerns the file's other versions, then whatever was used longest ago."""
    file, version, _ = entry.name.split("-")
    kept = []
    for other in os.scandir(entry.parent):
        with suppress(FileNotFoundError):
            if other.name.startswith(file) and not other.name.startswith(f"{file}-{version}"):
                os.unlink(other)
            else:
                kept.append((other.stat().st_mtime, other.stat().st_size, other.path))
    room = _room(workspace) - needed
    for count, (_, size, path) in enumerate(sorted(kept, reverse=True)):
        room -= size
        if (room < 0 and (size > _MEGABYTE or path.endswith(".parquet"))) or count >= _MOST_FILES:
            Path(path).unlink(missing_ok=True)


@contextmanager
def _locked(workspace: Workspace, entry: Path) -> Iterator[None]:
    with open(entry.with_suffix(".lock"), "w") as file:
        if not try_lock(file.fileno()):
            _mark_of_sharing(entry).touch()
            wait_for_lock(workspace, file.fileno())
        yield
