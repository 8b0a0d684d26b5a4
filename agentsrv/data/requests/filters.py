"""The filters of FILTER FILE, which the agent's state holds as the text of their commands."""

from collections.abc import Iterator

from agentsrv.data.requests.definitions import punched
from agentsrv.project.finder import file_key
from agentsrv.state import AgentState, Filter
from fexlang.errors import Code, FexError, suggestion
from fexlang.holes import Holes
from fexlang.requests.filters import FilterFile, Switch, parse_filter
from fexlang.requests.syntax import Test
from fexlang.values import Value


def filters_of(file: str, state: AgentState) -> list[Filter]:
    """The filters of one file, or of all files for `*`."""
    return [each for each in state.filters.values() if file == "*" or each.file == file_key(file)]


def active_tests(file: str, state: AgentState) -> Iterator[tuple[str, Test, Holes]]:
    """The tests of the file's filters that are on, each with its filter's name and holes."""
    for each in filters_of(file, state):
        if each.on:
            text, holes = punched(each.command)
            yield from ((each.name, test, holes) for test in parse_filter(text).filters[each.name])


def record_filters(block: FilterFile, text: Value, state: AgentState) -> None:
    file = file_key(block.name)
    for each in () if block.adds else filters_of(file, state):
        del state.filters[each.key]
    for name in block.filters:
        new = Filter(file, name, text)
        earlier = state.filters.get(new.key)
        state.filters[new.key] = Filter(file, name, text, on=bool(earlier and earlier.on))


def switch_filters(switch: Switch, state: AgentState) -> None:
    declared = filters_of(switch.file, state)
    known = [each.name for each in declared]
    for name in switch.names:
        if name not in known and (name != "*" or (switch.on and not known)):
            raise FexError(Code.NOT_FOUND, f"there is no filter {name} for {switch.file}{suggestion(name, known)}")
    for each in declared:
        if each.name in switch.names or "*" in switch.names:
            state.filters[each.key] = Filter(each.file, each.name, each.command, switch.on)
