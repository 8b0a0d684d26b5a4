"""Finds the procedures that a SCHEDULE AFTER names, and any circle among them."""

import os
from collections.abc import Callable, Iterable

from agentsrv.project.finder import Finder
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Schedule


def predecessors_of(
    schedule: Schedule, path: str, finder: Finder, schedules_of: Callable[[str], Iterable[Schedule]]
) -> tuple[str, ...]:
    """Name the procedures that a file's schedule follows, as the history does. `schedules_of` reads another file's."""
    paths = [os.path.normpath(finder.procedure(name, os.path.dirname(path))) for name in schedule.follows]
    ways, seen = [[path, each] for each in paths], set(paths)
    for way in ways:  # it grows
        if way[-1] == path:
            circle = " after ".join(map(finder.name_of, way))
            raise FexError(Code.BAD_FLOW, f"SCHEDULE AFTER goes round in a circle: {circle}")
        names = (name for each in schedules_of(way[-1]) for name in each.follows)
        found = (finder.find_procedure(name, os.path.dirname(way[-1])) for name in names)
        further = sorted({os.path.normpath(each) for each in found if each} - seen)
        seen.update(further)
        ways += [[*way, each] for each in further]
    return tuple(map(finder.name_of, paths))
