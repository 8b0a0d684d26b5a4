"""A supervisor that also claims runs, for as long as it has free slots."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Collection
from concurrent.futures import Future
from functools import partial

from agentsrv.cluster.claimed import ClaimedRun
from agentsrv.cluster.supervisor import ClusterSupervisor
from agentsrv.store import claims, runs, workers
from agentsrv.supervisor.launcher import Launcher
from agentsrv.supervisor.signals import stop_signals
from fexlang.errors import Code, FexError

_DRAIN_PAUSE_SECONDS = 0.05
_CERTIFICATE_SECONDS = 2

_log = logging.getLogger(__name__)


class WorkerSupervisor(ClusterSupervisor):
    def __init__(self, launcher: Launcher, name: str | None, queues: tuple[str, ...]) -> None:
        super().__init__(launcher)
        from agentsrv.cluster.consumer import Consumer  # only now is Celery known to be there

        self._make_consumer = Consumer
        self._consumer: Consumer | None = None
        host, pid, slots = socket.gethostname(), os.getpid(), self.project.config.agents.maximum
        self.description = workers.Worker(
            name or f"{host}:{pid}", host, pid, queues, slots, os.cpu_count() or 1, time.time()
        )
        self._is_paused = False
        self._found_nothing = False
        self._slots_to_fill = 0
        self._is_announced = False
        self.slots.on_free = self._fill

    async def work(self, stop: asyncio.Event, hurry: asyncio.Event) -> None:
        """Claim and do runs until `stop`, and then go on until they have ended or `hurry`."""
        await self.check_broker()
        await self.read(workers.check_key)  # before it can claim a run
        ready, has_ended = asyncio.Event(), asyncio.Event()
        self._consumer = self._make_consumer(
            self.broker,
            self.description.queues,
            delivered=self._delivered,
            ready=partial(self.loop.call_soon_threadsafe, ready.set),
            ended=lambda: self.loop.is_closed() or self.loop.call_soon_threadsafe(has_ended.set),
        )
        untrusted = asyncio.create_task(self._await_untrusted_certificate())
        untrusted.add_done_callback(lambda _: has_ended.set())
        try:
            await _first_of(ready, stop, has_ended)
            if ready.is_set():
                await self._describe()
                name, queues = self.description.name, ", ".join(self.description.queues)
                _log.info("worker %s takes runs of %s from the queues: %s", name, self.project.root, queues)
            await _first_of(stop, has_ended)
            await self._drain(hurry)
            if untrusted.done():
                raise FexError(Code.BAD_CONFIGURATION, f"cluster.broker: {untrusted.result()}")
            if has_ended.is_set():
                raise FexError(Code.SERVER_UNAVAILABLE, "the worker has stopped, because it cannot use the broker")
        finally:
            untrusted.cancel()
            self.description.draining = True
            await asyncio.to_thread(self._consumer.close)

    def announce_after_commit(self, queue: str) -> None:
        self.writer.write(lambda _: None, lambda _: self.broker_sender.send(queue), sync=False)

    async def claim_child_of(self, parents: set[int]) -> bool:
        if not await self.read(partial(claims.any_child_waits, parents=parents, queues=self.description.queues)):
            return False
        self.slots.take_extra()
        return await self._claim(own_only=self.description.draining, parents=parents)

    async def _await_untrusted_certificate(self) -> str:
        """End when a broker that was away is back with a certificate that Celery would refuse for ever."""
        while True:
            await asyncio.sleep(_CERTIFICATE_SECONDS)
            is_away = self._consumer and not self._consumer.is_connected
            if is_away and (fault := await asyncio.to_thread(self.broker.certificate_fault)):
                return fault

    async def _drain(self, hurry: asyncio.Event) -> None:
        """Let the runs at work end. Their own children are still claimed, since no other worker may be left to."""
        self.description.draining = True
        _log.info("draining: the runs at work go on to their end; another signal interrupts them now")
        self.writer.write(partial(workers.enter, owner=self.owner, worker=self.description), lambda _: None)
        while self.live or not self.slots.are_all_free:
            if hurry.is_set():
                return
            if not (self.sent and self.slots.take() and await self._claim(own_only=True)):
                await asyncio.sleep(_DRAIN_PAUSE_SECONDS)

    async def _describe(self) -> None:
        await self.writer.commit(partial(workers.enter, owner=self.owner, worker=self.description))

    async def _start_afresh(self) -> None:
        await super()._start_afresh()
        if not self.lease.lost:
            self._resume()
            await self._describe()

    async def _watch(self) -> None:
        await super()._watch()
        for queue in self.description.queues if self._has_room else ():
            if await self.read(partial(claims.any_waits, queue=queue)):
                self.broker_sender.send(queue)

    @property
    def _has_room(self) -> bool:
        return self.slots.has_free and not self.description.draining and not self.lease.lost

    def _fill(self) -> None:
        """Use a free slot without waiting for a message: the commit that ends one run claims the next."""
        if self._found_nothing:
            self._resume()
        elif self._has_room and self.slots.take():
            self._claim_with_next_commit()

    def _resume(self) -> None:
        if self._is_paused and self._has_room and self._consumer:
            self._is_paused = False
            self._consumer.resume()

    def _delivered(self, queue: str) -> bool:
        """Hand a message from Celery's thread to the loop, and tell whether there is room for more."""
        has_more_room: Future[bool] = Future()
        self.loop.call_soon_threadsafe(lambda: has_more_room.set_result(self._take(queue)))
        return has_more_room.result()

    def _take(self, queue: str) -> bool:
        if queue not in self.description.queues:
            pass  # none of ours sent it
        elif self._has_room and self.slots.take():
            self._claim_with_next_commit(is_announced=True)
        else:
            self.broker_sender.send(queue)
        self._is_paused = not self._has_room
        return not self._is_paused

    def _claim_with_next_commit(self, *, is_announced: bool = False) -> None:
        """Claim a run for the slot in hand, together with those for all slots that fall free before that commit."""
        if not self._slots_to_fill:
            self.writer.before_next_commit(self._claim_for_free_slots)
        self._slots_to_fill += 1
        self._is_announced |= is_announced

    def _claim_for_free_slots(self) -> None:
        # Whoever takes a message must send the next, if more runs wait.
        self._claim(self._slots_to_fill, looks_further=self._is_announced)
        self._slots_to_fill, self._is_announced = 0, False

    def _claim(
        self, slots: int = 1, *, looks_further: bool = False, own_only: bool = False, parents: Collection[int] = ()
    ) -> asyncio.Future[bool]:
        """Claim runs for the slots in hand, and tell whether there were any."""
        found: asyncio.Future[bool] = self.loop.create_future()

        def stored(result: claims.Claims | FexError) -> None:
            taken, passed_over = claims.Claims([], set()) if isinstance(result, FexError) else result
            found.set_result(bool(taken))
            for claim in taken:
                run = ClaimedRun(self, claim)
                if self.lease.lost:  # since the commit, and all our other work has been killed already
                    run.stop(runs.CUT_OFF)
                run.enter(claim.run)
            for _ in range(slots - len(taken)):
                self._give_slot_back()
            for queue in passed_over:
                self.broker_sender.send(queue)

        claiming = partial(
            claims.claim,
            host=self.owner,
            name=self.description.name,
            queues=self.description.queues,
            slots=slots,
            looks_further=looks_further,
            own_only=own_only,
            parents=parents,
        )
        self.writer.write(claiming, stored, sync=False)
        return found

    def _give_slot_back(self) -> None:
        self._found_nothing = True
        try:
            self.slots.release()
        finally:
            self._found_nothing = False


async def work(launcher: Launcher, name: str | None, queues: tuple[str, ...]) -> None:
    stop, hurry = stop_signals()
    supervisor = WorkerSupervisor(launcher, name, queues)
    await supervisor.start()
    try:
        await supervisor.work(stop, hurry)
    finally:
        await supervisor.close()
    _log.info("stopped")


async def _first_of(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
