"""A run that has given its process up. Its locks, requests, children and time limits stay with the supervisor."""

import asyncio
import time
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack

from agentsrv.messages import Awaited, Suspend, TimeLimit, Waking
from agentsrv.protocol import Call
from agentsrv.store import runs, suspensions
from agentsrv.store.database import Transaction
from agentsrv.supervisor import secrets_at_rest
from agentsrv.supervisor.waits import Key
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.run import SupervisedRun

_STORE_PAUSE_SECONDS = 1.0


class Handover(Struct, kw_only=True, forbid_unknown_fields=True):
    """What the next server needs to know of a suspended run."""

    awaited: Awaited
    call: Call | None
    """A child's. A top run's is in its plan."""
    children: dict[int, int]
    """Their ids, by their tickets."""
    locks: dict[Key, int]
    time_limits: dict[int, TimeLimit]
    steps: dict[str, tuple[int, str]]
    logged_errors: list[str]
    logged_bytes: int


def suspend(run: "SupervisedRun", offer: Suspend) -> None:
    """Store a run's snapshot and end its worker, unless the worker has yet to learn of something."""
    assert run.worker
    if offer.received != run.worker.control.sent:
        return  # what is on its way lets the worker go on
    if run.stopped or run.fault or not all(child.id for child in run.children.values()):
        run.requests.decline_suspension()
        return
    run.reports.stop_holding_back()
    worker, run.worker = run.worker, None
    worker.tenant = None
    worker.kill()
    run.release_slot()
    run.reports.save_progress()
    run.requests.keep(offer.awaited.requests)
    run.suspension = Suspension(run, offer.awaited)
    run.suspension.store(offer.snapshot)


class Suspension:
    """It lasts until the run's next worker has restored the snapshot and said so."""

    def __init__(self, run: "SupervisedRun", awaited: Awaited) -> None:
        self.run = run
        self.awaited = awaited
        self.is_due = False
        self.wants_slot = False
        self._supervisor = supervisor = run.supervisor
        self._unstored: bytes | None = None
        self._waking: asyncio.Task[None] | None = None
        self._timer = supervisor.loop.call_later(awaited.until - time.time(), self.wake) if awaited.until else None
        self._has_asked = False
        supervisor.waker.watch(self)

    def store(self, snapshot: bytes) -> None:
        run, tree, self._unstored = self.run, self.run.tree, snapshot
        handover = msgpack.encode(self._handover()) if self._supervisor.hands_over(tree.plan) else None

        def write(transaction: Transaction) -> None:
            tree.record(suspensions.snapshot_position(run.id), snapshot, transaction)
            if handover and not run.fault:
                tree.record(suspensions.waits_position(run.id), handover, transaction)
                suspensions.mark(transaction, run.id)

        def written(error: FexError | None) -> None:
            if not error:
                self._unstored = None

        self._supervisor.writer.write(write, written, sync=False)

    def _handover(self) -> Handover:
        run = self.run
        return Handover(
            awaited=self.awaited,
            call=None if run.is_top else run.call,
            children={ticket: child.id for ticket, child in run.children.items()},
            locks=run.requests.held,
            time_limits=run.requests.time_limits,
            steps=run.reports.steps,
            logged_errors=list(run.reports.errors.known),
            logged_bytes=run.tree.logged_bytes,
        )

    @property
    def can_be_left(self) -> bool:
        """Whether the next server could go on with the run and all its descendants."""
        run = self.run
        return not (self.is_due or self._unstored or run.stopped or run.requests.has_child_outcome) and all(
            child.suspension and child.suspension.can_be_left for child in run.children.values()
        )

    def wake(self) -> None:
        """Give the run a process again. One that is being stopped gets it when its children have gone."""
        run = self.run
        if self._supervisor.waker.is_closed:
            return  # the run is the next server's, even if its time limit passes before this one has gone
        if self._waking:
            self._let_worker_go_on()
        elif run.stopped:
            self.is_due, self.wants_slot = True, False
            if not run.children:
                self._supervisor.waker.wake_to_stop(self)
        elif not (self.is_due or self._supervisor.leaves_for_next_server(run)):
            self.is_due = True
            # Without a slot it can do at once whatever needs none, but thousands must not all get a process.
            if self._supervisor.pool.is_crowded:
                self.wants_slot = True
                run.request_slot(self.accept_slot)
            else:
                self.start()

    def accept_slot(self) -> bool:
        if not self.wants_slot:
            return False
        self.run.has_slot = True
        self.start()
        return True

    def start(self) -> None:
        self.stop_watching()
        if not (self._waking or self.run.outcome):
            self._waking = asyncio.create_task(self._start())
            self._supervisor.pool.expect_tenant(self._waking)

    async def _start(self) -> None:
        run = self.run
        try:
            await secrets_at_rest.reopen_adopted(run)
            snapshot = await self._take_snapshot()
        except FexError as error:
            run.finish(runs.failed(error))
            return
        if not (run.outcome or self._supervisor.waker.is_closed):
            run.start_again(Waking(snapshot, run.requests.last_ticket, run.has_slot))

    async def _take_snapshot(self) -> bytes:
        """Remove the suspension from the store before any more work is done, or a restart would repeat that work."""
        run, writer = self.run, self._supervisor.writer
        while True:
            try:
                stored = await writer.commit(partial(suspensions.take, journal_id=run.tree.journal, run=run.id))
                break
            except FexError:
                if run.outcome or run.stopped or not writer.is_failing:
                    raise
                await asyncio.sleep(_STORE_PAUSE_SECONDS)
        if snapshot := stored or self._unstored:
            return snapshot
        raise FexError(Code.INTERRUPTED, "the store has lost what the run had when it was suspended")

    def worker_is_ready(self) -> None:
        self._has_asked = True
        self._let_worker_go_on()

    def _let_worker_go_on(self) -> None:
        run = self.run
        if self._has_asked and not (run.stopped and run.children):
            run.suspension = None
            if run.stopped:
                run.tell_to_stop()
            else:
                run.requests.answer_awake()

    def stop_watching(self) -> None:
        self.wants_slot = False
        self._supervisor.waker.forget(self)
        if self._timer:
            self._timer.cancel()
