"""Has workers read the schedules' holidays, so that a source which hangs holds up only those who need it."""

import asyncio
import os
from collections.abc import Callable
from datetime import date

from agentsrv.protocol import Call, Failure
from agentsrv.service.worker_queries import WorkerQueries
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError, Place

SECONDS = 60
_MOST_AT_ONCE = 4
_TURN_SECONDS = 1
"""A reading that takes longer goes on, but no longer counts among those at once."""


class Holidays:
    def __init__(self, supervisor: Supervisor, clock: Callable[[], float]) -> None:
        self._supervisor = supervisor
        self._clock = clock
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)
        self._readings: dict[tuple[str, str, str | None], asyncio.Task[set[date] | Failure]] = {}
        """Those under way. All who want a source share one, so that it takes one worker however long it hangs."""

    async def read(
        self, source: str, path: str, place: Place, profile: str | None, patience: float | None = None
    ) -> set[date]:
        """Read the holidays that the procedure at `path` names at `place`."""
        if not source:
            return set()
        profile = profile or self._supervisor.profile
        key = source, os.path.dirname(path), profile
        if key not in self._readings:
            self._readings[key] = asyncio.create_task(self._in_turn(Call(path, profile=profile, holidays_in=source)))
            self._readings[key].add_done_callback(lambda _: self._readings.pop(key))
        try:
            found = await asyncio.wait_for(asyncio.shield(self._readings[key]), patience)
        except TimeoutError:
            found = Failure(Code.TIMED_OUT, f"there is no answer after {patience:g} s")
        if isinstance(found, Failure):
            error = found.as_error()
            error.message = f"the holidays in {source} cannot be read: {error.message}"
            raise error.at(place)
        return found

    async def _in_turn(self, call: Call) -> set[date] | Failure:
        async with self._turns:
            asking = asyncio.create_task(self._ask(call))
            await asyncio.wait([asking], timeout=_TURN_SECONDS)
        return await asking

    async def _ask(self, call: Call) -> set[date] | Failure:
        try:
            return set((await WorkerQueries(self._supervisor, seconds=SECONDS).ask(call, self._clock())).holidays)
        except FexError as error:
            return Failure.of(error)
