"""The APP verbs that make, copy, move and remove applications and their files."""

import glob
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from agentsrv.agent.agent import Agent
from agentsrv.agent.commands.application_folders import (
    check_file,
    file_name,
    folder_of,
    forget_file,
    removable_folder,
    writable_folder,
    write_target,
)
from agentsrv.project.file_actions import act
from agentsrv.project.finder import TEMPORARY_APPLICATIONS
from agentsrv.project.listings import file_in
from fexlang.applications import MAXIMUM_NAME_LENGTH, check_application_name
from fexlang.errors import Code, FexError
from fexlang.file_types import ending_of, is_code, refuse_chosen_code
from fexlang.values import Value, origin_of, pieces_of, plain

Options = Collection[str]

_FOUND = "a file that the command has found"


def files_in(folder: str) -> list[str]:
    """List a folder's files in name order, without the hidden ones."""
    with os.scandir(folder) as entries:
        return sorted(entry.name for entry in entries if not entry.is_dir() and not entry.name.startswith("."))


def _create(values: Sequence[Value], options: Options, agent: Agent) -> None:
    for name in map(plain, values):
        if not agent.finder.application(check_application_name(name)):
            os.makedirs(_new_folder(name, agent), exist_ok=True)
        elif "DROP" in options:
            folder = removable_folder(name, agent)
            _remove(folder, agent)
            os.mkdir(folder)
        else:
            agent.inform(f"the application {name} exists, and is left as it is")


def _new_folder(name: str, agent: Agent) -> str:
    parent, _, last = check_application_name(name).rpartition("/")
    if len(last) > MAXIMUM_NAME_LENGTH or last.upper() == "HOLD":
        message = f"an application's name has up to {MAXIMUM_NAME_LENGTH} characters, and is not HOLD"
        raise FexError(Code.FILE_ERROR, message)
    folder = f"{writable_folder(parent, agent) if parent else agent.finder.application_root}/{last.lower()}"
    if folder == agent.project.absolute("procedures"):
        raise FexError(Code.FILE_ERROR, "an application called procedures would hide all the others")
    return folder


def _delete(values: Sequence[Value], options: Options, agent: Agent) -> None:
    present = [name for name in map(plain, values) if agent.finder.application(check_application_name(name))]
    for folder in [removable_folder(name, agent) for name in present]:
        _remove(folder, agent)


def _remove(folder: str, agent: Agent) -> None:
    with suppress(FileNotFoundError):
        if os.path.islink(folder):
            os.unlink(folder)
        else:
            shutil.rmtree(folder)
    forget_file(folder, agent)


def _rename(values: Sequence[Value], options: Options, agent: Agent) -> None:
    old, new = map(plain, values)
    folder = removable_folder(old, agent)
    if agent.finder.application(new):
        raise FexError(Code.FILE_ERROR, f"the application {new} exists")
    os.rename(folder, _new_folder(new, agent))
    forget_file(folder, agent)


def _transfer_all(verb: str, values: Sequence[Value], options: Options, agent: Agent) -> None:
    old, new = map(plain, values)
    source = removable_folder(old, agent) if verb == "MOVE FILE" else folder_of(old, agent)
    target = writable_folder(new, agent) if agent.finder.application(new) else _new_folder(new, agent)
    real_target = Path(target).resolve()
    if real_target.is_relative_to(Path(source).resolve()):
        raise FexError(Code.FILE_ERROR, f"{old} cannot go into itself")
    pairs = []
    for folder, folders, _ in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        twin = target + folder.removeprefix(source)
        if not Path(twin).resolve().is_relative_to(real_target):
            raise FexError(Code.FILE_ERROR, f"{agent.project.relative(twin)} is a link that leads out of {new}")
        pairs += [(f"{folder}/{name}", write_target(twin, name)) for name in files_in(folder)]
    for path, twin in pairs:
        check_file(values[0], path, _FOUND, agent)
        check_file(values[1], twin, _FOUND, agent)
    os.makedirs(target, exist_ok=True)
    _transfer(verb, pairs, options, agent)


