"""Runs TABLE and MATCH FILE, and checks and records DEFINE, FILTER and JOIN."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import structs

from agentsrv.data.commands.expectations import check_rows
from agentsrv.data.connectors.holds import hold_query, hold_table
from agentsrv.data.connectors.locations import location_of
from agentsrv.data.core.duckdb_session import as_query, sql_of
from agentsrv.data.core.read_retries import reading_as, refuse_changed_sources
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.relation import Relation
from agentsrv.data.core.types import Typed
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.reports.building import build_report
from agentsrv.data.reports.html import page_lines, table_lines
from agentsrv.data.reports.report import Report
from agentsrv.data.reports.text import text_lines
from agentsrv.data.requests.context import Context, request_context, with_settings
from agentsrv.data.requests.definitions import clear_joins, record_define, record_join, with_names_filled
from agentsrv.data.requests.expression_scopes import FunctionScope, Origin
from agentsrv.data.requests.extracts import SPREADSHEETS, extract
from agentsrv.data.requests.filters import record_filters
from agentsrv.data.requests.joined_files import Structure, stored_joins
from agentsrv.data.requests.joining import Link
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.matching import hold_match
from agentsrv.data.requests.planning import plan_request
from agentsrv.data.requests.query_builder import column, fresh_name
from agentsrv.data.requests.rejects import read
from agentsrv.data.sources.lookup import checked_name, checked_source, data_path, is_prepared
from agentsrv.data.targets.placing import placed
from agentsrv.data.targets.writing import write
from agentsrv.project.path_limits import safe_path
from agentsrv.result_rows import WORKBOOK
from fexlang.connectors import ENGINES
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.nodes import FileName
from fexlang.requests.defines import parse_define
from fexlang.requests.extracts import HTML_FORMATS, TEXT_FORMATS
from fexlang.requests.filters import parse_filter
from fexlang.requests.joins import parse_join
from fexlang.requests.syntax import DefineFile, DefineFunction, Join, JoinClear, Request, Setting
from fexlang.requests.tables import parse_match, parse_table
from fexlang.settings import check_setting, setting_warnings
from fexlang.stack import Command
from fexlang.values import Value, concatenate, plain

_FAULTS_OF_DATA = (Code.DATA_FILE_NOT_FOUND, Code.RECORD_UNREADABLE, Code.VARIABLE_HAS_NO_VALUE)
_NO_SUMMARY_LINES = "this workbook has no totals, headings or footings; for those, write FORMAT XLSX FORMULA"
_LAYOUTS = {"HTML": (page_lines, ".html", "text/html"), "HTMTABLE": (table_lines, ".html", "text/html")}


def table(command: Command, workspace: Workspace) -> None:
    """Plan a request, make its lines, and send them to a load, a report or an extract."""
    command = command.as_code()
    request = parse_table(command.text)
    with _context_with(request.settings, command, workspace) as context:
        destination = _filled(request.destination, context) if request.destination else None
        if request.load or (destination and destination.format in ENGINES):
            from agentsrv.data.loads.requests import load_request

            load_request(request, destination, context)
        elif request.expectation:
            (records, lines), rejected = read(request, context, lambda: _expect(request, destination, context))
            _count(context, records, lines, rejected, written=lines if destination else 0)
        elif destination is None or _is_report(destination):
            build = partial(build_report, plain_amounts=bool(destination and destination.formula))
            report, rejected = read(request, context, lambda: build(plan_request(request, context)))
            _deliver(report, destination, context.workspace)
            _count(context, report.records, report.lines, rejected, written=0)
        else:
            if destination.format in SPREADSHEETS and (request.subtotals or request.recaps or request.captions):
                workspace.log("warning", [_NO_SUMMARY_LINES])
            (records, lines), rejected = read(request, context, lambda: _hold(request, destination, context))
            _count(context, records, lines, rejected, written=lines)


def match(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    parsed = parse_match(command.text)
    requests = [parsed.first, *(step.request for step in parsed.steps)]
    rules = structs.replace(
        parsed.first,
        error_limit=max(request.error_limit for request in requests),
        rejects=next((request.rejects for request in requests if request.rejects), ""),
    )
    settings = [setting for request in requests for setting in request.settings]
    with _context_with(settings, command, workspace) as context:
        destination = _filled(parsed.destination, context)
        (records, lines), rejected = read(rules, context, lambda: hold_match(parsed, destination, context))
        _count(context, records, lines, rejected, written=lines)


def define(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    block, state = parse_define(command.text), workspace.state
    context = Context(workspace, command.holes)
    if isinstance(block, DefineFile):
        block = structs.replace(block, file=checked_source(block.file, command.holes, workspace))
        with _data_may_come_later(), reading_as(Reading(), workspace):
            if block.assignments and not _has_pipe(block.file, [], context):
                _check_fields(block, context)
        record_define(block, command.fill(command.text), workspace)
    elif block.assignments:
        _check_function(block, context)
        state.functions[block.name] = command.fill(command.text)
    elif block.name == "*":
        state.functions.clear()
    else:
        state.functions.pop(block.name, None)


def filter_file(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    block = parse_filter(command.text)
    block = structs.replace(block, file=checked_source(block.file, command.holes, workspace))
    record_filters(block, command.fill(command.text), workspace)


def join(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    parsed = parse_join(command.text)
    if isinstance(parsed, JoinClear):
        clear_joins(parsed.name, workspace)
        return
    text = _with_marked_child(parsed, command, workspace)
    parsed = with_names_filled(parsed, command.holes, lambda name: checked_name(name, workspace))
    context = Context(workspace, command.holes)
    with _data_may_come_later(), reading_as(Reading(), workspace):
        if not _has_pipe(parsed.host, [parsed], context):
            _check_join(parsed, context)
    keep_defines = workspace.setting("KEEPDEFINES") == "ON"
    record_join(parsed, text, workspace, keep_defines=keep_defines)


@contextmanager
def _context_with(settings: Iterable[Setting], command: Command, workspace: Workspace) -> Iterator[Context]:
    """A request's context, with its ON TABLE SET phrases in force."""
    overrides = {}
    for setting in settings:
        name, value = check_setting(setting.name, plain(command.fill(setting.value)), setting.offset)
        workspace.log("warning", setting_warnings(name, value))
        overrides[name] = value
    with request_context(with_settings(workspace, overrides), command.holes) as context:
        yield context


