"""Finds the names in a request as its agent would: along the path that its state, or else its profiles, give it."""

import re
import time
from functools import partial

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.project.run_files import RunFiles
from agentsrv.protocol import Call
from agentsrv.service import calls
from agentsrv.service.worker_queries import WorkerQueries
from agentsrv.store import agents
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import FexError

_PROFILE_SECONDS = 10
_MAY_CHANGE_PATH = re.compile(r"^\s*(APP\s+(\w*PATH|MAP|&)|-\s*INCLUDE\b|EX(EC)?\s|&)", re.IGNORECASE | re.MULTILINE)


class LookUp:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._project = supervisor.project
        self._worker_queries = WorkerQueries(supervisor, seconds=_PROFILE_SECONDS)

    async def finder_for(self, request: api.SubmitRun, files: RunFiles) -> Finder | None:
        """Make a finder for the path that the request's agent will have. None if only running its profiles can tell."""
        if request.agent and (request.procedure or request.profile):
            saved = await self._supervisor.read(partial(agents.find, name=calls.agent_name(request.agent)))
            if saved and saved.state:
                return Finder(self._project, saved.state)
        finder = files.finder
        name, profile = request.procedure, request.profile or self._supervisor.profile
        if not name or name.startswith("/") or request.strict:
            return finder
        if request.profile:
            calls.check_profile(request.profile, finder, confined=self._supervisor.serving)
        try:
            if not _may_change_path(profile, files):
                return finder
            files.forget()
            outcome = await self._worker_queries.ask(Call(profile=profile, dry_run=True), time.time())
        except FexError:
            return None  # a broken profile fails the run, and so reaches the history and the failure mail
        return Finder(self._project, outcome.applications) if outcome.applications else None


def _may_change_path(profile: str | None, files: RunFiles) -> bool:
    """Whether a profile's text could change the application path. Most cannot, and so need no dry run."""
    texts = map(files.text, files.profiles(profile))
    return any(map(_MAY_CHANGE_PATH.search, texts))
