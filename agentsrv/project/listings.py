"""Finds a folder's entries whatever their letter case, without listing the folder each time."""

import os
import time

from msgspec import Struct

# A file or folder that changed this recently may change again with no new time stamp.
SETTLED_SECONDS = 2.0
_FINELY_SETTLED_SECONDS = 0.05
"""The same, where time stamps have fractions of a second."""
_LARGE = 1000
_LARGE_FOR_EVERY_RUN = 32
_SECONDS_PER_FILE = 0.002
_MOST_LISTINGS = 4000


class Listing(Struct, frozen=True):
    files: dict[str, str]
    """From each name in lower case to the real one."""
    folders: dict[str, str]
    modified: float = 0
    listed: float = 0
    size: int = 0
    """How many files the folder has, or how many entries if only one name was sought."""

    def is_current(self, modified: float) -> bool:
        return self.modified == modified and is_settled(modified, self.listed)


_EMPTY = Listing({}, {})
_listings: dict[tuple[str, str], Listing] = {}
"""By folder, and by the one name that was sought, if any."""


def is_settled(modified: float, now: float) -> bool:
    """Whether any further change will give a new time stamp."""
    return now - modified > (_FINELY_SETTLED_SECONDS if modified % 1 else SETTLED_SECONDS)


def listing(folder: str) -> Listing:
    return _look(folder, _LARGE)[0]


def file_in(folder: str, name: str) -> str | None:
    return _spelt_so(folder, name, name.lower()) or _listed(folder, listing(folder), name)


def rare_file_in(folder: str, name: str) -> str | None:
    """Find a lower-case name that is nearly always absent, and that every run looks for in every application."""
    entries, is_current = _look(folder, _LARGE_FOR_EVERY_RUN, name)
    if is_current and name not in entries.files:
        return None
    return _spelt_so(folder, name, name.upper()) or _listed(folder, entries, name)


def folder_in(folder: str, name: str) -> str | None:
    if os.path.isdir(path := f"{folder}/{name}"):
        return path
    real = listing(folder).folders.get(name.lower())
    return f"{folder}/{real}" if real else None


def is_text(name: str) -> bool:
    """Whether a file name's bytes are UTF-8. No procedure or request can spell any other, nor any answer hold it."""
    return name.isascii() or not any("\udc80" <= character <= "\udcff" for character in name)


def _spelt_so(folder: str, *spellings: str) -> str | None:
    for spelling in dict.fromkeys(spellings):
        if os.path.isfile(path := f"{folder}/{spelling}"):
            return path
    return None


def _listed(folder: str, entries: Listing, name: str) -> str | None:
    real = entries.files.get(name.lower())
    return f"{folder}/{real}" if real and os.path.exists(f"{folder}/{real}") else None


def _look(folder: str, large: int, only: str = "") -> tuple[Listing, bool]:
    """The entries, or `only` the file with that lower-case name, and whether they are sure to be current.

    Listing an output folder again for every row would take quadratic time. So one with more than `large` files is
    listed the less often the more it has. The usual spellings are tried directly, so only a brand-new file in unusual
    case can be missed, and only for a moment.
    """
    try:
        modified = os.stat(folder).st_ctime  # which no program can set back
        if known := _listings.get((folder, only)):
            if known.is_current(modified):
                return known, True
            pause = min(known.size * _SECONDS_PER_FILE, SETTLED_SECONDS)
            if known.size > large and time.time() - known.listed < pause:
                return known, False
        if len(_listings) > _MOST_LISTINGS:
            _listings.clear()
        known = _listings[folder, only] = _seek(folder, modified, only) if only else _list(folder, modified)
    except (OSError, ValueError):
        return _EMPTY, False
    return known, True


def _list(folder: str, modified: float) -> Listing:
    listed, files, folders = time.time(), dict[str, str](), dict[str, str]()
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not entry.name.startswith(".") and is_text(entry.name):
                (folders if entry.is_dir() else files)[entry.name.lower()] = entry.name
    return Listing(files, folders, modified, listed, len(files))


def _seek(folder: str, modified: float, name: str) -> Listing:
    listed, names = time.time(), os.listdir(folder)
    found = [each for each in names if each.lower() == name and not os.path.isdir(f"{folder}/{each}")]
    return Listing({name: max(found)} if found else {}, {}, modified, listed, len(names))
