"""Reads the fields of a synonym from its Master File, and those of a data file from its header."""

import csv
import io
import os
import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from agentsrv.project.finder import Finder, access_file_of
from agentsrv.project.listings import file_in
from agentsrv.project.location_paths import is_located
from agentsrv.project.procedure_index import current_text
from fexlang.checking.makers import Stored, StoredField
from fexlang.connectors import ENGINES
from fexlang.errors import FexError
from fexlang.synonyms.model import LOCAL_CONNECTION, Synonym, field_names
from fexlang.synonyms.reading import parse_synonym
from fexlang.synonyms.support import refuse_unsupported

_HEAD_SIZE = 1 << 16
_DELIMITER = re.compile(r"[,;|\t]")
_TITLE = re.compile(r' *[^\W\d][^"\n\0\ufffd]*')


class MasterText(Struct, frozen=True):
    file: str
    text: str | None
    """None if it or its Access File cannot be read."""
    access_file: str = ""
    access: str = ""


class Header(Struct, frozen=True):
    file: str
    titles: tuple[str, ...]
    """Empty if only a run can tell."""


Descriptions = tuple[MasterText | Header, ...]


def descriptions_of(name: str, folder: str, finder: Finder, read: Callable[[str], str]) -> Descriptions:
    """Read what describes a source. A run may change its path, so a bare name stands for each file of that name."""
    if "\0" in name or is_located(name, finder.project):
        return ()
    first = finder.find(name, (".mas",), folder) or finder.find_data(name, folder) or _by_path(name, finder)
    return tuple(description_of(path, finder, read) for path in _candidates(first, name, folder, finder))


def description_of(path: str, finder: Finder, read: Callable[[str], str] = current_text) -> MasterText | Header:
    shown = finder.project.relative(path)
    if not path.lower().endswith(".mas"):
        return Header(shown, tuple(_header(path)))
    access = access_file_of(path)
    try:
        access_text = read(access) if access else ""
        return MasterText(shown, read(path), finder.project.relative(access or ""), access_text)
    except FexError:
        return MasterText(shown, None)


@lru_cache(maxsize=1024)
def stored_source(descriptions: Descriptions) -> Stored | None:
    """Give the fields that any of a source's descriptions has."""
    found = [_of_master(each) if isinstance(each, MasterText) else _of_header(each) for each in descriptions]
    if len(found) < 2:
        return found[0] if found else None
    is_known = all(each.fields is not None for each in found)
    fields = tuple(field for each in found for field in each.fields or ()) if is_known else None
    members = tuple(member for each in found for member in each.members)
    fault = found[0].fault if all(each.fault for each in found) else ""
    return Stored(fields, found[0].has_master, members, fault=fault)


def _of_header(header: Header) -> Stored:
    pairs = zip(field_names(header.titles), header.titles, strict=True)
    return Stored(tuple(StoredField(name, title, source=header.file, inferred=True) for name, title in pairs) or None)


def _by_path(name: str, finder: Finder) -> str | None:
    path = finder.unchecked_path(name) if "/" in name else ""
    return path if os.path.isfile(path) else None


def _candidates(first: str | None, name: str, folder: str, finder: Finder) -> list[str]:
    if first is None or "/" in name:
        return [first] if first else []
    others = (file_in(each, os.path.basename(first)) for each in finder.folders(folder))
    return list(dict.fromkeys([first, *filter(None, others)]))


def _of_master(master: MasterText) -> Stored:
    shown = master.file
    if master.text is None:
        return Stored(None, True, fault=f"{shown} or its Access File cannot be read")
    try:
        synonym = parse_synonym(master.text, master.access, shown, master.access_file)
    except FexError as error:  # whose message may quote a password of that file
        return Stored(None, True, fault=f"there is a fault at {error.places[0] if error.places else shown}")
    try:
        refuse_unsupported(synonym, shown)
    except FexError as error:
        fault = "" if "&" in master.access else error.message
        return Stored(_fields(synonym, shown) if fault else None, True, fault=fault)
    members = tuple(filter(None, (segment.attribute("CRFILE") for segment in synonym.segments)))
    connection = synonym.segments[0].option("CONNECTION") if synonym.suffix in ENGINES else ""
    is_named = "&" not in connection and connection.lower() != LOCAL_CONNECTION
    # A table's synonym with no fields takes them from the database.
    is_known = all(segment.fields or segment.attribute("CRFILE") for segment in synonym.segments)
    return Stored(_fields(synonym, shown) if is_known else None, True, members, connection if is_named else "")


def _fields(synonym: Synonym, shown: str) -> tuple[StoredField, ...]:
    renamed = (*synonym.view.fields, *(each for segment in synonym.segments for each in segment.listed))
    return (
        *(StoredField(x.name, x.alias, x.usage.spelling, source=shown) for x in synonym.fields if x.name),
        *(StoredField(x.name, "", x.format.spelling if x.format else "", source=shown) for x in synonym.virtual_fields),
        *(StoredField(each.name, source=shown) for each in renamed),
    )


def _header(path: str) -> list[str]:
    """Read a delimited file's titles, if its first line is plainly the header. In any doubt, only a run can tell."""
    if not path.lower().endswith((".csv", ".tsv")) or not os.path.isfile(path):
        return []
    try:
        with open(path, encoding="utf-8-sig", errors="replace", newline=None) as file:
            head = file.read(_HEAD_SIZE)
        delimiters = set(_DELIMITER.findall(head.partition("\n")[0]))
        if len(delimiters) > 1:
            return []
        titles, *rows = csv.reader(io.StringIO(head), delimiter=delimiters.pop() if delimiters else ",")
    except (OSError, csv.Error, ValueError):
        return []
    if len(titles) < 2 and _DELIMITER.search(head):  # it may be a title above a table
        return []
    # The last row may have been cut off.
    is_even = all(len(row) == len(titles) for row in rows[:-1]) and all(len(row) <= len(titles) for row in rows)
    is_plain = is_even and all(map(_TITLE.fullmatch, titles)) and (bool(rows) or len(head) < _HEAD_SIZE)
    return [title.strip() for title in titles] if is_plain else []
