"""Opens the store that a project's configuration names, unless that would leave its history behind unseen."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, literal, select

from agentsrv.project.folder import Project
from agentsrv.store import erasing, schema, suspending
from agentsrv.store.database import Database
from agentsrv.store.sqlite import SQLite, store_path
from fexlang.errors import Code, FexError

_AFRESH = "or delete the folder .agentsrv to start afresh"


def open_store(project: Project) -> Database:
    """Open the project's store, making it if it is new and bringing it up to date."""
    mark = postgresql_mark(project)
    was_on_postgresql = mark.exists()
    if project.config.store.url:
        if not was_on_postgresql and _has_sqlite_history(project):
            old = project.relative(store_path(project))
            message = f"store.url is set, but this project's history and agents are in {old}"
            raise FexError(Code.STORE_ERROR, f"{message}; take them along with `agentsrv store move`, {_AFRESH}")
        database = postgresql_store(project)
    elif was_on_postgresql:
        message = "this project's history and agents are on PostgreSQL, but store.url is not set"
        raise FexError(Code.STORE_ERROR, f"{message}; set it, restore a backup, {_AFRESH}")
    else:
        database = SQLite(project)
    try:
        with suspending.postponed():  # SQLite's first connection locks the file, even to read
            found = database.read(database.revision)
            if found is None and was_on_postgresql:
                raise database.error(f"it is empty, but this project has had a history; check store.url, {_AFRESH}")
            database.prepare(found)
    except FexError:
        database.close_untouched()
        raise
    if project.config.store.url and not was_on_postgresql:
        mark.touch()
    erasing.erase_if_due(database)
    return database


def postgresql_store(project: Project) -> Database:
    """Open the PostgreSQL store as it is, without making or migrating its tables."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        message = "a store on PostgreSQL needs the extra: pip install 'agentsrv[postgresql]'"
        raise FexError(Code.STORE_ERROR, message) from None
    from agentsrv.store.postgresql.database import PostgreSQL

    return PostgreSQL(project)


def postgresql_mark(project: Project) -> Path:
    """The file which says that the state folder's files belong to a store on PostgreSQL."""
    return project.state_folder / "on-postgresql"


def _has_sqlite_history(project: Project) -> bool:
    def any_rows(connection: Connection) -> bool:
        tables = (schema.runs, schema.agents, schema.events, schema.schedules, schema.pauses)
        return any(connection.scalar(select(literal(1)).select_from(table).limit(1)) for table in tables)

    if not store_path(project).exists():
        return False
    with closing(SQLite(project)) as old:
        return bool(old.read(old.revision) and old.read(any_rows))
