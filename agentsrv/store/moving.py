"""Moves a project's history and agents from its SQLite file to the PostgreSQL database that it names."""

from contextlib import closing
from functools import partial

from sqlalchemy import Connection

from agentsrv.project.config import FILE_NAME
from agentsrv.project.folder import Project
from agentsrv.store import liveness
from agentsrv.store.copying import copy_store
from agentsrv.store.database import Database, Transaction
from agentsrv.store.opening import postgresql_mark, postgresql_store
from agentsrv.store.sqlite import SQLite, store_path
from fexlang.errors import Code, FexError


def move_to_postgresql(project: Project) -> tuple[str, dict[str, int]]:
    """Move the store, and return the new one's name and its tables' row counts. The old file stays as it is."""
    if not project.config.store.url:
        raise FexError(Code.BAD_CONFIGURATION, f"name the new store first: set url under [store] in {FILE_NAME}")
    if not store_path(project).exists():
        old = project.relative(store_path(project))
        raise FexError(Code.WRONG_STATE, f"there is nothing to move: the project has no {old}")
    with closing(SQLite(project)) as source, closing(postgresql_store(project)) as target:
        return target.name, source.read(partial(_move, source, target))


def _move(source: Database, target: Database, connection: Connection) -> dict[str, int]:
    project, mark = source.project, postgresql_mark(source.project)
    # This is never committed. It keeps writers out, and lets an old file be read as this version's tables.
    connection.exec_driver_sql("BEGIN IMMEDIATE")
    if mark.exists():
        message = f"this project has moved already, so {source.name} is out of date"
        raise FexError(Code.WRONG_STATE, f"{message}; to move it all the same, delete {project.relative(mark)}")
    if users := liveness.processes(project):
        message = f"the project is in use, by process {', '.join(users)}; stop its servers and runs first"
        raise FexError(Code.WRONG_STATE, message)
    source.bring_up_to_date(connection)
    try:
        return target.write(partial(_fill, connection))
    except BaseException:
        mark.unlink(missing_ok=True)
        raise


def _fill(source: Connection, transaction: Transaction) -> dict[str, int]:
    target, connection = transaction.database, transaction.connection
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
    if target.revision(connection) is not None:
        raise FexError(Code.WRONG_STATE, f"{target.name} holds a store already; give this project an empty database")
    target.bring_up_to_date(connection)
    counts = copy_store(source, connection)
    connection.exec_driver_sql(f"ANALYZE {', '.join(counts)}")
    # Before the commit: with the mark and no tables the project refuses to start, which loses nothing.
    postgresql_mark(target.project).touch()
    return counts
