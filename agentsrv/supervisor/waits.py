"""Retries the requests that the store cannot grant yet: for a lock, a named agent or an event."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

from agentsrv.store.database import Transaction
from agentsrv.store.writer import Writer
from fexlang.errors import FexError

Key = tuple[str, str]
"""The kind of thing waited for, and its name."""


class Wait:
    """A request that is tried again until `attempt` returns a value. `settled` gets that, or an error, once."""

    def __init__(self, key: Key, attempt: Callable[[Transaction], Any], settled: Callable[[Any], None]) -> None:
        self.key = key
        self.attempt = attempt
        self.settled = settled
        self.trying = False
        self.try_again = False
        self.excuse: Callable[[], FexError] | None = None


class Waits:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._queues: dict[Key, dict[Wait, None]] = {}
        self.on_change: Callable[[Key], None] = lambda _: None
        """Told of each lock that is freed, and each event that is raised, by this supervisor."""

    def add(self, wait: Wait) -> None:
        self._queues.setdefault(wait.key, {})[wait] = None
        self._try(wait)

    def give_up(self, wait: Wait, excuse: Callable[[], FexError]) -> None:
        """Settle it with an error, unless an attempt that is under way succeeds."""
        if wait.excuse is None and wait in self._queues.get(wait.key, ()):
            wait.excuse = excuse
            if not wait.trying:
                self._settle(wait, excuse())

    def retry(self, key: Key) -> None:
        self.on_change(key)
        self._retry(key)

    def retry_all(self, *, events: Container[str]) -> None:
        """Try again for every lock and agent, and for the events of these names."""
        self.retry_where(lambda key: key[0] != "event" or key[1] in events)

    def retry_where(self, may_have_changed: Callable[[Key], bool]) -> None:
        for key in filter(may_have_changed, self._queues):
            self._retry(key)

    def _retry(self, key: Key) -> None:
        """Try a key's waits again: all of them for an event, and only the first for a lock."""
        for wait in self._queues.get(key, ()):
            self._try(wait)
            if key[0] != "event":
                return

    def _try(self, wait: Wait) -> None:
        wait.try_again = wait.trying
        if not wait.trying:
            wait.trying = True
            self._writer.write(wait.attempt, partial(self._tried, wait))

    def _tried(self, wait: Wait, result: object) -> None:
        wait.trying = False
        if result is not None:
            self._settle(wait, result)
        elif wait.excuse:
            self._settle(wait, wait.excuse())
        elif wait.try_again:
            self._try(wait)

    def _settle(self, wait: Wait, result: object) -> None:
        queue = self._queues[wait.key]
        del queue[wait]
        if not queue:
            del self._queues[wait.key]
        wait.settled(result)
