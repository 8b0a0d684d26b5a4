"""What one supervisor does for all its suspended runs together: it watches their files, and paces their stopping."""

import asyncio
import time
from typing import TYPE_CHECKING

from agentsrv.supervisor.file_patterns import FilePatterns

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor
    from agentsrv.supervisor.suspension import Suspension

_POLL_SECONDS = 0.2
_PAUSES_TO_A_LOOK = 3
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
        patterns, seconds = FilePatterns(str(self._supervisor.project.root)), 0.0
        while self._watching:
            await asyncio.sleep(max(_POLL_SECONDS, _PAUSES_TO_A_LOOK * seconds))
            changed, seconds = await asyncio.to_thread(_changed, patterns, list(self._watching))
            for suspension in changed:
                if suspension in self._watching:
                    self.forget(suspension)
                    suspension.wake()


def _changed(patterns: FilePatterns, suspensions: list["Suspension"]) -> tuple[list["Suspension"], float]:
    """Those whose files have changed, and the processor time that it took to tell."""
    began = time.thread_time()
    found = patterns.look({pattern for each in suspensions for pattern, _ in each.awaited.files})
    changed = [each for each in suspensions if any(found[pattern] != seen for pattern, seen in each.awaited.files)]
    return changed, time.thread_time() - began
