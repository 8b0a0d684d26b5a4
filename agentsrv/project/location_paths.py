"""Paths that start with a location's name or are a URL, and the rule for outside text in them.

A remote path is shown and stored as `partner:in/a.csv`. Its absolute form is `partner:/in/a.csv`, so that `os.path`
can split and join it. A URL is the same in both forms.
"""

import re
from urllib.parse import quote

from agentsrv.project.config import FILE_NAME
from agentsrv.project.folder import Project, is_remote
from agentsrv.project.locations import URL_START, WEB_SCHEMES, Site, site_fault
from fexlang.errors import Code, FexError, suggestion
from fexlang.values import Value, concatenate, pieces_of, plain, without_start


def site_of(path: str, project: Project) -> tuple[Site, str]:
    """The location of a path for which `is_remote` holds, and the rest of the path, without a slash before it."""
    head = _head(path)
    if URL_START.fullmatch(head):
        if project.is_test:
            raise FexError(Code.REFUSED_IN_TEST, f"a test reaches only what is under [test.locations], and not {path}")
        site = Site("", head + "/")
        if fault := site_fault(site):
            raise FexError(Code.FILE_ERROR, f"{path} cannot be used: {fault}")
    elif not (found := project.sites.get(head[:-1].lower())):
        hint = suggestion(head[:-1], project.config.locations)
        cause = f"{project.section('locations')} in {FILE_NAME} has no {head[:-1]}{hint}"
        raise FexError(Code.FILE_ERROR, f"{path} names no location (for a local file, write ./{path}): {cause}")
    elif not (site := found).url:
        raise FexError(Code.BAD_CONFIGURATION, f"locations.{site.name}: its url is empty, or a variable is not set")
    return site, path[len(head) :].lstrip("/")


def located(written: Value, project: Project) -> Value:
    """Resolve a path that starts with a location: to an absolute remote path, or to one in a local location's folder.

    Any other path stays as it is. Outside text may not choose the location, and no `..` may climb out of it.
    """
    text = plain(written)
    if not is_located(text, project):
        return written
    head = _head(text)
    _refuse_chosen_location(written, head, project)
    site, rest = site_of(text, project)
    marked_rest = without_start(written, len(text) - len(rest))
    if site.scheme in WEB_SCHEMES:
        rest = _escaped(marked_rest)
    parts = re.split(r"[/\\]", rest.partition("?")[0] if site.scheme in WEB_SCHEMES else rest)
    if ".." in parts or re.search(r"[\x00-\x1f]", text):
        fault = "have a .. part" if ".." in parts else "hold a control character"
        raise FexError(Code.FILE_ERROR, f"a path at a location may not {fault}, as {text!r} does")
    if site.folder:
        return concatenate([project.absolute(site.folder).rstrip("/") + "/", marked_rest])
    if site.scheme not in WEB_SCHEMES:
        rest = re.sub(r"(?<![^/])(\.?/|\.$)", "", rest)
    return f"{site.name}:/{rest}" if site.name else f"{head}/{rest}"


def is_web(path: str, project: Project) -> bool:
    """Whether a path is fetched by HTTP, so that a `?` in it starts its query."""
    return is_remote(path) and site_of(path, project)[0].scheme in WEB_SCHEMES


def split_query(path: str, project: Project) -> tuple[str, str]:
    """A path without its query, and the query with its `?`. Only a web path has one."""
    name, mark, query = path.partition("?")
    return (name, mark + query) if mark and is_web(path, project) else (path, "")


def name_of(path: str, project: Project) -> str:
    """A file's own name, by a path in either form."""
    return split_query(project.absolute(path), project)[0].rpartition("/")[2]


def is_located(text: str, project: Project) -> bool:
    """Whether a path as it was written starts with a location, or else breaks the rule of the colon."""
    return is_remote(text) and not project.is_windows_path(text)


def refuse_remote(path: str, what: str, project: Project) -> None:
    """Refuse a remote path for something that needs a local one."""
    if is_remote(path):
        shown = project.relative(path)
        message = f"{what} must be on this machine, and {shown} is at a location; write ./{shown} for a local path"
        raise FexError(Code.NOT_SUPPORTED, message)


def _head(path: str) -> str:
    """The start of a path that chooses its location: `partner:` or `sftp://etl@host`."""
    url = URL_START.match(path)
    return url[0] if url else path[: path.index(":") + 1]


def _refuse_chosen_location(written: Value, head: str, project: Project) -> None:
    text, start = plain(written), 0
    for piece in pieces_of(written):
        if piece.origin and piece.text and start < len(head):
            # A path that a pattern has found keeps its location. A URL has no folder but the one that was searched.
            searched = piece.found_in[-1] if piece.found_in and is_remote(piece.found_in[-1]) else ""
            is_under = not URL_START.match(text) or text.startswith(searched.rstrip("/") + "/")
            if not (searched and _head(searched) == head and is_under):
                cause = f"{piece.origin} came from outside the procedure and may not choose the location of {text}"
                way = "spell the location out in the procedure, or put ./ before a local path"
                raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{cause}; {way}")
        start += len(piece.text)


def _escaped(rest: Value) -> str:
    """Spell a web path so that outside text in it stays a name or a value, and starts no query or parameter."""
    text = ""
    for piece in pieces_of(rest):
        is_text = piece.origin and not (piece.found_in and is_remote(piece.found_in[-1]))
        text += quote(piece.text, safe="" if "?" in text else "/") if is_text else piece.text
    return text
