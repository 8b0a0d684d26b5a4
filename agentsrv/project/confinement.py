"""Keeps the names in a client's request from reaching a file outside the project, or a private one."""

import os
import re

from agentsrv.project.finder import PROCEDURE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.listings import listing
from agentsrv.project.path_limits import is_private, real_path
from fexlang.errors import Code, FexError

# A variable would be replaced in the agent, after the name was checked here.
_LEADS_OUTSIDE = re.compile(r"^[/~]|(^|/)\s*\.|[&\x00-\x1f]")


def check_spelling(name: str) -> None:
    if _LEADS_OUTSIDE.search(name):
        raise _outside(name)


def is_inside(path: str, project: Project) -> bool:
    """Whether a path is in the project and not private, once links are followed. It need not exist."""
    real = real_path(path, project) if path.startswith("/") else os.path.realpath(path)
    return not (project.relative(real + "/").startswith("/") or is_private(path, project))


def is_stored(path: str, finder: Finder) -> bool:
    inside = path.removeprefix(finder.application_root + "/")
    return path.lower().endswith(PROCEDURE_ENDINGS) and not any(part[:1] in ("", ".") for part in inside.split("/"))


def is_public(path: str, finder: Finder) -> bool:
    """Whether every role may read it."""
    return is_stored(path, finder) and is_inside(path, finder.project)


def check_procedure(name: str, path: str, each: str | None, finder: Finder) -> None:
    """Check the `path` at which a procedure was found, and the files beside it that `each` could mean."""
    check_path(name, path, finder.project)
    if each:
        check_every_meaning(each, finder, os.path.dirname(path))


def check_stored(path: str, finder: Finder) -> None:
    if not is_stored(path, finder):
        raise FexError(Code.NOT_ALLOWED, "only the role admin may run a file that is not a stored .fex procedure")


def check_path(name: str, path: str, project: Project) -> None:
    if not is_inside(path, project):
        raise _outside(name, ": a link or a mapped application leads out of it")


def check_every_meaning(name: str, finder: Finder, beside: str) -> None:
    """Check each file that a name could stand for, whatever its ending, where only the agent looks it up."""
    check_spelling(name)
    application, _, stem = name.strip().rpartition("/")
    if application:
        check_path(name, finder.path(name.strip()), finder.project)
    # A profile may change the application path, so every application counts.
    everywhere = {*finder.folders(beside), *Finder(finder.project).folders()}
    for folder in filter(None, [finder.application(application)]) if application else everywhere:
        for lower, file in listing(folder).files.items():
            if stem.lower() in (lower, os.path.splitext(lower)[0]):
                check_path(name, f"{folder}/{file}", finder.project)


def _outside(name: str, why: str = "") -> FexError:
    return FexError(Code.BAD_PARAMETER, f"{name!r} is not a name inside the project{why}")
