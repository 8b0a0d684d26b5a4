"""Finds out what became of a commit whose connection was lost before its answer came."""

import time
from contextlib import closing, suppress

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.engines.generic.driver import cause_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.protocol import step_path
from fexlang.errors import Code, FexError

_SECONDS_TO_ASK = 5


def failure_of_lost_commit(
    connection: Connection, receipt: str | None, error: Exception, workspace: Workspace
) -> FexError | None:
    """None if the server says that it has committed. With no receipt, a second try can do no harm."""
    lost, cause = f"{connection.name}: the connection was lost at the commit", cause_of(error)
    advice = "so look whether the change was kept before you repeat it"
    if receipt is None:
        return FexError(Code.DATABASE_ERROR, f"{lost}, {advice}: {cause}")
    was_kept = _ask_on_new_connection(connection, receipt, workspace)
    if was_kept is None:
        ways = "a resume runs the SQL again"
        if step := step_path(workspace.attempt.path):
            ways += f", and one with --skip {step} does not"
        return FexError(Code.CHOICE_NEEDED, f"{lost}, {advice} ({ways}): {cause}")
    return None if was_kept else FexError(Code.DATABASE_ERROR, f"{lost}, and the change was not kept: {cause}")


def _ask_on_new_connection(connection: Connection, receipt: str, workspace: Workspace) -> bool | None:
    """Whether a commit whose answer was lost was kept. The server may need a moment to finish it."""
    deadline = time.monotonic() + _SECONDS_TO_ASK
    while receipt and time.monotonic() < deadline:
        with suppress(FexError), closing(connection.open(workspace.project)) as driver, suppress(*driver.errors):
            if (outcome := driver.outcome(receipt)) in ("committed", "aborted"):
                return outcome == "committed"
        time.sleep(0.1)
    return None
