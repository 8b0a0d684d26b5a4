"""Sends a report to standard output, or to the file that HOLD, SAVE or PCHOLD asks for."""

from agentsrv.data.core.workspace import Workspace
from agentsrv.data.reports.html import page_lines, table_lines
from agentsrv.data.reports.report import Report
from agentsrv.data.reports.text import text_lines
from agentsrv.data.targets.placing import placed
from fexlang.destinations import Destination

_LAYOUTS = {"HTML": (page_lines, ".html", "text/html"), "HTMTABLE": (table_lines, ".html", "text/html")}


def deliver(report: Report, destination: Destination | None, workspace: Workspace) -> None:
    if destination is not None:
        layout, ending, media_type = _LAYOUTS.get(destination.format, (text_lines, ".txt", "text/plain"))
        with placed(destination, workspace, ending, media_type) as path, open(path, "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in layout(report))
    elif report.lines or workspace.setting("EMPTYREPORT") != "OFF":
        workspace.log("output", text_lines(report))
    elif workspace.setting("MESSAGE") == "ON":
        workspace.log("message", ["The report has no lines."])
