"""What the Access File of a file listener says: which files to wait for, and what becomes of them."""

import re

from msgspec import Struct

from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Segment, Synonym
from fexlang.values import Value

MOST_FILES = 10_000
"""In one request."""

_DEFAULT_SECONDS = "10"


class Listener(Struct, frozen=True):
    directory: Value
    pattern: str
    """A file's whole name, with `*` and `?`."""
    trigger: str
    """What follows a file's name in that of its trigger file; empty if it needs none."""
    polling: float
    timeout: float
    most_files: int
    discard: str
    """KEEP, DELETE or ARCHIVE."""
    archive: Value


def is_listener(synonym: Synonym) -> bool:
    return synonym.segments[0].option("DATA_ORIGIN").upper() == "LISTENER"


def listener_of(synonym: Synonym) -> Listener:
    segment = synonym.segments[0]
    values, discard = dict(segment.access), _choice(segment, "DISCARD", "KEEP", "DELETE", "ARCHIVE")
    for needed in ("DIRECTORY", "ARCHIVE") if discard == "ARCHIVE" else ("DIRECTORY",):
        if not segment.option(needed):
            raise FexError(Code.BAD_SYNONYM, f"this listener's Access File must name a folder with {needed}=")
    most = segment.option("MAXFILES") or "0"
    if not re.fullmatch("[0-9]{1,18}", most):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, MAXFILES is a number of files, not {most}")
    has_trigger = _choice(segment, "PICKUP", "IMMEDIATE", "TRIGGER") == "TRIGGER"
    return Listener(
        values["DIRECTORY"],
        ((segment.option("NAME") or "*") + _ending(segment.option("EXTENSION"))).replace("%", "*"),
        _ending(segment.option("TRIGGER") or "trg") if has_trigger else "",
        _seconds(segment, "POLLING"),
        _seconds(segment, "TIMEOUT"),
        min(int(most) or MOST_FILES, MOST_FILES),
        discard,
        values.get("ARCHIVE", ""),
    )


def _ending(extension: str) -> str:
    return extension and "." + extension.removeprefix(".")


def _choice(segment: Segment, name: str, *choices: str) -> str:
    """Read an Access File attribute that must be one of the choices. The first is the default."""
    value = segment.option(name).upper() or choices[0]
    if value not in choices:
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, {name} is {' or '.join(choices)}, not {value}")
    return value


def _seconds(segment: Segment, name: str) -> float:
    value = segment.option(name) or _DEFAULT_SECONDS
    if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", value):
        raise FexError(Code.BAD_SYNONYM, f"in the Access File, {name} is a number of seconds, not {value}")
    return float(value)
