"""The one thread that writes to the store. Whatever has gathered while it was busy shares one commit."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

from agentsrv.store.database import Database, Transaction, store_error
from fexlang.errors import FexError

T = TypeVar("T")
_Write = tuple[Callable[[Transaction], Any], Callable[[Any], None]]


class Writer:
    """Operations take effect in the order given. One may be run twice, if another of its group fails."""

    def __init__(self, database: Database) -> None:
        self._project = database.project
        self._transaction = Transaction(database.project, database.engine.connect())
        self._loop = asyncio.get_running_loop()
        self._queue: SimpleQueue[_Write | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="store writer", daemon=True)
        self._thread.start()

    def write(self, operation: Callable[[Transaction], T], done: Callable[[T | FexError], None]) -> None:
        """Call `done`, on the loop, with the operation's result once it is durable, or with why it failed."""
        self._queue.put((operation, done))

    async def commit(self, operation: Callable[[Transaction], T]) -> T:
        future: asyncio.Future[T | FexError] = self._loop.create_future()
        self.write(operation, lambda result: None if future.done() else future.set_result(result))
        result = await future
        if isinstance(result, FexError):
            raise result
        return result

    async def close(self) -> None:
        self._queue.put(None)
        await asyncio.to_thread(self._thread.join)
        self._transaction.connection.close()

    def _work(self) -> None:
        queue = self._queue
        while True:
            taken = [queue.get()]
            while not queue.empty():
                taken.append(queue.get())
            if group := [write for write in taken if write]:
                self._loop.call_soon_threadsafe(self._deliver, group, self._commit(group))
            if len(group) < len(taken):
                return

    def _commit(self, group: list[_Write]) -> list[Any]:
        transaction = self._transaction
        begun = False
        try:
            transaction.begin()
            begun = True
            results = [operation(transaction) for operation, _ in group]
            transaction.commit()
        except Exception as error:
            transaction.rollback()
            if begun and len(group) > 1:
                return [self._commit([write])[0] for write in group]
            return [error if isinstance(error, FexError) else store_error(self._project, error)] * len(group)
        return results

    def _deliver(self, group: list[_Write], results: list[Any]) -> None:
        for (_, done), result in zip(group, results, strict=True):
            try:
                done(result)
            except Exception as error:
                self._loop.call_exception_handler({"message": "after a commit", "exception": error})
