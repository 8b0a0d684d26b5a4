"""Sends users' SQL to a database, and makes a HOLD file of the rows that come back."""

from collections.abc import Callable
from contextlib import nullcontext

from agentsrv.data.databases.connections import Connection
from agentsrv.data.databases.sessions import Session, connected
from agentsrv.data.databases.spool import Stored, answer_columns, fitted_formats
from agentsrv.data.databases.spooling import Answer, run_statement
from agentsrv.data.holds import hold_query
from agentsrv.data.sources.load_commands import noted_as_load
from agentsrv.data.sources.source import select_list
from agentsrv.data.workspace import Workspace
from agentsrv.state import Hold
from fexlang.sql import ANSWER_SET, first_word

# One of our own savepoints round these would undo what they are for.
_OF_TRANSACTIONS = ("BEGIN", "START", "SAVEPOINT", "RELEASE", "ROLLBACK", "COMMIT", "END", "ABORT")


def send(connection: Connection, statement_for: Callable[[Session], str], workspace: Workspace) -> Answer:
    with connected(workspace, connection) as session:
        statement, driver = statement_for(session), session.driver
        word = first_word(statement, connection.backend)
        session.personal = True
        controls = word in _OF_TRANSACTIONS and driver.has_savepoints
        # To begin would lock a SQLite database against all other writers.
        only_reads = word == "SELECT" and connection.backend == "sqlite"
        if session.commits_later and not (driver.in_transaction or controls or only_reads):
            around = session.transaction()
        else:
            around = session.undone_alone()
        with nullcontext() if controls else around, noted_as_load(statement, session):
            return run_statement(session, statement)


def held(answer: Answer, backend: str, workspace: Workspace, name: str = ANSWER_SET) -> Hold:
    assert answer.spool
    try:
        stored = [Stored(position, type, backend) for position, type in enumerate(answer.types)]
        formats = fitted_formats(answer.spool, {each: each.first_format for each in stored}, workspace)
        columns = answer_columns(answer.names, list(formats.values()))
        values = [each.value(column, name) for each, column in zip(stored, columns, strict=True)]
        listed = select_list(range(len(values)), values)
        return hold_query(columns, f"SELECT {listed} FROM {answer.spool.table}", workspace)
    finally:
        answer.discard()
