"""Runs a request under its ERRORLIMIT and REJECTS phrases, and keeps the records that it rejects."""

from collections.abc import Callable
from typing import TypeVar

from agentsrv.data.connectors.holds import concatenate, empty_hold, row_count
from agentsrv.data.core.read_retries import REJECT_COLUMNS, OvertakenError, run_reading
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.requests.context import Context
from agentsrv.data.targets.writing import csv_of
from fexlang.errors import FexError
from fexlang.requests.syntax import Request

Answer = TypeVar("Answer")


def read(request: Request, context: Context, work: Callable[[], Answer]) -> tuple[Answer, int]:
    """Do the work under the request's rules for bad records, and count those."""
    name, workspace = context.text(request.rejects).upper(), context.workspace
    reading = Reading(request.error_limit, name)
    try:
        return run_reading(workspace, work, reading), reading.rejected
    except FexError as error:
        rejected = reading.rejected + reading.left_out
        # The caller counts only after a success. It starts an overtaken load again, which would count them twice.
        if rejected and reading.allows_bad_records and not isinstance(error, OvertakenError):
            workspace.count({"&REJECTS": rejected}, rejected=rejected)
        raise
    finally:
        if name:
            _keep_rejects(name, reading, workspace)


def _keep_rejects(name: str, reading: Reading, workspace: Workspace) -> None:
    """Hold the bad records. If there are any, they are a result of the run too, which outlasts the agent."""
    parts = reading.rejected_records or [empty_hold(reading.rejected_columns or REJECT_COLUMNS, workspace)]
    hold = parts[0] if len(parts) == 1 else concatenate(parts, workspace)
    workspace.keep(name, hold)
    if row_count(hold, workspace):
        workspace.publish(name, csv_of(hold, workspace), "text/csv", shown=False)
