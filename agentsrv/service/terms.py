"""Asks a worker which names an agent knows. That is no run: nothing is stored, and the agent need not be free."""

import asyncio
import random
import shutil
import time
from functools import partial

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.protocol import Call, Finished, Report, Start, Term, frame
from agentsrv.service import confinement
from agentsrv.service.calls import agent_name
from agentsrv.state import AgentState
from agentsrv.store import agents
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError

_MOST_AT_ONCE = 2
_MOST_SECONDS = 20
"""Describing a very large file that has no Master is not worth more."""


class Terms:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def find(self, request: api.ListTerms) -> list[Term]:
        supervisor = self._supervisor
        saved = await supervisor.read(partial(agents.find, name=agent_name(request.agent)))
        # With a state, even an empty one, no profile is run.
        state = (saved and saved.state) or AgentState()
        if request.source and supervisor.serving:
            finder = Finder(supervisor.project, state)
            confinement.check_every_meaning(request.source, finder, finder.application_root)
        number = -random.randrange(1, 2**62)  # it names a work folder, and is no run's
        async with self._turns:
            if supervisor.stopping:
                raise FexError(Code.SERVER_UNAVAILABLE, "the supervisor is stopping")
            inquiry = _Inquiry(supervisor, Start(number, Call(terms_of=request.source or ""), time.time(), state))
            try:
                finished = await inquiry.answer
            finally:
                inquiry.give_up()
        if finished is None:
            raise FexError(Code.TIMED_OUT, "the worker that was looking for the names did not finish")
        if error := finished.outcome.error:
            raise supervisor.secrets.plus(*(saved.secrets if saved else ())).mask_failure(error).as_error()
        return finished.outcome.terms


class _Inquiry:
    """A worker's tenant."""

    def __init__(self, supervisor: Supervisor, start: Start) -> None:
        self.answer: asyncio.Future[Finished | None] = supervisor.loop.create_future()
        self._pool = supervisor.pool
        self._folder = supervisor.project.work_folder(start.run)
        self._worker = self._pool.acquire(self)
        self._worker.work.send(frame(start))
        self._timer = supervisor.loop.call_later(_MOST_SECONDS, self.give_up)

    def give_up(self) -> None:
        self._timer.cancel()
        if self._worker.tenant is self:
            self._worker.kill()

    def report(self, message: Report) -> None:
        if isinstance(message, Finished) and not self.answer.done():
            if not message.retire:
                self._pool.release(self._worker)
            self.answer.set_result(message)

    def worker_gone(self, how: str) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if not self.answer.done():
            self.answer.set_result(None)
