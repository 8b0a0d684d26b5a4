"""Answers the requests of `agentsrv.api`, with a supervisor of its own."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import structs

from agentsrv import api
from agentsrv.project.folder import is_remote
from agentsrv.project.run_files import RunFiles
from agentsrv.project.taken_files import Disk, is_in_place
from agentsrv.protocol import Resumption
from agentsrv.service import alerts, calls, conversion, downloads, history, procedures, run_days, workers
from agentsrv.service.completions import Terms
from agentsrv.service.name_lookup import LookUp
from agentsrv.service.overview import grid, overview
from agentsrv.service.viewing import Viewing
from agentsrv.store import agents, listenings, runs
from agentsrv.store.result_files import ResultFile
from agentsrv.supervisor.launcher import Launcher
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.service.backfills import Backfills
    from agentsrv.service.schedules import Schedules

T = TypeVar("T")

_POLL_SECONDS = 0.1
"""For runs of other supervisors, of which only the store can tell."""
_GATHER_SECONDS = 0.02
"""Lets log lines gather, so that following a busy run does not cost a query for each."""


class Service:
    """Answers requests, on the event loop that called `open`. It trusts them to have been decoded by msgspec."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self.project = supervisor.project
        self._read = supervisor.read
        self._history = history.History(self.project, supervisor.unrecorded)
        self._look_up = LookUp(supervisor)
        self._viewing = Viewing(supervisor, self._history)
        self._closed = False
        self._handlers: dict[type, Callable[[Any], Awaitable[object]]] = {
            api.GetRun: self._get_run,
            api.ListRuns: lambda request: self._read(partial(self._history.page, request=request)),
            api.ReadLog: self._read_log,
            api.ListResults: lambda request: self._read(partial(self._history.results, request=request)),
            api.ListChildren: lambda request: self._read(partial(self._history.children, request=request)),
            api.GetLineage: lambda request: self._read(partial(self._history.lineage, run=request.run)),
            api.SearchLog: lambda request: self._read(partial(history.search, request=request)),
            api.GetOverview: lambda request: self._read(partial(overview, self._history, request)),
            api.GetGrid: lambda request: self._read(partial(grid, self._history, self.project, request)),
            api.CancelRun: self._cancel,
            api.GetBackfill: lambda request: self._backfills.get(request),
            api.CancelBackfill: lambda request: self._backfills.cancel(request),
            api.ListAgents: self._list_agents,
            api.GetAgent: self._get_agent,
            api.ListTerms: Terms(supervisor).find,
            api.DropAgent: self._drop_agent,
            api.ListProcedures: lambda _: asyncio.to_thread(procedures.all_in, self.project),
            api.PutProcedure: lambda request: asyncio.to_thread(
                procedures.put, self.project, request.name, request.text
            ),
            api.DeleteProcedure: lambda request: asyncio.to_thread(procedures.delete, self.project, request.name),
            api.RaiseEvent: self._raise_event,
            api.ListWaitingFiles: self._waiting_files,
            api.ReleaseFiles: self._release_files,
            api.ListAlerts: partial(alerts.listing, supervisor),
            api.SendTrialAlert: lambda _: alerts.send_trial(supervisor),
            api.ListWorkers: lambda _: workers.listing(supervisor),
            api.ListSchedules: lambda request: self.schedules.listing(request),
            api.PauseSchedule: lambda request: self.schedules.pause(request),
            api.UnpauseSchedule: lambda request: self.schedules.pause(request),
        }

    @cached_property
    def schedules(self) -> "Schedules":
        from agentsrv.service.schedules import Schedules

        return Schedules(self.supervisor)

    @cached_property
    def _backfills(self) -> "Backfills":
        from agentsrv.service.backfills import Backfills

        return Backfills(self.schedules, self._get_run)

    @classmethod
    async def open(cls, launcher: Launcher, *, serving: bool = False, profile: str | None = None) -> "Service":
        """Start a service. If `serving`, queued runs outlive it, and requests may name nothing outside the project."""
        kind = Supervisor
        if launcher.project.config.cluster.broker:
            from agentsrv.cluster.supervisor import ClusterSupervisor

            kind = ClusterSupervisor
        supervisor = kind(launcher, serving=serving, profile=profile)
        await supervisor.start()
        return cls(supervisor)

    async def ask(self, request: api.Request[T], *, as_admin: bool = True) -> T:
        """Answer a request that the caller has authorised. `as_admin` settles what it may hold, and be told."""
        if isinstance(request, api.SubmitRun | api.ResumeRun):
            return cast(T, await self._start(request, as_admin))
        if isinstance(request, api.StartBackfill):
            return cast(T, await self._backfills.start(request, as_admin))
        if view := self._viewing.handlers.get(type(request)):
            return cast(T, await view(request, as_admin))
        answer = await self._handlers[type(request)](request)
        if not as_admin and isinstance(answer, api.Agent | api.AgentPage):
            await self._viewing.mask_globals([answer] if isinstance(answer, api.Agent) else answer.agents)
        return cast(T, answer)

    async def result_file(self, request: api.ReadResult, *, as_admin: bool = True) -> ResultFile:
        """Find a result's file, for a transport to stream."""
        return await self._read(partial(self._history.result_file, request=request, as_admin=as_admin))

    async def download(
        self, request: api.ReadWorkbook | api.ReadLogText, *, as_admin: bool = True
    ) -> downloads.Download:
        """Make a file that is not stored, for a transport to stream."""
        if isinstance(request, api.ReadLogText):
            return downloads.log_as_text(
                (await self._get_run(api.GetRun(request.run, output=False))).id, self._read_log
            )
        result = await self.result_file(api.ReadResult(request.run, request.name), as_admin=as_admin)
        return await downloads.result_as_workbook(result)

    async def close(self, grace: float = 0, hurry: asyncio.Event | None = None) -> None:
        """Give the runs at work `grace` seconds or until `hurry`, and interrupt what is left."""
        await self.supervisor.close(grace, hurry)
        self._closed = True

    async def _start(self, request: api.SubmitRun | api.ResumeRun, as_admin: bool) -> api.Run:
        try:
            run = await self._submit(request, as_admin)
        except FexError as error:
            # A repeated key fails in the store, if not before. So a first request pays for no look-up.
            earlier = None if error.code == Code.NOT_ALLOWED else await self._earlier_run(request)
            if earlier is None:
                raise
            run = earlier
        live = self.supervisor.live.get(run)
        if live and not (request.wait or live.outcome) and (accepted := conversion.remembered(live)):
            return accepted
        return await self._get_run(api.GetRun(run, request.wait))

    async def _submit(self, request: api.SubmitRun | api.ResumeRun, as_admin: bool) -> int:
        supervisor, files = self.supervisor, RunFiles(self.project)
        plan = await (
            self._plan(request, files, as_admin)
            if isinstance(request, api.SubmitRun)
            else self._plan_to_resume(request)
        )
        if not as_admin:
            calls.restrict_to_operator(plan.call, files.finder, resumed=plan.resumes is not None)
        if isinstance(request, api.SubmitRun) and request.strict and request.procedure:
            await self._viewing.check_parameters(request, as_admin)
            files.forget()
        if supervisor.serving:
            supervisor.limits.check_queue()
        if key := request.idempotency_key:
            plan = structs.replace(plan, idempotency_key=key, request_digest=calls.digest(request))
        return await supervisor.submit(plan, files=files)

    async def _earlier_run(self, request: api.StartRun) -> int | None:
        """The run that has the request's idempotency key."""
        key = request.idempotency_key
        found = await self._read(partial(runs.with_key, key=key)) if key else None
        if found is None:
            return None
        run, plan = found
        if plan.request_digest != calls.digest(request):
            raise FexError(Code.WRONG_STATE, f"run {run} was started by a different request with this key")
        return run

    async def _plan(self, request: api.SubmitRun, files: RunFiles, as_admin: bool) -> runs.Plan:
        finder = await self._look_up.finder_for(request, files)
        call = calls.make_call(request, finder, confined=self.supervisor.serving, as_admin=as_admin)
        run_time, day = run_days.time_and_day(files, call, request.at)
        return runs.Plan(call, run_time, day=day)

    async def _plan_to_resume(self, request: api.ResumeRun) -> runs.Plan:
        resumption = Resumption(tuple(request.from_steps), tuple(request.skip_steps), request.append, request.above)
        planning = partial(runs.plan_to_resume, run=await self._id(request.run), resumption=resumption)
        return await self.supervisor.writer.commit(planning)

    async def _cancel(self, request: api.CancelRun) -> api.Run:
        run = await self._id(request.run)
        await self.supervisor.cancel(run)
        return await self._get_run(api.GetRun(run, wait=True))

    async def _get_run(self, request: api.GetRun) -> api.Run:
        run = await self._id(request.run)
        while True:
            if request.wait and (live := self.supervisor.live.get(run)):
                await self.supervisor.ending(run).wait()
                if live.ended and (found := conversion.remembered(live)):
                    return found
            found = await self._read(partial(self._history.run, run=run, output=request.output))
            if found.status.ended or not request.wait:
                return found
            while run not in self.supervisor.live and not await self._read(partial(self._history.has_ended, run=run)):
                await self._pause(_POLL_SECONDS)

    async def _read_log(self, request: api.ReadLog) -> api.LogPage:
        run = await self._id(request.run)
        deadline = time.monotonic() + request.wait
        while True:
            live = self.supervisor.live.get(run)
            news, ending = (live.tree.news(), self.supervisor.ending(run)) if live else (None, None)
            page = await self._read(partial(self._history.log, run=run, request=request))
            left = deadline - time.monotonic()
            if page.more or page.ended or left <= 0:
                return page
            if not page.lines:
                await self._pause(left if live and live.is_here else min(left, _POLL_SECONDS), news)
            await self._pause(_GATHER_SECONDS, ending)
            if page.lines and not (ending and ending.is_set()):
                return page

    async def _list_agents(self, request: api.ListAgents) -> api.AgentPage:
        saved = await self._read(partial(agents.page, after=request.after, limit=request.limit + 1))
        found = [conversion.agent(each, self.supervisor.secrets) for each in saved[: request.limit]]
        return api.AgentPage(found, found[-1].name if len(saved) > request.limit else None)

    async def _get_agent(self, request: api.GetAgent) -> api.Agent:
        saved = await self._read(partial(agents.get, name=calls.agent_name(request.name)))
        return conversion.agent(saved, self.supervisor.secrets)

    async def _drop_agent(self, request: api.DropAgent) -> None:
        await self.supervisor.writer.commit(partial(agents.drop, name=calls.agent_name(request.name)))

    async def _waiting_files(self, _: api.ListWaitingFiles) -> list[api.WaitingFile]:
        waiting = await self._read(listenings.waiting)
        disk = Disk(self.project)  # only a run asks a server, so a remote file counts as there
        there = (each for each in waiting if is_remote(each[0].path) or is_in_place(each[0], disk))
        return await asyncio.to_thread(lambda: [api.WaitingFile(file.path, run) for file, run in there])

    async def _release_files(self, request: api.ReleaseFiles) -> list[api.WaitingFile]:
        run = await self._id(request.run)
        paths = await self.supervisor.writer.commit(partial(listenings.release, run=run))
        return [api.WaitingFile(path, run) for path in paths]

    async def _raise_event(self, request: api.RaiseEvent) -> None:
        await self.supervisor.raise_event(request.name, calls.event_values(request.values))

    async def _id(self, run: api.RunRef) -> int:
        return run if run != "last" else int((await self._read(partial(history.find_run, run=run))).id)

    async def _pause(self, seconds: float, until: asyncio.Event | None = None) -> None:
        if self._closed:
            raise FexError(Code.SERVER_UNAVAILABLE, "the supervisor stopped before the run ended")
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await (until or asyncio.Event()).wait()
