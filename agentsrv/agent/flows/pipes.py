"""FOR EACH duration: batches of the rows that arrive through a named pipe."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from itertools import count

from msgspec import Struct, structs

from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.records import Records
from agentsrv.agent.flows.rows import Stored, select
from agentsrv.flow.host import Batch, Variables
from agentsrv.flow.journal import Journal, part_of
from agentsrv.project.path_limits import safe_path
from agentsrv.state import FileDef, Hold
from fexlang.flows.nodes import EachRows

# A fast writer's batch is closed early, so that memory stays bounded.
_LARGEST_BATCH = 64 * 2**20


class Ended(Struct):
    """The journal's note that the writer closed the pipe, so that a resume does not wait for another."""


async def open_pipe(
    context: Context, journal: Journal, iteration: EachRows, position: str | None, variables: Variables
) -> "PipedRows | None":
    """Start reading rows from a named pipe. None if the source is no pipe."""
    written = await context.trimmed(iteration.source, variables)
    name = safe_path(written)

    def look(frame: Frame) -> tuple[str, Records] | None:
        from agentsrv.data.rows import has_quotes, has_titles, pipe_of
        from agentsrv.data.sources.lookup import checked_name

        path = pipe_of(checked_name(written, frame.agent), frame.agent)
        if path is None:
            return None
        return path, Records(titled=has_titles(name, frame.agent), quoted=has_quotes(name, frame.agent))

    found = await context.blocking(look, variables)
    if found is None or iteration.period is None:
        return None
    path, records = found
    period = await context.seconds(iteration.period, variables)

    async def store(content: bytes) -> Stored:
        def read(frame: Frame) -> Stored:
            copy = frame.agent.work_file(os.path.splitext(path)[1] or ".csv")
            copy.write_bytes(content)
            agent = frame.agent
            agent.state = agent.state.copy()
            agent.state.filedefs[os.path.basename(name).upper()] = FileDef(str(copy))
            stored = select(name, iteration, frame)
            copy.unlink()
            return structs.replace(stored, size=max(stored.count, 1))

        return await context.with_data(read, variables)

    return PipedRows(context, journal, position, _Pipe(path, period, records), store)


class _Pipe:
    def __init__(self, path: str, period: float, records: Records) -> None:
        self._path = path
        self._period = period
        self._records = records
        self._arrived = asyncio.Event()
        self._descriptor = -1
        self.at_end = False
        self.stopping = False

    def open(self) -> None:
        self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def stop(self) -> None:
        self.stopping = True
        self._arrived.set()

    async def next_batch(self) -> bytes | None:
        """The titles and the whole records that arrive within one period of the first; None when there are no more."""
        while not self._records.whole and not (self.at_end or self.stopping):
            await self._read()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._period):
                while self._records.whole < _LARGEST_BATCH and not (self.at_end or self.stopping):
                    await self._read()
        return self._records.take()

    async def _read(self) -> None:
        loop = asyncio.get_running_loop()
        self._arrived.clear()
        loop.add_reader(self._descriptor, self._arrived.set)
        try:
            await self._arrived.wait()
        finally:
            loop.remove_reader(self._descriptor)
        if self.stopping:
            return
        with suppress(BlockingIOError):
            data = os.read(self._descriptor, 2**20)
            self._records.add(data)
            self.at_end = not data


class PipedRows:
    """The batches of a pipe. It is read, and each batch stored, however long the runs of earlier batches take."""

    def __init__(
        self,
        context: Context,
        journal: Journal,
        position: str | None,
        pipe: _Pipe,
        store: Callable[[bytes], Awaitable[Stored]],
    ) -> None:
        self.total: int | None = None
        self.sample: Hold | None = None
        self._agent = context.frame_with({}).agent
        self._journal = journal
        self._position = position
        self._pipe = pipe
        self._store = store
        self._arrivals: asyncio.Queue[Stored | None] = asyncio.Queue()
        self._reading = asyncio.ensure_future(self._read())

    async def batches(self) -> AsyncIterator[Batch]:
        number = 0
        while stored := await self._arrivals.get():
            number += 1
            self.sample = stored.hold
            yield next(stored.batches(self._agent, number))
        await self._reading
        self.total = number

    async def close(self) -> None:
        """Stop reading, after storing what has been taken from the pipe for a resume."""
        self._pipe.stop()
        await asyncio.gather(self._reading, return_exceptions=True)

    async def _read(self) -> None:
        keys = (part_of(self._position, f"rows {number}") for number in count(1))
        try:
            key = next(keys)
            while stored := await self._journal.recall(key, Stored):
                self._arrivals.put_nowait(stored)
                key = next(keys)
            if await self._journal.recall(part_of(self._position, "rows ended"), Ended):
                return
            self._pipe.open()
            while content := await self._pipe.next_batch():
                stored = await self._store(content)
                if stored.count:
                    await self._journal.record(key, stored)
                    self._arrivals.put_nowait(stored)
                    key = next(keys)
            if self._pipe.at_end:
                await self._journal.record(part_of(self._position, "rows ended"), Ended())
        finally:
            self._pipe.close()
            self._arrivals.put_nowait(None)
