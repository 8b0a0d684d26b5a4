"""Runs a TABLE request: plans it, makes its lines, and sends them to an extract or a report."""

from agentsrv.data.core.workspace import Workspace
from agentsrv.data.reports.building import build_report
from agentsrv.data.reports.delivery import deliver
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.extracts import extract
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.planning import plan_request
from agentsrv.data.requests.running import begun, count, filled, read
from agentsrv.data.targets.writing import write
from fexlang.connectors import ENGINES
from fexlang.destinations import Destination
from fexlang.holes import Holes
from fexlang.requests.extracts import HTML_FORMATS, TEXT_FORMATS
from fexlang.requests.syntax import Request


def run_table(request: Request, holes: Holes, workspace: Workspace) -> None:
    with begun(request.settings, holes, workspace) as context:
        destination = filled(request.destination, context) if request.destination else None
        if request.load or (destination and destination.format in ENGINES):
            from agentsrv.data.loads.requests import load_request

            load_request(request, destination, context)
            return
        if destination is None or _is_report(destination):
            report, rejected = read(request, context, lambda: build_report(plan_request(request, context)))
            deliver(report, destination, context.workspace)
            count(context, report.records, report.lines, rejected, written=0)
            return
        (records, lines), rejected = read(request, context, lambda: _hold(request, destination, context))
        count(context, records, lines, rejected, written=lines)


def _hold(request: Request, destination: Destination, context: Context) -> tuple[int, int]:
    lines = make_lines(plan_request(request, context))
    written = write(extract(lines, destination, context), destination, context.workspace)
    return written if lines.records is None else lines.records, written


def _is_report(destination: Destination) -> bool:
    if not destination.format:
        return destination.verb == "PCHOLD"
    return destination.format in (*HTML_FORMATS, *TEXT_FORMATS)
