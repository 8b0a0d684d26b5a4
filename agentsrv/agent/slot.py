"""The run's place among the agents that may work at once. A run that only waits gives it up."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from agentsrv.agent.link import Link
from agentsrv.data.connectors.databases.sessions import Sessions
from agentsrv.messages import TakeSlot, Urgent, Waiting

# Between two steps of a flow it is not worth handing the slot back.
_PAUSE_SECONDS = 0.05
_IDLE_SECONDS = 1.0


class Slot:
    """Takes and gives up the run's slot. Only `urgent`, `when_idle` and `release_resources` work off the loop."""

    def __init__(self, link: Link, sessions: Sessions, *, is_held: bool = True) -> None:
        self._link = link
        self._sessions = sessions
        self._urgent_parts = 0
        self._was_urgent = False
        self._users = 1  # the procedure itself
        self._held = is_held
        self._asking = asyncio.Lock()
        self._timer: asyncio.TimerHandle | None = None
        self._resources: list[Callable[[], object]] = []
        self._resource_users = 0

    def leave(self) -> None:
        self._users -= 1
        if not self._users:
            self._timer = self._link.loop.call_later(_PAUSE_SECONDS, self.offer)

    async def enter(self) -> None:
        """Wait for the slot. The caller counts as a user even if it is cancelled, so `leave` always follows."""
        self.enter_unslotted()
        async with self._asking:
            if not self._held:
                try:
                    await self._link.ask(TakeSlot())
                except asyncio.CancelledError:
                    self._link.send(Waiting())  # the slot may have been granted before we withdrew
                    raise
                self._held = True

    def enter_unslotted(self) -> None:
        """Count as a user without waiting for the slot, for a procedure that will only clean up and end."""
        self._users += 1
        if self._timer:
            self._timer.cancel()

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        try:
            await self.enter()
            yield
        finally:
            self.leave()

    def offer(self) -> None:
        """Give the slot up now if nothing is using it: a child may need it."""
        if self.let_go():
            self._link.send(Waiting())

    def let_go(self) -> bool:
        """Give the slot up if nothing is using it. If this is true, the caller must tell the supervisor at once."""
        if self._users or not self._held:
            return False
        self._held = False
        self.report_urgency()
        if self._timer:
            self._timer.cancel()
        self._timer = self._link.loop.call_later(_IDLE_SECONDS, self._release_if_unused)
        return True

    def report_urgency(self) -> None:
        """Tell the supervisor whether the run is urgent, if that has changed."""
        if bool(self._urgent_parts or self._sessions.holds_locks) != self._was_urgent:
            self._was_urgent = not self._was_urgent
            self._link.send(Urgent(self._was_urgent))

    @contextmanager
    def urgent(self) -> Iterator[None]:
        """Count the run as urgent: for ON ERROR steps after a timeout, or a transaction of COMMIT_AT_EXIT."""
        self._urgent_parts += 1
        try:
            yield
        finally:
            self._urgent_parts -= 1

    @contextmanager
    def resources_in_use(self) -> Iterator[None]:
        """Keep the resources through a wait in the middle of a request, whose temporary tables must last."""
        self._resource_users += 1
        try:
            yield
        finally:
            self._resource_users -= 1

    def _release_if_unused(self) -> None:
        if not self._resource_users:
            self.release_resources()

    def when_idle(self, release: Callable[[], object]) -> None:
        self._resources.append(release)

    def release_resources(self) -> None:
        while self._resources:
            self._resources.pop()()
