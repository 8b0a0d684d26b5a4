"""The one connection that writes to the store. Whatever has gathered while it was busy shares one commit.

A commit that may take long, through its work, a slow disk, the network or another process, is made on a thread. Any
other is made on the loop, since waking a thread and being woken by it takes longer than the commit itself.
"""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct

from agentsrv.store.database import Database, InDoubt, Transaction
from fexlang.errors import Code, FexError

T = TypeVar("T")

_MOST_UNSYNCED_SECONDS = 0.1
_FAULT_SECONDS = 60.0
_QUICK_SYNC_SECONDS = 0.001
_SYNCS_AVERAGED = 16
_SLOW_DISK_SECONDS = 5.0
"""How long a disk that was found slow is taken to stay so."""


class _Write(Struct):
    operation: Callable[[Transaction], Any]
    done: Callable[[Any], None]
    sync: bool
    failed: Callable[[FexError], None] | None
    is_brief: bool
    new_runs: int


class _Disk:
    """Tells from the latest syncs whether the loop can afford to wait for the next."""

    def __init__(self) -> None:
        self._mean_wait = 0.0
        self._slow_until = 0.0

    @property
    def is_quick(self) -> bool:
        return time.monotonic() >= self._slow_until

    def timed(self, commit: Callable[[], T]) -> T:
        waited = time.thread_time() - time.monotonic()
        result = commit()
        waited += time.monotonic() - time.thread_time()
        self._mean_wait += (waited - self._mean_wait) / _SYNCS_AVERAGED
        if self._mean_wait > _QUICK_SYNC_SECONDS:
            self._mean_wait, self._slow_until = 0.0, time.monotonic() + _SLOW_DISK_SECONDS
        return result


class Writer:
    """Commits operations in order. One may be run again, if another of its group or the connection fails."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._transaction = database.transaction(leased=True)
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "store writer")
        self._disk = _Disk()
        self._waiting: list[_Write] = []
        self._last_calls: list[Callable[[], None]] = []
        self._on_thread: asyncio.Future[list[Any]] | None = None
        self._sync_timer: asyncio.TimerHandle | None = None
        self._sync_is_due = False
        self._closed = False
        self._is_open = True
        self._failing_until = 0.0

    @property
    def is_failing(self) -> bool:
        """Whether the latest write failed through the store's fault. It lapses, as nobody may try again meanwhile."""
        return time.monotonic() < self._failing_until

    def write(
        self,
        operation: Callable[[Transaction], T],
        done: Callable[[T | FexError], None],
        *,
        sync: bool = True,
        failed: Callable[[FexError], None] | None = None,
        is_brief: bool = True,
        new_runs: int = 0,
    ) -> None:
        """Queue an operation. Call `done`, on the loop, with its result once it is committed, or with why it failed.

        Without `sync` the commit survives any kill at once, but a power cut only a moment later: waiting for the disk
        twice a row would set the pace of a fan-out. `failed` is called on the thread, before the next operation.

        A brief operation is `concurrent`: see `Transaction.atomically`, also for `new_runs`.
        """
        if not self._waiting:
            self._loop.call_soon(self._go_on)
        self._waiting.append(_Write(operation, done, sync, failed, is_brief, new_runs))

    def before_next_commit(self, callback: Callable[[], None]) -> None:
        """Call back just before the next group is closed, so that many wishes can become its last operation."""
        self._last_calls.append(callback)
        self._loop.call_soon(self._go_on)

    async def commit(self, operation: Callable[[Transaction], T]) -> T:
        """Commit an operation that may take long, and return its result once it is on the disk."""
        if self._closed:
            raise FexError(Code.SERVER_UNAVAILABLE, "the supervisor has stopped")
        future: asyncio.Future[T | FexError] = self._loop.create_future()

        def done(result: T | FexError) -> None:
            if not future.done():
                future.set_result(result)

        self.write(operation, done, is_brief=False)
        result = await future
        if isinstance(result, FexError):
            raise result
        return result

    async def close(self) -> None:
        self._closed = True
        while self._waiting or self._last_calls or self._on_thread:
            await (asyncio.wait([self._on_thread]) if self._on_thread else asyncio.sleep(0))
        if self._sync_timer:
            self._sync_timer.cancel()
        self._thread.shutdown()
        self._transaction.close()
        self._is_open = False

    def _go_on(self) -> None:
        if self._on_thread or not self._is_open:
            return
        while self._last_calls:
            self._last_calls.pop()()
        if self._sync_is_due:
            self._sync_is_due, self._sync_timer = False, None
            self._hand_over([], self._sync)
        elif group := self._waiting:
            self._waiting = []
            sync = any(write.sync for write in group)
            if self._database.is_local and all(write.is_brief for write in group) and (not sync or self._disk.is_quick):
                self._sync_timer = self._sync_timer or self._loop.call_later(_MOST_UNSYNCED_SECONDS, self._want_sync)
                if (results := self._commit_at_once(group, sync)) is not None:
                    self._deliver(group, results)
                    return
            self._hand_over(group, lambda: self._commit_patiently(group))

    def _hand_over(self, group: list[_Write], work: Callable[[], list[Any]]) -> None:
        def ended(future: asyncio.Future[list[Any]]) -> None:
            self._on_thread = None
            self._deliver(group, future.result())
            self._go_on()

        self._on_thread = self._loop.run_in_executor(self._thread, work)
        self._on_thread.add_done_callback(ended)

    def _want_sync(self) -> None:
        self._sync_is_due = True
        self._go_on()

    def _sync(self) -> list[Any]:
        # The next commit meets the same fault, and has someone to tell.
        with suppress(OSError, *self._database.faults):
            self._transaction.sync()
        return []

    def _commit_at_once(self, group: list[_Write], sync: bool) -> list[Any] | None:
        """Try to commit on the loop. None leaves it to the thread, which waits for a lock and reports other faults."""
        commit = partial(self._transaction.atomically, partial(_perform, group), sync=sync, patient=False)
        try:
            return self._disk.timed(commit) if sync else commit()
        except Exception:
            return None

    def _commit_patiently(self, group: list[_Write]) -> list[Any]:
        begun = False

        def perform(transaction: Transaction) -> list[Any]:
            nonlocal begun
            begun = True
            return _perform(group, transaction)

        try:
            return self._transaction.atomically(
                perform,
                sync=any(write.sync for write in group),
                concurrent=all(write.is_brief for write in group),
                new_runs=sum(write.new_runs for write in group),
            )
        except Exception as cause:
            if begun and len(group) > 1 and not (isinstance(cause, InDoubt) or self._database.is_busy(cause)):
                return [self._commit_patiently([write])[0] for write in group]
            error = cause if isinstance(cause, FexError) else self._database.error(cause)
            if type(cause).__name__ == "OperationalError":  # the name that every driver gives to such faults
                self._failing_until = time.monotonic() + _FAULT_SECONDS
            for write in group:
                if write.failed:
                    write.failed(error)
            return [error] * len(group)

    def _deliver(self, group: list[_Write], results: list[Any]) -> None:
        if self._failing_until and results and not isinstance(results[-1], FexError):
            self._failing_until = 0.0
        for write, result in zip(group, results, strict=True):
            try:
                write.done(result)
            except Exception as error:
                self._loop.call_exception_handler({"message": "after a commit", "exception": error})


def _perform(group: list[_Write], transaction: Transaction) -> list[Any]:
    return [write.operation(transaction) for write in group]
