"""Finds and opens the source that a name stands for."""

import os

from msgspec import structs

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.file_sets import as_stored, file_set, names_its_file
from agentsrv.data.connectors.formats import format_named
from agentsrv.data.connectors.formats.levels import by_levels
from agentsrv.data.connectors.formats.parquet import WorkFile
from agentsrv.data.connectors.holds import SUFFIX
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sources.files import Found, open_described, open_files, paths_of
from agentsrv.data.sources.names import filled
from agentsrv.data.sources.patterns import stored_matches
from agentsrv.data.sources.services import is_service
from agentsrv.project.files import read_text
from agentsrv.project.finder import file_key, hold_key
from agentsrv.project.folder import is_remote
from agentsrv.project.listings import file_in
from agentsrv.project.location_paths import is_located
from agentsrv.project.path_limits import safe_path
from agentsrv.project.testing.stand_ins import file_stand_in
from agentsrv.project.zip_paths import split_member
from agentsrv.state import FileDef, Hold, PathLimit
from fexlang.catalog import catalog_name
from fexlang.connectors import COMPRESSIONS, ENGINES, USUAL_ENDINGS, data_endings
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.history import HISTORY_FIELDS
from fexlang.holes import Holes
from fexlang.nodes import FileName
from fexlang.synonyms.clusters import is_cluster
from fexlang.synonyms.listeners import is_listener, listener_of
from fexlang.synonyms.model import Synonym, View
from fexlang.synonyms.reading import parse_synonym
from fexlang.synonyms.segments import own_segments
from fexlang.synonyms.support import refuse_unsupported
from fexlang.synonyms.variables import bound
from fexlang.values import Value, is_pattern, plain

_BESIDE_A_MASTER = (".foc", ".ftm", ".dat", ".txt", *USUAL_ENDINGS)
_REPORT_ENDINGS = (".xml", ".htm", ".html")


def open_source(name: str, workspace: Workspace, within: tuple[str, ...] = ()) -> Source:
    """Open a HOLD file, else a Master File's source, else a FILEDEF or a file with no Master. Fails with FOC205.

    `within` lists the Master Files whose first segments have led to this name.
    """
    if is_prepared(name, workspace):
        return _prepared(hold_key(name), workspace)
    found = find(name, workspace)
    synonym, path = found.synonym, found.path
    workspace.lineage.opened.append(found.hold)
    if found.hold:
        workspace.reads_hold(found.hold)
    if synonym is None:
        if path is None and name.upper() in HISTORY_FIELDS:
            from agentsrv.data.connectors.databases.run_history import HistorySource

            return HistorySource(name.upper(), workspace)
        if path is None and catalog_name(name):
            from agentsrv.data.sources.catalog.on_path import open_catalog

            return open_catalog(catalog_name(name), workspace)
        _refuse_output(name, path, workspace)
        if path is None:
            _refuse_alternate_view(name, workspace)
            known = [*workspace.state.holds, *workspace.finder.source_names(workspace.folder)]
            raise FexError(Code.SYNONYM_NOT_FOUND, f"there is no synonym or data file {name}{suggestion(name, known)}")
        return _found_in(workspace.project.relative(path), open_files(found, workspace))
    if found.hold and path and synonym.suffix == SUFFIX and not synonym.dataset:
        return by_levels(WorkFile(synonym, workspace, path, found.hold.rows))
    refuse_unsupported(synonym, found.master)
    if not is_cluster(synonym):
        return _found_in(found.master, _described(name, synonym, found, workspace))
    if root := synonym.segments[0].attribute("CRFILE"):
        if found.master in within:
            message = f"{root}, the file of its first segment, leads back to this synonym"
            raise FexError(Code.BAD_SYNONYM, message, place=Place(found.master))
        source = open_source(root, workspace, (*within, found.master))
    else:
        first = structs.replace(synonym, segments=own_segments(synonym), view=View())
        source = _described(name, first, found, workspace)
    source.clusters = (synonym, *source.clusters)
    return _found_in(found.master, source)


def _refuse_alternate_view(name: str, workspace: Workspace) -> None:
    """Refuse FOCUS's `file.field`, which reads a file from that field's segment."""
    file, _, field = name.rpartition(".")
    synonym = find(file, workspace).synonym if file and field.isidentifier() else None
    if synonym and any(each.name.upper() == field.upper() for segment in synonym.segments for each in segment.fields):
        raise FexError(Code.NOT_SUPPORTED, f"the alternate view {name} is not supported; write {file}")


