"""A copy of a project's state as it was at one moment, made while runs go on.

Writers are held up only while a snapshot of each database is begun, and the HOLD files that have changed lately get
hard links. Those files never change, so they can be copied at leisure, whatever is deleted meanwhile.
"""

import fcntl
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from agentsrv.project.files import file_error, link_or_copy, put_on_disk
from agentsrv.project.folder import Project
from agentsrv.project.keys import Keys
from agentsrv.project.tokens import Tokens, digest, write_privately
from agentsrv.store import encryption, erasing, runs, suspensions, work_files
from agentsrv.store.copying import copy_store
from agentsrv.store.database import BUSY_SECONDS, Database, Transaction
from agentsrv.store.opening import open_store, postgresql_mark
from agentsrv.store.sqlite import SQLite, store_path
from fexlang.errors import Code, FexError

_CHANGING = ("agents", "work")
_ENCRYPTED_TOKEN = "token.encrypted"
_FIRST_ENCRYPTING_REVISION = "0007"
_SCRATCH = ".agentsrv-unfinished-backup-"
_CLOCK_SLACK_SECONDS = 60
"""A file server's clock may be behind ours."""

Saver = Callable[[Path], None]
"""Writes a snapshot to a new SQLite file."""


def back_up(project: Project, destination: Path) -> None:
    """Copy the state into a new folder that can take the place of `.agentsrv`. It appears whole, or not at all."""
    if os.path.lexists(destination):
        raise FexError(Code.FILE_ERROR, f"{destination} exists already; name a new folder for the backup")
    if destination.resolve().is_relative_to(project.state_folder.resolve()):
        raise FexError(Code.FILE_ERROR, "a backup cannot lie inside .agentsrv, which it is to replace")
    on_postgresql = project.config.store.url or postgresql_mark(project).exists()
    if not (on_postgresql or store_path(project).exists()):
        raise FexError(Code.NOT_FOUND, f"there is nothing to back up: nothing has been run in {project.root}")
    try:
        destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A SQLite file is not brought up to date, so that the backup can precede an upgrade.
        with closing(open_store(project) if on_postgresql else SQLite(project)) as database:
            with _scratch_in(destination.parent) as draft:
                _write(database, draft)
                _secure(draft)
                draft.rename(destination)
            put_on_disk(str(destination.parent))
    except OSError as error:
        raise file_error("write the backup", str(destination), error) from None
    except sqlite3.Error as error:
        raise FexError(Code.FILE_ERROR, f"cannot write the backup {destination}: {error}") from None


def restore_token(project: Project) -> None:
    """Put the token file back, if the state folder is a restored backup."""
    stored, tokens = project.state_folder / _ENCRYPTED_TOKEN, Tokens(project)
    with suppress(FileNotFoundError):
        token = encryption.decrypt(Keys(project), stored.read_bytes(), "the backup's token file")
        if tokens.find(digest(token.decode().strip())):  # it may have been revoked since
            write_privately(tokens.first_file, token)
        stored.unlink()


def _write(database: Database, draft: Path) -> None:
    state, listeners = database.project.state_folder, database.project.listeners_folder
    # First, so that no file counts as loaded whose rows the snapshots lack.
    _copy(listeners, draft / listeners.name, shutil.copyfile)
    # The version that wrote an older store must be able to go on with its backup.
    encrypts = (database.read(database.revision) or "") >= _FIRST_ENCRYPTING_REVISION
    with _scratch_in(state) as links, ExitStack() as snapshots:

        def freeze(_: Transaction) -> tuple[dict[str, Saver], list[str]]:
            savers = {
                name: _sqlite_snapshot(state / name, snapshots) for name in ["local.db"] if (state / name).exists()
            }
            store = store_path(database.project)
            savers[store.name] = (
                _sqlite_snapshot(store, snapshots) if database.is_local else _server_snapshot(database, snapshots)
            )
            _link_folders(state, links, changed_since=began)
            return savers, _names_in(state / "results")

        with work_files.locked(database.project):
            began = time.time() - _CLOCK_SLACK_SECONDS
            _link_folders(state, links, changed_since=0)
            savers, with_results = database.write(freeze)
        for name, save in savers.items():
            save(draft / name)
        snapshots.close()
        if encrypts:  # an older store has none
            _disown_suspended_runs(draft / store_path(database.project).name)
        for folders in work_files.encrypted_work(database, links).values() if encrypts else ():
            for folder in folders:
                _copy(folder, draft / folder.relative_to(links), partial(work_files.copy_encrypted, database.keys))
                shutil.rmtree(folder)
        _copy(links, draft, shutil.copyfile)
    # No later run's: after a restore, its number is given again.
    for name in [*(f"results/{run}" for run in with_results), "discarded", "tokens", _ENCRYPTED_TOKEN, erasing.MARK]:
        _copy(state / name, draft / name, shutil.copyfile)
    tokens = Tokens(database.project)
    if not encrypts:
        _copy(tokens.first_file, draft / tokens.first_file.name, shutil.copyfile)
    elif token := tokens.read_first():
        (draft / _ENCRYPTED_TOKEN).write_bytes(encryption.encrypt(database.keys, f"{token}\n".encode()))
    (draft / ".gitignore").write_text("*\n")


