"""The project's schedules: what its files and the store say of them together."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import partial
from itertools import islice

from msgspec import Struct
from sqlalchemy import Connection

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.project.masking import SourceMask
from agentsrv.protocol import Call, Failure, Status
from agentsrv.service.schedule_files import ScheduleFiles
from agentsrv.service.worker_queries import WorkerQueries
from agentsrv.store import schedules
from agentsrv.store.database import dead
from agentsrv.store.schedules import Key, Progress
from agentsrv.supervisor.secrets import mask_failure
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.flows.timetable import Timetable

_MOST_HOLIDAYS_PASSED = 1000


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
        self._files = ScheduleFiles(supervisor.project)
        self._worker_queries = WorkerQueries(supervisor, seconds=60)

    async def entries(self, progress: Mapping[Key, Progress]) -> dict[Key, Entry]:
        """List the schedules. A procedure that has become broken keeps its times, so that its failures are heard of."""
        known = {key.procedure for key in progress}
        found: dict[Key, Entry] = {}
        mask = SourceMask(self.supervisor.project)
        for procedure, file in sorted((await asyncio.to_thread(self._files.scan, known)).items()):
            for name, (schedule, place) in file.schedules.items():
                found[Key(procedure, name)] = Entry(file.path, Timetable.of(schedule), place, schedule.holidays)
            if file.error:
                quotable = await asyncio.to_thread(mask.quotable, file.path)
                error = mask_failure(self.supervisor.secrets.plus(*quotable), file.error)
                place = Place(self.supervisor.project.relative(file.path))
                had: dict[Key, Timetable | None]
                had = {key: each.timetable for key, each in progress.items() if key.procedure == procedure}
                for key, timetable in (had or {Key(procedure, ""): None}).items():
                    found[key] = Entry(file.path, timetable, place, error=error)
        return found

    async def holidays(self, entry: Entry, profile: str | None = None) -> set[date]:
        if not entry.holidays:
            return set()
        call = Call(entry.path, profile=profile or self.supervisor.profile, holidays_in=entry.holidays)
        try:
            return set((await self._worker_queries.ask(call, self.clock())).holidays)
        except FexError as error:
            error.message = f"the holidays in {entry.holidays} cannot be read: {error.message}"
            raise error.at(entry.place) from None

    async def listing(self, request: api.ListSchedules) -> list[api.Schedule]:
        if request.profile and self.supervisor.serving:
            raise FexError(Code.BAD_PARAMETER, "a server's schedules use the profile that it was started with")
        progress = await self.supervisor.read(schedules.progress)
        entries = await self.entries(progress)
        if request.procedure:
            procedure = self._named(request.procedure, entries)
            entries = {key: entry for key, entry in entries.items() if key.procedure == procedure}
        listed = await self.supervisor.read(partial(self._describe, entries, progress, request.history))
        read: dict[tuple[str, str], set[date]] = {}
        for shown, entry in zip(listed, entries.values(), strict=True):
            if entry.timetable and not entry.error:
                try:
                    if (source := (entry.path.rpartition("/")[0], entry.holidays)) not in read:
                        read[source] = await self.holidays(entry, request.profile)
                except FexError as error:
                    shown.error = Failure.of(error)
                    continue
                shown.next = list(islice(_workdays(entry.timetable, self.clock(), read[source]), request.next))
        return listed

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
        paused, listed = schedules.paused(connection), []
        gone = dead(connection, (each.owner for each in progress.values()))
        for key, entry in entries.items():
            timetable, reached = entry.timetable or Timetable(None), progress.get(key)
            moment = timetable.moment
            due = next(timetable.after(reached.settled), None) if reached else None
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
                for x in schedules.latest(connection, key, history)
            ]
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
