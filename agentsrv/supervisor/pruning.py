"""Removes the history that is older than `[history] keep_days`, in the background and in small commits."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from agentsrv.store import retention
from fexlang.errors import FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor

EVERY_SECONDS = 600.0
_HUNDREDTH_OF_A_DAY = 864
"""In seconds. A short history is pruned more often, so that it never holds much more than it should."""
_PARTING_SECONDS = 0.2
"""What a command spends on it after its run, so that a project with only short runs keeps up too."""


class Pruning:
    """Removes old history. Only a supervisor that serves or has run something does: looking changes nothing."""

    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._task: asyncio.Task[None] | None = None
        self._next_look = 0.0
        self._deadline = float("inf")

    def look(self) -> None:
        supervisor, now = self._supervisor, time.monotonic()
        is_due = now >= self._next_look and (self._task is None or self._task.done())
        if is_due and (supervisor.serving or supervisor.live or supervisor.ended):
            self._next_look = now + min(
                EVERY_SECONDS, supervisor.project.config.history.keep_days * _HUNDREDTH_OF_A_DAY
            )
            self._task = asyncio.create_task(self._prune())

    async def finish(self) -> None:
        self.look()
        self._deadline = time.monotonic() + _PARTING_SECONDS
        if self._task:
            await self._task

    async def _prune(self) -> None:
        supervisor = self._supervisor
        with suppress(FexError):  # the store's fault is reported by the runs
            await supervisor.read(partial(retention.remove_spent_work_folders, supervisor.project))
            while batch := await supervisor.read(partial(retention.prepare, supervisor.project, time.time())):
                began = time.monotonic()
                await supervisor.writer.commit(partial(retention.remove, batch))
                if began > self._deadline:
                    return
                # Other processes get at least half of the store's time.
                await asyncio.sleep(min(time.monotonic() - began, 1))
