"""Watches the schedules for what no run would tell: a procedure that is broken, and a firing that is late."""

from collections.abc import Mapping
from datetime import date
from functools import partial

from sqlalchemy import Connection

from agentsrv.service.schedules import Entry
from agentsrv.store import broken_schedules, lateness
from agentsrv.store.schedules import Key
from agentsrv.supervisor.supervisor import Supervisor

_SAVING_SECONDS = 3
"""A file may be broken for a moment while it is saved or deployed."""


class ScheduleAlerts:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._broken_since: dict[str, float] = {}
        self._told: set[str] | None = None
        """The broken procedures, as this server last stored them."""

    async def look(self, entries: Mapping[Key, Entry], now: float) -> None:
        await self._tell_of_broken(entries, now)
        if keys := [key for key, entry in entries.items() if entry.timetable and entry.timetable.due_within]:
            for key in await self._supervisor.read(partial(_with_deadlines_passed, keys, now)):
                await self._supervisor.writer.commit(partial(lateness.judge, key=key, now=now))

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
