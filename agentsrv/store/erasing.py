"""Erases the secrets that a store from before revision 0007 has outside its rows: in free pages, and in files.

No transaction can hold this work. So the migration leaves a mark, which stays until the work is done.
"""

import logging
import os
from pathlib import Path

from sqlalchemy import Connection

from agentsrv.project.files import put_on_disk
from agentsrv.project.folder import Project
from agentsrv.store import encryption, result_files, work_files
from agentsrv.store.database import Database
from fexlang.errors import FexError

MARK = "erasing-due"

_log = logging.getLogger(__name__)


def mark_as_due(project: Project) -> None:
    (project.state_folder / MARK).touch()
    put_on_disk(str(project.state_folder))


def erase_if_due(database: Database) -> None:
    """Erase the old secrets, if that is still to do. The store is usable meanwhile, so a failure only warns."""
    mark = database.project.state_folder / MARK
    if not mark.exists():
        return
    try:
        _protect_files(database)
        if not database.is_local or database.read(_rewrite_file):
            mark.unlink(missing_ok=True)
    except (OSError, FexError) as error:
        _log.warning("secrets from before the upgrade are not erased yet, and the next command tries again: %s", error)


def _protect_files(database: Database) -> None:
    state = database.project.state_folder
    for path in state.glob(f"results/*/{result_files.GUARDED}*"):
        # A run that may be resumed has kept the file from which the result was linked.
        (state / "work" / path.parent.name / path.name.removeprefix(result_files.GUARDED)).unlink(missing_ok=True)
        _encrypt_once(database, path)
    for path in state.glob("work/*/*.results"):  # what a step's rows had returned; no resume reads it
        path.unlink(missing_ok=True)
    work_files.encrypt(database)


def _encrypt_once(database: Database, path: Path) -> None:
    with open(path, "rb") as file:
        # The same open file, since another command may replace the path meanwhile.
        if not encryption.is_encrypted(os.pread(file.fileno(), len(encryption.MARK), 0)):
            result_files.write_encrypted(database.keys, file, path)


def _rewrite_file(connection: Connection) -> bool:
    """Rewrite the SQLite file without its free pages. False if a reader keeps the old pages alive."""
    connection.exec_driver_sql("VACUUM")
    return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
