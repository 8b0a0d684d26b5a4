"""What tells one table from another, and one commit from another, after the connection has gone."""

import time
from contextlib import closing, suppress

from agentsrv.data.connectors.databases.catalog import TableName, quoted
from agentsrv.data.connectors.databases.drivers import cause_of, connect
from agentsrv.data.connectors.databases.sessions import Session
from agentsrv.data.core.attempts import digest_of
from agentsrv.data.repeating.target_names import TargetName
from agentsrv.protocol import step_path
from fexlang.errors import Code, FexError

_POSTGRESQL_SCHEMA = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"
# After a crash a server may give out an id again, so the time of its start goes with it.
_STARTED = "extract(epoch FROM pg_postmaster_start_time())::text"
_SECONDS_TO_ASK = 5


def target_name(session: Session, table: TableName) -> TargetName:
    """For a table that exists, spelt as the database has it."""
    url = session.driver.engine.url
    database = session.workspace.project.relative(url.database or "")
    if session.backend == "postgresql":
        found = session.driver.raw.execute(_POSTGRESQL_SCHEMA, [quoted(session, table)]).fetchone()
        schema = found[0] if found else table.schema
    elif session.backend == "mysql":
        database, schema = "", table.schema or session.driver.run("SELECT database()").scalar()
    else:
        schema = table.schema or session.driver.engine.dialect.default_schema_name
    place = digest_of(session.backend, url.host, url.port, database, schema, table.name)
    return TargetName(f"{table} in {session.connection.name}", place, table.name.lower())


def receipt(session: Session) -> str:
    """The open transaction's id, if the engine can later be asked about it."""
    if session.backend != "postgresql":
        return ""
    transaction, started = session.driver.raw.execute(f"SELECT txid_current(), {_STARTED}").fetchone()
    return f"{transaction} {started}"


def was_committed(session: Session, receipt: str) -> bool | None:
    """None if the server cannot say yet. The work of the session's own open transaction counts as there."""
    return {"committed": True, "aborted": False}.get(_status(session, receipt))


def await_end(session: Session, receipt: str) -> None:
    """Wait until the server has ended the transaction of a client that has gone."""
    while _status(session, receipt) == "in progress":
        session.check()
        time.sleep(0.05)


def _status(session: Session, receipt: str) -> str:
    if not receipt or session.backend != "postgresql":
        return ""
    transaction, started = receipt.split()
    status = "CASE WHEN id = txid_current_if_assigned() THEN 'committed' ELSE txid_status(id) END"
    query = f"SELECT {status} FROM CAST(%s AS bigint) AS id WHERE {_STARTED} = %s"
    found = session.driver.raw.execute(query, [int(transaction), started]).fetchone()
    return str(found[0] or "") if found else ""


def receipt_for_changes(session: Session) -> str | None:
    """As `receipt`, for the whole transaction. None if the engine says that it has changed nothing."""
    if session.backend != "postgresql":
        return ""
    if session.driver.raw.info.transaction_status.name != "INTRANS":
        return None
    transaction, started = session.driver.raw.execute(f"SELECT txid_current_if_assigned(), {_STARTED}").fetchone()
    return transaction and f"{transaction} {started}"


def failure_of_lost_commit(session: Session, receipt: str | None, error: Exception) -> FexError | None:
    """None if the server says that it has committed. With no receipt, a second try can do no harm."""
    lost, cause = f"{session.connection.name}: the connection was lost at the commit", cause_of(error)
    advice = "so look whether the change was kept before you repeat it"
    if receipt is None:
        return FexError(Code.DATABASE_ERROR, f"{lost}, {advice}: {cause}")
    was_kept = _ask_on_new_connection(session, receipt)
    if was_kept is None:
        ways = "a resume runs the SQL again"
        if step := step_path(session.workspace.attempt.path):
            ways += f", and one with --skip {step} does not"
        return FexError(Code.CHOICE_NEEDED, f"{lost}, {advice} ({ways}): {cause}")
    return None if was_kept else FexError(Code.DATABASE_ERROR, f"{lost}, and the change was not kept: {cause}")


def _ask_on_new_connection(lost: Session, receipt: str) -> bool | None:
    """Whether a commit whose answer was lost was kept. The server may need a moment to finish it."""
    deadline = time.monotonic() + _SECONDS_TO_ASK
    while receipt and time.monotonic() < deadline:
        with suppress(FexError), closing(connect(lost.connection, lost.workspace.project)) as driver:
            session = Session(lost.connection, driver, lost.workspace)
            with session.explained():
                if (was_kept := was_committed(session, receipt)) is not None:
                    return was_kept
        time.sleep(0.1)
    return None
