"""The names that a command could use in an agent, for a console to complete."""

import os

from agentsrv.agent.agent import Agent
from agentsrv.agent.commands.dispatch import HANDLERS
from agentsrv.data.connectors.databases.connections import known_connections, named_connection
from agentsrv.project.terms import project_terms
from agentsrv.protocol import Term
from fexlang.nodes import FileName


def terms_of(source: str, connection: str, agent: Agent) -> list[Term]:
    """List a source's fields, or a connection's tables or, given neither, all the other names that the agent knows."""
    if source:
        return _fields(FileName(source, connection), agent)
    if connection:
        return _tables(connection, agent)
    state = agent.state
    return [
        *(Term("command", word) for word in HANDLERS),
        *(Term("source", name, "HOLD file") for name in state.holds),
        *(Term("connection", each.name, each.suffix) for each in known_connections(agent)),
        *(Term("filedef", name) for name in state.filedefs),
        *(Term("function", name, "DEFINE FUNCTION") for name in state.functions),
        *(Term("variable", name) for name in (*state.console_locals, *state.globals)),
        *project_terms(agent.finder),
    ]


def _tables(name: str, agent: Agent) -> list[Term]:
    from agentsrv.data.sources.catalog.in_connection import table_names

    connection = named_connection(agent, name)
    return [Term("table", connection.engine.as_written(table)) for table in table_names(connection, None, agent)]


def _columns(file: FileName, agent: Agent) -> list[Term]:
    """A table's columns as its database knows them, for SQL."""
    from agentsrv.data.connectors.engines.schema import TableName
    from agentsrv.data.requests.lookups import source_of

    engine, columns = named_connection(agent, file.connection).engine, source_of(file, agent).columns
    return [
        Term("column", engine.as_written(TableName(each.alias)), each.format.spelling) for each in columns if each.alias
    ]


def _fields(file: FileName, agent: Agent) -> list[Term]:
    from agentsrv.data.requests.definitions import joins_of
    from agentsrv.data.selection import describe_fields
    from agentsrv.data.sources.lookup import data_path

    files = [file, *(join.child for join, _ in joins_of(file, agent))]
    names = [each.name for each in files if not each.connection]
    # Looking into a named pipe would use its rows up.
    if any(path and not os.path.isfile(path) for path in (data_path(name, agent) for name in names)):
        return []
    fields = [Term("field", field.name, field.format.spelling) for field in describe_fields(file, agent)]
    return fields + _columns(file, agent) if file.connection else fields
