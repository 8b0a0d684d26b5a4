"""Hands out the slots, and queues the runs that wait for one."""

import heapq
import itertools
from collections.abc import Callable


class Slots:
    def __init__(self, count: int) -> None:
        self.free = count
        """Below 0 while there are extra slots."""
        self.on_free: Callable[[], None] | None = None
        self._count = count
        self._arrivals = itertools.count()
        self._queue: list[tuple[bool, int, int, Callable[[], bool]]] = []

    @property
    def are_all_free(self) -> bool:
        return self.free == self._count

    @property
    def has_free(self) -> bool:
        return self.free > 0

    def take(self) -> bool:
        if self.free <= 0:
            return False
        self.free -= 1
        return True

    def take_extra(self) -> None:
        """Take a slot even if none is free. The next one that is released then goes to nobody."""
        self.free -= 1

    def request(self, accept: Callable[[], bool], *, depth: int, has_process: bool) -> None:
        """Offer `accept` a slot when its turn comes; it returns false if it no longer wants one.

        Runs that have a process go first, and then the deepest, so that few processes wait at any time.
        """
        if not self.take():
            heapq.heappush(self._queue, (not has_process, -depth, next(self._arrivals), accept))
        elif not accept():
            self.release()

    def release(self) -> None:
        while self._queue and self.free >= 0:
            if heapq.heappop(self._queue)[-1]():
                return
        self.free += 1
        if self.on_free:
            self.on_free()
