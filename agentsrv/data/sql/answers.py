"""Sends users' SQL to a database, and makes a HOLD file of the rows that come back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn, fitted_formats
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.engines.field_formats import answer_columns
from agentsrv.data.connectors.engines.generic.driver import controls_transaction
from agentsrv.data.connectors.engines.generic.types import Types
from agentsrv.data.connectors.engines.spool import Answer
from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.core.relation import select_list
from agentsrv.data.core.workspace import Workspace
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
        if not session.driver.broken:
            tracker.reader.after(statement)
        session.record_changes(statement)
        return answer


def _run(session: Session, statement: str) -> Answer:
    driver, backend, workspace = session.driver, session.backend, session.workspace
    controls = controls_transaction(statement, backend) and driver.has_savepoints
    word = first_word(statement, backend)
    only_reads = driver.begin_locks_database and word == "SELECT"
    if not driver.in_transaction and (controls or only_reads or not session.commits_later):
        answer = driver.fetch_and_commit(statement, workspace, partial(_committing, session, word))
    elif controls:  # one of our own savepoints round it would undo what it is for
        answer = driver.fetch(statement, workspace)
    else:
        with session.transaction():
            answer = driver.fetch(statement, workspace)
    session.holds_sql_changes |= driver.in_transaction and driver.may_write(word)
    return answer


@contextmanager
def _committing(session: Session, first_word: str) -> Iterator[None]:
    """Commit at the end, provided that the run is still alive then."""
    try:
        yield
        session.check()
    except BaseException:
        if not session.driver.broken:
            session.driver.broken = True
            with suppress(Exception):
                session.roll_back()
                session.driver.broken = session.driver.is_lost
        raise
    session.holds_sql_changes = session.driver.may_write(first_word)
    session.commit()


def _after_failure(session: Session) -> None:
    """Keep what the session holds, where the failed statement has left it fit for use."""
    driver = session.driver
    if session.driver.broken or driver.is_lost:
        return
    if driver.interrupted:
        is_idle = not (session.pending or driver.in_transaction)
        session.outlasts_interrupt = is_idle and session.tracker.holds_temporary_objects
    else:
        with suppress(FexError):
            session.record_changes()  # a procedure may have set something before it failed


def held(answer: Answer, engine_types: Types, workspace: Workspace, name: str = ANSWER_SET) -> Hold:
    assert answer.spool
    try:
        stored = [FetchedColumn(position, type, engine_types) for position, type in enumerate(answer.types)]
        formats = fitted_formats(answer.spool, {each: each.first_format for each in stored}, workspace)
        columns = answer_columns(answer.names, list(formats.values()))
        values = [each.value(column, name) for each, column in zip(stored, columns, strict=True)]
        listed = select_list(range(len(values)), values)
        return hold_query(columns, f"SELECT {listed} FROM {answer.spool.table}", workspace)
    finally:
        answer.discard()
