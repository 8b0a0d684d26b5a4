"""Finds and checks the folders and files that a command which changes an application may touch."""

import os
from pathlib import Path

from agentsrv.agent.agent import Agent
from agentsrv.project.listings import file_in
from agentsrv.project.path_limits import check_whole_folder, limit_to
from fexlang.applications import check_application_name
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import shortened
from fexlang.values import Value, origin_of, plain


def folder_of(application: str, agent: Agent) -> str:
    folder = agent.finder.application(check_application_name(application))
    if folder is None:
        known = [*agent.finder.application_names(), *agent.state.mapped_applications]
        raise FexError(Code.FILE_ERROR, f"there is no application {application}{suggestion(application, known)}")
    if not os.path.isdir(folder):
        raise FexError(
            Code.FILE_ERROR, f"{application} is mapped to {agent.project.relative(folder)}, which is no folder"
        )
    return folder


def writable_folder(application: str, agent: Agent) -> str:
    """Find an application's folder, refusing one that a link leads out of or that is the project's state."""
    folder = folder_of(application, agent)
    real = Path(folder).resolve()
    if not real.is_relative_to(Path(folder_of(application.partition("/")[0], agent)).resolve()):
        raise FexError(Code.FILE_ERROR, f"{application} is a link that leads out of its application")
    if real.is_relative_to(agent.project.state_folder.resolve()):
        raise FexError(Code.FILE_ERROR, f"{application} is in .agentsrv, which no command may change")
    return folder


def removable_folder(application: str, agent: Agent) -> str:
    """Find an application's folder, refusing one that may not be emptied, renamed or removed."""
    folder = writable_folder(application, agent)
    if application.upper() in agent.state.mapped_applications:
        raise FexError(Code.FILE_ERROR, f"{application} is a mapped folder, of which only single files can be changed")
    kept = (agent.project.root, agent.project.state_folder, Path(agent.finder.application_root))
    if any(each.resolve().is_relative_to(Path(folder).resolve()) for each in kept):
        raise FexError(Code.FILE_ERROR, f"{application} holds the project itself")
    return folder


def check_application(application: Value, agent: Agent) -> None:
    """Check that an application, which need not exist, is within the limit of any outside text in its name."""
    finder = agent.finder
    first, slash, rest = check_application_name(plain(application).removesuffix("/")).partition("/")
    top = finder.application(first) or f"{finder.application_root}/{first}"
    folder = finder.application(plain(application)) or f"{top}{slash}{rest}"
    limit = finder.check_found(application, folder)
    if origin_of(application) or rest:  # a mapped folder itself is never removed, and each of its files is checked
        check_whole_folder(folder, limit, agent.project)


def check_file(application: Value, path: str, origin: str, agent: Agent) -> None:
    """Check that a file chosen by outside text or a pattern is within its application. `origin` tells which."""
    origin = origin or origin_of(application)
    agent.finder.checked_limit("", path)  # the application may be mapped by outside text
    if origin:
        folder = agent.finder.application(plain(application)) or os.path.dirname(path)
        agent.finder.check(path, limit_to(folder, origin, agent.project))


def file_name(name: str) -> str:
    if "/" in name or "\0" in name or not name or name.startswith("."):
        raise FexError(Code.FILE_ERROR, f"{shortened(name)!r} is not the name of a file in an application")
    return name


def write_target(folder: str, name: str) -> str:
    """Give the path to write, reusing a file of that name in any case. A link is refused: it leads elsewhere."""
    path = file_in(folder, file_name(name)) or f"{folder}/{name}"
    if os.path.islink(path):
        raise FexError(Code.FILE_ERROR, f"{name} is a link, so it cannot be written over; delete it first")
    return path


def forget_file(path: str, agent: Agent) -> None:
    """Drop the HOLD names that would hide what has happened to a file or a folder."""
    shown, (stem, ending) = agent.project.relative(path), os.path.splitext(path)
    for name, hold in list(agent.state.holds.items()):
        described = ending.lower() in (".mas", ".acx") and (
            name == agent.finder.name_of(path).upper() or os.path.splitext(agent.project.absolute(hold.path))[0] == stem
        )
        if described or f"{hold.path}/".startswith(f"{shown}/"):
            del agent.state.holds[name]
