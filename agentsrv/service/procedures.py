"""The stored procedures: the `.fex` files of the project's applications. All of it blocks, and so runs on a thread."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from agentsrv import api
from agentsrv.project import confinement
from agentsrv.project.files import file_error, read_text, written_aside
from agentsrv.project.finder import PROCEDURE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.listings import file_in, folder_in, listing
from agentsrv.project.masking import SourceMask
from agentsrv.project.scripts import check_script, is_script
from fexlang.errors import Code, FexError, Place, suggestion

_NEW_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*){0,8}")
_LONGEST_PART = 200
_MOST_PROBLEMS = 20


def stored_paths(project: Project) -> Iterator[str]:
    return _walk(Finder(project).application_root, set(), project)


def all_in(project: Project) -> list[api.ProcedureFile]:
    finder, found = Finder(project), []
    for path in stored_paths(project):
        with suppress(OSError):  # a link may lead nowhere
            if confinement.is_inside(path, project):
                status = os.stat(path)
                found.append(api.ProcedureFile(finder.name_of(path), status.st_size, _modified(status)))
    return sorted(found, key=lambda each: each.name)


def get(project: Project, name: str, mask: SourceMask | None) -> api.Procedure:
    finder = Finder(project)
    path = existing(name, finder)
    text, status = read_text(path, project.relative(path)), os.stat(path)
    return api.Procedure(
        finder.name_of(path), status.st_size, _modified(status), mask.text(path, text) if mask else text
    )


def put(project: Project, name: str, text: str) -> api.ProcedureFile:
    finder = Finder(project)
    path = _place(name, finder)
    shown = project.relative(path)
    if not os.path.isfile(path):
        _check_new(name, finder)
    _check_text(text, path, project)
    try:
        with written_aside(path) as draft, open(draft, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
            status = os.fstat(file.fileno())
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise file_error("write", shown, error, Code.WRONG_STATE) from None
    except OSError as error:
        raise file_error("write", shown, error) from None
    return api.ProcedureFile(finder.name_of(path), status.st_size, _modified(status))


def delete(project: Project, name: str) -> None:
    path = existing(name, Finder(project))
    try:
        os.unlink(path)
    except OSError as error:
        raise file_error("delete", project.relative(path), error) from None


def _place(name: str, finder: Finder) -> str:
    """Where the procedure is, in whatever letter case, or would be. The application path plays no part."""
    confinement.check_spelling(name)
    *applications, stem = name.split("/")
    folder = finder.application_root
    for application in applications:
        folder = folder_in(folder, application) or f"{folder}/{application}"
    files = [stem] if stem.lower().endswith(PROCEDURE_ENDINGS) else [stem + ending for ending in PROCEDURE_ENDINGS]
    path = next((found for file in files if (found := file_in(folder, file))), f"{folder}/{files[0]}")
    for reached in (folder, path):
        confinement.check_path(name, reached, finder.project)
    return os.path.normpath(path)


def existing(name: str, finder: Finder) -> str:
    path = _place(name, finder)
    if not os.path.isfile(path):
        hint = suggestion(name, [each.name for each in all_in(finder.project)])
        raise FexError(Code.PROCEDURE_NOT_FOUND, f"there is no procedure {name}{hint}")
    return path


def _check_new(name: str, finder: Finder) -> None:
    if not _NEW_NAME.fullmatch(name) or any(len(part.encode()) > _LONGEST_PART for part in name.split("/")):
        rule = f"write application/name, each of up to {_LONGEST_PART} letters, digits, `_`, `-` and `.`"
        raise FexError(Code.BAD_PARAMETER, f"{name!r} cannot name a procedure: {rule}")
    if finder.application_root == str(finder.project.root) and name.lower().startswith("procedures/"):
        message = "no application can be called procedures: that folder would take the place of all the others"
        raise FexError(Code.BAD_PARAMETER, message)


def _check_text(text: str, path: str, project: Project) -> None:
    from fexlang.checking.procedures import check_syntax  # it loads every grammar

    shown = project.relative(path)
    if problems := check_script(project, path, text, shown).problems if is_script(path) else check_syntax(text, shown):
        first = problems[0]
        message = "\n".join([first.message, *map(str, problems[1:_MOST_PROBLEMS])])
        raise FexError(first.code, message, place=Place(first.file, first.line, first.column))


def _walk(folder: str, seen: set[str], project: Project) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in seen or not confinement.is_inside(real, project):
        return
    entries = listing(folder)
    yield from (f"{folder}/{file}" for lower, file in entries.files.items() if lower.endswith(PROCEDURE_ENDINGS))
    for inner in entries.folders.values():
        yield from _walk(f"{folder}/{inner}", seen | {real}, project)


def _modified(status: os.stat_result) -> datetime:
    return datetime.fromtimestamp(status.st_mtime, UTC)
