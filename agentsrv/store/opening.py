"""Opens the store that a project's configuration names."""

from agentsrv.project.folder import Project
from agentsrv.store.database import Database
from agentsrv.store.sqlite import SQLite, store_path
from fexlang.errors import Code, FexError


def open_store(project: Project) -> Database:
    """Made if it is new, and brought up to date."""
    database = postgresql_store(project) if project.config.store.url else SQLite(project)
    try:
        found = database.read(database.revision)
        if found is None and not database.is_local and store_path(project).exists():
            _refuse_to_start_afresh(database)
        database.prepare(found)
    except FexError:
        database.close()
        raise
    return database


def postgresql_store(project: Project) -> Database:
    """As it is found."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        message = "a store on PostgreSQL needs the extra: pip install 'agentsrv[postgresql]'"
        raise FexError(Code.STORE_ERROR, message) from None
    from agentsrv.store.postgresql.database import PostgreSQL

    return PostgreSQL(project)


def _refuse_to_start_afresh(database: Database) -> None:
    old = database.project.relative(store_path(database.project))
    message = (
        f"the store {database.name} is empty, but {old} holds this project's history and agents; "
        "run `agentsrv store move` to take them along, or delete the folder .agentsrv to start without them"
    )
    raise FexError(Code.STORE_ERROR, message)
