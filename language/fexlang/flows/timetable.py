"""When a schedule is due. Instants are seconds since 1970, so that they have an order whatever the clocks do."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from itertools import count, islice, takewhile
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSimError
from msgspec import Struct

from fexlang.errors import Code, FexError, suggestion
from fexlang.flows.cron import cron_times
from fexlang.flows.nodes import SECONDS, Flow, Schedule
from fexlang.plurals import plural
from fexlang.secrets import shortened

_LARGEST_CLOCK_CHANGE = 3 * 3600
_END_OF_TIME = datetime(3000, 1, 1)
_AT_START = "AT START"


class Timetable(Struct, frozen=True):
    cron: str | None
    zone: str = ""
    """Empty for the machine's."""
    catch_up: bool = False
    every: tuple[int, str] | None = None
    first: datetime | None = None
    last: datetime | None = None
    due_within: float | None = None
    """The seconds after which a firing that has not succeeded is late."""
    follows: tuple[str, ...] = ()

    @classmethod
    def of(cls, schedule: Schedule) -> "Timetable":
        return cls(
            schedule.cron,
            schedule.zone,
            schedule.catch_up,
            schedule.every,
            schedule.first,
            schedule.last,
            due_within=schedule.due_within,
            follows=schedule.follows,
        )

    @property
    def at_start(self) -> bool:
        return not (self.is_timed or self.follows)

    @property
    def is_timed(self) -> bool:
        """Whether the clock fires it."""
        return self.cron is not None or self.first is not None

    @property
    def _tzinfo(self) -> ZoneInfo | None:
        return ZoneInfo(self.zone) if self.zone else None

    def moment(self, instant: float) -> datetime:
        """Give an instant as the clocks of its zone show it."""
        return datetime.fromtimestamp(instant, UTC).astimezone(self._tzinfo)

    def end_of(self, day: date) -> float:
        last_second = datetime.combine(day, time(23, 59, 59), self._tzinfo)
        return last_second.replace(fold=1).timestamp()

    def start_of(self, day: date) -> int:
        return self._instant(datetime.combine(day, time()))

    def due_on(self, day: date) -> Iterator[int]:
        end = self.end_of(day)
        return takewhile(lambda due: due <= end, self.after(self.start_of(day) - 1))

    def reading(self, given: datetime) -> datetime:
        """Give the moment that a time means here. One that the clocks skip or repeat is when it would fire."""
        return self.moment(given.timestamp() if given.tzinfo else self._instant(given))

    def after(self, instant: float) -> Iterator[int]:
        """The later instants at which it is due, each later than the last."""
        last = self._instant(self.last or _END_OF_TIME)
        instant = max(instant, self._instant(self.first) - 1) if self.first else instant
        for due in takewhile(lambda due: due <= last, self._candidates(instant)):
            if due > instant:
                yield (instant := due)

    def _candidates(self, instant: float) -> Iterable[int]:
        """Yield the instants at which it may be due, in order, from about that instant on."""
        if self.cron is not None:
            return self._by_cron(self.cron, instant)
        if self.first is None:
            return ()
        first, start = self.first, self._instant(self.first)
        if self.every is None:
            return (start,)
        number, unit = self.every
        seconds = number * int(SECONDS[unit])
        turns = count(max(int(instant - start) // seconds - 1, 0))
        if unit == "DAY":  # it keeps its time of day when the clocks change
            return (self._instant(first + timedelta(days=number * turn)) for turn in turns)
        return (start + seconds * turn for turn in turns)

    def _by_cron(self, cron: str, instant: float) -> Iterable[int]:
        """Yield a cron line's instants. cronsim gets no zone: with one, it goes backwards from a repeated hour."""
        # If the clocks are about to go back, times that they have already shown will come again.
        ahead = self._wall(instant + _LARGEST_CLOCK_CHANGE) - timedelta(seconds=_LARGEST_CLOCK_CHANGE)
        start = min(self._wall(instant), ahead)
        # What is due in every hour keeps its pace through the repeated one.
        folds = (0, 1) if len(cron_times(cron, start).hours) == 24 else (0,)
        return heapq.merge(*(map(partial(self._instant, fold=fold), cron_times(cron, start)) for fold in folds))

    def _instant(self, wall: datetime, fold: int = 0) -> int:
        first, second = (int(wall.replace(tzinfo=self._tzinfo, fold=each).timestamp()) for each in (0, 1))
        if first > second:  # the clocks jump over it
            return second + bisect_left(range(second, first), wall, key=self._wall)
        return second if fold else first

    def _wall(self, instant: float) -> datetime:
        return self.moment(instant).replace(tzinfo=None, fold=0)


def time_meant(given: date, timetables: Sequence[Timetable]) -> datetime:
    """Give the moment that a day or a time means for a procedure: a firing if it can be, else in the first's zone."""
    first = timetables[0] if timetables else Timetable(None)
    if isinstance(given, datetime):
        readings = ((each, each.reading(given)) for each in timetables)
        dues = (at for each, at in readings if next(each.after(at.timestamp() - 1), None) == at.timestamp())
        return next(dues, first.reading(given))
    firings = {due: each.moment(due) for each in timetables for due in islice(each.due_on(given), 2)}
    return firings.popitem()[1] if len(firings) == 1 else first.moment(first.start_of(given))


def named_schedules(flow: Flow) -> dict[str, Schedule]:
    """Name each schedule by its time as written, so that it stays the same while the rest of the file changes."""
    named: dict[str, Schedule] = {}
    for schedule in flow.schedules:
        name = stem = " ".join([*time_of(schedule).upper().split(), schedule.zone]).strip()
        number = 1
        while name in named:
            name = f"{stem} ({(number := number + 1)})"
        named[name] = schedule
    return named


def time_of(schedule: Schedule) -> str:
    """Spell a schedule's time as written, without its options."""
    if schedule.follows:
        return f"AFTER {', '.join(schedule.follows)}"
    first = str(schedule.first).removesuffix(":00")
    if schedule.every:
        number, unit = schedule.every
        return f"EVERY {number} {plural(unit, number)} FROM {first}"
    return schedule.cron or (f"ONCE {first}" if schedule.first else _AT_START)


def is_at_start(name: str) -> bool:
    """Whether the schedule of that name fires when a server starts."""
    return name.startswith(_AT_START)


def in_words(seconds: float) -> str:
    """Spell a length of time in the largest unit that divides it."""
    unit = next((unit for unit in ("DAY", "HOUR", "MINUTE") if seconds % SECONDS[unit] == 0), "SECOND")
    return f"{seconds / SECONDS[unit]:g} {plural(unit.lower(), seconds / SECONDS[unit])}"


def schedule_faults(schedule: Schedule) -> Iterator[FexError]:
    for cause in _causes(schedule):
        yield FexError(Code.BAD_FLOW, cause, offset=schedule.offset)


def _causes(schedule: Schedule) -> Iterator[str]:
    if schedule.cron is not None:
        try:
            if next(cron_times(schedule.cron, datetime(2000, 1, 1)), None) is None:
                yield f"the time {shortened(schedule.cron)!r} never comes"
        except (CronSimError, ValueError, TypeError) as error:
            yield f"{shortened(schedule.cron)!r} is no cron expression: {str(error)[:1].lower()}{str(error)[1:]}"
    elif schedule.every:
        if not schedule.every[0] or schedule.every[1] == "MILLISECOND":
            yield "EVERY needs at least 1 of SECONDS, MINUTES, HOURS or DAYS"
        if not schedule.first:
            yield "EVERY needs the time to count from, such as FROM '2031-03-07 02:30'"
    elif schedule.catch_up and not (schedule.first or schedule.follows):
        yield "CATCH UP does not go with AT START"
    if schedule.first and schedule.last and schedule.last < schedule.first:
        yield "UNTIL comes before FROM"
    if schedule.due_within is not None and schedule.due_within < 1:
        yield "DUE WITHIN needs at least 1 of SECONDS, MINUTES, HOURS or DAYS"
    if schedule.zone:
        try:
            ZoneInfo(schedule.zone)
        except (KeyError, ValueError, OSError):
            yield f"there is no time zone {shortened(schedule.zone)}{suggestion(schedule.zone, available_timezones())}"
