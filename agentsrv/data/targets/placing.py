"""Decides which file an extract or a report goes to."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from msgspec import Struct, structs

from agentsrv.data.connectors.archives import ready_to_commit, refuse_writing_zip
from agentsrv.data.connectors.holds import SUFFIX
from agentsrv.data.connectors.locations import target_file
from agentsrv.data.core.read_retries import refuse_changed_sources
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.listeners.claims import claims_of
from agentsrv.data.repeating.files import append_once, lasting_file, replace_once
from agentsrv.project.files import drafting, file_error, followed, written_aside
from agentsrv.project.finder import hold_key
from agentsrv.project.folder import is_remote
from agentsrv.project.listings import file_in
from agentsrv.project.path_limits import PROJECT
from agentsrv.state import Hold, PathLimit
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.file_types import is_code
from fexlang.secrets import in_force, url_password_spans
from fexlang.synonyms.model import Synonym
from fexlang.synonyms.writing import access_text, master_text
from fexlang.values import Value, has_wildcard, plain


class Placement(Struct, frozen=True):
    name: str
    path: str
    temporary: bool = False
    """Whether it is a new work file, which nobody can see before it is kept or published."""
    append: bool = False
    limit: PathLimit = ()
    is_pattern: bool = False
    """Whether it is the pattern of a CREATE SYNONYM."""


def place(destination: Destination, workspace: Workspace, ending: str) -> Placement:
    """Choose the file: DATASET, else a FILEDEF of the name, else its application or APP HOLD, else a work file."""
    placement = _place(destination, workspace, ending)
    if destination.verb == "HOLD" and not placement.temporary:
        # Now, so that a refusal leaves no data without its synonym.
        folder = application_folder(placement.name, workspace.state.hold_synonym_application, workspace)
        if folder:
            _check_synonym_files(destination.marked_name, folder, placement.name.rpartition("/")[2], workspace)
            _refuse_secret_in(placement.path)
    return placement


def _place(destination: Destination, workspace: Workspace, ending: str) -> Placement:
    name = destination.name or ("SAVE" if destination.verb == "SAVB" else destination.verb)
    stem = name.rpartition("/")[2]
    if destination.verb != "PCHOLD":
        if plain(destination.dataset):
            path, limit = workspace.finder.limited_path(destination.dataset)
            return Placement(name, path, limit=limit)
        if filedef := workspace.state.filedefs.get(stem.upper()):
            return Placement(name, workspace.finder.file_of(filedef), append=filedef.append, limit=filedef.limit)
        if folder := application_folder(name, workspace.state.hold_data_application, workspace):
            path = _file(folder, stem + ending)
            return Placement(name, path, limit=_limit_in_application(destination.marked_name, path, workspace))
    return Placement(name, str(workspace.work_file(ending)), temporary=True)


def application_folder(name: str, otherwise: str, workspace: Workspace) -> str | None:
    """The folder for `app/name`, or for a bare name that of the application `otherwise`. It need not exist."""
    if is_remote(name):
        raise _no_name(name)
    if hold_key(name) != name.upper():
        return None
    application = name.rpartition("/")[0] or otherwise
    if not application:
        return None
    if any(part[:1] in ("", ".") for part in application.split("/")) or name.endswith("/"):
        raise _no_name(name)
    finder = workspace.finder
    first, _, rest = application.partition("/")
    return finder.application(application) or os.path.join(
        finder.application(first) or f"{finder.application_root}/{first}", rest
    ).rstrip("/")


def _no_name(name: str) -> FexError:
    return FexError(Code.FILE_ERROR, f"{name} is no name or app/name; give a path with DATASET or FILEDEF")


def _limit_in_application(name: Value, path: str, workspace: Workspace) -> PathLimit:
    """Check the file that `name` or `app/name` has become. A bare name stays in the application of APP HOLD."""
    searched = PROJECT if "/" in plain(name) else os.path.dirname(path)
    return workspace.finder.checked_limit(name, path, searched)


@contextmanager
def filled(placement: Placement, workspace: Workspace, header: str = "", line_end: str = "\n") -> Iterator[str]:
    """A path to write. Only if all goes well does it become the placement's file."""
    try:
        if placement.temporary:
            yield placement.path
            refuse_changed_sources(workspace)
            return
        refuse_rows_as_code(placement.path, workspace)
        refuse_writing_zip(placement.path, workspace)
        size, end = len((header and header + line_end).encode()), line_end.encode()
        file = target_file(placement.path, workspace)
        with drafting(file.path) as plain_draft:
            yield plain_draft.path
            refuse_changed_sources(workspace)
            workspace.finder.check(placement.path, placement.limit)  # a link may have appeared during the request
            ready = ready_to_commit(plain_draft, file.path, workspace, append=placement.append)
            target = lasting_file(placement.path, workspace)
            needs_content = placement.append or (target and workspace.lineage.recipe_for(target.place))
            turn = file.turn() if needs_content else nullcontext()
            with turn, ready as draft, claims_of(workspace).loading(workspace):
                if target is None:
                    draft.commit(append=placement.append, header_size=size, line_end=end)
                elif placement.append:
                    append_once(draft, file, target, size, end, workspace)
                else:
                    replace_once(draft, file, target, workspace)
    except OSError as error:
        raise file_error("write", workspace.project.relative(placement.path), error) from None
    workspace.wrote(placement.path)


