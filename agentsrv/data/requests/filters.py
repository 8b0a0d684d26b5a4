"""The filters of FILTER FILE, which the agent's state holds as the text of their commands."""

from collections.abc import Iterator
from itertools import groupby

from agentsrv.data.core.workspace import Workspace
from agentsrv.data.requests.definitions import punched
from agentsrv.data.sources.names import is_same, key_of, of_key
from agentsrv.state import Filter
from fexlang.errors import Code, FexError, suggestion
from fexlang.holes import Holes
from fexlang.nodes import FileName
from fexlang.requests.filters import FilterFile, Switch, parse_filter
from fexlang.requests.syntax import Assignment, Test
from fexlang.values import Value


def filters_of(file: FileName, workspace: Workspace) -> list[Filter]:
    """The filters of one file, or of all files for `*`."""
    filters = workspace.state.filters.values()
    return [each for each in filters if file.name == "*" or is_same(of_key(each.file), file, workspace)]


def active_tests(file: FileName, workspace: Workspace) -> Iterator[tuple[str, Test, Holes]]:
    """The tests of the file's filters that are on, each with its filter's name and holes."""
    for each in filters_of(file, workspace):
        if each.on:
            text, holes = punched(each.command)
            yield from ((each.name, test, holes) for test in parse_filter(text).filters[each.name])


def virtual_fields(file: FileName, workspace: Workspace) -> Iterator[tuple[Assignment, Holes]]:
    """The fields that were declared with any of the file's filters, on or off."""
    for command, _ in groupby(each.command for each in filters_of(file, workspace)):
        text, holes = punched(command)
        yield from ((field, holes) for field in parse_filter(text).fields)


def record_filters(block: FilterFile, text: Value, workspace: Workspace) -> None:
    filters, declared = workspace.state.filters, filters_of(block.file, workspace)
    file = declared[0].file if declared else key_of(block.file)
    for each in () if block.adds else declared:
        del filters[each.key]
    for name in block.filters:
        new = Filter(file, name, text)
        earlier = filters.get(new.key)
        filters[new.key] = Filter(file, name, text, on=bool(earlier and earlier.on))


def switch_filters(switch: Switch, workspace: Workspace) -> None:
    declared = filters_of(switch.file, workspace)
    known = [each.name for each in declared]
    for name in switch.names:
        if name not in known and (name != "*" or (switch.on and not known)):
            raise FexError(Code.NOT_FOUND, f"there is no filter {name} for {switch.file}{suggestion(name, known)}")
    for each in declared:
        if each.name in switch.names or "*" in switch.names:
            workspace.state.filters[each.key] = Filter(each.file, each.name, each.command, switch.on)
