"""What tells one table from another, and one commit from another, after the connection has gone."""

from agentsrv.data.databases.catalog import TableName, quoted
from agentsrv.data.databases.sessions import Session
from agentsrv.data.repeating.attempts import digest_of
from agentsrv.data.repeating.target_notes import TargetName

_POSTGRESQL_SCHEMA = "SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass(%s)"
# After a crash a server may give out an id again, so the time of its start goes with it.
_STARTED = "extract(epoch FROM pg_postmaster_start_time())::text"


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
    """None if the server cannot say. The work of the session's own open transaction counts as there."""
    if not receipt or session.backend != "postgresql":
        return None
    transaction, started = receipt.split()
    status = "CASE WHEN id = txid_current_if_assigned() THEN 'committed' ELSE txid_status(id) END"
    query = f"SELECT {status} FROM CAST(%s AS bigint) AS id WHERE {_STARTED} = %s"
    found = session.driver.raw.execute(query, [int(transaction), started]).fetchone()
    return {"committed": True, "aborted": False}.get(found[0]) if found else None