def _transfer_files(verb: str, values: Sequence[Value], options: Options, agent: Agent) -> None:
    old, name, type, new, new_name, new_type = values
    source = writable_folder(plain(old), agent) if verb == "MOVE FILE" else folder_of(plain(old), agent)
    target, found = writable_folder(plain(new), agent), _matches(source, name, type)
    if not found and "IFEXIST" not in options:
        message = f"{plain(old)} has no file {plain(name)}{ending_of(plain(type))}; IFEXIST would allow that"
        raise FexError(Code.FILE_ERROR, message)
    pairs = []
    for file in found:
        stem, ending = os.path.splitext(file) if plain(type) else (file, "")
        stem = stem if new_name == "*" else plain(new_name)
        ending = ending if new_type == "*" else ending_of(plain(new_type))
        if not is_code(file):
            refuse_chosen_code(stem + ending, *values)
        path, twin = f"{source}/{file}", write_target(target, stem + ending)
        is_spelt = file.lower() == (plain(name) + ending_of(plain(type))).lower()
        origin = origin_of(name) or origin_of(type) or ("" if is_spelt else _FOUND)
        check_file(old, path, origin, agent)
        check_file(new, twin, origin_of(new_name) or origin_of(new_type) or origin, agent)
        pairs.append((path, twin))
    _transfer(verb, pairs, options, agent)


def _rename_files(values: Sequence[Value], options: Options, agent: Agent) -> None:
    application, name, new_name, type = values
    _transfer_files("MOVE FILE", [application, name, type, application, new_name, type], options, agent)


def _transfer(verb: str, pairs: list[tuple[str, str]], options: Options, agent: Agent) -> None:
    """Copy or move files. Nothing is touched unless every file has a target of its own."""
    if len({target for _, target in pairs}) < len(pairs):
        raise FexError(Code.FILE_ERROR, "several files would get one name; write * to keep each one's own")
    for source, target in pairs:
        if os.path.isdir(target) or (os.path.exists(target) and os.path.samefile(source, target)):
            raise FexError(Code.FILE_ERROR, f"{agent.project.relative(target)} is a folder, or the file itself")
        if os.path.exists(target) and "DROP" not in options:
            raise FexError(Code.FILE_ERROR, f"{agent.project.relative(target)} exists; add DROP to replace it")
    for source, target in pairs:
        agent.scope.check()
        act(verb, source, target, "DROP" in options)
        for path in (source, target) if verb == "MOVE FILE" else (target,):
            forget_file(path, agent)
        agent.wrote(target)


def _delete_files(values: Sequence[Value], options: Options, agent: Agent) -> None:
    application, name, type = values
    if plain(application).upper() + "/" in TEMPORARY_APPLICATIONS:
        _forget_temporary(name, type, agent)
        return
    folder = writable_folder(plain(application), agent)
    found = _matches(folder, name, type)
    for file in found:
        check_file(application, f"{folder}/{file}", origin_of(name) or origin_of(type), agent)
    for file in found:
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/{file}")
        forget_file(f"{folder}/{file}", agent)


def _forget_temporary(name: Value, type: Value, agent: Agent) -> None:
    pattern = _pattern(name, type)
    for key in [key for key in agent.state.holds if "/" not in key]:
        if any(fnmatchcase(key.lower() + ending, pattern) for ending in ("", ".mas", ".ftm", ".foc")):
            del agent.state.holds[key]


def _matches(folder: str, name: Value, type: Value) -> list[str]:
    pattern, whole = _pattern(name, type), plain(name) + ending_of(plain(type))
    if pattern == glob.escape(whole.lower()):
        return [os.path.basename(path)] if (path := file_in(folder, whole)) else []
    return [file for file in files_in(folder) if fnmatchcase(file.lower(), pattern)]


def _pattern(name: Value, type: Value) -> str:
    """Make a lower-case glob of a name and a type. Only the author's own `*` and `?` are wild."""
    file_name(plain(name))
    ending = ending_of(plain(type))
    file_name(plain(name) + ending)
    parts = [glob.escape(piece.text) if piece.origin else piece.text.replace("[", "[[]") for piece in pieces_of(name)]
    return "".join([*parts, ending.replace("[", "[[]") if isinstance(type, str) else glob.escape(ending)]).lower()


VERBS: dict[str, Callable[[Sequence[Value], Options, Agent], None]] = {
    "CREATE": _create,
    "DELETE": _delete,
    "RENAME": _rename,
    "COPY": partial(_transfer_all, "COPY FILE"),
    "MOVE": partial(_transfer_all, "MOVE FILE"),
    "COPYFILE": partial(_transfer_files, "COPY FILE"),
    "MOVEFILE": partial(_transfer_files, "MOVE FILE"),
    "RENAMEFILE": _rename_files,
    "DELETEFILE": _delete_files,
}
