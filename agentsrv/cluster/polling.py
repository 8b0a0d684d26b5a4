"""Polls for replies while they come so quickly that a notice for each would cost more than it saves.

PostgreSQL wakes every listening host for each notice. And the rows that follow one poll's replies share a commit.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

_SECONDS = 0.01
_MANY_RUNS = 32
"""With fewer under way, the wait for a poll would leave slots idle."""
_QUICK_REPLIES, _QUICK_SECONDS = 20, 0.1
_SILENCE_SHARE = 0.125
"""When replies stop, the pause grows as this share of the time since the last."""


class Polling:
    def __init__(self, read_news: Callable[[], None]) -> None:
        self._read_news = read_news
        self._reply_times: deque[float] = deque([0.0] * _QUICK_REPLIES, _QUICK_REPLIES)
        self._awaited = 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, under_way: int) -> bool:
        """Decide whether to poll for the reply of a run that is being sent. If so, `remove` must follow."""
        if under_way < _MANY_RUNS or time.monotonic() - self._reply_times[0] > _QUICK_SECONDS:
            return False
        self._awaited += 1
        self._poll_within(_SECONDS)
        return True

    def remove(self) -> None:
        self._awaited -= 1

    def note_reply(self) -> None:
        self._reply_times.append(time.monotonic())
        if self._awaited:
            self._poll_within(_SECONDS)

    def _poll_within(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._timer is None or self._timer.when() > loop.time() + seconds:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(seconds, self._poll)

    def _poll(self) -> None:
        self._timer = None
        if self._awaited:
            self._read_news()
            self._poll_within(max(_SECONDS, (time.monotonic() - self._reply_times[-1]) * _SILENCE_SHARE))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
