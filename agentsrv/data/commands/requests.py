"""TABLE, MATCH FILE, DEFINE, FILTER and JOIN."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import structs

from agentsrv.data.commands.table_request import run_table
from agentsrv.data.connectors.locations import location_of
from agentsrv.data.core.types import Typed
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.definitions import clear_joins, record_define, record_join, with_names_filled
from agentsrv.data.requests.filters import record_filters
from agentsrv.data.requests.joining import Link
from agentsrv.data.requests.matching import run_match
from agentsrv.data.requests.scopes import FunctionScope, Origin
from agentsrv.data.requests.steps import column, fresh_name
from agentsrv.data.requests.structure import Structure, stored_joins
from agentsrv.data.sources.lookup import checked_name, data_path, is_prepared
from fexlang.errors import Code, FexError
from fexlang.requests.defines import parse_define
from fexlang.requests.filters import parse_filter
from fexlang.requests.joins import parse_join
from fexlang.requests.syntax import DefineFile, DefineFunction, FileName, Join, JoinClear
from fexlang.requests.tables import parse_match, parse_table
from fexlang.stack import Command
from fexlang.values import Value, concatenate

_FAULTS_OF_DATA = (Code.DATA_FILE_NOT_FOUND, Code.RECORD_UNREADABLE, Code.VARIABLE_HAS_NO_VALUE)


def table(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    run_table(parse_table(command.text), command.holes, workspace)


def match(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    run_match(parse_match(command.text), command.holes, workspace)


def define(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    block, state = parse_define(command.text), workspace.state
    context = Context(workspace, command.holes)
    if isinstance(block, DefineFile):
        block = structs.replace(block, name=context.path(block.name))
        with _data_may_come_later():
            if block.assignments and not _has_pipe(block.name, [], context):
                _check_fields(block, context)
        record_define(block, command.fill(command.text), state)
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
    block = structs.replace(block, name=Context(workspace, command.holes).path(block.name))
    record_filters(block, command.fill(command.text), workspace.state)


def join(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    parsed = parse_join(command.text)
    if isinstance(parsed, JoinClear):
        clear_joins(parsed.name, workspace.state)
        return
    text = _with_marked_child(parsed, command, workspace)
    parsed = with_names_filled(parsed, command.holes, lambda name: checked_name(name, workspace))
    context = Context(workspace, command.holes)
    with _data_may_come_later():
        if not _has_pipe(parsed.host.name, [parsed], context):
            _check_join(parsed, context)
    keep_defines = workspace.setting("KEEPDEFINES") == "ON"
    record_join(parsed, text, workspace.state, keep_defines=keep_defines)


def _with_marked_child(parsed: Join, command: Command, workspace: Workspace) -> Value:
    """The command to keep. A file's name that was pasted in gets its marks back, so that each request checks it."""
    name, start = parsed.child.name, parsed.child.offset
    marked = workspace.marked(name)
    if isinstance(marked, str) or not command.text.startswith(name, start):
        return command.fill(command.text)
    return concatenate(
        [command.fill(command.text[:start]), "'", marked, "'", command.fill(command.text[start + len(name) :])]
    )


def _has_pipe(host: str, new_joins: list[Join], context: Context) -> bool:
    """Opening a pipe would take its rows from the request that they are meant for, and a query would run twice."""
    joins = [*(each for each, _ in stored_joins(host, context)), *new_joins]
    names = (host, *(each.child.name for each in joins))
    paths = (data_path(name, context.workspace) for name in names)
    return any(is_prepared(name, context.workspace) for name in names) or any(
        path and not location_of(path, context.workspace).is_repeatable for path in paths
    )


@contextmanager
def _data_may_come_later() -> Iterator[None]:
    """DEFINE and JOIN need a synonym, but the state of its data matters only to a request, which checks them again."""
    try:
        yield
    except FexError as error:
        if error.code not in _FAULTS_OF_DATA:
            raise


def _check_fields(block: DefineFile, context: Context) -> None:
    """Compile each line now, so that a fault is reported where it was written."""
    structure = Structure(context, FileName(block.name, offset=block.offset))
    if block.mode != "CLEAR":
        structure.with_defines()
    fields = [structure.define(assignment, Origin(context.holes)) for assignment in block.assignments]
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
    others = [each for each in stored_joins(parsed.host.name, context) if each[0].name != parsed.name]
    structure = Structure(context, parsed.host, [*others, (parsed, Origin(context.holes))]).with_defines()
    if not parsed.virtual:
        Link(structure, next(segment for segment in structure.segments if segment.join is parsed), parsed)