def _refuse_output(name: str, path: str | None, workspace: Workspace) -> None:
    """Refuse a file that a request wrote with no synonym, unless it can be read as a file with no Master."""
    hold = workspace.state.holds.get(hold_key(name))
    if hold is None:
        return
    is_report = hold.path.lower().endswith(_REPORT_ENDINGS) and not name.lower().endswith(_REPORT_ENDINGS)
    if path is None or (is_report and path == workspace.finder.file_of(hold)):
        message = (
            f"{name} was written with no synonym, as SAVE, FORMAT XML and reports write a file, so it cannot be read; "
            "HOLD it with no FORMAT too, or give it a Master File"
        )
        raise FexError(Code.SYNONYM_NOT_FOUND, message)


def _prepared(name: str, workspace: Workspace) -> Source:
    """Open the rows of a prepared query. Each request that reads the name runs it afresh."""
    reading = workspace.reading

    def rows() -> Hold:
        hold = workspace.prepared_rows(name)
        reading.scratch.append(workspace.project.absolute(hold.path))
        return hold

    hold = reading.once(workspace.state.statements[name], rows)
    return WorkFile(parse_synonym(hold.master, hold.access), workspace, workspace.project.absolute(hold.path), None)


def _found_in(shown: str, source: Source) -> Source:
    source.found_in = shown
    return source


def _described(name: str, synonym: Synonym, found: Found, workspace: Workspace) -> Source:
    path = found.path
    if synonym.suffix in ENGINES:
        from agentsrv.data.connectors.databases.tables import synonym_source

        return synonym_source(synonym, workspace)
    if is_listener(synonym):
        return file_set(synonym, workspace, lambda: _arrived(name, synonym, found, workspace))
    if path is None:
        raise without_data(name)
    if is_service(path, format_named(synonym.suffix), workspace):
        return file_set(
            synonym, workspace, lambda: {path: open_described(name, as_stored(synonym), path, found, workspace)}
        )
    sources = {
        each: open_described(name, as_stored(synonym), each, found, workspace) for each in paths_of(found, workspace)
    }
    if names_its_file(synonym) or len(sources) > 1:
        return file_set(synonym, workspace, lambda: sources)
    return next(iter(sources.values()))


def _arrived(name: str, synonym: Synonym, found: Found, workspace: Workspace) -> dict[str, Source]:
    from agentsrv.data.listeners.listening import arrivals

    listener, reading, sources = listener_of(synonym), workspace.reading, {}
    for each in reading.once(listener, lambda: arrivals(listener, workspace)):
        sources[each.name] = open_described(name, as_stored(synonym), each.path, found, workspace)
        # It must be read as it was when it was found complete.
        reading.versions.add(each.version)
    return sources


def is_prepared(name: str, workspace: Workspace) -> bool:
    """Whether the name stands for a query of SQL PREPARE, so that opening it runs that."""
    return hold_key(name) in workspace.state.statements and hold_key(name) not in workspace.state.holds


def data_path(name: str, workspace: Workspace) -> str | None:
    return find(name, workspace).path


def without_data(name: str) -> FexError:
    message = f"the synonym {name} has no data: give it a DATASET, or FILEDEF {hold_key(name)} DISK path"
    return FexError(Code.DATA_FILE_NOT_FOUND, message)


def checked_name(written: Value, workspace: Workspace) -> str:
    """The text of a source's name, provided that outside text in it leads to no file beyond its limit."""
    name = safe_path(written)
    if not isinstance(written, str):
        try:
            found = find(written, workspace)
            if found.path and is_remote(found.path) and is_located(name, workspace.project):
                return workspace.project.relative(found.path)  # in which outside text is escaped, if it must be
        except FexError as error:
            if error.code == Code.OUTSIDE_TEXT_REFUSED:  # any other is for the name's use to meet
                raise
    return name


def checked_source(file: FileName, holes: Holes, workspace: Workspace) -> FileName:
    """Fill the holes in a parsed name, and check it as `checked_name` does."""
    return filled(file, holes, lambda name: checked_name(name, workspace))


