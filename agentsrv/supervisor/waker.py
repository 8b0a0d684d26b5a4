"""What one supervisor does for all its suspended runs together: it watches their files, and paces their stopping."""

import asyncio
import time
from typing import TYPE_CHECKING

from agentsrv.project.complete_files import fingerprint, sightings

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor
    from agentsrv.supervisor.suspension import Suspension

_POLL_SECONDS = 0.2
_MOST_STOPPING = 8
_STOPPING_SECONDS = 1.0


class Waker:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._watching: dict[Suspension, None] = {}
        self._poller: asyncio.Task[None] | None = None
        self._stopping: dict[Suspension, asyncio.Task[None]] = {}
        self._turns = asyncio.Semaphore(_MOST_STOPPING)
        self.is_closed = False

    def watch(self, suspension: "Suspension") -> None:
        if suspension.awaited.files:
            self._watching[suspension] = None
            if self._poller is None or self._poller.done():
                self._poller = asyncio.create_task(self._poll())

    def forget(self, suspension: "Suspension") -> None:
        self._watching.pop(suspension, None)

    def wake_to_stop(self, suspension: "Suspension") -> None:
        """Wake a run that is being stopped. That needs no slot, so only a few are woken at a time."""

        async def in_turn() -> None:
            async with self._turns:
                run, deadline = suspension.run, time.monotonic() + _STOPPING_SECONDS
                suspension.start()
                while not run.outcome and time.monotonic() < deadline:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
            del self._stopping[suspension]

        if suspension not in self._stopping:
            self._stopping[suspension] = asyncio.create_task(in_turn())

    def close(self) -> None:
        self.is_closed = True
        for task in filter(None, [self._poller, *self._stopping.values()]):
            task.cancel()

    async def _poll(self) -> None:
        """Wake each run whose patterns no longer match what they did. Its worker judges what it then finds."""
        pause = _POLL_SECONDS
        while self._watching:
            await asyncio.sleep(pause)
            began = time.monotonic()
            for suspension in await asyncio.to_thread(self._changed, list(self._watching)):
                if suspension in self._watching:
                    self.forget(suspension)
                    suspension.wake()
            pause = max(_POLL_SECONDS, time.monotonic() - began)  # half of the time at most goes into looking

    def _changed(self, suspensions: list["Suspension"]) -> list["Suspension"]:
        root, found = str(self._supervisor.project.root), dict[str, str | None]()
        for pattern in {pattern for each in suspensions for pattern, _ in each.awaited.files}:
            try:
                found[pattern] = fingerprint(sightings(root, pattern))
            except OSError:
                found[pattern] = None  # the step meets the same fault, and reports it
        return [each for each in suspensions if any(found[pattern] != seen for pattern, seen in each.awaited.files)]
