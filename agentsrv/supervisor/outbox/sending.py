"""Sends one target its entries of the outbox, and tries again for as long as it is down."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from agentsrv.store import logs, outbox
from agentsrv.store.database import Transaction
from agentsrv.store.outbox import Backlog, Progress
from agentsrv.supervisor.outbox.target import NotSentError, Target
from fexlang.errors import FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor

_POLL_SECONDS = 0.5
_QUIET_SECONDS = 2
_LONGEST_GATHERING_SECONDS = 10
"""A burst is over when nothing has come for the first of these times, or its oldest entry has waited for the second."""
_LONGEST_PAUSE_SECONDS = 15
_PARTING_SECONDS = 5
"""A supervisor that is stopping begins no message after this time."""
_SLOW_SECONDS = 1.5
_SLOW_PAUSE_SECONDS = 60
"""After a try that took the first of these times to fail, commands leave the target alone for the second."""

_log = logging.getLogger(__name__)


class Sender:
    def __init__(self, supervisor: "Supervisor", target: Target) -> None:
        self._supervisor = supervisor
        self._target = target
        self._task: asyncio.Task[None] | None = None
        self._next_look = 0.0
        self._deadline: float | None = None
        self._pause = 0.0
        """The time between two tries, once one has failed."""
        self._last_warning = ""
        self._unsaved: tuple[Progress, str, int] | None = None
        """The result of a try, until the store has it. Otherwise a fault there would repeat the message."""

    def look(self) -> None:
        if time.monotonic() >= self._next_look and (self._task is None or self._task.done()):
            self._next_look = time.monotonic() + _POLL_SECONDS
            self._task = asyncio.create_task(self._send_all())

    async def finish(self) -> None:
        self._deadline = time.monotonic() + _PARTING_SECONDS
        if self._task:
            await self._task
        await self._send_all()

    async def _send_all(self) -> None:
        with suppress(FexError):  # the store's fault is reported by the runs, and the entries stay
            await self._save()
            while await self._supervisor.read(self._is_due) and await self._send_next():
                if self._deadline and time.monotonic() > self._deadline:
                    break

    def _is_due(self, connection: Connection) -> bool:
        target, now = self._target, time.time()
        reached = outbox.progress(connection, target.key)
        backlog = outbox.backlog(connection, target.channel, reached.sent)
        if not (backlog and outbox.is_free(connection, reached, self._supervisor.owner)):
            return False
        # A new alert gets its try whatever came before. Lineage would then hold up every command.
        has_news = backlog.newest > reached.tried and target.channel != "lineage"
        if not (has_news or self._supervisor.serving) and now < reached.slow_until:
            return False
        if self._deadline:
            return has_news or not self._pause
        return not (target.gathers and _is_gathering(backlog, now))

    async def _send_next(self) -> bool:
        """Try to send one message. False if that failed, or if it is another supervisor's turn."""
        supervisor, target = self._supervisor, self._target
        claim = partial(outbox.claim, channel=target.channel, target=target.key, owner=supervisor.owner)
        if not (reached := await supervisor.writer.commit(claim)):
            return False
        backlog = await supervisor.read(partial(outbox.backlog, channel=target.channel, sent=reached.sent))
        limit = target.batch_size(backlog.size) if backlog else 0
        entries = await supervisor.read(partial(outbox.entries, channel=target.channel, sent=reached.sent, limit=limit))
        mask, began = supervisor.secrets.mask, time.monotonic()
        items = await supervisor.read(partial(target.compose, entries, supervisor.outbox.address, mask))
        last = entries[-1].id if entries else reached.sent
        try:
            loss = await target.deliver(items, is_patient=supervisor.serving) if items else ""
        except NotSentError as error:
            assert backlog
            now = time.monotonic()
            self._pause = min(max(2 * self._pause, 1), _LONGEST_PAUSE_SECONDS)
            self._next_look = now + self._pause
            slow_until = time.time() + _SLOW_PAUSE_SECONDS if now - began > _SLOW_SECONDS else 0
            warning = f"{target.describe(entries)} was not sent, and will be tried again: {error}"
            result = Progress(reached.sent, max(backlog.newest, last), None, mask(str(error)), slow_until)
            told = reached.tried
        else:
            self._pause = 0
            warning = loss and f"{target.describe(entries)} {loss}"
            result = Progress(last, reached.tried)
            told = reached.sent
        warning = warning and mask(f"warning: {warning}")
        if warning and warning != self._last_warning:
            _log.warning("%s", warning)
        self._last_warning = warning
        self._unsaved = result, warning, max(told, reached.sent)
        await self._save()
        return not result.problem

    async def _save(self) -> None:
        if self._unsaved:
            await self._supervisor.writer.commit(partial(self._write, *self._unsaved))
            self._unsaved = None

    def _write(self, result: Progress, warning: str, told: int, transaction: Transaction) -> None:
        """Store a try's result. Its warning goes to the logs of the runs whose entries come after the id `told`."""
        target, connection = self._target, transaction.connection
        if warning:
            until = result.tried if result.problem else result.sent
            for run, top in outbox.runs_among(connection, target.channel, told, until):
                logs.append(transaction, run, top, "warning", [warning])
        outbox.save(transaction, target.channel, target.key, result)
        configured = [each.key for each in self._supervisor.outbox.targets if each.channel == target.channel]
        outbox.remove_sent(transaction, target.channel, configured)


def _is_gathering(backlog: Backlog, now: float) -> bool:
    return abs(now - backlog.last_added) < _QUIET_SECONDS and now - backlog.first_added < _LONGEST_GATHERING_SECONDS
