"""Reports users' SQL that changes a table as a load, so that a listener knows when its files are used up."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from agentsrv.data.connectors.databases.session import Session
from agentsrv.data.listeners.claims import claims_of
from fexlang.sql import first_word
from fexlang.sql_text import code_of

CHANGES_ROWS = re.compile(
    r"""(^|;)[\s(]*(
        INSERT | UPDATE | DELETE | MERGE | REPLACE | TRUNCATE | COPY | LOAD | CALL | EXEC | EXECUTE | DO
        | WITH\b[^;]*[()]\s*(INSERT | UPDATE | DELETE | MERGE)
        | CREATE\s+(OR\s+REPLACE\s+|UNLOGGED\s+)?TABLE\b[^;]*\bSELECT
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)


@contextmanager
def noted_as_load(statement: str, session: Session) -> Iterator[None]:
    """Run SQL for a database, and tell the listeners' rules if it changes a table or takes changes back."""
    workspace = session.workspace
    if not claims_of(workspace).may_hold:
        yield
        return
    if first_word(statement, session.backend) in ("ROLLBACK", "ABORT"):
        claims_of(workspace).failed(workspace.attempt.path)
    if not CHANGES_ROWS.search(code := code_of(statement, session.backend)):
        yield
        return
    ended = claims_of(workspace).begin_load(workspace)
    try:
        yield
    except Exception as error:
        if ";" not in code and _is_refusal(error, session):
            ended(False)
        raise
    if session.driver.in_transaction:
        session.when_ended(ended)
    else:
        ended(True)


def _is_refusal(error: Exception, session: Session) -> bool:
    """Whether the database itself has answered so, and has therefore changed nothing."""
    dialect, cause = session.driver.dialect, getattr(error, "orig", error)
    if session.driver.sqlalchemy.invalidated or not isinstance(cause, dialect.loaded_dbapi.Error):
        return False
    return not dialect.is_disconnect(cause, session.driver.raw, None)
