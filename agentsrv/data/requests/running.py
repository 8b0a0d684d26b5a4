"""What TABLE and MATCH FILE both do before and after their own work."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

from msgspec import structs

from agentsrv.data.connectors.holds import concatenate, empty_hold, row_count
from agentsrv.data.core.checked_reading import REJECT_COLUMNS, run_reading
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.requests.context import Context, request_context, with_settings
from agentsrv.data.targets.writing import csv_of
from agentsrv.project.path_limits import safe_path
from fexlang.destinations import Destination
from fexlang.holes import Holes, fill
from fexlang.requests.syntax import Request, Setting
from fexlang.settings import check_setting, setting_warnings
from fexlang.values import plain

Answer = TypeVar("Answer")


def begun(settings: Iterable[Setting], holes: Holes, workspace: Workspace) -> AbstractContextManager[Context]:
    overrides = {}
    for setting in settings:
        name, value = check_setting(setting.name, plain(fill(setting.value, holes)), setting.offset)
        workspace.log("warning", setting_warnings(name, value))
        overrides[name] = value
    return request_context(with_settings(workspace, overrides), holes)


def filled(destination: Destination, context: Context) -> Destination:
    if not context.holes:
        return destination
    texts = {name: context.text(getattr(destination, name)) for name in ("delimiter", "enclosure", "record_delimiter")}
    marked_name, dataset = context.marked(destination.name), context.marked(plain(destination.dataset))
    name = safe_path(marked_name) if destination.name else ""
    return structs.replace(destination, name=name, marked_name=marked_name, dataset=dataset, **texts)


def read(request: Request, context: Context, work: Callable[[], Answer]) -> tuple[Answer, int]:
    """Do the work under the request's rules for bad records, and count those."""
    name, workspace = context.text(request.rejects).upper(), context.workspace
    reading = Reading(request.error_limit, name)
    try:
        return run_reading(workspace, work, reading), reading.rejected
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


def count(context: Context, records: int, lines: int, rejected: int, *, written: int) -> None:
    statistics = {"&RECORDS": records, "&LINES": lines, "&REJECTS": rejected}
    context.workspace.count(statistics, read=records, written=written, rejected=rejected)
