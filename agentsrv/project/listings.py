"""Finds a folder's entries whatever their letter case, without listing the folder each time."""

import os
import time

from msgspec import Struct

# A file or folder that changed this recently may change again with no new time stamp.
SETTLED_SECONDS = 2.0
_LARGE = 1000
_MOST_FOLDERS = 2000


class Listing(Struct, frozen=True):
    files: dict[str, str]
    """From each name in lower case to the real one."""
    folders: dict[str, str]
    modified: float = 0
    listed: float = 0


_EMPTY = Listing({}, {})
_listings: dict[str, Listing] = {}


def listing(folder: str) -> Listing:
    try:
        modified = os.stat(folder).st_mtime
        known = _listings.get(folder)
        if known is None or not _still_good(known, modified):
            if len(_listings) > _MOST_FOLDERS:
                _listings.clear()
            known = _listings[folder] = _list(folder, modified)
    except (OSError, ValueError):
        return _EMPTY
    return known


def file_in(folder: str, name: str) -> str | None:
    for spelling in dict.fromkeys((name, name.lower())):
        if os.path.isfile(path := f"{folder}/{spelling}"):
            return path
    real = listing(folder).files.get(name.lower())
    return f"{folder}/{real}" if real and os.path.exists(f"{folder}/{real}") else None


def folder_in(folder: str, name: str) -> str | None:
    if os.path.isdir(path := f"{folder}/{name}"):
        return path
    real = listing(folder).folders.get(name.lower())
    return f"{folder}/{real}" if real else None


def is_text(name: str) -> bool:
    """False for a file name whose bytes are not UTF-8. No procedure or request can spell it, nor any answer hold it."""
    return name.isascii() or not any("\udc80" <= character <= "\udcff" for character in name)


def _still_good(known: Listing, modified: float) -> bool:
    if known.modified == modified and known.listed - modified > SETTLED_SECONDS:
        return True
    # Listing a large output folder again for every row would take quadratic time. The usual spellings are
    # tried directly, so only a brand-new file in unusual case can be missed, and only for a moment.
    return len(known.files) > _LARGE and time.time() - known.listed < SETTLED_SECONDS


def _list(folder: str, modified: float) -> Listing:
    result = Listing({}, {}, modified, time.time())
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not entry.name.startswith(".") and is_text(entry.name):
                (result.folders if entry.is_dir() else result.files)[entry.name.lower()] = entry.name
    return result
