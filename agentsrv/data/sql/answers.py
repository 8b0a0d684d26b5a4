"""Sends users' SQL to a database, and makes a HOLD file of the rows that come back."""

from collections.abc import Callable
from contextlib import suppress

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.databases.sessions import Session, connected
from agentsrv.data.connectors.databases.spool import Stored, answer_columns, fitted_formats
from agentsrv.data.connectors.databases.spooling import Answer, run_statement
from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.core.relation import select_list
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sql.committing import controls_transaction, may_write, run_and_commit
from agentsrv.data.sql.listener_notes import noted_as_load
from agentsrv.state import Hold
from fexlang.errors import FexError
from fexlang.sql import ANSWER_SET, first_word


def send(connection: Connection, statement_for: Callable[[Session], str], workspace: Workspace) -> Answer:
    with connected(workspace, connection) as session:
        statement, tracker = statement_for(session), session.tracker
        session.personal = True
        tracker.before(statement)
        try:
            with noted_as_load(statement, session):
                answer = _run(session, statement)
        except BaseException:
            _after_failure(session)
            raise
        if not session.broken:
            tracker.reader.after(statement)
        session.record_changes(statement)
        return answer


def _run(session: Session, statement: str) -> Answer:
    driver, backend = session.driver, session.backend
    controls = controls_transaction(statement, backend) and driver.has_savepoints
    # To begin would lock a SQLite database against all other writers.
    only_reads = backend == "sqlite" and first_word(statement, backend) == "SELECT"
    if not driver.in_transaction and (controls or only_reads or not session.commits_later):
        answer = run_and_commit(session, statement)
    elif controls:  # one of our own savepoints round it would undo what it is for
        answer = run_statement(session, statement)
    else:
        with session.transaction():
            answer = run_statement(session, statement)
    session.holds_sql_changes |= driver.in_transaction and may_write(statement, backend)
    return answer


def _after_failure(session: Session) -> None:
    """Keep what the session holds, where the failed statement has left it fit for use."""
    driver = session.driver
    if session.broken or driver.is_lost:
        return
    if driver.interrupted:
        is_idle = not (session.pending or driver.in_transaction)
        session.outlasts_interrupt = is_idle and session.tracker.holds_temporary_objects
    else:
        with suppress(FexError):
            session.record_changes()  # a procedure may have set something before it failed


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
