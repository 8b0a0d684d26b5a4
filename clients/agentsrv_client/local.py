"""The transport to a service in this process, which runs on a thread of its own."""

import os
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, TypeVar

from agentsrv import api
from agentsrv.project.folder import Project
from agentsrv.supervisor.launcher import Launcher
from fexlang.errors import Code, FexError

T = TypeVar("T")

_CHUNK_BYTES = 1 << 18


class LocalTransport:
    def __init__(self, folder: str | None, *, warm: bool) -> None:
        launcher = Launcher(Project.open(folder))
        if warm and not launcher.project.config.cluster.broker:  # there, the workers do the runs
            launcher.template()
        # Imported only now, so that the template loads on another core meanwhile.
        import asyncio

        from agentsrv.service.service import Service

        self._loop = asyncio.new_event_loop()
        self._hand_over = asyncio.run_coroutine_threadsafe
        self._thread = threading.Thread(target=self._loop.run_forever, name="supervisor", daemon=True)
        self._thread.start()
        try:
            self._service = self._await(Service.open(launcher, profile=os.environ.get("AGENTSRV_PROFILE") or None))
        except FexError:
            launcher.close()
            self._stop_loop()
            raise

    def ask(self, request: api.Request[T]) -> T:
        return self._await(self._service.ask(api.checked(request)))

    def stream(self, request: api.Stream) -> Iterator[bytes]:
        if not isinstance(request, api.ReadResult):
            chunks = self._await(self._service.download(api.checked(request))).chunks
            yield from iter(lambda: self._await(_next(chunks)), None)
            return
        with self._await(self._service.result_file(api.checked(request))).open() as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    def close(self) -> None:
        if not self._loop.is_closed():
            self._await(self._close_service())
            self._stop_loop()

    async def _close_service(self) -> None:
        import asyncio

        await self._service.close()
        # Other threads' requests get their answers first.
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def _await(self, work: Coroutine[Any, Any, T]) -> T:
        if self._loop.is_closed():
            work.close()
            raise FexError(Code.WRONG_STATE, "the client is closed")
        return self._hand_over(work, self._loop).result()

    def _stop_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _next(chunks: AsyncIterator[bytes]) -> bytes | None:
    return await anext(chunks, None)
