"""Starts the runs that schedules call for. All that it must remember is in the store, which servers may share."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from datetime import date
from functools import partial
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from sqlalchemy import Connection

from agentsrv.protocol import Call, Failure, FiringOutcome, Outcome, Status
from agentsrv.server.schedule_alerts import ScheduleAlerts
from agentsrv.service.schedules import Entry, Schedules
from agentsrv.store import days, following, runs, schedules
from agentsrv.store.database import Transaction, dead
from agentsrv.store.days import Due
from agentsrv.store.schedules import Claim, Key, Progress
from fexlang.errors import Code, FexError
from fexlang.flows.timetable import Timetable

POLL_SECONDS = 1.0
LATE_SECONDS = 60
"""A firing that nobody could start for this long is missed."""
MOST_CAUGHT_UP = 100
FORGET_SECONDS = 60
"""A schedule may vanish for a moment while its file is saved or deployed."""
_MOST_AT_ONCE = 10_000
_SHARE_FOR_SCANS = 0.05
_LONGEST_SCAN_PAUSE_SECONDS = 10

_log = logging.getLogger(__name__)


class _State(NamedTuple):
    settled: float
    pauses: list[tuple[float, float]]
    unfinished: tuple[int, FiringOutcome] | None
    """The latest run that it started, if that has not ended."""

    def was_paused(self, instant: float) -> bool:
        return any(since <= instant < until for since, until in self.pauses)


class Scheduler:
    def __init__(self, catalogue: Schedules) -> None:
        self._catalogue = catalogue
        self._supervisor = catalogue.supervisor
        self._clock = catalogue.clock
        self._began = self._clock()
        self._is_starting = True
        self._entries: dict[Key, Entry] = {}
        self._next_scan = self._scan_seconds = 0.0
        self._gone_since: dict[Key, float] = {}
        self._next_due: dict[Key, tuple[Progress, float]] = {}
        self.working: dict[Key, asyncio.Task[None]] = {}
        self.alerts = ScheduleAlerts(catalogue)
        self._last_fault = ""

    async def run(self) -> None:
        """Start due runs, tick after tick, until cancelled."""
        try:
            while True:
                next_due = float("inf")
                try:
                    next_due = await self.tick(scan=time.monotonic() >= self._next_scan)
                except Exception as error:
                    self._report("the scheduler", error)
                await asyncio.sleep(min(max(next_due - self._clock(), 0.01), POLL_SECONDS))
        finally:
            for task in [*self.working.values(), *self.alerts.judging.values()]:
                task.cancel()

    async def tick(self, *, scan: bool = True) -> float:
        """Set to work on each schedule that is due, and return when the next one will be."""
        progress = await self._supervisor.read(schedules.progress)
        if scan:
            began = time.monotonic()
            await self._update(progress)
            # One slow scan had files to parse. Two in a row mean a large project.
            took, before = time.monotonic() - began, self._scan_seconds
            self._next_scan = began + min(min(took, before) / _SHARE_FOR_SCANS, _LONGEST_SCAN_PAUSE_SECONDS)
            self._scan_seconds = took
            progress = await self._supervisor.read(schedules.progress)
        try:
            await self.alerts.look(self._entries, self._clock())
        except FexError as error:  # an alert that cannot be stored must hold up no firing
            self._report("the schedules' alerts", error)
        now, soonest = self._clock(), float("inf")
        for key in self._entries.keys() & progress.keys():
            known, due = self._next_due.get(key, (None, 0.0))
            if known != (reached := progress[key]):
                due = next(reached.timetable.after(reached.settled), float("inf"))
                self._next_due[key] = reached, due
            if due <= now:
                if key not in self.working:
                    self._set_to_work(key, self._settle(key))
                due = next(reached.timetable.after(now), float("inf"))
            soonest = min(soonest, due)
        if any(entry.timetable and entry.timetable.follows for entry in self._entries.values()):
            for key in map(Key._make, await self._supervisor.read(following.oldest_due)):
                if key in self._entries and key not in self.working:
                    self._set_to_work(key, self._follow(key))
        return soonest

    async def _update(self, progress: dict[Key, Progress]) -> None:
        supervisor = self._supervisor
        entries = await self._catalogue.entries(progress)
        for key, entry in entries.items():
            if entry.error and (key not in self._entries or self._entries[key].error != entry.error):
                _log.warning("%s cannot run on its schedule: %s", key.procedure, entry.error.lines()[0])
        self._entries, now = entries, self._clock()
        gone = await supervisor.read(partial(dead, owners=[each.owner for each in progress.values()]))
        changed = {
            key: entry.timetable
            for key, entry in entries.items()
            if entry.timetable
            and (key not in progress or progress[key].timetable != entry.timetable or progress[key].owner in gone)
        }
        if changed:
            watching = partial(schedules.watch, timetables=changed, owner=supervisor.owner, now=now)
            for key in await supervisor.writer.commit(watching):
                if self._is_starting and changed[key].at_start:
                    self._set_to_work(key, self._fire_at_start(key))
        self._is_starting = False
        self._gone_since = {key: self._gone_since.get(key, now) for key in progress.keys() - entries.keys()}
        if forgotten := [key for key, since in self._gone_since.items() if now - since >= FORGET_SECONDS]:
            await supervisor.writer.commit(partial(schedules.forget, keys=forgotten))
        self._next_due = {key: each for key, each in self._next_due.items() if key in entries}

    def _set_to_work(self, key: Key, work: Coroutine[None, None, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            del self.working[key]
            if not task.cancelled() and (error := task.exception()):
                self._report(key.procedure, error)

        self.working[key] = asyncio.create_task(work)
        self.working[key].add_done_callback(done)

    def _report(self, subject: str, error: BaseException) -> None:
        """Log a fault, unless it repeats the last. What could not be stored stays due, and is tried again."""
        if isinstance(error, FexError) and error.code in (Code.WRONG_STATE, Code.SERVER_UNAVAILABLE):
            return  # another server was first, or this one is stopping
        if (fault := repr(error)) != self._last_fault:
            self._last_fault = fault
            _log.error("%s: %s", subject, error, exc_info=None if isinstance(error, FexError) else error)

    async def _fire_at_start(self, key: Key) -> None:
        state, now = await self._supervisor.read(partial(_state, key)), self._clock()
        if state and state.was_paused(now):
            await self._record(Claim(key, state.settled, "paused", [now]))
        elif state:
            await self._fire(Claim(key, state.settled, "started", [now]), self._entries[key])

    async def _settle(self, key: Key) -> None:
        """Deal with the firings that are due, oldest first, until there are none or one must wait."""
        while (state := await self._supervisor.read(partial(_state, key))) and (entry := self._entries.get(key)):
            assert entry.timetable
            now = self._clock()
            dues = await asyncio.to_thread(_due_between, entry.timetable, state.settled, now)
            if not dues:
                return
            outcome, count = self._judge(entry.timetable, state, dues, now)
            claim = Claim(key, state.settled, outcome, dues[:count])
            if outcome == "missed":
                await self._record(_missed_or_holiday(claim, entry.timetable, await self.alerts.holidays_of(entry)))
            elif outcome == "paused":
                await self._record(claim)
            elif state.was_paused(now):
                return
            elif state.unfinished and "caught up" in (outcome, state.unfinished[1]) and entry.timetable.catch_up:
                if not await self._wait_for_last_run(key, state):
                    return
            else:
                await self._fire(claim, entry)

    async def _follow(self, key: Key) -> None:
        """Deal with the days for which a SCHEDULE AFTER is due, oldest first, each when the run before it has ended."""
        while (found := (await self._supervisor.read(following.oldest_due)).get(key)) and key in self._entries:
            entry, state = self._entries[key], await self._supervisor.read(partial(_state, key))
            if not (state and entry.timetable):
                return
            claim = Claim(key, state.settled, "started", [found.due], found.day)
            if state.was_paused(found.due):
                await self._record(claim._replace(outcome="paused"))
            elif state.was_paused(self._clock()):
                return
            elif not state.unfinished:
                await self._fire(claim, entry)
            elif not await self._wait_for_last_run(key, state):
                return

    async def _wait_for_last_run(self, key: Key, state: _State) -> bool:
        """Wait a while for a schedule's unfinished run. False if another server has it, so only a tick can tell."""
        assert state.unfinished
        if state.unfinished[0] not in self._supervisor.live:
            return await self._supervisor.read(partial(_state, key)) != state  # it may have just ended here
        with suppress(TimeoutError):
            await asyncio.wait_for(self._supervisor.ending(state.unfinished[0]).wait(), LATE_SECONDS)
        return True

    def _judge(self, timetable: Timetable, state: _State, dues: list[int], now: float) -> tuple[FiringOutcome, int]:
        """What becomes of the first firing, and how many in a row share that fate."""
        if count := len(list(takewhile(state.was_paused, dues))):
            return "paused", count

        def is_on_time(due: int) -> bool:
            # A server that comes back from a short restart still fires the latest time, but not a burst of them.
            return now - due <= LATE_SECONDS and (due >= self._began or (due == dues[-1] and len(dues) < _MOST_AT_ONCE))

        if is_on_time(dues[0]):
            return "started", 1
        late = list(takewhile(lambda due: not is_on_time(due) and not state.was_paused(due), dues))
        if not timetable.catch_up:
            return "missed", len(late)
        excess = sum(not state.was_paused(due) for due in dues) - MOST_CAUGHT_UP
        return ("missed", min(excess, len(late))) if excess > 0 else ("caught up", 1)

    async def _record(self, claim: Claim) -> None:
        await self._supervisor.writer.commit(partial(schedules.claim, claim))
        if claim.outcome == "missed":
            _log.warning("%s missed %d of its firings", claim.key.procedure, len(claim.dues))

    async def _fire(self, claim: Claim, entry: Entry) -> None:
        assert entry.timetable
        supervisor, key = self._supervisor, claim.key
        due = entry.timetable.start_of(date.fromisoformat(claim.day)) if claim.day else claim.dues[0]
        day = entry.timetable.moment(due).date()
        error = entry.error
        try:
            if day in await self._catalogue.holidays_of(entry):
                await self._record(claim._replace(outcome="holiday"))
                return
        except FexError as fault:
            if supervisor.stopping or fault.code in (Code.WRONG_STATE, Code.STORE_ERROR):
                raise
            error = Failure.of(fault)
        call = Call(entry.path, key.procedure, profile=supervisor.profile, schedule=key.schedule)
        plan = runs.Plan(call, due, day=day)
        if run := await supervisor.read(partial(_backfilled, claim, plan)):
            await supervisor.writer.commit(partial(schedules.claim, claim, run=run))
        elif error:
            await supervisor.writer.commit(partial(_store_failure, claim, plan, error, supervisor.owner))
            _log.warning("%s was not started: %s", key.procedure, error.lines()[0])
        else:
            run = await supervisor.submit(plan, alongside=partial(_claim_for_run, claim, plan))
            _log.info("run %d is %s, due at %s", run, key.procedure, entry.timetable.moment(int(due)))


