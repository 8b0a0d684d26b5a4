"""Reads a cron line. cronsim does the work, once the spellings that it lacks are rewritten."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

_SHORTHANDS = {
    "@HOURLY": "0 * * * *",
    **dict.fromkeys(("@DAILY", "@MIDNIGHT"), "0 0 * * *"),
    "@WEEKLY": "0 0 * * SUN",
    "@MONTHLY": "0 0 1 * *",
    **dict.fromkeys(("@YEARLY", "@ANNUALLY"), "0 0 1 1 *"),
}
_WEEKDAYS = {name: number for number, name in enumerate(("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"))}
_WEEKDAYS |= {str(number): number for number in range(8)}
_RANGE = re.compile(r"(\w+)-(\w+)(?:/([1-9][0-9]?))?")
_NUMBERED_WEEKDAY = re.compile(r"(?:^|[,-])[0-9]")


def cron_times(line: str, start: datetime) -> CronSim:
    """The times after `start` that the line means. A bad line raises a CronSimError."""
    line = line.strip().upper()
    if line.startswith("@") and line not in _SHORTHANDS:
        raise CronSimError(f"the shorthands are {', '.join(_SHORTHANDS).lower()}")
    fields = _SHORTHANDS.get(line, line).split()
    if len(fields) >= 5:
        day, weekday = fields[-3], fields[-1]
        if day == "?" and _NUMBERED_WEEKDAY.search(weekday):
            raise CronSimError("beside ? write the weekday's name, since some schedulers count Sunday as 1")
        fields[-3] = "*" if day == "?" else day
        fields[-1] = "*" if weekday == "?" else ",".join(map(_without_wrapping, weekday.split(",")))
    return CronSim(" ".join(fields), start)


def _without_wrapping(term: str) -> str:
    """Spell a range of weekdays that passes the week's end, such as FRI-MON, as a list."""
    found = _RANGE.fullmatch(term)
    if not found or not {found[1], found[2]} <= _WEEKDAYS.keys() or _WEEKDAYS[found[1]] <= _WEEKDAYS[found[2]]:
        return term
    days = range(_WEEKDAYS[found[1]], _WEEKDAYS[found[2]] + 8, int(found[3] or 1))
    return ",".join(str(day % 7) for day in days)
