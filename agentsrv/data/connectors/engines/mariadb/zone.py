"""Finds the zone of a MariaDB session. The server often knows it only as SYSTEM, so it is asked for its offsets."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from agentsrv.data.core.zones import OffsetZone, Zone, fixed_zone

_WEEK = 7 * 24 * 3600
_LAST_TIMESTAMP = 2**31 - 1
_AT_ONCE = 1000

Ask = Callable[[str], Sequence[int]]
"""Gives the one row of a query."""


def session_zone(name: str, ask: Ask) -> Zone:
    """The zone over the years that a TIMESTAMP holds. It is taken to change no more than once in a week."""
    if name == "UTC" or re.fullmatch(r"[-+]\d\d:\d\d", name):
        return fixed_zone(_offsets([_WEEK], ask)[0])
    moments = [*range(_WEEK, _LAST_TIMESTAMP, _WEEK), _LAST_TIMESTAMP]
    offsets = dict(zip(moments, _offsets(moments, ask), strict=True))
    spans = [(start, end) for start, end in pairwise(moments) if offsets[start] != offsets[end]]
    while any(end - start > 1 for start, end in spans):
        middles = [(start + end) // 2 for start, end in spans]
        offsets.update(zip(middles, _offsets(middles, ask), strict=True))
        spans = [
            (middle, end) if offsets[middle] == offsets[start] else (start, middle)
            for (start, end), middle in zip(spans, middles, strict=True)
        ]
    changes = tuple(end for _, end in spans)
    return OffsetZone(f"the zone {name}", tuple(offsets[each] for each in (_WEEK, *changes)), changes)


def _offsets(moments: list[int], ask: Ask) -> list[int]:
    measures = [f"TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({each})) - {each}" for each in moments]
    parts = (measures[first : first + _AT_ONCE] for first in range(0, len(measures), _AT_ONCE))
    return [offset for part in parts for offset in ask(f"SELECT {', '.join(part)}")]
