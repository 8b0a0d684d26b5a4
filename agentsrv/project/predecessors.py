"""Finds the procedures that a SCHEDULE AFTER names, and any circle among them."""

import os
from collections.abc import Callable, Iterable

from agentsrv.project.finder import Finder
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Schedule

LookUp = Callable[[str, str], Iterable[Schedule]]
"""Gives the schedules of the procedure that a name means in a file."""


def predecessors_of(schedule: Schedule, path: str, finder: Finder, look_up: LookUp) -> tuple[str, ...]:
    """Name the procedures that a file's schedule follows, as the history does."""
    pending, seen = [(name, [path]) for name in schedule.follows], set()
    for name, way in pending:  # it grows
        schedules = look_up(name, way[-1])
        found = finder.find_procedure(name, os.path.dirname(way[-1]))
        if found and (found := os.path.normpath(found)) not in seen:
            if found == path:
                circle = " after ".join(map(finder.name_of, [*way, found]))
                raise FexError(Code.BAD_FLOW, f"SCHEDULE AFTER goes round in a circle: {circle}")
            seen.add(found)
            pending += [(further, [*way, found]) for each in schedules for further in each.follows]
    paths = (finder.procedure(name, os.path.dirname(path)) for name in schedule.follows)
    return tuple(finder.name_of(os.path.normpath(each)) for each in paths)
