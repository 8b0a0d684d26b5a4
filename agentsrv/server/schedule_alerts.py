"""Watches the schedules for what no run would tell: a procedure that is broken, and a firing that is late."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import partial

from sqlalchemy import Connection

from agentsrv.service.schedules import Entry, Schedules
from agentsrv.store import broken_schedules, lateness
from agentsrv.store.schedules import Key
from fexlang.errors import FexError

_SAVING_SECONDS = 3
"""A file may be broken for a moment while it is saved or deployed."""
_HOLIDAYS_SECONDS = 10


class ScheduleAlerts:
    def __init__(self, catalogue: Schedules) -> None:
        self._catalogue = catalogue
        self._supervisor = catalogue.supervisor
        self.judging: dict[Key, asyncio.Task[None]] = {}
        """The schedules with holidays are judged aside, since reading those may hang."""
        self._broken_since: dict[str, float] = {}
        self._told: set[str] | None = None
        """The broken procedures, as this server last stored them."""

    async def look(self, entries: Mapping[Key, Entry], now: float) -> None:
        await self._tell_of_broken(entries, now)
        if keys := [key for key, entry in entries.items() if entry.timetable and entry.timetable.due_within]:
            for key in await self._supervisor.read(partial(_with_deadlines_passed, keys, now)):
                if not entries[key].holidays:
                    await self._judge(key, entries[key], now)
                elif key not in self.judging:
                    self.judging[key] = asyncio.create_task(self._judge_aside(key, entries[key], now))

    async def holidays_of(self, entry: Entry) -> set[date]:
        """Read the days that call for no alert. If that fails there are none: a needless alert beats a lost one."""
        with suppress(FexError):
            return await self._catalogue.holidays_of(entry, patience=_HOLIDAYS_SECONDS)
        return set()

    async def _judge(self, key: Key, entry: Entry, now: float) -> None:
        holidays = await self.holidays_of(entry)
        await self._supervisor.writer.commit(partial(lateness.judge, key=key, now=now, holidays=holidays))

    async def _judge_aside(self, key: Key, entry: Entry, now: float) -> None:
        with suppress(FexError):  # its deadlines stay, for the next look
            try:
                await self._judge(key, entry, now)
            finally:
                del self.judging[key]

    async def _tell_of_broken(self, entries: Mapping[Key, Entry], now: float) -> None:
        causes = {key.procedure: "\n".join(entry.error.lines()) for key, entry in entries.items() if entry.error}
        self._broken_since = {name: self._broken_since.get(name, now) for name in causes}
        lasting = {name: causes[name] for name, since in self._broken_since.items() if now - since >= _SAVING_SECONDS}
        if self._told is None:
            self._told = await self._supervisor.read(broken_schedules.known)
        mended = self._told - causes.keys()
        if mended or lasting.keys() - self._told:
            update = partial(broken_schedules.update, causes=lasting, mended=mended, day=date.fromtimestamp(now))
            await self._supervisor.writer.commit(update)
            self._told = (self._told - mended) | lasting.keys()


def _with_deadlines_passed(keys: list[Key], now: float, connection: Connection) -> list[Key]:
    return [key for key in keys if lateness.any_due(connection, key, now)]
