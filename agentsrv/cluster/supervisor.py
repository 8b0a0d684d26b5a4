"""A supervisor in a cluster. Every run that it admits goes to a queue, and the store tells it how each has ended."""

import asyncio
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from msgspec import msgpack
from sqlalchemy import Connection

from agentsrv.cluster.broker import Broker, BrokerSender, address_of
from agentsrv.cluster.polling import Polling
from agentsrv.cluster.sent import SentRun
from agentsrv.project.run_files import RunFiles
from agentsrv.protocol import Outcome
from agentsrv.store import claims, logs, placements, runs, workers
from agentsrv.store.database import Transaction, dead
from agentsrv.store.postgresql import notices, sharing
from agentsrv.store.postgresql.database import PostgreSQL
from agentsrv.supervisor.launcher import Launcher
from agentsrv.supervisor.run import SupervisedRun
from agentsrv.supervisor.supervisor import STOPPED, Supervisor
from agentsrv.supervisor.waits import Key
from fexlang.errors import Code, FexError

T = TypeVar("T")

WATCH_SECONDS = 1.0


class ClusterSupervisor(Supervisor):
    database: PostgreSQL
    kind_of_run = SentRun

    def __init__(self, launcher: Launcher, *, serving: bool = False, profile: str | None = None) -> None:
        self._address = address_of(launcher.project.config.cluster, launcher.project.root)
        self._is_broker_checked = False
        super().__init__(launcher, serving=serving, profile=profile)
        self.sent: dict[int, SentRun] = {}
        """The top runs among them are `live` too."""
        self.polling = Polling(self._hear)
        self._read: list[int] = []
        self._reading: asyncio.Task[None] | None = None
        self._has_news = False
        self._has_checked_key = False
        self._next_watch = 0.0
        self._warned: set[tuple[int, str]] = set()
        self._notices = notices.Notices(self.database, self.owner, self._hear, self._hear_of)
        self.waits.on_change = self._tell_others

    async def start(self) -> None:
        # Again, now that others can see us: two that start together have not seen each other yet.
        await asyncio.to_thread(sharing.check_folder, self.database, self.owner)
        root, known = str(self.project.root), await self.read(workers.identity)
        if known is None or known[1] != root:
            known = await self.writer.commit(partial(workers.ensure_identity, root=root))
        self.broker = Broker(self._address, known[0])
        self.broker_sender = BrokerSender(self.broker, self.secrets.mask)
        if self.serving:
            await self._check_tls()
        await self._notices.listen()
        await super().start()

    async def submit(
        self,
        plan: runs.Plan,
        alongside: Callable[[Transaction, int], None] | None = None,
        files: RunFiles | None = None,
    ) -> int:
        # Not at the start, since a command that only looks needs no key.
        if not self._has_checked_key:
            await self.read(workers.check_key)
            self._has_checked_key = True
        await self._check_tls()
        return await super().submit(plan, alongside)  # `files` were read before those waits

    async def check_broker(self) -> None:
        """Fail if the broker is up and the URL cannot work, since Celery would try again for ever."""
        if refusal := await asyncio.to_thread(self.broker.refusal):
            raise FexError(Code.BAD_CONFIGURATION, f"cluster.broker: {self.secrets.mask(refusal)}")
        self._is_broker_checked = True

    async def _check_tls(self) -> None:
        if self.broker.tls and not self._is_broker_checked:
            await self.check_broker()

    async def cancel(self, run: int) -> None:
        def ask(transaction: Transaction) -> None:
            runs.recover(transaction)
            if not claims.stop(transaction, run, runs.CANCELLED):
                runs.ask_cancel(transaction, run)

        await self.writer.commit(ask)

    def forget(self, run: SupervisedRun) -> None:
        if not run.is_here:
            self.sent.pop(run.id, None)
        if isinstance(run, SentRun) and run.is_polled:
            self.polling.remove()
        if run.is_here or run.is_top:  # a child that we sent may also be one that we claimed
            super().forget(run)

    def write_and_tidy(
        self,
        operation: Callable[[Transaction], T],
        done: Callable[[T | FexError], None],
        *,
        sync: bool,
        new_runs: int = 0,
    ) -> None:
        """Write an operation, and in the same commit remove the placements whose replies have been read."""
        read, self._read = self._read, []

        def both(transaction: Transaction) -> T:
            placements.remove(transaction, read)
            return operation(transaction)

        def stored(result: T | FexError) -> None:
            if isinstance(result, FexError):
                self._read += read
            done(result)

        self.writer.write(both, stored, sync=sync, new_runs=new_runs)

    def _tell_others(self, key: Key) -> None:
        if key[0] != "agent":  # its runs wait in their queues
            self.writer.write(partial(notices.tell_all, topic=_topic(key)), lambda _: None, sync=False)

    def _hear_of(self, topic: str) -> None:
        self.waits.retry_where(lambda key: _topic(key) == topic)

    def _kill_all_work(self) -> None:
        super()._kill_all_work()
        for run in list(self.sent.values()):
            run.conclude(placements.Reply(runs.CUT_OFF))  # its host is told by whoever settles our runs

    def _take_orphans(self, transaction: Transaction) -> list[tuple[int, SupervisedRun]]:
        adopted = super()._take_orphans(transaction)
        placements.remove(transaction, [number for number, _ in adopted])
        for number, run in adopted:
            assert isinstance(run, SentRun)
            run.place(transaction, number)
        return adopted

    async def _end_working_runs(self, grace: float, hurry: asyncio.Event) -> None:
        """Stop the runs that were sent, as on one machine, unless this is a server: its runs go on without it."""
        for run in [] if self.serving else [run for run in self.sent.values() if run.is_top]:
            run.stop(STOPPED)
        await super()._end_working_runs(grace, hurry)
        while self.live and not self.serving:
            await self.ending(next(iter(self.live))).wait()
        self._notices.close()
        self.polling.close()
        if self._reading:
            await self._reading
        await asyncio.to_thread(self.broker_sender.close)

    async def _leave(self) -> None:
        if self.live or self.sent or self._read:
            await self.writer.commit(partial(runs.abandon, owner=self.owner))

    async def _do_chores(self) -> None:
        await super()._do_chores()
        if self.sent or self.live:
            self._hear()
        if self._read:
            self.write_and_tidy(lambda _: None, lambda _: None, sync=False)
        if time.monotonic() >= self._next_watch:
            self._next_watch = time.monotonic() + WATCH_SECONDS
            await self._watch()

    async def _watch(self) -> None:
        with suppress(FexError):  # the store may have no connection to spare, and the ticks do without
            await self._notices.listen()
        for sender in await self.read(lambda connection: dead(connection, placements.senders(connection))):
            await self.writer.commit(partial(_abandon_if_dead, sender))
        stranded = await self.read(self._stranded) if self.sent else {}
        for (top, queue), run in stranded.items():
            if (top, queue) not in self._warned:
                line = f"warning: run {run} waits for the queue {queue}, which no worker serves"
                await self.writer.commit(partial(logs.append, run=run, top=top, kind="warning", lines=[line]))
        self._warned = set(stranded)

    def _stranded(self, connection: Connection) -> dict[tuple[int, str], int]:
        return claims.stranded(connection, self.owner, list(workers.serving(connection)))

    def _hear(self) -> None:
        self._has_news = True
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read_news())

    async def _read_news(self) -> None:
        with suppress(FexError):  # the next tick tries again
            while self._has_news:
                self._has_news = False
                for run, reply, stop in await self.read(partial(placements.news, owner=self.owner)):
                    if reply and run in self.sent:
                        self._read.append(run)
                        self.polling.note_reply()
                        self.sent[run].conclude(self._reply(run, reply))
                    elif stop and run in self.live:
                        self.live[run].stop(msgpack.decode(stop, type=Outcome))

    def _reply(self, run: int, stored: bytes) -> placements.Reply:
        try:
            return placements.reply_of(self.database.keys, run, stored)
        except FexError as error:
            return placements.Reply(runs.failed(error))


def _topic(key: Key) -> str:
    """Shorten a key to a checksum, since a notice has little room."""
    return str(zlib.crc32(ascii(key).encode()))


def _abandon_if_dead(owner: str, transaction: Transaction) -> None:
    if dead(transaction.connection, [owner]):
        runs.abandon(transaction, owner)
