"""Sends one target its entries of the outbox, and tries again for as long as it is down."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row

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
_SLOW_PAUSE_FACTOR = 20
"""After a try that took longer than this to fail, commands leave the target alone for so many times as long."""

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
        self._unsaved: Callable[[Transaction], None] | None = None
        """Stores a try's result. It is kept until that works, or a fault of the store would repeat the message."""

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
        supervisor, target, mask = self._supervisor, self._target, self._supervisor.secrets.mask
        if not (turn := await supervisor.writer.commit(self._take_turn)):
            return False
        reached, backlog, entries = turn
        items = await supervisor.read(partial(target.compose, entries, supervisor.outbox.address, mask))
        began = None
        try:
            await asyncio.to_thread(target.prepare)
            began = time.monotonic()
            loss = await target.deliver(items, is_patient=supervisor.serving) if items else ""
        except NotSentError as error:
            took = time.monotonic() - began if began else 0
            slow_until = time.time() + took * _SLOW_PAUSE_FACTOR if took > _SLOW_SECONDS else 0
            result = Progress(reached.sent, backlog.newest, None, mask(str(error)), slow_until)
            warning = f"was not sent, and will be tried again: {error}"
            self._pause = min(max(2 * self._pause, 1), _LONGEST_PAUSE_SECONDS)
            self._next_look = time.monotonic() + self._pause
        else:
            result, warning, self._pause = Progress(entries[-1].id, reached.tried), loss, 0
        warning = warning and mask(f"warning: {target.describe(entries)} {warning}")
        if warning and warning != self._last_warning:
            _log.warning("%s", warning)
        self._last_warning = warning
        self._unsaved = partial(self._write, reached, result, warning)
        await self._save()
        return not result.problem

    def _take_turn(self, transaction: Transaction) -> tuple[Progress, Backlog, Sequence[Row[Any]]] | None:
        """Claim the target, if it is still due, and read the entries of its next message."""
        target, connection = self._target, transaction.connection
        if not self._is_due(connection):
            return None
        reached = outbox.progress(connection, target.key)
        backlog = outbox.backlog(connection, target.channel, reached.sent)
        assert backlog
        outbox.save(transaction, target.channel, target.key, reached._replace(owner=self._supervisor.owner))
        return (
            reached,
            backlog,
            outbox.entries(connection, target.channel, reached.sent, target.batch_size(backlog.size)),
        )

    async def _save(self) -> None:
        if self._unsaved:
            await self._supervisor.writer.commit(self._unsaved)
            self._unsaved = None

    def _write(self, before: Progress, result: Progress, warning: str, transaction: Transaction) -> None:
        """Store a try's result, and put its warning into the logs of the runs. Each hears of one failure only."""
        target, connection = self._target, transaction.connection
        if warning:
            told = max(before.sent, before.tried) if result.problem else before.sent
            until = result.tried if result.problem else result.sent
            for run, top in outbox.runs_among(connection, target.channel, told, until):
                logs.append(transaction, run, top, "warning", [warning])
        outbox.save(transaction, target.channel, target.key, result)
        configured = [each.key for each in self._supervisor.outbox.targets if each.channel == target.channel]
        outbox.remove_sent(transaction, target.channel, configured)


def _is_gathering(backlog: Backlog, now: float) -> bool:
    return abs(now - backlog.last_added) < _QUIET_SECONDS and now - backlog.first_added < _LONGEST_GATHERING_SECONDS
