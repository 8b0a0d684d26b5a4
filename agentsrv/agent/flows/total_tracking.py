"""Tells which globals and HOLD files a stored procedure made from their own old values, as one adds to a total."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from msgspec import structs

from agentsrv.state import AgentState, Changes

Item = TypeVar("Item")


class Watched(dict[str, Item]):
    """A copy of a mapping that notes which names are written, and which are read before they are written."""

    def __init__(self, values: Mapping[str, Item], outer: Mapping[str, Item]) -> None:
        """Wrap `values`, which were copied from `outer`. If that is watched too, it learns of each read."""
        super().__init__(values)
        self.original = values
        self.written: dict[str, None] = {}
        self.read_first: set[str] = set()
        self._outer = outer if isinstance(outer, Watched) else None

    def note_read(self, name: str) -> None:
        if name not in self.written and name not in self.read_first:
            self.read_first.add(name)
            if self._outer is not None:
                self._outer.note_read(name)

    def written_values(self) -> dict[str, Item]:
        """Give what has been written and is still there. This counts as no read."""
        return {name: dict.__getitem__(self, name) for name in self.written if dict.__contains__(self, name)}

    def get(self, name: str, default: Any = None, /) -> Any:
        self.note_read(name)
        return super().get(name, default)

    def __getitem__(self, name: str) -> Item:
        self.note_read(name)
        return super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        self.note_read(str(name))
        return super().__contains__(name)

    def __setitem__(self, name: str, value: Item) -> None:
        self.written[name] = None
        super().__setitem__(name, value)

    def update(self, values: Any = (), /, **more: Item) -> None:
        for name, value in dict(values, **more).items():
            self[name] = value


def watched_copy(state: AgentState, outer: AgentState) -> AgentState:
    copy = state.copy()
    copy.globals, copy.holds = Watched(state.globals, outer.globals), Watched(state.holds, outer.holds)
    return copy


def note_reads(state: AgentState, names: Iterable[str]) -> None:
    """Mark these names as read, for an earlier run's work whose result is about to be put into the state."""
    for name in names:
        if isinstance(values := state.globals if name.startswith("&") else state.holds, Watched):
            values.note_read(name)


def changes_and_updates(state: AgentState, before: AgentState) -> tuple[Changes, tuple[str, ...]]:
    """What has changed since `before`, and the names among that whose old values were read first."""
    if not (isinstance(state.globals, Watched) and isinstance(state.holds, Watched)):
        return state.changes_since(before), ()
    assigned = state.globals.written_values()
    added = sum(name not in before.globals for name in assigned)
    if state.globals.original is before.globals and len(state.globals) == len(before.globals) + added:
        # No other global has changed. Each step of a flow adds some, so comparing them would take time by the square.
        changes = structs.replace(state, globals=before.globals).changes_since(before)
    else:
        changes = state.changes_since(before)
    # To give a variable the value that it had is a change too, since a resume may find another there.
    if assigned:
        changes.reset.setdefault("globals", set())
        changes.values.globals = changes.values.globals | assigned
    files = {name for name, hold in changes.values.holds.items() if hold.path}  # the others are names for tables
    return changes, (*state.globals.read_first.intersection(assigned), *state.holds.read_first.intersection(files))
