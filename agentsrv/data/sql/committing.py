"""Runs a user's statement so that it commits only if its run is still alive when it ends.

A server finishes the statement of a client that has gone, and would commit it. So the statement runs in a transaction,
and the COMMIT is sent afterwards. What cannot run in a transaction goes as it is.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.connectors.databases.spooling import Answer, run_statement
from fexlang.sql import first_word
from fexlang.sql_text import code_of, statements_in

_OF_TRANSACTIONS = ("BEGIN", "START", "SAVEPOINT", "RELEASE", "ROLLBACK", "COMMIT", "END", "ABORT", "XA")
_COMPOUND = re.compile(r"\s*BEGIN\s+NOT\s+ATOMIC\b", re.IGNORECASE)
_READS = ("SELECT", "WITH", "VALUES", "SHOW", "EXPLAIN", "DESCRIBE")

_NOT_IN_A_TRANSACTION = ("25001", "2D000")
_CALLED = re.compile(r'\bCALL\s+(?:[\w"]+\.)?"?(\w+)', re.IGNORECASE)
_ENDS_TRANSACTION = re.compile(r"\b(COMMIT|ROLLBACK)(\s+AND(\s+NO)?\s+CHAIN)?\s*;", re.IGNORECASE)

_MARIADB_ONE_CHANGE = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "DO")
_MARIADB_PROGRAM = re.compile(
    r"\s*(CALL|EXECUTE|BEGIN|IF|CASE|LOOP|WHILE|REPEAT|FOR|SET\s+STATEMENT|ANALYZE\s+(UPDATE|DELETE))\b", re.IGNORECASE
)
_MARIADB_NOT_IN_A_TRANSACTION = (1179, 1192, 1399, 1400, 1568, 1679, 1694, 1929, 1953)
_MARIADB_AUTOCOMMIT = 2
_SAVEPOINT = "SAVEPOINT agentsrv_statement"


def controls_transaction(statement: str, backend: str) -> bool:
    return first_word(statement, backend) in _OF_TRANSACTIONS and not _COMPOUND.match(code_of(statement, backend))


def may_write(statement: str, backend: str) -> bool:
    """False where the statement only reads, as far as its words tell. PostgreSQL itself is asked later."""
    return backend == "postgresql" or first_word(statement, backend) not in _READS


def run_and_commit(session: Session, statement: str) -> Answer:
    """For a session with no open transaction."""
    if session.backend == "postgresql":
        return _on_postgresql(session, statement)
    if session.backend == "mysql" and session.driver.raw.server_status & _MARIADB_AUTOCOMMIT:
        return _on_mariadb(session, statement)
    return run_statement(session, statement)


@contextmanager
def _committed(session: Session, statement: str) -> Iterator[None]:
    try:
        yield
        session.check()
    except BaseException:
        if not session.broken:
            session.broken = True
            with suppress(Exception):
                session.roll_back()
                session.broken = session.driver.is_lost
        raise
    session.holds_sql_changes = may_write(statement, session.backend)
    session.commit()


def _on_postgresql(session: Session, statement: str) -> Answer:
    from psycopg import Error

    *earlier, last = parts = statements_in(statement, "postgresql")
    if earlier and code_of(last, "postgresql").upper().split() in (["COMMIT"], ["COMMIT", "WORK"]):
        answer = run_statement(session, ";".join(earlier))
        with _committed(session, statement):
            return answer
    if any(controls_transaction(part, "postgresql") for part in parts) or _commits_inside(session, statement):
        return run_statement(session, statement)
    try:
        with _committed(session, statement):
            session.driver.begin()
            return run_statement(session, statement)
    except Error as error:
        if error.sqlstate not in _NOT_IN_A_TRANSACTION or session.broken:
            raise
    return run_statement(session, statement)


def _commits_inside(session: Session, statement: str) -> bool:
    """Whether a DO or a CALL is seen to do so. To learn that by trying it would use up values of sequences."""
    if first_word(statement, "postgresql") not in ("DO", "CALL"):
        return False
    query = "SELECT prosrc FROM pg_proc WHERE proname = ANY (%s)"
    called = session.driver.raw.execute(query, [[name.lower() for name in _CALLED.findall(statement)]])
    return any(_ENDS_TRANSACTION.search(text) for text in (statement, *(source for (source,) in called)))


def _on_mariadb(session: Session, statement: str) -> Answer:
    from agentsrv.data.connectors.databases.session_state.mariadb import TABLE_LOCKS

    code, word = code_of(statement, "mysql"), first_word(statement, "mysql")
    is_one_change = word in _MARIADB_ONE_CHANGE and ";" not in code
    is_program = word in _MARIADB_ONE_CHANGE or _MARIADB_PROGRAM.match(code)
    if controls_transaction(statement, "mysql") or not is_program:
        return run_statement(session, statement)
    if TABLE_LOCKS in session.tracker.reader.from_text:
        return _under_table_locks(session, statement) if is_one_change else run_statement(session, statement)
    if not is_one_change:
        return _program_on_mariadb(session, statement)
    with _committed(session, statement):
        session.driver.begin()
        return run_statement(session, statement)


def _under_table_locks(session: Session, statement: str) -> Answer:
    """BEGIN would release the locks."""
    session.driver.run("SET autocommit = 0")
    try:
        with _committed(session, statement):
            answer = run_statement(session, statement)
            session.driver.run("DO 0")  # only an answer without rows tells the driver that a transaction is open
            return answer
    finally:
        if not session.broken:
            session.broken = True
            session.driver.run("ROLLBACK")
            session.driver.run("SET autocommit = 1")
            session.broken = False


def _program_on_mariadb(session: Session, statement: str) -> Answer:
    """A procedure may end our transaction and begin its own, which is then left to it. A savepoint tells which."""
    from pymysql import MySQLError

    session.driver.begin()
    session.driver.run(_SAVEPOINT)
    try:
        answer = run_statement(session, statement)
    except MySQLError as error:
        if session.broken or session.driver.is_lost or not _is_still_ours(session):
            raise
        if error.args[0] in _MARIADB_NOT_IN_A_TRANSACTION:
            session.roll_back()
            return run_statement(session, statement)
        with _committed(session, statement):  # the procedure's earlier statements stand, as they do in any client
            pass
        raise
    if _is_still_ours(session):
        with _committed(session, statement):
            pass
    return answer


def _is_still_ours(session: Session) -> bool:
    from sqlalchemy.exc import OperationalError

    try:
        session.driver.run(f"RELEASE {_SAVEPOINT}")
    except OperationalError:
        if session.driver.is_lost:
            raise
        session.driver.run("DO 0")  # an error does not tell the driver whether a transaction is open
        return False
    return bool(session.driver.raw.server_status & _MARIADB_AUTOCOMMIT)
