"""Gives ON ERROR steps their time after a timeout."""

import asyncio
from collections.abc import Awaitable, Collection
from contextlib import suppress

from agentsrv.flow.host import Host
from agentsrv.protocol import GRACE_SECONDS


async def handle_error(host: Host, steps: Awaitable[None], *, timed_out: bool) -> None:
    """Run a flow's ON ERROR steps. A timeout, before them or while they run, leaves them `GRACE_SECONDS`."""
    handlers = asyncio.ensure_future(steps)
    with host.handling_error(handlers):
        if timed_out:
            await _in_grace(host, handlers)
            return
        try:
            await asyncio.shield(handlers)
        except asyncio.CancelledError:
            if host.timed_out:
                await _in_grace(host, handlers)
            else:
                cancel_once(handlers)
                await until_ended([handlers])
            raise


async def _in_grace(host: Host, handlers: asyncio.Task[None]) -> None:
    with host.in_grace():
        await end_within_grace([handlers])
    await handlers


async def end_within_grace(tasks: Collection[asyncio.Task[None]]) -> None:
    """Wait for the tasks to end, and cancel those that take longer than `GRACE_SECONDS`."""
    timers = [asyncio.get_running_loop().call_later(GRACE_SECONDS, cancel_once, task) for task in tasks]
    await until_ended(tasks)
    for timer in timers:
        timer.cancel()


async def until_ended(tasks: Collection[asyncio.Task[None]]) -> None:
    """Wait for the tasks, whatever further timeouts come. For a caller that has been cancelled already."""
    while not all(task.done() for task in tasks):
        with suppress(asyncio.CancelledError):
            await asyncio.wait(tasks)


def cancel_once(task: asyncio.Task[None]) -> None:
    """Cancel a task, unless that has been done: a second cancel would cut its clean-up short."""
    if not task.cancelling():
        task.cancel()
