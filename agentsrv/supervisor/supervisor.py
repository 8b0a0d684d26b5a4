"""The supervisor: it admits runs, gives them workers and slots, and keeps in step with others through the store."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import structs
from sqlalchemy import Connection

from agentsrv.processes import Renewal
from agentsrv.project import leftovers
from agentsrv.project.run_files import RunFiles
from agentsrv.project.secrets import secrets_of
from agentsrv.protocol import Outcome, Status
from agentsrv.store import events, runs
from agentsrv.store.database import Transaction, dead
from agentsrv.store.opening import open_store
from agentsrv.store.writer import Writer
from agentsrv.supervisor import adoption
from agentsrv.supervisor.heap import Heap
from agentsrv.supervisor.launcher import Launcher
from agentsrv.supervisor.limits import Limits
from agentsrv.supervisor.outbox import Outbox
from agentsrv.supervisor.pool import Pool
from agentsrv.supervisor.pruning import Pruning
from agentsrv.supervisor.reports import Reports
from agentsrv.supervisor.run import SupervisedRun
from agentsrv.supervisor.secret_signs import may_come_to_hold_secret
from agentsrv.supervisor.secrets import mask_call
from agentsrv.supervisor.secrets_at_rest import protect_abandoned, protect_left
from agentsrv.supervisor.slots import Slots
from agentsrv.supervisor.tree import Tree
from agentsrv.supervisor.urgent import UrgentRuns
from agentsrv.supervisor.waits import Waits
from agentsrv.supervisor.waker import Waker
from fexlang.errors import Code, FexError

T = TypeVar("T")

TICK_SECONDS = 0.2
"""How soon a supervisor learns of what others did to the store."""

_GRACE_PAUSE_SECONDS = 0.05

STOPPED = runs.ending(Status.INTERRUPTED, Code.INTERRUPTED, "the run was cut off because its supervisor stopped")

_log = logging.getLogger(__name__)


class _Survey(NamedTuple):
    any_dead: bool
    any_orphans: bool
    to_cancel: Sequence[int]
    latest_event: int
    new_events: set[str]
    """The names of those since the last survey."""


class Supervisor:
    """Admits and oversees runs, on one event loop. If `serving`, it adopts orphans and queued top runs outlive it."""

    kind_of_run: type[SupervisedRun] = SupervisedRun
    """What it makes of each call that it admits."""

    def __init__(self, launcher: Launcher, *, serving: bool = False, profile: str | None = None) -> None:
        self.loop = asyncio.get_running_loop()
        self.project = launcher.project
        self.owner = launcher.presence.owner
        self.serving = serving
        self.profile = profile
        """For the top runs that name none."""
        self.stopping = False
        self.secrets = secrets_of(self.project)
        self.database = open_store(self.project)
        self.pool = Pool(launcher)
        self.lease = self.database.join(self.owner, self._lease_lost, self._lease_renewed)
        self.writer = Writer(self.database)
        self.slots = Slots(self.project.config.agents.maximum)
        self.urgent = UrgentRuns(self)
        self.limits = Limits(self)
        self.waits = Waits(self.writer)
        self.waker = Waker(self)
        self.live: dict[int, SupervisedRun] = {}
        self.ended: Counter[tuple[bool, Status]] = Counter()
        """How many runs have ended here, by whether they were top runs, and how."""
        self.unsaved: set[Reports] = set()
        self.unrecorded: dict[int, Outcome] = {}
        """How runs ended while the store could not be written."""
        self.outbox = Outbox(self)
        self._launcher = launcher
        self._heap = Heap()
        self._pruning = Pruning(self)
        self._overdue: dict[int, Callable[[Transaction], None]] = {}
        self._endings: dict[int, asyncio.Event] = {}
        self._latest_event = 0
        self._ticker: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._catch_up()
        self._ticker = asyncio.create_task(self._tick(TICK_SECONDS))
        self._watch_memory(TICK_SECONDS)

    async def read(self, query: Callable[[Connection], T]) -> T:
        return await asyncio.to_thread(self.database.read, query)

    async def submit(
        self,
        plan: runs.Plan,
        alongside: Callable[[Transaction, int], None] | None = None,
        files: RunFiles | None = None,
    ) -> int:
        """Store a top run, in one commit with what `alongside` writes, and return its id. It may have been refused."""
        if self.stopping:
            raise FexError(Code.SERVER_UNAVAILABLE, "no new run is accepted while the supervisor is stopping")
        if self.profile and not plan.call.profile:
            plan.call.profile, plan.call.has_default_profile = self.profile, True
        plan = structs.replace(plan, is_in_clear=self._may_be_in_clear(plan, files or RunFiles(self.project)))
        stored = asyncio.Event()
        run = self.kind_of_run(self, Tree(plan, self.secrets), plan.call, None, lambda _: stored.set())
        run.tree.output = []
        run.on_admitted = lambda _: stored.set()
        run.alongside = alongside
        run.admit()
        await stored.wait()
        if not run.id:
            assert run.outcome and run.outcome.error
            raise run.outcome.error.as_error()
        return run.id

    def _may_be_in_clear(self, plan: runs.Plan, files: RunFiles) -> bool:
        """Whether a plan may be stored in clear. Encrypted work stays so: a resume may not redeclare its secrets."""
        call = plan.call
        if plan.resumes and not plan.is_in_clear:
            return False
        return mask_call(self.secrets, call) is call and not may_come_to_hold_secret(files, call)

    async def cancel(self, run: int) -> None:
        """Begin to end a run, whoever has it."""
        if run in self.live:
            self.live[run].stop()
        else:
            await self.writer.commit(partial(runs.ask_cancel, run=run))

    async def raise_event(self, name: str, values: dict[str, str]) -> None:
        await self.writer.commit(partial(events.add, name=name, values=values))
        self.waits.retry(("event", name.lower()))

    async def claim_child_of(self, parents: set[int]) -> bool:
        """Start, in an extra slot, a child of theirs that waits in a cluster's queue. Only a worker can."""
        return False

    def hands_over(self, plan: runs.Plan) -> bool:
        """Whether suspended work goes on under the next server. What fires AT START would then run twice."""
        from fexlang.flows.timetable import is_at_start  # which a short command need not load

        return self.serving and self.kind_of_run.is_here and not is_at_start(plan.call.schedule)

    def leaves_for_next_server(self, run: SupervisedRun) -> bool:
        """Whether the server is stopping, and the run is suspended with all of its top run."""
        while run.parent:
            run = run.parent
        return self.stopping and self.hands_over(run.tree.plan) and bool(run.suspension and run.suspension.can_be_left)

    def ending(self, run: int) -> asyncio.Event:
        """Give an event that is set when a live run of this supervisor has ended."""
        return self._endings.setdefault(run, asyncio.Event())

    def forget(self, run: SupervisedRun) -> None:
        self.live.pop(run.id, None)
        self.limits.forget(run)
        if run.id and run.outcome:
            self.ended[run.is_top, run.outcome.status] += 1
        if ending := self._endings.pop(run.id, None):
            ending.set()

    def keep_trying(self, run: int, outcome: Outcome, record: Callable[[Transaction], None]) -> None:
        self.unrecorded[run] = outcome
        self._overdue[run] = record

    async def close(self, grace: float = 0, hurry: asyncio.Event | None = None) -> None:
        """Start no more top runs, give those at work `grace` seconds or until `hurry`, and interrupt what is left."""
        self.stopping = True
        with suppress(FexError):
            await self.writer.commit(lambda _: None)  # whatever was being admitted is live after this
        await self._end_working_runs(grace, hurry or asyncio.Event())
        self.waker.close()
        if self._ticker:
            self._ticker.cancel()
        await self.pool.close()
        # If this fails, the next supervisor finds us dead and does the same.
        with suppress(FexError):
            await self._record_overdue()
            await self._leave()
            if left := [run.tree for run in self.live.values() if run.is_top and run.suspension]:
                await protect_left(self, left)
        for run in list(self.live.values()):
            self.forget(run)
            run.tree.announce()  # or its followers would hold the stop up
        await self.outbox.finish()
        await self._pruning.finish()
        await self.writer.close()
        await asyncio.to_thread(self.lease.close)
        self.pool.guard_with(None)
        self.database.close()
        self._launcher.close()

    async def _leave(self) -> None:
        if self.live:
            await self.writer.commit(partial(runs.abandon, owner=self.owner))

    async def _end_working_runs(self, grace: float, hurry: asyncio.Event) -> None:
        def working() -> list[SupervisedRun]:
            tops = (run for run in self.live.values() if run.parent is None)
            started = (run for run in tops if run.has_slot or run.began or run.outcome)
            return [run for run in started if not self.leaves_for_next_server(run)]

        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and not hurry.is_set() and working():  # noqa: ASYNC110
            await asyncio.sleep(_GRACE_PAUSE_SECONDS)
        while left := working():
            endings = [self.ending(run.id) for run in left]
            for run in left:
                run.stop(STOPPED)
            for ending in endings:
                await ending.wait()

    def _watch_memory(self, seconds: float) -> None:
        """Check workers' memory on a timer of its own, since the other chores may be waiting for the store."""
        if self._ticker and not self._ticker.done():
            self.loop.call_later(seconds, self._watch_memory, seconds)
            self.limits.watch_memory()
            self.limits.measure_waiting()

    async def _tick(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await self._do_chores()
            except (FexError, OSError):
                pass  # a run that needs the store meets the same fault, and reports it
            except Exception:
                # Without ticks no cancel from elsewhere would arrive, and no lock would be passed on.
                _log.exception("a fault in agentsrv itself, please report it")

    async def _do_chores(self) -> None:
        self.pool.trim()
        self._heap.trim()
        if self.lease.lost:
            await self._start_afresh()
        self.outbox.look()
        self._pruning.look()
        while self.unsaved:
            self.unsaved.pop().save_progress()
        await self._catch_up()
        await self._record_overdue()
        await self.urgent.relieve()

    def _lease_renewed(self, renewal: Renewal) -> None:
        self.loop.call_soon_threadsafe(self.pool.guard_with, renewal)

    def _lease_lost(self) -> None:
        self.loop.call_soon_threadsafe(self._kill_all_work)

    def _kill_all_work(self) -> None:
        """Kill every run, since others will soon take us for dead and may then run the same work."""
        for run in list(self.live.values()):
            run.stop(runs.CUT_OFF)
            if run.worker:
                run.worker.kill()
            elif run.suspension:
                run.finish(runs.CUT_OFF)

    async def _start_afresh(self) -> None:
        """Settle our own runs as those of a dead supervisor, unless another has done so."""
        with suppress(FexError):
            await self.writer.commit(lambda _: None)  # whatever was being admitted is live after this
        self._kill_all_work()
        if not self.live:
            self._overdue.clear()
            self.unrecorded.clear()
            await asyncio.to_thread(self.lease.regain, partial(runs.abandon, owner=self.owner, outcome=runs.CUT_OFF))
            _log.warning("the store could not be reached for a while; the runs that were at work are interrupted")

    async def _catch_up(self) -> None:
        survey = await self.read(self._survey)
        if survey.any_dead or self._ticker is None:
            # `recover` would do this too, but with the store locked.
            await asyncio.to_thread(leftovers.clear_up, self.project.state_folder)
        if survey.any_dead:
            await self.writer.commit(runs.recover)
            await protect_abandoned(self.database)
        if self.serving and not self.stopping and (survey.any_dead or survey.any_orphans):
            for left in await self.writer.commit(partial(adoption.take_left_trees, self)):
                adoption.go_on_with(self, left)
            for number, orphan in await self.writer.commit(self._take_orphans):
                orphan.enter(number)
        for run in survey.to_cancel:
            if run in self.live:
                self.live[run].stop()
        self.waits.retry_all(events=survey.new_events)
        self._latest_event = survey.latest_event

    def _take_orphans(self, transaction: Transaction) -> list[tuple[int, SupervisedRun]]:
        return [
            (run, self.kind_of_run(self, Tree(plan, self.secrets), plan.call, None, lambda _: None))
            for run, plan in runs.adopt(transaction, self.owner)
        ]

    def _survey(self, connection: Connection) -> _Survey:
        owners, latest_event = runs.owners(connection), events.latest(connection)
        has_news = self._ticker and latest_event != self._latest_event
        return _Survey(
            bool(dead(connection, owners)),
            None in owners,
            runs.to_cancel(connection, self.owner) if owners.get(self.owner) else (),
            latest_event,
            events.names_after(connection, self._latest_event) if has_news else set(),
        )

    async def _record_overdue(self) -> None:
        for run, record in list(self._overdue.items()):
            await self.writer.commit(record)
            del self._overdue[run], self.unrecorded[run]