def find(written: Value, workspace: Workspace) -> Found:
    project, finder = workspace.project, workspace.finder
    name, written = plain(written), workspace.marked(written)
    hold = workspace.state.holds.get(hold_key(name))
    if not (hold or workspace.is_at_test_line):  # a test must not take its input for an output that is missing
        hold = file_stand_in(name, finder, workspace.folder)
    if is_located(name, project) and not hold:
        return Found(None, finder.path(written))
    filedef = workspace.state.filedefs.get(file_key(name))
    defined = finder.file_of(filedef) if filedef else None
    if hold and hold.master:
        synonym = bound(parse_synonym(hold.master, hold.access), workspace.variable)
        if synonym.suffix in ENGINES:
            return Found(synonym, None, hold=hold)
        # The synonym of a HOLD file may be used for another file of the same layout.
        is_there = filedef and defined and (filedef.is_pattern or is_remote(defined) or _exists(defined))
        named = filedef if filedef and is_there and not synonym.dataset and synonym.suffix != SUFFIX else hold
        return Found(synonym, finder.file_of(named), hold=hold, pattern_limit=_pattern_limit(named))
    master = finder.find(name, (".mas",), workspace.folder)
    if master is None:
        path = finder.find_data(name, workspace.folder) if not defined or "/" in name else None
        if path:
            finder.check_found(written, path, workspace.folder)
        elif "/" in name and os.path.splitext(name)[1] and _exists(by_path := finder.path(written)):
            path = by_path
        return Found(None, path) if path else Found(None, defined, pattern_limit=_pattern_limit(filedef))
    finder.check_found(written, master, workspace.folder)
    # SAVE leaves a file with no synonym, which a Master of the same name may describe.
    defined = defined or (finder.file_of(hold) if hold else None)
    folder, stem, shown = os.path.dirname(master), os.path.basename(master)[:-4], project.relative(master)
    stem = file_key(name) if master == finder.temporary(f"{name}.mas") else stem
    access = finder.temporary(f"{name}.acx") or file_in(folder, f"{stem}.acx")
    texts = read_text(master, shown), read_text(access, project.relative(access)) if access else ""
    synonym = parse_synonym(*texts, shown, project.relative(access or ""))
    try:
        synonym = bound(synonym, workspace.variable)
        if is_listener(synonym):
            return Found(synonym, None, shown)
        if defined:
            return Found(synonym, defined, shown, pattern_limit=_pattern_limit(filedef))
        if plain(synonym.dataset):
            path, limit = _dataset(synonym.dataset, folder, workspace)
            return Found(synonym, path, shown, pattern_limit=limit if is_pattern(synonym.dataset) else None)
        path = _beside(folder, stem, _BESIDE_A_MASTER, workspace) or _beside(folder, stem, _others_beside(), workspace)
        if path:  # the name has chosen the data file too
            finder.check_found(written, path, workspace.folder)
        return Found(synonym, path, shown)
    except FexError as error:
        raise (error if error.places else error.at(Place(shown))) from None


def _pattern_limit(named: FileDef | Hold | None) -> PathLimit | None:
    return named.limit if named and named.is_pattern else None


def _exists(path: str) -> bool:
    return os.path.exists(split_member(path)[0])


def _others_beside() -> tuple[str, ...]:
    return (*data_endings(), *(ending + more for ending in (".ftm", ".dat", ".txt") for more in COMPRESSIONS))


def _dataset(dataset: Value, folder: str, workspace: Workspace) -> tuple[str, PathLimit]:
    """The path that a DATASET means, beside its Master or else in the project, with its limit."""
    if is_located(plain(dataset), workspace.project):
        return workspace.finder.limited_path(dataset)
    paths = [os.path.join(folder, safe_path(dataset)), workspace.finder.unchecked_path(dataset)]
    exact = next(filter(_exists, paths), None)
    if not exact and is_pattern(dataset) and stored_matches(split_member(paths[0])[0], workspace):
        exact = paths[0]
    path = exact or next(filter(None, (file_in(*os.path.split(path)) for path in paths)), paths[1])
    return path, workspace.finder.check_found(dataset, path, folder)


def _beside(folder: str, stem: str, endings: tuple[str, ...], workspace: Workspace) -> str | None:
    files = (workspace.finder.temporary(stem + end) or file_in(folder, stem + end) for end in endings)
    return next(filter(None, files), None)
