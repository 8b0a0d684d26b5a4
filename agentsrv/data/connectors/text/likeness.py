"""Says which values are so like those already seen that a column's test would learn nothing from them."""

import re
from collections.abc import Callable, Sequence

from agentsrv.data.connectors.text import shapes
from agentsrv.data.connectors.text.shapes import Shape

Likeness = Callable[[Sequence[str]], Shape | None]
"""Given the items seen that are not empty, a shape that they all have; None if there is no such shape."""

_LONGEST_TEXT = 100
_MOST_WHOLE, _MOST_DECIMALS = 18, 18


def unknown(seen: Sequence[str]) -> None:
    return None


def empty(seen: Sequence[str]) -> Shape | None:
    return None if seen else shapes.NOTHING


def texts(seen: Sequence[str]) -> Shape | None:
    longest = max(map(len, seen))
    return longest if longest <= _LONGEST_TEXT and all(text == text.strip(" ") for text in seen) else None


def numbers(tested: str, mark: str, room: Callable[[int], int], seen: Sequence[str]) -> Shape | None:
    """Of those that match `tested`. `room` gives the longest whole part that has the format of the one given."""
    if not _all(tested, seen):
        return None
    wholes: dict[int, int] = {}
    for whole, _, fraction in (text.partition(mark) for text in seen):
        wholes[len(fraction)] = max(wholes.get(len(fraction), 0), len(whole))
    if max(wholes.values()) > _MOST_WHOLE or max(wholes) > _MOST_DECIMALS:
        return None
    each = (shapes.number(room(whole), range(places, places + 1), mark) for places, whole in wholes.items())
    return _if_all("|".join(each), seen)


def days(pictures: Sequence[str], seen: Sequence[str]) -> Shape | None:
    """Two pictures fit only while it is in doubt whether the day or the month comes first."""
    fitting = [picture for picture in pictures if _all(shapes.day(picture), seen)]
    if len(fitting) > 1:
        return _if_all(shapes.day_either_way(fitting[0]), seen)
    return shapes.day(fitting[0]) if fitting else None


def iso_moments(seen: Sequence[str]) -> Shape | None:
    return _if_all(shapes.iso_moment(max(map(len, seen))), seen)


def _all(shape: str, seen: Sequence[str]) -> bool:
    return all(map(re.compile(shape).fullmatch, seen))


def _if_all(shape: str, seen: Sequence[str]) -> str | None:
    return shape if _all(shape, seen) else None
