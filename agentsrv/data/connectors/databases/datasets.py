"""Tells the supervisor which tables a run reads and writes, if lineage events are configured."""

from contextlib import suppress

from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.engines.dataset_names import server_namespace
from agentsrv.data.connectors.engines.schema import TableName
from agentsrv.messages import Dataset
from fexlang.errors import FexError


def note_table(session: Session, table: TableName, *, is_written: bool = False) -> None:
    """Note a table that exists, spelt as the database has it."""
    project, url = session.workspace.project, session.driver.url
    if not project.config.lineage.url:
        return
    database, schema = session.catalog.location(table)
    if session.engine.is_a_file:  # these take a name in any letter case, and give it back as it was asked for
        namespace, parts = f"{session.backend}://{project.absolute(database)}", [schema, table.name.lower()]
    else:
        namespace, parts = server_namespace(url), [database, schema, table.name]
    name = ".".join(filter(None, parts))
    session.workspace.tell_journal(Dataset(namespace, name, is_written))


def note_tables_in(statement: str, session: Session) -> None:
    """Note the tables that users' SQL has just used. Only names that the database knows count."""
    if not session.workspace.project.config.lineage.url:
        return
    from fexlang.checking.sql import tables_in

    found = tables_in(statement, session.engine.sqlglot_dialect or "")
    for name, is_written in dict.fromkeys((name, bool(change)) for name, _, change in found):
        quoted = ".".join(str(TableName(part)) for part in name.split("."))  # it has lost its quotes
        # The statement has taken effect, so a name that cannot be looked up must not fail it.
        with suppress(FexError, *session.driver.errors), session.undone_alone():
            if table := session.catalog.describe(session.engine.table_name(quoted)):
                note_table(session, table.name, is_written=is_written)
