"""Encrypts the work folders of encrypted work while it waits for a resume. DuckDB needs them in clear at other times.

All of it blocks. A file is removed only when its other form is on the disk, so any of it may be cut off.
"""

import fcntl
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, select

from agentsrv.project.files import link_or_copy, put_on_disk, written_aside
from agentsrv.project.folder import Project
from agentsrv.project.keys import Keys
from agentsrv.store import encryption, runs, schema
from agentsrv.store.database import Database, dead
from agentsrv.store.result_files import write_encrypted

_ENDING = ".encrypted"
_PAGE_RUNS = 500

_run, _top = schema.runs.c, schema.runs.alias("top_run").c


def encrypt(database: Database, journal: int | None = None, ending_run: int = 0) -> None:
    """Encrypt the work files of one journal or of all, except where a top run other than `ending_run` is at work."""
    with locked(database.project):
        folders = encrypted_work(database, database.project.state_folder, journal)
        for at_work in database.read(partial(_journals_at_work, other_than=ending_run)) if folders else ():
            folders.pop(at_work, None)
        for each in folders.values():
            clear = [path for path in _files_in(each) if path.suffix != _ENDING]
            _convert(clear, _encrypted_name, partial(_write_encrypted, database.keys))


def decrypt(database: Database, journal: int) -> None:
    with locked(database.project):
        folders = encrypted_work(database, database.project.state_folder, journal).get(journal, [])
        encrypted = [path for path in _files_in(folders) if path.suffix == _ENDING]
        _convert(encrypted, lambda path: path.with_suffix(""), partial(_write_decrypted, database))


def copy_encrypted(keys: Keys, source: Path, target: Path) -> None:
    """Copy a work file as it would be if its run had ended."""
    if source.suffix == _ENDING:
        shutil.copyfile(source, target)
    else:
        _write_encrypted(keys, source, _encrypted_name(target))


def encrypted_work(database: Database, state: Path, journal: int | None = None) -> dict[int, list[Path]]:
    """By journal, the work folders in a state folder whose work is not in clear."""
    names = [int(path.name) for path in state.glob("work/*") if path.name.isdecimal()]
    return database.read(partial(_encrypted_work, state, names, journal)) if names else {}


@contextmanager
def locked(project: Project) -> Iterator[None]:
    """Hold the lock that keeps other processes and threads from encrypting or decrypting work files."""
    with open(project.state_folder / "work.lock", "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _encrypted_work(
    state: Path, names: list[int], journal: int | None, connection: Connection
) -> dict[int, list[Path]]:
    query = select(_run.id, _top.journal, _top.plan).where(_top.id == _run.top)
    query = query.where(_top.journal == journal) if journal else query
    found = defaultdict(list)
    for start in range(0, len(names), _PAGE_RUNS):
        for row in connection.execute(query.where(_run.id.in_(names[start : start + _PAGE_RUNS]))).all():
            if not runs.stored_plan(row).is_in_clear:
                found[row.journal].append(state / "work" / str(row.id))
    return found


def _journals_at_work(connection: Connection, other_than: int) -> set[int]:
    query = select(_run.journal, _run.owner).where(runs.LIVE, _run.journal.is_not(None), _run.id != other_than)
    rows = connection.execute(query).all()
    gone = dead(connection, [row.owner for row in rows])
    return {row.journal for row in rows if row.owner and row.owner not in gone}


def _files_in(folders: list[Path]) -> list[Path]:
    return [path for folder in folders for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]


def _convert(paths: list[Path], rename: Callable[[Path], Path], write: Callable[[Path, Path], None]) -> None:
    """Replace files by converted ones. Hard links to one file stay links to one file."""
    names = defaultdict(list)
    for path in paths:
        if (status := path.stat()).st_size:
            names[status.st_dev, status.st_ino].append(path)
    for first, *others in names.values():
        write(first, rename(first))
        for other in others:
            with suppress(FileExistsError):
                link_or_copy(rename(first), rename(other))
        for path in (first, *others):
            os.unlink(path)


def _encrypted_name(path: Path) -> Path:
    return path.with_name(path.name + _ENDING)


def _write_encrypted(keys: Keys, source: Path, target: Path) -> None:
    with open(source, "rb") as content:
        write_encrypted(keys, content, target)


def _write_decrypted(database: Database, source: Path, target: Path) -> None:
    what = f"the work file {database.project.relative(target)}"
    with encryption.open_decrypted(database.keys, str(source), what) as content, written_aside(str(target)) as draft:
        with open(draft, "wb") as file:
            shutil.copyfileobj(content, file)
        put_on_disk(draft)
