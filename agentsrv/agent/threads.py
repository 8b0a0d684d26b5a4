"""Crossing between the interpreter's thread, which blocks, and the link's loop, which must not."""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, TypeVar

from agentsrv.agent.cancelling import Cancelled, CancelScope

T = TypeVar("T")
Job = Callable[[], None]


class LoopTask(Generic[T]):
    """A coroutine on the loop for which a thread waits. Meanwhile the thread does the jobs that are handed to it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, scope: CancelScope) -> None:
        self._loop = loop
        self._scope = scope
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._task: asyncio.Future[T]
        self._cancelled = False

    def hand(self, job: Job) -> None:
        self._jobs.put(job)

    def wait(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run the coroutine, and do handed jobs until it has ended, also after a cancel."""
        with self._scope.interruptible(lambda: self._loop.call_soon_threadsafe(self._cancel)):
            self._loop.call_soon_threadsafe(self._start, work)
            while job := self._jobs.get():
                job()
            if self._task.cancelled():
                raise Cancelled
            return self._task.result()

    def _start(self, work: Callable[[], Awaitable[T]]) -> None:
        self._task = asyncio.ensure_future(work())
        self._task.add_done_callback(lambda _: self._jobs.put(None))

    def _cancel(self) -> None:
        # Once only: a second cancel would cut the coroutine's clean-up short.
        if hasattr(self, "_task") and not self._cancelled:
            self._cancelled = True
            self._task.cancel()


def on_new_thread(job: Job) -> None:
    threading.Thread(target=job, daemon=True).start()


async def off_loop(work: Callable[[], T], scope: CancelScope, start: Callable[[Job], None] = on_new_thread) -> T:
    """Do blocking work on a thread. If this is cancelled, the work is stopped and has ended before this does."""
    result: Future[T] = Future()

    def job() -> None:
        try:
            scope.check()
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    ended = asyncio.wrap_future(result)
    start(job)
    try:
        return await asyncio.shield(ended)
    except asyncio.CancelledError:
        scope.cancel()
        while not ended.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([ended])
        ended.exception()  # seen, so that asyncio does not report it
        raise
