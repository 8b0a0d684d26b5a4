"""Tells the supervisor which files a run reads and writes, by OpenLineage's names, if events are configured."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import unquote, urlsplit

from agentsrv.data.core.workspace import Workspace
from agentsrv.messages import Dataset
from agentsrv.project.folder import Project, is_remote
from agentsrv.project.location_paths import site_of
from agentsrv.project.locations import WEB_SCHEMES
from agentsrv.project.path_limits import real_path
from fexlang.file_types import is_code

_FILE_SERVERS = ("sftp", "ftp", "ftps")
_OBJECT_STORES = {"s3": "s3", "gs": "gs", "gcs": "gs"}

_target: ContextVar[str] = ContextVar("target", default="")


def note_file(workspace: Workspace, path: str, *, is_written: bool = False) -> None:
    """Note a file by its absolute path. Work files, procedures and synonyms are no datasets."""
    project = workspace.project
    if not project.config.lineage.url or is_code(path) or path.startswith(f"{project.state_folder}/"):
        return
    if is_written or path != _target.get():
        workspace.tell_journal(Dataset(*_named(path, project), is_written, is_file=True))


@contextmanager
def as_target(path: str) -> Iterator[None]:
    """Keep a load's file from counting as its input, though the load reads it."""
    token = _target.set(path)
    try:
        yield
    finally:
        _target.reset(token)


def _named(path: str, project: Project) -> tuple[str, str]:
    if not is_remote(path):
        return "file", real_path(path, project)
    site, rest = site_of(path, project)
    url = urlsplit(site.url)
    server = url.netloc.rpartition("@")[2]
    if site.scheme in WEB_SCHEMES:
        rest = rest.partition("?")[0]  # a query may hold a key, and differs from day to day
    name = posixpath.join(unquote(url.path) or "/", rest) if rest else unquote(url.path) or "/"
    if site.scheme in _OBJECT_STORES:
        return f"{_OBJECT_STORES[site.scheme]}://{server}", name.lstrip("/")
    return f"file://{site.host}" if site.scheme in _FILE_SERVERS else f"{site.scheme}://{server}", name
