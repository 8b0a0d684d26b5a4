"""Answers the requests that show a run, a procedure or a file to a person."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.project.location_paths import refuse_remote
from agentsrv.project.masking import SourceMask
from agentsrv.protocol import Call
from agentsrv.service import calls, history, previews, procedures, run_sources
from agentsrv.service.overview import with_statuses
from agentsrv.service.worker_queries import WorkerQueries
from agentsrv.store import agents
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import MASK

_PREVIEW_SECONDS = 20


class Viewing:
    def __init__(self, supervisor: Supervisor, past: history.History) -> None:
        self._supervisor = supervisor
        self._project = supervisor.project
        self._read = supervisor.read
        self._history = past
        self._worker_queries = WorkerQueries(supervisor, seconds=_PREVIEW_SECONDS)
        self.handlers: dict[type, Callable[[Any, bool], Awaitable[object]]] = {
            api.GetProcedure: self._procedure,
            api.GetRunFlow: self._flow,
            api.ListExcerpts: self._excerpts,
            api.GetOutline: self._outline,
            api.GetMap: self._map,
            api.PreviewResult: self._result,
            api.PreviewHold: self._hold,
        }
        """Each is also told whether an administrator asks."""

    def _mask(self, as_admin: bool) -> SourceMask | None:
        return None if as_admin else SourceMask(self._project, self._supervisor.secrets)

    async def mask_globals(self, shown: list[api.Agent]) -> None:
        """Mask the globals that some procedure uses for a password, whether or not it has run yet."""
        mask, names = SourceMask(self._project), {name for agent in shown for name in agent.globals}
        hidden = await asyncio.to_thread(lambda: {name for name in names if mask.may_hold_password("&&" + name)})
        for agent in shown:
            agent.globals |= {name: MASK for name in hidden & agent.globals.keys() if agent.globals[name].strip()}

    async def _procedure(self, request: api.GetProcedure, as_admin: bool) -> api.Procedure:
        return await asyncio.to_thread(procedures.get, self._project, request.name, self._mask(as_admin))

    async def _flow(self, request: api.GetRunFlow, as_admin: bool) -> api.RunFlow:
        steps = await self._read(partial(history.steps, run=request.run))
        return await asyncio.to_thread(run_sources.flow_of_run, steps, self._mask(as_admin))

    async def _excerpts(self, request: api.ListExcerpts, as_admin: bool) -> list[api.Excerpt]:
        run = await self._read(partial(self._history.run, run=request.run, output=False))
        text = await self._read(partial(history.submitted_text, run=run.id)) if as_admin else None
        reading = partial(run_sources.excerpts, self._project, run, text, self._mask(as_admin))
        return await asyncio.to_thread(reading)

    async def _outline(self, request: api.GetOutline, as_admin: bool) -> api.Outline:
        from agentsrv.service.outlines import outline  # it loads every grammar

        return await asyncio.to_thread(
            outline, self._project, request.name, self._supervisor.profile, self._mask(as_admin)
        )

    async def check_parameters(self, request: api.SubmitRun, as_admin: bool) -> None:
        from agentsrv.service.outlines import check_parameters

        profile = request.profile or self._supervisor.profile
        await asyncio.to_thread(check_parameters, self._project, request, profile, self._mask(as_admin))

    async def _map(self, request: api.GetMap, as_admin: bool) -> api.FlowMap:
        from agentsrv.service.flow_map import flow_map

        found = await asyncio.to_thread(flow_map, self._project, request.procedure, self._mask(as_admin))
        return await self._read(partial(with_statuses, found))

    async def _result(self, request: api.PreviewResult, as_admin: bool) -> api.Preview:
        wanted = api.ReadResult(request.run, request.name)
        result = await self._read(partial(self._history.result_file, request=wanted, as_admin=as_admin))
        return await asyncio.to_thread(
            previews.of_file, result.open, result.layout, request.limit, self._supervisor.secrets.mask
        )

    async def _hold(self, request: api.PreviewHold, _: bool) -> api.Preview:
        saved = await self._read(partial(agents.get, name=calls.agent_name(request.agent)))
        saved = saved.decrypted(self._supervisor.database.keys)
        holds, name = saved.state.holds if saved.state else {}, request.name.upper()
        if name not in holds:
            raise FexError(Code.NOT_FOUND, f"the agent {saved.name} has no HOLD file {name}{suggestion(name, holds)}")
        path, mask = Finder(self._project).file_of(holds[name]), self._supervisor.secrets.plus(*saved.secrets).mask
        refuse_remote(path, "a HOLD file to preview", self._project)
        if not os.path.isfile(path):
            raise FexError(Code.NOT_FOUND, f"{mask(holds[name].path)} has been removed, or is no ordinary file")
        if not holds[name].master:
            return await asyncio.to_thread(previews.of_path, path, request.limit, mask)
        # Only an agent can read a file by its synonym, and show each value in its format.
        call = Call(rows_of=(name, request.limit + 1))
        outcome = await self._worker_queries.ask(call, time.time(), saved.state, saved.secrets)
        return await asyncio.to_thread(previews.of_rows, outcome.rows, path, request.limit, mask)
