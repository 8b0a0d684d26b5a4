"""Declares a run's passwords as secrets before any line can show them."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from agentsrv.agent.dialogue.fields import is_field
from agentsrv.agent.reachable_files import Reach
from agentsrv.project.sources import sources_of
from agentsrv.protocol import TEXT_FILE
from fexlang.errors import FexError
from fexlang.passwords.files import SourceFile, source_file
from fexlang.passwords.names import SHORTEST, is_ordinary_word, is_password_name
from fexlang.values import Value, plain

if TYPE_CHECKING:
    from agentsrv.agent.agent import Agent
    from agentsrv.agent.dialogue.frame import Frame
    from fexlang.passwords.found import Passwords

_KEPT_SECONDS = 1.0
_MOST_KEPT = 256


_of_children: dict[tuple[str, ...], Reach] = {}
"""So that the rows of a step do not each look at the files."""


def declare_at_start(agent: "Agent") -> None:
    """Declare a run's passwords before its profiles run, since they may set what the procedure uses."""
    run, call = agent.run, agent.run.call
    if call.profile_files is None:
        reach, own = _reach_of_top_run(agent)
        run.hide(_of_parameters(reach, own, call.parameters))
    else:
        reach = _reach_of_child(agent, call.name)
    run.reach = reach
    if reach.values:
        run.hide(reach.values)


def password_names(agent: "Agent", path: str, parameters: Iterable[str]) -> tuple[str, ...]:
    """Name the parameters that a child may use for a password. Its record is stored before it can declare any."""
    return _reach_of_child(agent, path).password_names(path, parameters) if parameters else ()


def declare_by_name(agent: "Agent", parameters: Mapping[str, Value], fields: tuple[str, ...]) -> tuple[str, ...]:
    """Declare and name the passwords among a Python function's arguments, of which only the names can tell."""
    names = tuple(
        name for name in parameters if is_password_name(name) and not (name in fields and is_ordinary_word(name))
    )
    agent.run.hide(text for name in names if len(text := plain(parameters[name]).strip()) >= SHORTEST)
    return names


def _reach_of_child(agent: "Agent", path: str) -> Reach:
    key = (*agent.run.profile_files, path)
    known = _of_children.get(key)
    if known is None or time.monotonic() - known.made > _KEPT_SECONDS:
        if len(_of_children) > _MOST_KEPT:
            _of_children.clear()
        known = _of_children[key] = Reach(_reached(agent, key, []))
    return known


def declare_for(frame: "Frame") -> None:
    """Declare the passwords of a procedure or an included file that a frame starts to read."""
    agent, text = frame.agent, frame.reader.program.text
    reach = agent.run.reach
    if text not in reach.by_text:
        if text not in reach.wider:
            file = frame.reader.file
            own = source_file(file if frame.reader.folder is None else agent.project.absolute(file), text)
            more = {each.name: each for each in (*reach.files, *_reached(agent, (), [own]))}
            reach.wider[text] = Reach(list(more.values()))
        reach = agent.run.reach = reach.wider[text]
        agent.run.hide(reach.values)
    if found := reach.by_text[text]:
        frame.passwords = found
        declare_given(frame, frame.local_values() | agent.state.globals)


def declare_given(frame: "Frame", variables: Mapping[str, Value]) -> None:
    """Declare the passwords among parameters, a row's fields, or the globals that a procedure finds."""
    if found := frame.passwords:
        frame.agent.run.hide(_given(found, variables))


def declare_assigned(frame: "Frame", name: str, value: Value | int) -> None:
    if frame.passwords and frame.passwords.always_holds_one(name):
        text = str(value) if isinstance(value, int) else plain(value).strip()
        frame.agent.run.hide([text] if len(text) >= SHORTEST else [])


def _given(found: "Passwords", variables: Mapping[str, Value]) -> list[str]:
    texts = (
        plain(value).strip()
        for name, value in variables.items()
        if found.always_holds_one(name) or (is_ordinary_word(name) and not is_field(name, value) and found.has(name))
    )
    return [text for text in texts if len(text) >= SHORTEST]


def _reach_of_top_run(agent: "Agent") -> tuple[Reach, SourceFile | None]:
    """Find the files that a top run reaches, and its procedure's if that can be found before the profiles run."""
    call, sources = agent.run.call, sources_of(agent.project)
    own = source_file(TEXT_FILE, call.text.removeprefix("\ufeff")) if call.text is not None else None
    with suppress(FexError):  # the run reports it
        path = call.name or (call.to_find and agent.finder.find_procedure(call.procedure))
        own = own or (sources.file(path) if path else None)
    files = _reached(agent, agent.run.profile_files, [own] if own else [])
    if call.agent and any(file.sets_global for file in files):
        # A later run in this agent may use the global for a password.
        links = sources.links(may_be_stale=True)
        sharing = {each.name: each for file in files if file.sets_global for each in links.connected(file)}
        files = list((sharing | {file.name: file for file in files}).values())
    return Reach(files), own


def _of_parameters(reach: Reach, own: SourceFile | None, parameters: Mapping[str, Value]) -> list[str]:
    """Find the passwords in a client's parameters, which are stored even if the procedure never starts."""
    named = [plain(value).strip() for name, value in parameters.items() if is_password_name(name)]
    values = [text for text in named if len(text) >= SHORTEST]
    if parameters and own and any(file.has_sign for file in reach.files):
        from fexlang.passwords.tracing import passwords_among

        values += passwords_among({name: plain(value) for name, value in parameters.items()}, own, reach.files)
    return values


def _reached(agent: "Agent", paths: tuple[str, ...], files: list[SourceFile]) -> list[SourceFile]:
    sources = sources_of(agent.project)
    return sources.reached_from([*filter(None, map(sources.file, paths)), *files], agent.finder)
