"""Reads the schedules in a procedure's text, without running it."""

import re

from fexlang.errors import Code, FexError, Place
from fexlang.flows.nodes import Schedule
from fexlang.flows.reading import parse_flow, second_flow
from fexlang.flows.timetable import named_schedules
from fexlang.procedure import Kind, Procedure

HEADER = re.compile(r"\bSC?HED\w*\s*(['\"\d*]|(AT|ONCE|EVERY|AFTER)\b)", re.IGNORECASE)
"""Loose, so that a misspelt header is reported too."""
_STRAY = re.compile(
    r"\s*SCHEDULE\s+('[^']*\*[^']*'|AT\s+START\b|ONCE\s+'|EVERY\s+\d|AFTER\s+[\w/]+\s*(,|$))", re.IGNORECASE
)


def schedules_in(text: str, shown: str, *, is_known: bool = False) -> dict[str, tuple[Schedule, Place]]:
    """Read a procedure's schedules, by name."""
    procedure = Procedure(text)
    sources = [procedure.lines[index].source(shown) for index in procedure.flows]
    source = next((each for each in sources if is_known or HEADER.search(each.text)), None)
    for line in procedure.lines:
        if line.kind is Kind.TEXT and _STRAY.match(line.text):
            message = "SCHEDULE belongs in the header of a PROCESS FLOW block"
            raise FexError(Code.BAD_FLOW, message, place=Place(shown, line.number))
    if source is None:
        return {}
    if len(sources) > 1:
        raise sources[1].locate(second_flow())
    try:
        named = named_schedules(parse_flow(source.text))
    except FexError as error:
        raise source.locate(error) from None
    return {name: (schedule, source.place_of(schedule.offset)) for name, schedule in named.items()}
