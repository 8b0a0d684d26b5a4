"""Sends users' SQL to a database, and makes a HOLD file of the rows that come back."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import structs

from agentsrv.data.connectors.databases.connections import Connection, find_connection
from agentsrv.data.connectors.databases.datasets import note_tables_in
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn, fitted_formats
from agentsrv.data.connectors.databases.pending_truncations import before_sql
from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.engines.field_formats import answer_columns
from agentsrv.data.connectors.engines.generic.types import Types
from agentsrv.data.connectors.engines.spool import Answer
from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.core.relation import select_list
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sql.journal_notes import note_effects
from agentsrv.data.sql.listener_notes import noted_as_load
from agentsrv.state import Hold, Statement
from fexlang.errors import FexError
from fexlang.holes import punch
from fexlang.sql import ANSWER_SET, first_word, is_query
from fexlang.sql_text import filled
from fexlang.values import Piece, Value, plain

_UNORDERED = "SEGNAME=SQLOUT, ROW_ORDER=NONE, $"
"""A load must not take the last of such rows for the latest."""


def run_in_database(statement: Statement, workspace: Workspace) -> tuple[Hold | None, int]:
    connection = find_connection(workspace, statement.connection, statement.engine)
    connection.engine.check_paths(statement.text, workspace.finder)
    if workspace.truncations.pending:
        with connected(workspace, connection) as session:
            before_sql(session, _spelt(statement.text, session))
    note_effects(plain(statement.text), connection, workspace)
    answer = _send(connection, statement.text, workspace)
    if answer.spool is None:
        return None, answer.changed
    hold = _held(answer, connection.engine.types, workspace)
    if not re.search(r"\bORDER\s+BY\b", plain(statement.text), re.IGNORECASE):
        hold = structs.replace(hold, access=_UNORDERED)
    return hold, answer.spool.rows


def check_in_database(statement: Statement, workspace: Workspace) -> None:
    connection = find_connection(workspace, statement.connection, statement.engine)
    if connection.engine.has_explain and is_query(plain(statement.text), connection.backend):
        _send(connection, statement.text, workspace, prefix="EXPLAIN ").discard()


def _send(connection: Connection, text: Value, workspace: Workspace, prefix: str = "") -> Answer:
    with connected(workspace, connection) as session:
        statement, tracker = prefix + _spelt(text, session), session.tracker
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
        if not (prefix or session.driver.broken):
            note_tables_in(statement, session)
        return answer


def _spelt(text: Value, session: Session) -> str:
    holes: list[Piece] = []
    return filled(punch(text, holes), holes, session.backend, session.driver.backslashes_escape)


def _run(session: Session, statement: str) -> Answer:
    driver, backend, workspace = session.driver, session.backend, session.workspace
    controls = driver.controls_transaction(statement, backend)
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
            with suppress(Exception), session.driver.broken_on_failure():
                session.roll_back()
        raise
    session.holds_sql_changes = session.driver.may_write(first_word)
    session.commit()


def _after_failure(session: Session) -> None:
    """Keep what the session holds, where the failed statement has left it fit for use."""
    driver = session.driver
    if driver.broken or driver.is_lost:
        return
    if driver.interrupted:
        is_idle = not (session.pending or driver.in_transaction)
        session.outlasts_interrupt = is_idle and session.tracker.holds_temporary_objects
    else:
        with suppress(FexError):
            session.record_changes()  # a procedure may have set something before it failed


def _held(answer: Answer, engine_types: Types, workspace: Workspace) -> Hold:
    assert answer.spool
    try:
        stored = [FetchedColumn(position, type, engine_types) for position, type in enumerate(answer.types)]
        formats = fitted_formats(answer.spool, {each: each.first_format for each in stored}, workspace)
        # A size may be only that of today's literal.
        sizeless = [each.typed_as(each.data_type, answer.zone).without_size() for each in formats.values()]
        columns = answer_columns(answer.names, sizeless)
        values = [each.value(column, ANSWER_SET) for each, column in zip(stored, columns, strict=True)]
        listed = select_list(range(len(values)), values)
        return hold_query(columns, f"SELECT {listed} FROM {answer.spool.table}", workspace)
    finally:
        answer.discard()
