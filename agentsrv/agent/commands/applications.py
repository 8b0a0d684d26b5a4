"""APP: runs the verbs that set the path and list applications, and dispatches the others."""

import os
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import structs

from agentsrv.agent.agent import Agent
from agentsrv.agent.commands import application_files
from agentsrv.agent.commands.application_folders import check_application, folder_of
from agentsrv.agent.commands.dispatch import run_command
from agentsrv.agent.commands.environment import filedef
from agentsrv.agent.commands.queries import path_lines
from agentsrv.data.repeating.target_notes import note_change
from agentsrv.project.finder import FIRST_PATH, TEMPORARY_APPLICATIONS
from agentsrv.project.folder import as_local
from agentsrv.project.location_paths import located, refuse_remote
from agentsrv.project.path_limits import limit_of, safe_path
from fexlang.applications import as_filedef, check_application_name, parse_application
from fexlang.columns import in_columns
from fexlang.errors import Code, FexError
from fexlang.stack import Command
from fexlang.values import Value, origin_of, plain, without_trailing_blanks

_STAMP = ("DATE/A10", "TIME/A8")


def application(command: Command, agent: Agent) -> None:
    if text := as_filedef(command.text):
        filedef(structs.replace(command, text=text), agent)
        return
    written = parse_application(command.text)
    values = [without_trailing_blanks(command.fill(name)) for name in written.names]
    for value in _applications_named(written.verb, values):
        if origin_of(value) or agent.state.application_limits:
            check_application(value, agent)
    if agent.run.dry_run and written.verb not in _SETTINGS:
        agent.run.dry_run.pass_over_effect()
    elif change := application_files.VERBS.get(written.verb):
        agent.truncations.commit_alone(agent, lambda each: _may_name(each.path, written.verb, values))
        note_change(agent)
        change(values, written.options, agent)
    elif written.verb in ("LIST", "QUERY"):
        agent.truncations.commit_alone(agent, lambda each: bool(each.path))
        titles, rows = _files(values, agent) if values else _applications(agent)
        if written.options:
            _hold("FOCAPPQ" if values else "FOCAPPL", titles, rows, command, agent)
        else:
            agent.log("output", in_columns([[title.partition("/")[0] for title in titles], *rows]))
    else:
        _SETTINGS[written.verb](values, agent)


def _applications_named(verb: str, values: Sequence[Value]) -> Sequence[Value]:
    """The values that name applications. In the verbs for files, each is followed by a name and a type."""
    if verb == "MAP":
        return ()
    return values[:1] if verb == "RENAMEFILE" else values[::3] if verb.endswith("FILE") else values


def _may_name(path: str, verb: str, values: Sequence[Value]) -> bool:
    """Whether the command could reach that file: by its name, by a pattern, or with its whole application."""
    words, stem = " ".join(map(plain, values)).lower(), Path(path).stem.lower()
    return bool(path) and (not verb.endswith("FILE") or any(each in words for each in (stem, "*", "?")))


def _path_names(values: Sequence[Value]) -> tuple[str, ...]:
    names = tuple(map(plain, values))
    for name in names:
        check_application_name(name.removesuffix("/"))
    return names


def _set_path(names: tuple[str, ...], agent: Agent) -> None:
    """Set the application path without repeats, so that a named agent's does not grow with each run."""
    agent.state.path = tuple(dict.fromkeys(names)) or None


def _map(values: Sequence[Value], agent: Agent) -> None:
    name = check_application_name(plain(values[0])).upper()
    if "/" in name:
        raise FexError(Code.FILE_ERROR, f"{name} is a nested application, and only one at the top can be mapped")
    state, project = agent.state, agent.project
    if len(values) == 1:
        state.mapped_applications.pop(name, None)
        state.application_limits.pop(name, None)
        return
    given = located(values[1], project)
    written = project.absolute(
        as_local(safe_path(given)) if project.is_windows_path(plain(given)) else safe_path(given)
    )
    refuse_remote(written, "an application", project)
    folder, limit = os.path.normpath(written), limit_of(given, written, project)
    agent.finder.check(folder, limit)
    state.mapped_applications[name] = project.relative(folder)
    if limit:
        state.application_limits[name] = limit
    else:
        state.application_limits.pop(name, None)


def _hold_in(*fields: str) -> Callable[[Sequence[Value], Agent], None]:
    def hold_in(values: Sequence[Value], agent: Agent) -> None:
        name = check_application_name(plain(values[0])) if values else ""
        for field in fields:
            setattr(agent.state, field, "" if name.upper() + "/" in TEMPORARY_APPLICATIONS else name)

    return hold_in


_SETTINGS: dict[str, Callable[[Sequence[Value], Agent], None]] = {
    "PATH": lambda values, agent: _set_path(_path_names(values), agent),
    "PREPENDPATH": lambda values, agent: _set_path(_path_names(values) + (agent.state.path or FIRST_PATH), agent),
    "APPENDPATH": lambda values, agent: _set_path((agent.state.path or FIRST_PATH) + _path_names(values), agent),
    "SHOWPATH": lambda values, agent: agent.log("output", path_lines(agent)),
    "MAP": _map,
    "ENABLE": lambda values, agent: None,  # applications are always in use
    "HOLD": _hold_in("hold_data_application", "hold_synonym_application"),
    "HOLDDATA": _hold_in("hold_data_application"),
    "HOLDMETA": _hold_in("hold_synonym_application"),
}

Table = tuple[tuple[str, ...], list[tuple[str, ...]]]


def _applications(agent: Agent) -> Table:
    names = {name.upper(): name for name in agent.finder.application_names()}
    names |= {name: name.lower() for name in agent.state.mapped_applications}
    folders = {name: agent.finder.application(name) or "" for _, name in sorted(names.items())}
    rows = [(name, *_stamp(os.stat(folder))) for name, folder in folders.items() if os.path.isdir(folder)]
    return ("APPNAME/A64", *_STAMP), rows


def _files(values: Sequence[Value], agent: Agent) -> Table:
    rows: list[tuple[str, ...]] = []
    for name in map(plain, values):
        folder = folder_of(name, agent)
        for file in application_files.files_in(folder):
            try:
                status = os.stat(f"{folder}/{file}")
            except FileNotFoundError:
                continue  # another program has just taken it
            rows.append((name, file, *_stamp(status), str(status.st_size)))
    return ("APPNAME/A64", "FILENAME/A120", *_STAMP, "SIZE/P15"), rows


def _stamp(status: os.stat_result) -> list[str]:
    return datetime.fromtimestamp(status.st_mtime).strftime("%d/%m/%Y %H.%M.%S").split()


def _hold(name: str, titles: Sequence[str], rows: list[tuple[str, ...]], command: Command, agent: Agent) -> None:
    from agentsrv.data.rows import hold_rows

    agent.keep(name, hold_rows(titles, rows, agent))
    agent.count({"&RECORDS": len(rows), "&LINES": len(rows)})
    if agent.state.hold_data_application:
        request = f"TABLE FILE {name} PRINT * ON TABLE HOLD AS {name} FORMAT ALPHA END"
        run_command(agent, Command(request, command.places, "TABLE"))
