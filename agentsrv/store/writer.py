"""The one thread that writes to the store. Whatever has gathered while it was busy shares one commit."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from msgspec import Struct

from agentsrv.store.database import STORE_FAULTS, Database, Transaction, store_error
from fexlang.errors import Code, FexError

T = TypeVar("T")

_MOST_UNSYNCED_SECONDS = 0.1


class _Write(Struct):
    operation: Callable[[Transaction], Any]
    done: Callable[[Any], None]
    sync: bool
    failed: Callable[[FexError], None] | None


class Writer:
    """Operations take effect in the order given. One may be run twice, if another of its group fails."""

    def __init__(self, database: Database) -> None:
        self._project = database.project
        self._transaction = Transaction(database.project, database.engine.connect())
        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._closed = False
        self._sync_by = 0.0
        self._thread = threading.Thread(target=self._work, name="store writer", daemon=True)
        self._thread.start()

    def write(
        self,
        operation: Callable[[Transaction], T],
        done: Callable[[T | FexError], None],
        *,
        sync: bool = True,
        failed: Callable[[FexError], None] | None = None,
    ) -> None:
        """Call `done`, on the loop, with the operation's result once it is committed, or with why it failed.

        Without `sync` the commit survives any kill at once, but a power cut only a moment later: waiting for the disk
        twice a row would set the pace of a fan-out. `failed` is called on this thread, before the next operation.
        """
        self._queue.put(_Write(operation, done, sync, failed))

    async def commit(self, operation: Callable[[Transaction], T]) -> T:
        if self._closed:
            raise FexError(Code.SERVER_UNAVAILABLE, "the supervisor has stopped")
        future: asyncio.Future[T | FexError] = self._loop.create_future()
        self.write(operation, lambda result: None if future.done() else future.set_result(result))
        result = await future
        if isinstance(result, FexError):
            raise result
        return result

    async def close(self) -> None:
        self._closed = True
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)
        self._transaction.connection.close()

    def _work(self) -> None:
        queue = self._queue
        while True:
            taken = [self._next()]
            while not queue.empty():
                taken.append(queue.get())
            if group := [write for write in taken if write]:
                self._loop.call_soon_threadsafe(self._deliver, group, self._commit(group))
            if len(group) < len(taken):
                return

    def _next(self) -> _Write | None:
        if self._sync_by:
            if (left := self._sync_by - time.monotonic()) > 0:
                with suppress(Empty):
                    return self._queue.get(timeout=left)
            self._sync_by = 0.0
            with suppress(*STORE_FAULTS):  # the next commit meets the same fault, and has someone to tell
                self._transaction.sync()
        return self._queue.get()

    def _commit(self, group: list[_Write]) -> list[Any]:
        transaction = self._transaction
        sync = any(write.sync for write in group)
        begun = False
        try:
            transaction.begin(sync=sync)
            begun = True
            results = [write.operation(transaction) for write in group]
            transaction.commit()
        except Exception as cause:
            with suppress(*STORE_FAULTS):
                transaction.rollback()
            if begun and len(group) > 1:
                return [self._commit([write])[0] for write in group]
            error = cause if isinstance(cause, FexError) else store_error(self._project, cause)
            for write in group:
                if write.failed:
                    write.failed(error)
            return [error] * len(group)
        if not (sync or self._sync_by):
            self._sync_by = time.monotonic() + _MOST_UNSYNCED_SECONDS
        return results

    def _deliver(self, group: list[_Write], results: list[Any]) -> None:
        for write, result in zip(group, results, strict=True):
            try:
                write.done(result)
            except Exception as error:
                self._loop.call_exception_handler({"message": "after a commit", "exception": error})
