"""The one rule for outside text in a path: where it may lead, once links are resolved.

`limit_of` works out a path's limit from the way it was written. `check_limit` holds the path to that limit, and is
called again at each later use, since a link can appear in between.
"""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from agentsrv.project.config import FILE_NAME, SecretFile
from agentsrv.project.folder import Project, is_remote
from agentsrv.state import Boundary, PathLimit
from fexlang.errors import Code, FexError
from fexlang.values import Piece, Value, pieces_of, plain

PROJECT = "."
ANYWHERE = "/"

_ODD_PARTS = frozenset(["", ".", ".."])
# These hold the runs' data, and grow with the history. All else in the state folder is searched for hard links.
_NOT_SEARCHED = ("work", "results", "discarded", "listeners")


def safe_path(written: Value) -> str:
    """A path's text, provided that no outside text in it makes a `..` part."""
    text = plain(written)
    if "\0" in text or not text.strip():
        raise FexError(Code.FILE_ERROR, f"{text!r} is not a path")
    if ".." in text and not isinstance(written, str):
        origins = [piece.origin for piece in pieces_of(written) for _ in piece.text]
        start = 0
        for part in re.split(r"[/\\]", text):
            if part == ".." and (origin := next(filter(None, origins[max(start - 1, 0) : start + 3]), "")):
                message = f"{origin} came from outside the procedure and may not put .. into the path {text}"
                raise FexError(Code.OUTSIDE_TEXT_REFUSED, message)
            start += len(part) + 1
    return text


def limit_of(written: Value, path: str, project: Project, searched: str = PROJECT) -> PathLimit:
    """The limit of the absolute `path` that `written` stands for. It is empty if the author spelt all of it.

    `searched` is the folder for outside text that follows none of the author's.
    """
    if isinstance(written, str):
        return ()
    pieces, text = written.pieces, plain(written)
    if len(whole := [piece for piece in pieces if piece.text.strip()]) == 1 and whole[0].from_admin:
        return (Boundary(whole[0].origin, ANYWHERE),)
    if project.is_windows_path(text):
        text = text.replace("\\", "/")
    boundaries: dict[str, Boundary] = {}
    start = folder_end = 0
    for piece in pieces:
        end = start + len(piece.text)
        if not piece.origin:
            folder_end = text.rfind("/", start, end) + 1 or folder_end
        else:
            if folder_end:
                folders = [project.relative(_folder_above(path, text[folder_end:])) or PROJECT]
            else:
                folders = list(boundaries) or _where_found(piece, path, project) or [searched]
            for folder in folders:
                boundaries.setdefault(folder, Boundary(piece.origin, folder))
        start = end
    return tuple(boundaries.values())


def limit_to(folder: str, origin: str, project: Project) -> PathLimit:
    """The limit of a file that a search of the absolute `folder` has found."""
    return (Boundary(origin, project.relative(os.path.join(folder, "")) or PROJECT),)


def check_limit(path: str, limit: PathLimit, project: Project, own_runs: tuple[int, ...] = ()) -> None:
    """Refuse an absolute path that leads beyond its limit, or to a private file. It need not exist.

    The work folders of `own_runs` are not private.
    """
    if not limit or is_remote(path):
        return
    places = _places(project)
    real, status = places.find(path)
    if places.is_private(real, status):
        work_folders = (places.real(project.work_folder(run)) for run in own_runs)
        if not any(_is_under(real, folder) for folder in work_folders):
            raise _private_refusal(limit, path, project)
    for boundary in limit:
        if boundary.folder == PROJECT:
            folders = [places.root, places.procedures]
        elif real == path and _is_under(path, project.absolute(boundary.folder)):
            continue  # no part of the path is a link, so none of the folder is
        else:
            folders = [places.real(project.absolute(boundary.folder))]
        if any(_is_under(real, folder) for folder in folders) or places.is_allowed(real):
            continue
        where = "in the project" if boundary.folder == PROJECT else f"under {_shown(boundary.folder, project)}"
        how = "is outside it" if real == os.path.normpath(path) else "leads out of it by a link"
        way = f"to allow another folder, list it in files.allowed in {FILE_NAME}"
        raise _refusal(boundary, f"must stay {where}, but {_shown(path, project)} {how}; {way}")


def real_path(path: str, project: Project) -> str:
    """As `os.path.realpath`, and quicker within the project."""
    return path if is_remote(path) else _places(project).real(path)