def refuse_rows_as_code(path: str, workspace: Workspace) -> None:
    """Refuse to write rows to a file of code: they are outside text, and a file keeps no marks."""
    if (is_code(path) or is_code(followed(path))) and workspace.setting("ROWS_AS_CODE") != "TRUSTED":
        message = f"rows are data, and would be code in {workspace.project.relative(path)}"
        raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{message}; use -READFILE and -WRITE, or SET ROWS_AS_CODE = TRUSTED")


@contextmanager
def placed(destination: Destination, workspace: Workspace, ending: str, media_type: str) -> Iterator[str]:
    """A path to write, such as a text or HTML report. If all goes well it is put in place, or published by PCHOLD."""
    placement, is_text = place(destination, workspace, ending), media_type.startswith("text/")
    if placement.append and not is_text:
        raise not_appendable(destination)
    with filled(placement, workspace) as path:
        yield path
    hand_over(placement, destination, None, workspace, media_type, shown=is_text)


def not_appendable(destination: Destination) -> FexError:
    message = f"FORMAT {destination.format} cannot be appended to; use CSV, JSONL or PARQUET"
    return FexError(Code.NOT_SUPPORTED, message, offset=destination.offset)


def hand_over(
    placement: Placement,
    destination: Destination,
    synonym: Synonym | None,
    workspace: Workspace,
    media_type: str,
    shown: bool,
) -> None:
    """Publish a finished file, or give it its name in the agent."""
    if placement.temporary and destination.verb != "PCHOLD":
        workspace.lineage.work_file = hold_key(placement.name)
    if destination.verb == "PCHOLD":
        workspace.publish(placement.name, Path(placement.path), media_type, shown=shown)
    elif synonym and destination.verb == "HOLD":
        keep_synonym(placement, synonym, workspace, destination.marked_name, fixed=bool(plain(destination.dataset)))
    else:
        path = workspace.project.relative(placement.path)
        workspace.keep(hold_key(placement.name), Hold(path, "", limit=placement.limit))


def keep_synonym(
    placement: Placement, synonym: Synonym, workspace: Workspace, marked_name: Value, *, fixed: bool
) -> None:
    """Record a file's synonym, and write any Master File. A `fixed` one means this file, whatever the FILEDEF."""
    path, stem = workspace.project.relative(placement.path), placement.name.rpartition("/")[2]
    segments = synonym.segments if synonym.segments[1:] else (structs.replace(synonym.segments[0], name=stem.upper()),)
    synonym = structs.replace(synonym, label=stem.upper(), segments=segments, dataset=path)
    folder = application_folder(placement.name, workspace.state.hold_synonym_application, workspace)
    if folder and not placement.temporary:
        if placement.limit and has_wildcard(path) and not placement.is_pattern:
            message = f"outside text may not put * or ? into a Master File's DATASET, as in {path}"
            raise FexError(Code.OUTSIDE_TEXT_REFUSED, message)
        _refuse_secret_in(path)
        dataset = os.path.basename(path) if os.path.dirname(placement.path) == folder else path
        write_synonym(structs.replace(synonym, dataset=dataset), folder, stem, workspace, marked_name)
    if not fixed and (placement.temporary or synonym.suffix != SUFFIX):
        synonym = structs.replace(synonym, dataset="")
    hold = Hold(
        path, master_text(synonym), access_text(synonym), limit=placement.limit, is_pattern=placement.is_pattern
    )
    workspace.keep(hold_key(placement.name), hold)


def write_synonym(synonym: Synonym, folder: str, stem: str, workspace: Workspace, marked_name: Value) -> None:
    _check_synonym_files(marked_name, folder, stem, workspace)
    for ending, text in ((".acx", access_text(synonym)), (".mas", master_text(synonym))):
        path = _file(folder, stem + ending)
        try:
            if not text:
                Path(path).unlink(missing_ok=True)
                continue
            with written_aside(path) as draft:
                Path(draft).write_text(text, encoding="utf-8")
        except OSError as error:
            raise file_error("write", workspace.project.relative(path), error) from None
        workspace.wrote(path)


def _refuse_secret_in(dataset: str) -> None:
    """Keep a URL's credentials out of a Master File, which anyone who sees the project may read."""
    query = dataset.partition("?")[2]
    if is_remote(dataset) and (any(url_password_spans(dataset)) or in_force().mask(query) != query):
        message = "this path holds a secret, which would be written to a Master File"
        raise FexError(Code.FILE_ERROR, f"{message}; put it into the url of an entry of [locations], and name that")


def _check_synonym_files(marked_name: Value, folder: str, stem: str, workspace: Workspace) -> None:
    if not isinstance(marked_name, str) or workspace.state.application_limits:
        for ending in (".acx", ".mas"):
            _limit_in_application(marked_name, _file(folder, stem + ending), workspace)


def _file(folder: str, name: str) -> str:
    """The path for a name in a folder. Names ignore case, so a file that exists in any spelling is the one meant."""
    return file_in(folder, name) or f"{folder}/{name.lower()}"
