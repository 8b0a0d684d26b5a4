"""Rolls a named agent's state back, for a resume, to what the failed run started with."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, msgpack, structs

from agentsrv.agent.agent import RETURN_CODE, Agent
from agentsrv.agent.flows.total_tracking import Item, Watched
from agentsrv.agent.link import refuse_large
from agentsrv.messages import Recall, Record
from agentsrv.state import AgentState, Hold
from fexlang.errors import Code, FexError

_POSITION = "!named agent"

Part = tuple[str, str | None]
"""A field of the state, with a key if it is a dict."""


class Difference(Struct):
    """The journal's entry: the parts of the state that a run has changed, as it found them and as it left them."""

    parts: list[Part]
    found: AgentState
    left: AgentState


class StateRollback:
    def __init__(self, agent: Agent) -> None:
        """Undo an earlier try's changes, and note the state. Call it after the profiles, which do not run again."""
        self._agent = agent
        self._disputed = Difference([], AgentState(), AgentState())
        """What both an earlier try and a later run of the agent have changed."""
        if agent.resumption and (entry := agent.run.demand(Recall(_POSITION)).entry):
            self._undo(msgpack.decode(entry, type=Difference))
        self._found = kept_part(agent.state)
        agent.run.work.share()  # a HOLD file that a profile has just made must outlast its name

    def record(self, saved: AgentState) -> None:
        """Note how a resume gets back from the state that is being saved."""
        run, difference = self._agent.run, Difference([], AgentState(), AgentState())
        for part in _differing(self._found, saved):
            _add(difference, part, self._found, saved)
        for part in set(self._disputed.parts).difference(difference.parts):
            _add(difference, part, self._disputed.found, self._disputed.left)
        holds = difference.found.holds  # the agent's next runs remove their files
        holds.update({name: run.work.linked(hold, run.work.journal_folder) for name, hold in holds.items()})
        if difference.parts or run.resumption:
            refuse_large("what the run has changed in the named agent", difference)
            run.demand(Record(_POSITION, msgpack.encode(difference)))

    def _undo(self, difference: Difference) -> None:
        state, resumption = self._agent.state, self._agent.resumption
        assert resumption
        for part in difference.parts:
            if _is_same(part, state, difference.left):
                _copy(part, difference.found, state)
            elif resumption.above != "keep" and not _is_same(part, state, difference.found):
                _add(self._disputed, part, difference.found, difference.left)
        self._agent.run.hide_passwords_of(state)
        if names := {key for field, key in self._disputed.parts if key and field in ("globals", "holds")}:
            state.globals, state.holds = _Guarded(state.globals, names), _Guarded(state.holds, names)


class _Guarded(Watched[Item]):
    """A mapping that stops the run if it reads a disputed value. The run may well assign one."""

    def __init__(self, values: Mapping[str, Item], disputed: set[str]) -> None:
        super().__init__(values, {})
        self._disputed = disputed

    def note_read(self, name: str) -> None:
        if name in self._disputed and name not in self.written and dict.__contains__(self, name):
            message = (
                f"the run that is resumed has changed {name}, and so has a later run of its named agent, "
                "so the first change cannot be taken back; give it the value from which the resume is to start, "
                "and resume with --above keep"
            )
            raise FexError(Code.CHOICE_NEEDED, message)


def kept_part(state: AgentState) -> AgentState:
    """A copy of what a named agent keeps from run to run."""
    state = state.copy()
    state.globals.pop(RETURN_CODE, None)
    state.session_items.clear()
    state.holds = {name: structs.replace(hold, is_counted=False) for name, hold in state.holds.items()}
    return state


def _differing(one: AgentState, other: AgentState) -> Iterator[Part]:
    for field in AgentState.__struct_fields__:
        values = getattr(one, field)
        keys = values | getattr(other, field) if isinstance(values, dict) else [None]
        yield from ((field, key) for key in keys if not _is_same((field, key), one, other))


def _add(difference: Difference, part: Part, found: AgentState, left: AgentState) -> None:
    difference.parts.append(part)
    _copy(part, found, difference.found)
    _copy(part, left, difference.left)


def _value(part: Part, state: AgentState) -> Any:
    field, key = part
    return getattr(state, field) if key is None else getattr(state, field).get(key)


def _is_same(part: Part, *states: AgentState) -> bool:
    """Whether two states agree on a part. HOLD files compare by name, which they keep in every folder."""
    one, other = (
        structs.replace(value, path=os.path.basename(value.path)) if isinstance(value, Hold) else value
        for value in (_value(part, state) for state in states)
    )
    return bool(one == other)


def _copy(part: Part, source: AgentState, target: AgentState) -> None:
    (field, key), value = part, _value(part, source)
    if key is None:
        setattr(target, field, value)
    elif value is None:
        getattr(target, field).pop(key, None)
    else:
        getattr(target, field)[key] = value