def check_whole_folder(folder: str, limit: PathLimit, project: Project) -> None:
    """Refuse a folder with a private file below it, for a command that may use or remove all that it holds."""
    places = _places(project)
    if limit and places.has_private_below(places.real(folder)):
        raise _private_refusal(limit, folder, project)


def is_private(path: str, project: Project) -> bool:
    """Whether an absolute path leads to the configuration, the state folder, a key or a secret's file."""
    places = _places(project)
    return places.is_private(*places.find(path))


class _Places:
    """The real paths of what the configuration names."""

    def __init__(self, project: Project) -> None:
        config, self._project = project.config, project
        self.root = os.path.realpath(project.root)
        self._is_root_real = self.root == str(project.root)
        self.procedures = self.real(project.absolute("procedures"))
        secrets = [secret.file for secret in config.secrets.values() if isinstance(secret, SecretFile)]
        secrets += [os.path.expanduser(site.key_file) for site in project.sites.values()]
        files = filter(None, [FILE_NAME, config.server.key or config.server.certificate, *secrets])
        self._files = [project.absolute(file) for file in files]
        self._folders = [self.real(project.state_folder), self.real(project.key_folder)]
        with suppress(OSError), os.scandir(project.state_folder) as entries:  # a part may have a disk of its own
            self._folders += [self.real(entry.path) for entry in entries if entry.is_symlink()]
        # In lower case, since some file systems ignore it.
        self._private = tuple(f"{each.lower()}/" for each in (*self._folders, *map(self.real, self._files)))

    def real(self, path: str | os.PathLike[str]) -> str:
        return self.find(os.fspath(path))[0]

    def find(self, path: str) -> tuple[str, os.stat_result | None]:
        """Give the real path, and the file's status if it exists. Folders above the project are not checked again."""
        inside = self._project.relative(path)
        parts = inside.split("/")
        if inside != path and self._is_root_real and _ODD_PARTS.isdisjoint(parts):
            real = self.root
            for part in parts:
                real = f"{real}/{part}"
                try:
                    status = os.lstat(real)
                except OSError:
                    return path, None
                if stat.S_ISLNK(status.st_mode):
                    break
            else:
                return path, status
        real = os.path.realpath(path)
        return real, _status(real)

    def is_allowed(self, real: str) -> bool:
        allowed = self._project.config.files.allowed
        return any(_is_under(real, self.real(self._project.absolute(folder))) for folder in allowed if folder)

    def is_private(self, real: str, status: os.stat_result | None) -> bool:
        """Whether a file is private, by its path or by being the same file as a private one."""
        if f"{real.lower()}/".startswith(self._private):
            return True
        if status is None:
            return False
        others = [*self._files, *(self._files_in_folders() if status.st_nlink > 1 and os.path.isfile(real) else ())]
        return any(os.path.samestat(status, other) for other in map(_status, others) if other)

    def has_private_below(self, real: str) -> bool:
        return any(_is_under(each, real.lower()) for each in self._private)

    def _files_in_folders(self) -> Iterator[str]:
        for top in self._folders[:2]:
            for folder, folders, files in os.walk(top):
                if folder == top:
                    folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
                yield from (f"{folder}/{file}" for file in files)


@lru_cache(maxsize=4)
def _places(project: Project) -> _Places:
    return _Places(project)


def _where_found(piece: Piece, path: str, project: Project) -> list[str]:
    """The folders of the search that gave the piece, unless the path has since been made into one elsewhere."""
    if not piece.found_in:
        return []
    searched = os.path.normpath(project.absolute(piece.found_in[-1]))
    return list(piece.found_in) if _is_under(os.path.normpath(path), searched) else []


def _folder_above(path: str, rest: str) -> str:
    """The folder in which the last parts of a path begin. `rest` is those parts as they were written."""
    parts = _parts(path)
    return "/".join(["", *parts[: max(len(parts) - len(_parts(rest)), 0)], ""])


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _shown(path: str, project: Project) -> str:
    return os.fsencode(project.relative(path)).decode(errors="backslashreplace")


def _private_refusal(limit: PathLimit, path: str, project: Project) -> FexError:
    cause = "may not lead to agentsrv's configuration, state, keys or secrets"
    return _refusal(limit[0], f"{cause}, as {_shown(path, project)} does; no setting allows that")


def _refusal(boundary: Boundary, cause: str) -> FexError:
    return FexError(Code.OUTSIDE_TEXT_REFUSED, f"{boundary.origin} came from outside the procedure and {cause}")
