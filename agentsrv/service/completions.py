"""Asks a worker which names an agent knows. That is no run: nothing is stored, and the agent need not be free."""

import time
from functools import partial

from agentsrv import api
from agentsrv.project import confinement
from agentsrv.project.finder import Finder
from agentsrv.protocol import Call, Term
from agentsrv.service.calls import agent_name
from agentsrv.service.worker_queries import WorkerQueries
from agentsrv.state import AgentState
from agentsrv.store import agents
from agentsrv.supervisor.supervisor import Supervisor

_MOST_SECONDS = 20
"""Describing a very large file that has no Master is not worth more."""


class Terms:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._worker_queries = WorkerQueries(supervisor, seconds=_MOST_SECONDS)

    async def find(self, request: api.ListTerms) -> list[Term]:
        supervisor = self._supervisor
        saved = await supervisor.read(partial(agents.find, name=agent_name(request.agent)))
        saved = saved and saved.decrypted(supervisor.database.keys)
        # With a state, even an empty one, no profile is run.
        state = (saved and saved.state) or AgentState()
        if request.source and supervisor.serving:
            finder = Finder(supervisor.project, state)
            confinement.check_every_meaning(request.source, finder, finder.application_root)
        call = Call(terms_of=request.source or "")
        return (await self._worker_queries.ask(call, time.time(), state, saved.secrets if saved else ())).terms
