"""Follows which HOLD and which DEFINEs of a source are in force, where the lines run straight on."""

from collections.abc import Iterable

from fexlang.checking.facts import InForce, Makes
from fexlang.checking.findings import UNKNOWN
from fexlang.file_types import stem

_FOLLOWED = ("TABLE", "MATCH", "DEFINE", "SQL", "WORK", "SET")
"""The commands that change a source's fields only as their descriptions say."""


def after(before: InForce, word: str, made: Iterable[Makes], *, is_certain: bool) -> InForce:
    """Give what is in force once a command has run."""
    if word not in _FOLLOWED or not is_certain:
        return {}
    for each in made:
        if UNKNOWN in each.name:
            return {}
        if each.kind == "setting" or not each.name:
            continue
        origin = each.fields.origin if each.fields else ""
        key = (each.name.upper(), origin)
        earlier = before.get(key) if each.fields and each.fields.adds else ()
        others = {"HOLD", "DEFINE"} - {origin} if origin else set()
        # Another spelling of the name may mean the same source.
        before = {x: kept for x, kept in before.items() if stem(x[0]) != stem(each.name) or x[1] in others}
        if origin and earlier is not None and not each.name.startswith("IN "):
            before = {**before, key: (*earlier, each)}
    return before


def still_in_force(made: list[Makes], source: str, in_force: InForce) -> list[Makes]:
    """Leave out what has been replaced, or has not yet run."""
    return [
        each
        for each in made
        if each.fields is None or each in in_force.get((source.upper(), each.fields.origin), (each,))
    ]
