"""Opens the file that a name has led to, or the files of a pattern, in the right format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct, structs

from agentsrv.data.connectors.archives import input_file
from agentsrv.data.connectors.base import Choices, Paging, Source
from agentsrv.data.connectors.formats import format_named, format_of_file, format_with_paths
from agentsrv.data.connectors.locations import location_of
from agentsrv.data.connectors.text.records import UTF_8, not_text
from agentsrv.data.core.datasets import note_file
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.repeating.target_names import TargetName
from agentsrv.data.sources.patterns import matching_files
from agentsrv.data.sources.services import is_service, pages_of, undescribed_pages
from agentsrv.project.files import file_error
from agentsrv.project.finder import file_key
from agentsrv.state import Hold, PathLimit
from fexlang.errors import Code, FexError, Place
from fexlang.synonyms.model import Synonym


class Found(Struct, frozen=True):
    """Where a name leads. Nothing has been opened but the Master and Access Files."""

    synonym: Synonym | None
    path: str | None
    master: str = ""
    """The Master File, as messages show it."""
    hold: Hold | None = None
    pattern_limit: PathLimit | None = None
    """If the path is a pattern, the limit that each of its files must keep."""

    @property
    def is_pattern(self) -> bool:
        """Whether the path stands for the files that match it. One that names a file as it stands does not."""
        return self.pattern_limit is not None and not os.path.exists(self.path or "")


def open_files(found: Found, workspace: Workspace, choices: Choices = Choices()) -> Source:  # noqa: B008
    """Open a file that has no Master, or all those of a pattern as one source."""
    paths = paths_of(found, workspace)
    if len(paths) == 1:
        return open_file(paths[0], workspace, choices)
    from agentsrv.data.connectors.united_files import UnitedFiles

    choices = structs.replace(choices, splits_lists=False)
    return UnitedFiles(
        {workspace.project.relative(each): open_file(each, workspace, choices) for each in paths}, workspace
    )


def open_file(path: str, workspace: Workspace, choices: Choices = Choices()) -> Source:  # noqa: B008
    """Open a file that has no Master."""
    shown = workspace.project.relative(path)
    if not (file := undescribed_pages(path, choices.paging, workspace)):
        with _blamed(shown, ""):
            file = input_file(path, workspace, partial(_version, workspace=workspace))
    with _blamed(file.shown, ""):
        has_paths = file.has_pages or choices.paging.records
        format = format_with_paths(file.shown) if has_paths else format_of_file(file.shown, file.version.path)
        return format.describe(file, choices, workspace)


def open_described(name: str, synonym: Synonym, path: str, found: Found, workspace: Workspace) -> Source:
    """Open one file as a synonym describes it."""
    shown = workspace.project.relative(path)
    format, filedef = format_named(synonym.suffix), workspace.state.filedefs.get(file_key(name))
    if is_service(path, format, workspace):
        file = pages_of(path, Paging.of(synonym.segments[0].option), workspace)
    else:
        with _blamed(shown, found.master):
            file = input_file(path, workspace, partial(_version, workspace=workspace))
    with _blamed(file.shown, found.master):
        return format.read(synonym, structs.replace(file, filedef=filedef, has_our_synonym=bool(found.hold)), workspace)


def paths_of(found: Found, workspace: Workspace) -> list[str]:
    assert found.path
    if not found.is_pattern:
        return [found.path]
    with _blamed(workspace.project.relative(found.path), ""):
        return matching_files(found.path, found.pattern_limit or (), workspace)


def _version(path: str, workspace: Workspace) -> Version:
    version = location_of(path, workspace).version(path, workspace)
    if not version.stored_path.startswith(f"{workspace.project.state_folder}/"):
        note_file(workspace, version.stored_path)
        place = TargetName.of_file(version.stored_path, workspace).place
        workspace.lineage.sources[place] = version.key if version.origin else version.stamp[2:4]
    return version


@contextmanager
def _blamed(shown: str, master: str) -> Iterator[None]:
    """Give a fault the name of the data file, or of the Master if that is wrong. Readers know a line at most."""
    try:
        yield
    except OSError as error:
        absent = isinstance(error, FileNotFoundError)
        raise file_error("read", shown, error, Code.DATA_FILE_NOT_FOUND if absent else Code.FILE_ERROR) from None
    except UnicodeError:
        raise FexError(Code.RECORD_UNREADABLE, not_text(UTF_8), place=Place(shown)) from None
    except FexError as error:
        if error.code not in (Code.CANCELLED, Code.TIMED_OUT):
            file = master if master and error.code == Code.BAD_SYNONYM else shown
            error.places = [Place(place.file or file, place.line) for place in error.places or [Place("")]]
        raise
