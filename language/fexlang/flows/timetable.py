"""When a schedule is due. Instants are seconds since 1970, so that they have an order whatever the clocks do."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from msgspec import Struct

from fexlang.errors import Code, FexError, suggestion
from fexlang.flows.nodes import Flow, Schedule

_LARGEST_CLOCK_CHANGE = 3 * 3600


class Timetable(Struct, frozen=True):
    cron: str | None
    """None for AT START."""
    zone: str = ""
    """Empty for the machine's."""
    catch_up: bool = False

    @classmethod
    def of(cls, schedule: Schedule) -> "Timetable":
        return cls(schedule.cron, schedule.zone, schedule.catch_up)

    @property
    def _tzinfo(self) -> ZoneInfo | None:
        return ZoneInfo(self.zone) if self.zone else None

    def moment(self, instant: float) -> datetime:
        """As the clocks of its zone show it."""
        return datetime.fromtimestamp(instant, UTC).astimezone(self._tzinfo)

    def end_of(self, day: date) -> float:
        last_second = datetime.combine(day, time(23, 59, 59), self._tzinfo)
        return last_second.replace(fold=1).timestamp()

    def after(self, instant: float) -> Iterator[int]:
        """The later instants at which it is due, each later than the last.

        cronsim is given wall-clock times only: with a zone, it goes backwards when it starts in a repeated hour.
        """
        if self.cron is None:
            return
        # If the clocks are about to go back, times that they have already shown will come again.
        ahead = self._wall(instant + _LARGEST_CLOCK_CHANGE) - timedelta(seconds=_LARGEST_CLOCK_CHANGE)
        start = min(self._wall(instant), ahead)
        # What is due in every hour keeps its pace through the repeated one.
        folds = (0, 1) if len(CronSim(self.cron, start).hours) == 24 else (0,)
        for due in heapq.merge(*(self._instants(CronSim(self.cron, start), fold) for fold in folds)):
            if due > instant:
                yield (instant := due)

    def _instants(self, walls: CronSim, fold: int) -> Iterator[int]:
        for wall in walls:
            first, second = (int(wall.replace(tzinfo=self._tzinfo, fold=each).timestamp()) for each in (0, 1))
            if first > second:  # the clocks jump over it
                yield second + bisect_left(range(second, first), wall, key=self._wall)
            else:
                yield second if fold else first

    def _wall(self, instant: float) -> datetime:
        return self.moment(instant).replace(tzinfo=None, fold=0)


def named_schedules(flow: Flow) -> dict[str, Schedule]:
    """A schedule's name is its time as written, so it stays the same schedule while the rest of the file changes."""
    named: dict[str, Schedule] = {}
    for schedule in flow.schedules:
        name = stem = " ".join([*(schedule.cron or "AT START").upper().split(), schedule.zone]).strip()
        number = 1
        while name in named:
            name = f"{stem} ({(number := number + 1)})"
        named[name] = schedule
    return named


def schedule_faults(schedule: Schedule) -> Iterator[FexError]:
    for cause in _causes(schedule):
        yield FexError(Code.BAD_FLOW, cause, offset=schedule.offset)


def _causes(schedule: Schedule) -> Iterator[str]:
    if schedule.cron is not None:
        try:
            if next(CronSim(schedule.cron, datetime(2000, 1, 1)), None) is None:
                yield f"the time {schedule.cron[:80]!r} never comes"
        except (CronSimError, ValueError, TypeError) as error:
            yield f"{schedule.cron[:80]!r} is no cron expression: {str(error).lower()[:80]}"
    elif schedule.catch_up:
        yield "CATCH UP does not go with AT START"
    if schedule.zone:
        try:
            ZoneInfo(schedule.zone)
        except (KeyError, ValueError, OSError):
            yield f"there is no time zone {schedule.zone[:80]}{suggestion(schedule.zone, available_timezones())}"
