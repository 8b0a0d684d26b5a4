"""Opens the source that `table IN connection` stands for. This imports SQLAlchemy."""

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.databases.connections import named_connection
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.databases.tables import table_source
from agentsrv.data.connectors.engines.generic.catalog import Catalog
from agentsrv.data.connectors.engines.schema import TableName, spelling
from agentsrv.data.connectors.formats.parquet import WorkFile
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sources.catalog.in_connection import open_catalog
from agentsrv.project.testing.stand_ins import table_stand_in
from agentsrv.state import Hold
from fexlang.catalog import OF_A_CONNECTION
from fexlang.synonyms.reading import parse_synonym


def open_table(name: str, connection: str, workspace: Workspace) -> Source:
    if stand_in := _stand_in(name, connection, workspace):
        return WorkFile(parse_synonym(stand_in.master), workspace, workspace.project.absolute(stand_in.path), None)
    found = named_connection(workspace, connection)
    table = found.engine.table_name(name)
    if table.name.upper() in OF_A_CONNECTION and not table.database:
        with connected(workspace, found) as session, session.undone_alone():
            if session.catalog.describe(table) is None:
                return open_catalog(table, found, workspace)
    return table_source(found, table, workspace)


def is_same_table(one: str, other: str, connection: str, workspace: Workspace) -> bool:
    """Whether two spellings name one table. If neither names any yet, whether they differ in case alone."""
    stand_ins = [_stand_in(name, connection, workspace) for name in (one, other)]
    if any(stand_ins):
        return stand_ins[0] == stand_ins[1]
    found = named_connection(workspace, connection)
    first, second = names = [found.engine.table_name(name) for name in (one, other)]
    if first.name.lower() != second.name.lower():
        return False
    with connected(workspace, found) as session, session.undone_alone():
        tables = filter(None, map(session.catalog.describe, names))
        places = [_place_of(table.name, session.catalog) for table in tables]
    if not places:
        return str(first).lower() == str(second).lower() and first.exact == second.exact
    return len(places) == 2 and places[0] == places[1]


def _stand_in(name: str, connection: str, workspace: Workspace) -> Hold | None:
    """Find a table's stand-in. A test reads its own databases as they are, or a load that is missing would pass."""
    own = ("local", *workspace.project.config.connections)
    if workspace.is_at_test_line and connection.strip().lower() in map(str.lower, own):
        return None
    return table_stand_in(name, connection, workspace.project)


def _place_of(table: TableName, catalog: Catalog) -> tuple[str, str | None, str]:
    # An engine that ignores case describes a table under whatever spelling it is given.
    return *catalog.location(table), spelling(table.name, catalog.names(table.schema)) or table.name.lower()