def _filled(destination: Destination, context: Context) -> Destination:
    if not context.holes:
        return destination
    texts = {name: context.text(getattr(destination, name)) for name in ("delimiter", "enclosure", "record_delimiter")}
    marked_name, dataset = context.marked(destination.name), context.marked(plain(destination.dataset))
    name = safe_path(marked_name) if destination.name else ""
    return structs.replace(destination, name=name, marked_name=marked_name, dataset=dataset, **texts)


def _is_report(destination: Destination) -> bool:
    if not destination.format:
        return destination.verb == "PCHOLD"
    return destination.formula or destination.format in (*HTML_FORMATS, *TEXT_FORMATS)


def _deliver(report: Report, destination: Destination | None, workspace: Workspace) -> None:
    """Send a report to standard output, or to the file that HOLD, SAVE or PCHOLD asks for."""
    if destination is not None and destination.formula:
        from agentsrv.data.reports.workbook import write_workbook

        with placed(destination, workspace, ".xlsx", WORKBOOK) as path:
            write_workbook(report, path, workspace)
    elif destination is not None:
        layout, ending, media_type = _LAYOUTS.get(destination.format, (text_lines, ".txt", "text/plain"))
        with placed(destination, workspace, ending, media_type) as path, open(path, "w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in layout(report))
    elif report.lines or workspace.setting("EMPTYREPORT") != "OFF":
        workspace.log("output", text_lines(report))
    elif workspace.setting("MESSAGE") == "ON":
        workspace.log("message", ["The report has no lines."])


def _hold(request: Request, destination: Destination, context: Context) -> tuple[int, int]:
    """Write the extract, and return the numbers of records and of lines."""
    lines = make_lines(plan_request(request, context))
    relation = extract(lines, destination, context, several_verbs=len(request.verbs) > 1)
    written = write(relation, destination, context.workspace)
    return written if lines.records is None else lines.records, written


def _expect(request: Request, destination: Destination | None, context: Context) -> tuple[int, int]:
    """Check the rows against EXPECT, and only then write any extract. Return the numbers of records and of lines."""
    expectation, workspace = request.expectation, context.workspace
    assert expectation
    if destination and _is_report(destination):
        message = "EXPECT cannot go with a report; HOLD the rows with EXPECT, and report on that file"
        raise FexError(Code.BAD_REQUEST, message, offset=expectation.offset)
    if context.setting("XRETRIEVAL") == "OFF":
        message = "EXPECT cannot be judged while XRETRIEVAL is OFF, since no row is read"
        raise FexError(Code.BAD_REQUEST, message, offset=expectation.offset)
    lines = make_lines(plan_request(request, context))
    form = destination or Destination("PCHOLD", format="CSV", offset=expectation.offset)
    relation = extract(lines, form, context, several_verbs=len(request.verbs) > 1)
    rows = hold_query(relation.columns, sql_of(relation.query), workspace)
    workspace.reading.scratch.append(workspace.project.absolute(rows.path))
    refuse_changed_sources(workspace)
    count = check_rows(expectation, context.text(expectation.text), rows, workspace)
    if destination:
        write(Relation(relation.columns, as_query(f"FROM {hold_table(rows, workspace)}")), destination, workspace)
    return count if lines.records is None else lines.records, count


def _count(context: Context, records: int, lines: int, rejected: int, *, written: int) -> None:
    statistics = {"&RECORDS": records, "&LINES": lines, "&REJECTS": rejected}
    context.workspace.count(statistics, read=records, written=written, rejected=rejected)


def _with_marked_child(parsed: Join, command: Command, workspace: Workspace) -> Value:
    """The command to keep. A file's name that was pasted in gets its marks back, so that each request checks it."""
    name, start = parsed.child.name, parsed.child.offset
    marked = workspace.marked(name)
    if parsed.child.connection or isinstance(marked, str) or not command.text.startswith(name, start):
        return command.fill(command.text)
    return concatenate(
        [command.fill(command.text[:start]), "'", marked, "'", command.fill(command.text[start + len(name) :])]
    )


def _has_pipe(host: FileName, new_joins: list[Join], context: Context) -> bool:
    """Whether a file is a pipe or a prepared query. Opening it would take a request's rows, or run it twice."""
    joins = [*(each for each, _ in stored_joins(host, context)), *new_joins]
    names = [file.name for file in (host, *(each.child for each in joins)) if not file.connection]
    paths = (data_path(name, context.workspace) for name in names)
    return any(is_prepared(name, context.workspace) for name in names) or any(
        path and not location_of(path, context.workspace).is_repeatable for path in paths
    )


@contextmanager
def _data_may_come_later() -> Iterator[None]:
    """Ignore faults in a synonym's data. They matter only to a request, which checks DEFINE and JOIN again."""
    try:
        yield
    except FexError as error:
        if error.code not in _FAULTS_OF_DATA:
            raise


def _check_fields(block: DefineFile, context: Context) -> None:
    """Compile each line now, so that a fault is reported where it was written."""
    structure = Structure(context, block.file)
    if block.mode != "CLEAR":
        structure.with_defines()
    fields = [
        structure.define(assignment, Origin(context.holes))
        for assignment in block.assignments
        if not assignment.aggregates
    ]
    for field in fields:
        structure.formulas.value(field.column)
    structure.segments_under(field.column for field in fields)


def _check_function(function: DefineFunction, context: Context) -> None:
    arguments = [Typed(column(fresh_name("argument")), format) for _, format in function.parameters]
    try:
        FunctionScope(context, context.holes, (function.name,)).result(function, arguments)
    except FexError as error:
        # A function that it calls may still be defined before its first use.
        if error.code != Code.FUNCTION_NOT_FOUND:
            raise


def _check_join(parsed: Join, context: Context) -> None:
    others = [each for each in stored_joins(parsed.host, context) if each[0].name != parsed.name]
    structure = Structure(context, parsed.host, [*others, (parsed, Origin(context.holes))]).with_defines()
    if not parsed.virtual:
        for segment in structure.segments:
            for attachment in segment.attachments:
                if attachment.join is parsed:
                    Link(structure, segment, attachment, structure.host)
