"""The project's schedules: what its files and the store say of them together."""

import asyncio
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import partial
from itertools import islice

from msgspec import Struct, structs
from sqlalchemy import Connection

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.project.masking import SourceMask
from agentsrv.project.predecessors import predecessors_of
from agentsrv.protocol import Failure, Status
from agentsrv.service.holidays import Holidays
from agentsrv.service.schedule_files import ScheduleFiles
from agentsrv.store import following, schedules
from agentsrv.store.database import dead
from agentsrv.store.schedules import Key, Progress
from agentsrv.supervisor.secrets import mask_failure
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.flows.nodes import Schedule
from fexlang.flows.timetable import Timetable

_MOST_HOLIDAYS_PASSED = 1000
_LISTING_SECONDS = 10
"""How long a listing waits for holidays."""


class Entry(Struct, frozen=True):
    path: str
    timetable: Timetable | None
    """None for a procedure that has been broken ever since a server first saw it."""
    place: Place
    holidays: str = ""
    error: Failure | None = None


class Schedules:
    def __init__(self, supervisor: Supervisor, clock: Callable[[], float] = time.time) -> None:
        self.supervisor = supervisor
        self.clock = clock
        self._listed_holidays: dict[tuple[str, str, str | None], tuple[float, set[date] | Failure]] = {}
        """What the latest listing read for each schedule, and when."""
        self._files = ScheduleFiles(supervisor.project)
        self.holidays = Holidays(supervisor, clock)

    async def entries(self, progress: Mapping[Key, Progress]) -> dict[Key, Entry]:
        """List the schedules. A procedure that has become broken keeps its times, so that its failures are heard of."""
        return await asyncio.to_thread(self._entries, progress)

    def _entries(self, progress: Mapping[Key, Progress]) -> dict[Key, Entry]:
        project = self.supervisor.project
        files = self._files.scan({key.procedure for key in progress})
        found: dict[Key, Entry] = {}
        finder, mask = Finder(project), SourceMask(project)

        def look_up(name: str, beside: str) -> list[Schedule]:
            path = finder.find_procedure(name, os.path.dirname(beside))
            file = files.get(finder.name_of(os.path.normpath(path))) if path else None
            return [schedule for schedule, _ in file.schedules.values()] if file else []

        for procedure, file in sorted(files.items()):
            for name, (schedule, place) in file.schedules.items():
                key = Key(procedure, name)
                try:
                    follows = predecessors_of(schedule, file.path, finder, look_up)
                except FexError as fault:
                    last = progress[key].timetable if key in progress else None
                    found[key] = Entry(file.path, last, place, error=Failure.of(fault.at(place)))
                else:
                    resolved = structs.replace(Timetable.of(schedule), follows=follows)
                    found[key] = Entry(file.path, resolved, place, schedule.holidays)
            if file.error:
                error, place = self.masked(file.error, file.path, mask), Place(project.relative(file.path))
                had: dict[Key, Timetable | None]
                had = {key: each.timetable for key, each in progress.items() if key.procedure == procedure}
                for key, timetable in (had or {Key(procedure, ""): None}).items():
                    found[key] = Entry(file.path, timetable, place, error=error)
        return found

    def masked(self, error: Failure, path: str, mask: SourceMask) -> Failure:
        """Mask the passwords that an error in a file may quote. It blocks."""
        return mask_failure(self.supervisor.secrets.plus(*mask.quotable(path)), error)

    async def holidays_of(self, entry: Entry, profile: str | None = None, patience: float | None = None) -> set[date]:
        return await self.holidays.read(entry.holidays, entry.path, entry.place, profile, patience)

    async def listing(self, request: api.ListSchedules) -> list[api.Schedule]:
        if request.profile and self.supervisor.serving:
            raise FexError(Code.BAD_PARAMETER, "a server's schedules use the profile that it was started with")
        progress = await self.supervisor.read(schedules.progress)
        entries = await self.entries(progress)
        if request.procedure:
            procedure = self._named(request.procedure, entries)
            entries = {key: entry for key, entry in entries.items() if key.procedure == procedure}
        listed = await self.supervisor.read(partial(self._describe, entries, progress, request.history))
        await asyncio.gather(*map(partial(self._add_next_firings, request), listed, entries.values()))
        return listed

    async def _add_next_firings(self, request: api.ListSchedules, shown: api.Schedule, entry: Entry) -> None:
        if entry.timetable and not entry.error:
            holidays = await self._holidays_to_list(request, entry)
            if isinstance(holidays, Failure):
                shown.error = holidays
            else:
                shown.next = list(islice(_workdays(entry.timetable, self.clock(), holidays), request.next))

    async def _holidays_to_list(self, request: api.ListSchedules, entry: Entry) -> set[date] | Failure:
        key = entry.path, entry.holidays, request.profile
        read_at, found = self._listed_holidays.get(key, (-math.inf, set()))
        if time.monotonic() - read_at >= request.max_age:
            try:
                found = await self.holidays_of(entry, request.profile, _LISTING_SECONDS)
            except FexError as error:
                found = Failure.of(error)
            self._listed_holidays[key] = time.monotonic(), found
        return found

    async def pause(self, request: api.PauseSchedule | api.UnpauseSchedule) -> None:
        procedure = self._named(request.name, await self.entries(await self.supervisor.read(schedules.progress)))
        change = schedules.pause if isinstance(request, api.PauseSchedule) else schedules.unpause
        await self.supervisor.writer.commit(partial(change, procedure=procedure, now=self.clock()))

    def _named(self, name: str, entries: Mapping[Key, Entry]) -> str:
        names = {key.procedure for key in entries}
        wanted = Finder(self.supervisor.project).name_of(self.supervisor.project.absolute(name + ".fex"))
        wanted = wanted.lower().removesuffix(".fex")
        found = [each for each in names if each.lower() == wanted]
        found = found or sorted(each for each in names if each.lower().endswith(f"/{wanted}"))
        if len(found) > 1:
            raise FexError(Code.BAD_PARAMETER, f"{name} could be {' or '.join(found)}")
        if not found:
            raise FexError(Code.NOT_FOUND, f"no procedure called {name} has a schedule{suggestion(name, names)}")
        return found[0]

    def _describe(
        self, entries: Mapping[Key, Entry], progress: Mapping[Key, Progress], history: int, connection: Connection
    ) -> list[api.Schedule]:
        paused, waiting, listed = schedules.paused(connection), following.oldest_due(connection), []
        gone = dead(connection, (each.owner for each in progress.values()))
        for key, entry in entries.items():
            timetable, reached = entry.timetable or Timetable(None), progress.get(key)
            moment = timetable.moment
            due = next(timetable.after(reached.settled), None) if reached else None
            due = waiting[key].due if key in waiting else due
            firings = [
                api.Firing(
                    moment(x.due),
                    moment(x.last_due),
                    x.times,
                    x.outcome,
                    x.run,
                    x.status and Status(x.status),
                    is_late=bool(x.is_late),
                )
                for x in (schedules.latest(connection, key, history) if history else ())
            ]
            may_end = timetable.is_timed and bool(timetable.last or not timetable.cron)
            shown = api.Schedule(
                procedure=key.procedure,
                schedule=key.schedule,
                file=entry.place.file,
                line=entry.place.line or None,
                cron=timetable.cron,
                zone=timetable.zone or None,
                catch_up=timetable.catch_up,
                holidays=entry.holidays or None,
                paused=key.procedure in paused,
                watched=bool(reached and reached.owner not in gone),
                error=entry.error,
                overdue=moment(due) if due and due < self.clock() - 1 else None,
                finished=may_end and not any(timetable.after(self.clock())),
                next=[],
                firings=firings,
            )
            listed.append(shown)
        return listed


def _workdays(timetable: Timetable, after: float, holidays: set[date]) -> Iterator[datetime]:
    for _ in range(_MOST_HOLIDAYS_PASSED):
        for moment in map(timetable.moment, timetable.after(after)):
            if moment.date() in holidays:
                after = timetable.end_of(moment.date())
                break
            yield moment
        else:
            return