def _state(key: Key, connection: Connection) -> _State | None:
    reached = schedules.progress(connection, key).get(key)
    latest = schedules.latest(connection, key, 1, with_run=True)
    unfinished = next(((x.run, x.outcome) for x in latest if x.status and not Status(x.status).ended), None)
    return _State(reached.settled, schedules.pauses_of(connection, key.procedure), unfinished) if reached else None


def _due_between(timetable: Timetable, settled: float, now: float) -> list[int]:
    return list(islice(takewhile(lambda due: due <= now, timetable.after(settled)), _MOST_AT_ONCE))


def _missed_or_holiday(claim: Claim, timetable: Timetable, holidays: set[date]) -> Claim:
    """Narrow a claim on missed firings to its first ones that are all on holidays, or all on other days."""
    is_holiday, dues = next(groupby(claim.dues, lambda due: timetable.moment(due).date() in holidays))
    return claim._replace(outcome="holiday" if is_holiday else "missed", dues=list(dues))


def _backfilled(claim: Claim, plan: runs.Plan, connection: Connection, other_than: int = 0) -> int | None:
    assert plan.day
    due = Due(int(plan.run_time), plan.day, claim.key.schedule)
    return days.backfilled(connection, claim.key.procedure, due, claim.dues[0], other_than)


def _claim_for_run(claim: Claim, plan: runs.Plan, transaction: Transaction, run: int) -> None:
    if _backfilled(claim, plan, transaction.connection, run):
        raise FexError(Code.WRONG_STATE, "a backfill has just started the firing's run")
    schedules.claim(claim, transaction, run)


def _store_failure(claim: Claim, plan: runs.Plan, error: Failure, owner: str, transaction: Transaction) -> None:
    """Store a firing that cannot start as a failed run, so that it is in the history, is mailed and can be resumed."""
    run = runs.add(
        transaction, plan.call, owner, None, None, running=False, given=runs.Given(str(plan.day), plan.run_time)
    )
    runs.make_top(transaction, run, plan, stays_queued=False)
    _claim_for_run(claim, plan, transaction, run)
    runs.end_unattended(transaction, run, Outcome(Status.FAILED, error.code, error), top=run)
