"""Runs a procedure for each time in a range of days.

A backfill is only a loop in this process. Each time is claimed in the commit that stores its run, so the history
alone tells any other backfill, here or elsewhere and now or later, what is left.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec import structs

from agentsrv import api
from agentsrv.project.files import read_text
from agentsrv.project.finder import Finder
from agentsrv.project.masking import SourceMask
from agentsrv.project.run_files import RunFiles
from agentsrv.protocol import Call, Failure, Resumption, Status
from agentsrv.service import calls
from agentsrv.service.backfill_times import Calendar, Task, dues_between, tasks_for
from agentsrv.service.name_lookup import LookUp
from agentsrv.service.run_days import day_in
from agentsrv.service.schedules import Schedules
from agentsrv.store import days, runs
from agentsrv.store.database import Transaction
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError
from fexlang.flows.schedule_reading import schedules_in
from fexlang.flows.timetable import Timetable

_MOST_AT_WORK = 100
_KEPT_ENDED = 20

_log = logging.getLogger(__name__)

GetRun = Callable[[api.GetRun], Awaitable[api.Run]]


class Backfills:
    def __init__(self, schedules: Schedules, get_run: GetRun) -> None:
        self._schedules = schedules
        self._supervisor = schedules.supervisor
        self._get_run = get_run
        self._known: dict[str, _Backfill] = {}

    async def start(self, request: api.StartBackfill, as_admin: bool) -> api.Backfill:
        supervisor, first, last = self._supervisor, day_in(request.first), day_in(request.last)
        if last < first:
            raise FexError(Code.BAD_PARAMETER, f"the last day, {last}, comes before the first, {first}")
        call = await self._call(request, as_admin)
        calendars = await self._calendars(call)
        dues = await asyncio.to_thread(dues_between, calendars, first, last, time.time())
        await supervisor.writer.commit(runs.recover)
        tasks = await supervisor.read(partial(tasks_for, call, dues, again=request.again, serving=supervisor.serving))
        shown = api.Backfill(None, call.procedure, "planned", [_shown(task, calendars) for task in tasks])
        if request.dry_run:
            return shown
        self._make_room()
        shown.id, shown.status = secrets.token_hex(8), "running"
        backfill = self._known[shown.id] = _Backfill(supervisor, self._get_run, call, shown, tasks, request.parallel)
        if request.wait:
            await asyncio.shield(backfill.work)
        return shown

    async def get(self, request: api.GetBackfill) -> api.Backfill:
        backfill, offset = self._find(request.backfill), request.offset
        shown = backfill.shown
        with suppress(TimeoutError):
            async with asyncio.timeout(request.wait):
                while shown.status == "running" and not (offset < len(shown.times) and shown.times[offset].run):
                    await backfill.news.wait()
        return structs.replace(shown, times=shown.times[offset:][: request.limit])

    async def cancel(self, request: api.CancelBackfill) -> api.Backfill:
        backfill = self._find(request.backfill)
        await backfill.cancel()
        return backfill.shown

    async def _call(self, request: api.StartBackfill, as_admin: bool) -> Call:
        supervisor = self._supervisor
        submitted = api.SubmitRun(procedure=request.procedure, profile=request.profile, strict=request.strict)
        files = RunFiles(supervisor.project)
        finder = await LookUp(supervisor).finder_for(submitted, files) or files.finder
        call = calls.make_call(submitted, finder, confined=supervisor.serving, as_admin=as_admin)
        if not as_admin:
            calls.restrict_to_operator(call, Finder(supervisor.project), resumed=False)
        call.profile = call.profile or supervisor.profile
        return call

    async def _calendars(self, call: Call) -> dict[str, Calendar]:
        file, calendars = self._supervisor.project.relative(call.name), {}
        try:
            schedules = await asyncio.to_thread(lambda: schedules_in(read_text(call.name, file), file))
        except FexError as error:
            mask = SourceMask(self._supervisor.project)
            masked = await asyncio.to_thread(self._schedules.masked, Failure.of(error), call.name, mask)
            raise masked.as_error() from None
        for name, (schedule, place) in schedules.items():
            holidays = await self._schedules.holidays.read(schedule.holidays, call.name, place, call.profile)
            calendars[name] = Calendar(Timetable.of(schedule), holidays)
        return calendars

    def _make_room(self) -> None:
        ended = [name for name, each in self._known.items() if each.work.done()]
        if len(self._known) - len(ended) >= _MOST_AT_WORK:
            raise FexError(Code.QUEUE_FULL, f"{_MOST_AT_WORK} backfills are at work; try again later")
        for name in ended[:-_KEPT_ENDED]:
            del self._known[name]

    def _find(self, name: str) -> "_Backfill":
        if name not in self._known:
            message = f"this server has no backfill {name}: if it has been restarted, run the backfill again to go on"
            raise FexError(Code.NOT_FOUND, message)
        return self._known[name]


def _shown(task: Task, calendars: dict[str, Calendar]) -> api.BackfillTime:
    due = task.due
    calendar = calendars.get(due.schedule) or next(iter(calendars.values()), None)
    moment = (calendar.timetable if calendar else Timetable(None)).moment(due.time)
    shown = api.BackfillTime(moment, due.day, due.schedule, task.action)
    if task.action == "pass":
        shown.run, shown.status = task.run, Status.SUCCEEDED
    return shown


class _Backfill:
    def __init__(
        self, supervisor: Supervisor, get_run: GetRun, call: Call, shown: api.Backfill, tasks: list[Task], parallel: int
    ) -> None:
        self.shown = shown
        self.news = asyncio.Event()
        """Set, and replaced, when a time gets its run and when the backfill ends."""
        self._supervisor = supervisor
        self._get_run = get_run
        self._call = call
        self._own_runs: set[int] = set()
        self._is_cancelled = False
        left = (each for each in zip(tasks, shown.times, strict=True) if each[0].action != "pass")
        self.work = asyncio.create_task(self._work(left, parallel))

    async def cancel(self) -> None:
        """Start no more, and cancel its own runs. One that somebody else started goes on."""
        self._is_cancelled = True
        self._announce()
        for run in list(self._own_runs):
            await self._supervisor.cancel(run)
        await asyncio.shield(self.work)

    async def _work(self, left: Iterator[tuple[Task, api.BackfillTime]], parallel: int) -> None:
        shown = self.shown
        try:
            await asyncio.gather(*(self._take_turns(left) for _ in range(parallel)))
        finally:
            is_whole = all(each.status is Status.SUCCEEDED for each in shown.times)
            shown.status = "succeeded" if is_whole else "cancelled" if self._is_cancelled else "failed"
            self._announce()
        if shown.error and self._supervisor.serving:
            _log.warning("the backfill of %s stopped: %s", shown.procedure, shown.error.message)

    async def _take_turns(self, left: Iterator[tuple[Task, api.BackfillTime]]) -> None:
        while not (self.shown.error or self._is_cancelled) and (turn := next(left, None)):
            try:
                await self._see_through(*turn)
            except FexError as error:
                self.shown.error = self.shown.error or Failure.of(error)

    async def _see_through(self, task: Task, shown: api.BackfillTime) -> None:
        run = task.run if task.run and task.action == "wait" else await self._claim(task)
        shown.run = run
        self._announce()
        if run not in self._own_runs:
            shown.action = "wait"
        elif self._is_cancelled:
            await self._supervisor.cancel(run)
        ending = asyncio.ensure_future(self._get_run(api.GetRun(run, wait=True, output=False)))
        while not ending.done():
            if self._is_cancelled and run not in self._own_runs:
                ending.cancel()
                return
            news = asyncio.ensure_future(self.news.wait())
            await asyncio.wait([ending, news], return_when=asyncio.FIRST_COMPLETED)
            news.cancel()
        self._own_runs.discard(run)
        ended = ending.result()
        shown.status = ended.status
        if ended.status is not Status.SUCCEEDED:
            message = f"run {run}, for {shown.day}, has not succeeded ({ended.status.replace('_', ' ')})"
            raise FexError(ended.error.code if ended.error else Code.RETURN_CODE_SET, message)

    async def _claim(self, task: Task) -> int:
        """Start a time's run, or else find the one that somebody has started since the backfill began."""
        supervisor, due, procedure = self._supervisor, task.due, self._call.procedure

        def unless_taken(transaction: Transaction, run: int) -> None:
            found = days.runs_for(transaction.connection, procedure, due)
            if any(run != other.id > (task.newest or 0) for other in found):
                raise FexError(Code.WRONG_STATE, f"another run has been started for {due.day}")

        try:
            if task.run:
                plan = await supervisor.writer.commit(
                    partial(runs.plan_to_resume, run=task.run, resumption=Resumption())
                )
            else:
                plan = runs.Plan(structs.replace(self._call, schedule=due.schedule), due.time, day=due.day)
            run = await supervisor.submit(plan, alongside=unless_taken)
        except FexError as error:
            found = await supervisor.read(partial(days.runs_for, procedure=procedure, due=due))
            if error.code == Code.WRONG_STATE and found and found[0].id != task.newest:
                return int(found[0].id)
            raise
        self._own_runs.add(run)
        return run

    def _announce(self) -> None:
        self.news.set()
        self.news = asyncio.Event()
