"""Works out the time and the day of a run that a client starts."""

import re
import time
from contextlib import suppress
from datetime import date, datetime
from typing import TYPE_CHECKING

from agentsrv.project.run_files import RunFiles
from agentsrv.protocol import TEXT_FILE, Call
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

if TYPE_CHECKING:
    from fexlang.flows.timetable import Timetable

_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?(Z|[+-]\d\d:\d\d)?)?|\d{8}", re.ASCII)
_YEARS = range(1900, 3000)


def time_and_day(files: RunFiles, call: Call, at: str | None) -> tuple[float, date]:
    """Give the time that `at` means, or else the present one, with its day in the zone of the procedure's schedule."""
    given = _read(at) if at is not None else None
    timetables = _timetables(files, call, "ZONE" if given is None else "SCHEDULE")
    if given is None:
        now = time.time()
        return now, timetables[0].moment(now).date() if timetables else date.fromtimestamp(now)
    from fexlang.flows.timetable import time_meant

    moment = time_meant(given, timetables)
    return moment.timestamp(), moment.date()


def day_in(text: str) -> date:
    """Read a day that a client has written."""
    day = _read(text, "a day, such as 2031-03-07")
    if isinstance(day, datetime):
        raise FexError(Code.BAD_PARAMETER, f"give a day without a time, not {text!r}")
    return day


def _read(text: str, wanted: str = "a day or a time, such as 2031-03-07 or '2031-03-07 02:30'") -> date:
    with suppress(ValueError):
        if found := _TIME.fullmatch(text.strip()):
            read = (datetime if found[1] else date).fromisoformat(found[0])
            if read.year in _YEARS:
                return read
    raise FexError(Code.BAD_PARAMETER, f"{shortened(text)!r} is not {wanted}")


def _timetables(files: RunFiles, call: Call, sign: str) -> list["Timetable"]:
    """Read the procedure's schedules. Only a text with the word `sign` is parsed, since the parser is slow to load."""
    try:
        path = call.name or (call.to_find and files.finder.find_procedure(call.procedure)) or ""
        text = files.text(path) if path else call.text or ""
    except FexError:
        return []  # the run reports it
    upper = text.upper()
    if sign not in upper or "SCHEDULE" not in upper:
        return []
    from fexlang.flows.schedule_reading import schedules_in
    from fexlang.flows.timetable import Timetable

    with suppress(FexError):
        return [Timetable.of(schedule) for schedule, _ in schedules_in(text, TEXT_FILE).values()]
    return []