def _disown_suspended_runs(store: Path) -> None:
    """Have a restore interrupt the suspended runs. If they went on, they would repeat what they have done since."""
    with closing(sqlite3.connect(store)) as copy, copy:
        copy.execute("DELETE FROM locks WHERE kind = ?", [suspensions.KIND])
        left = "ended IS NULL AND owner IS NULL AND status <> 'queued'"
        copy.execute(f"UPDATE runs SET owner = ? WHERE {left}", [runs.NOBODY])


def _sqlite_snapshot(path: Path, snapshots: ExitStack) -> Saver:
    source = snapshots.enter_context(closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)))
    source.execute("BEGIN")
    source.execute("SELECT count(*) FROM sqlite_master").fetchall()

    def save(target: Path) -> None:
        with closing(sqlite3.connect(target)) as copy:
            source.backup(copy)
            if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(f"{path.name} is damaged: {verdict}")

    return save


def _server_snapshot(database: Database, snapshots: ExitStack) -> Saver:
    source = snapshots.enter_context(database.engine.connect())
    source.exec_driver_sql(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0; SELECT 1"
    )

    def fill(transaction: Transaction) -> None:
        transaction.database.bring_up_to_date(transaction.connection)
        copy_store(source, transaction.connection)

    def save(target: Path) -> None:
        with closing(SQLite(database.project, target)) as copy:
            copy.write(fill)

    return save


def _link_folders(state: Path, links: Path, changed_since: float) -> None:
    for kind in _CHANGING:
        present, linked = set(_names_in(state / kind)), set(_names_in(links / kind))
        for name in present | linked:
            folder = state / kind / name
            with suppress(FileNotFoundError):
                if name in linked and folder.stat().st_mtime < changed_since:
                    continue
            shutil.rmtree(links / kind / name, ignore_errors=True)
            for file in _names_in(folder):
                if not (folder / file).is_dir():  # a folder here is a request's scratch space
                    _copy(folder / file, links / kind / name / file, link_or_copy)


def _copy(source: Path, target: Path, copy_file: Callable[[Path, Path], object]) -> None:
    """Copy a tree, leaving out what has gone meanwhile and whatever is neither a folder nor a plain file."""
    if source.is_dir():
        for name in _names_in(source):
            _copy(source / name, target / name, copy_file)
    elif source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            copy_file(source, target)
        except FileNotFoundError:
            if source.exists():
                raise


def _names_in(folder: Path) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder) if not entry.is_symlink()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _secure(draft: Path) -> None:
    for path in (*draft.rglob("*"), draft):
        path.chmod(0o700 if path.is_dir() else 0o600)
        put_on_disk(str(path))


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _scratch_in(parent: Path) -> Iterator[Path]:
    """Make a private scratch folder. It is locked, so that those of killed backups can be told apart and removed."""
    for old in parent.glob(f"{_SCRATCH}*"):
        with suppress(OSError), _opened(old) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _names_in(old):  # an empty one may be about to be locked
                shutil.rmtree(old)
    path = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=parent))
    try:
        with _opened(path) as descriptor:
            with suppress(OSError):  # not every file server can lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
