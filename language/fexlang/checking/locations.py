"""Finds the location that a path names."""

import re
from collections.abc import Iterator

from fexlang.checking.facts import Needs
from fexlang.checking.findings import UNKNOWN

# No URL and no Windows drive. A variable before the colon may hold a folder.
_NAMED = re.compile(rf"(?![A-Za-z]:[/\\]|\\\\)([^/:&{UNKNOWN}]+):(?!//)")


def location_facts(path: str, offset: int = 0) -> Iterator[Needs]:
    if named := _NAMED.match(path):
        yield Needs("location", named[1], offset)
