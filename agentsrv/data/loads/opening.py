"""Finds the target that a name stands for."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from agentsrv.data.connectors.archives import refuse_writing_zip
from agentsrv.data.connectors.databases.connections import Connection, connection_of, named_connection
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.loads.files import FileTarget
from agentsrv.data.loads.target import Target
from agentsrv.data.requests.context import Context
from agentsrv.data.sources.lookup import checked_source, find, without_data
from agentsrv.project.testing.stand_ins import note_load
from agentsrv.state import Hold
from fexlang.connectors import ENGINES
from fexlang.errors import Code, FexError, suggestion
from fexlang.nodes import FileName
from fexlang.synonyms.listeners import is_listener
from fexlang.synonyms.model import Segment, Synonym
from fexlang.synonyms.support import refuse_read_only, refuse_scd_types
from fexlang.synonyms.writing import access_text, master_text


def open_named(parsed: FileName, context: Context, *, may_create: bool = False) -> AbstractContextManager[Target]:
    """Open the synonym, the file or the `table IN connection` that a command names."""
    file = checked_source(parsed, context.holes, context.workspace)
    if not file.connection:
        if own := find(file.name, context.workspace).synonym:
            refuse_scd_types(own, file.name)
        return open_synonym(file.name, context)
    connection = named_connection(context.workspace, file.connection)
    # A synonym's table must exist.
    synonym = Synonym(file.name, connection.suffix, (Segment("", (), access=(("TABLENAME", file.name),)),))
    return open_table(file.name, connection, context, None if may_create else synonym)


def connection_named(parsed: FileName, context: Context) -> Connection | None:
    """The connection of what `open_named` would open; None if that is no table."""
    file = checked_source(parsed, context.holes, context.workspace)
    if file.connection:
        return named_connection(context.workspace, file.connection)
    synonym = find(file.name, context.workspace).synonym
    return connection_of(synonym, context.workspace) if synonym and synonym.suffix in ENGINES else None


@contextmanager
def open_synonym(name: str, context: Context) -> Iterator[Target]:
    workspace = context.workspace
    found = find(name, workspace)
    if found.synonym:
        refuse_read_only(found.synonym, name)
    if found.synonym and found.synonym.suffix in ENGINES:
        with open_table(name, connection_of(found.synonym, workspace), context, found.synonym) as target:
            yield target
    elif found.path:
        refuse_writing_zip(found.path, workspace)
        if found.is_pattern:
            shown = workspace.project.relative(found.path)
            raise FexError(Code.NOT_SUPPORTED, f"a load into {name} is not supported, since {shown} is a pattern")
        yield FileTarget(name, found, found.path, context)
    elif found.synonym and is_listener(found.synonym):
        raise FexError(Code.NOT_SUPPORTED, f"a load into {name} is not supported, since it is a file listener")
    elif found.synonym:
        raise without_data(name)
    else:
        hint = suggestion(name, [*workspace.state.holds, *workspace.finder.source_names(workspace.folder)])
        message = f"there is no synonym or data file {name} (a table needs IN and its connection){hint}"
        raise FexError(Code.SYNONYM_NOT_FOUND, message)


@contextmanager
def open_table(
    name: str, connection: Connection, context: Context, synonym: Synonym | None = None, known_as: str = ""
) -> Iterator[Target]:
    """Open a table as a target. One with no synonym can afterwards be read under its name."""
    # Loads into files need no SQLAlchemy.
    from agentsrv.data.connectors.databases.tables import bare_synonym
    from agentsrv.data.loads.staging import StagedTarget
    from agentsrv.data.loads.tables import TableTarget

    table = connection.engine.table_name_of(synonym) if synonym else connection.engine.table_name(name)
    note_load(str(table), connection.name, context.workspace.project)
    with connected(context.workspace, connection) as session:
        kind = StagedTarget if session.loader.can_stage(table) else TableTarget
        yield (target := kind(session, table, synonym, context))
    if synonym is None:
        made = bare_synonym(connection, target.table_name)
        for each in {known_as} if known_as else {table.name, str(table)}:
            context.workspace.keep(each.upper(), Hold("", master_text(made), access_text(made)))
