"""Asks a worker something that only an agent can know. That is no run: nothing is stored, and it needs no slot."""

import asyncio
import random
import shutil
from collections.abc import Iterable

from agentsrv.frames import frame
from agentsrv.messages import Answer, Ask, Finished, KeepResult, Recall, Record, Report, Secret, Start, TakeSlot
from agentsrv.protocol import Call, Failure, Outcome
from agentsrv.state import AgentState
from agentsrv.supervisor.secrets import mask_failure
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError

_MOST_AT_ONCE = 2
_NO_RUN = Failure(Code.NOT_SUPPORTED, "outside a run, a profile cannot start runs, raise events or send mail")


class WorkerQueries:
    def __init__(self, supervisor: Supervisor, *, seconds: float) -> None:
        self._supervisor = supervisor
        self._seconds = seconds
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)

    async def ask(
        self, call: Call, run_time: float, state: AgentState | None = None, secrets: Iterable[str] = ()
    ) -> Outcome:
        """Have a worker do a call, and return its outcome. Without a state, the agent starts from its profiles."""
        supervisor = self._supervisor
        number = -random.randrange(1, 2**62)  # it names a work folder, and is no run's
        async with self._turns:
            if supervisor.stopping:
                raise FexError(Code.SERVER_UNAVAILABLE, "the supervisor is stopping")
            query = _Query(supervisor, Start(number, call, run_time, state), self._seconds)
            try:
                finished = await query.answer
            finally:
                query.give_up()
        if finished is None:
            raise FexError(Code.TIMED_OUT, f"the worker that was asked died, or gave no answer in {self._seconds:g} s")
        if error := finished.outcome.error:
            raise mask_failure(supervisor.secrets.plus(*secrets, *query.secrets), error).as_error()
        return finished.outcome


class _Query:
    """One query, as the tenant of a worker."""

    def __init__(self, supervisor: Supervisor, start: Start, seconds: float) -> None:
        self.answer: asyncio.Future[Finished | None] = supervisor.loop.create_future()
        self.secrets: list[str] = []
        self._pool = supervisor.pool
        self._folder = supervisor.project.work_folder(start.run)
        self._worker = self._pool.acquire(self)
        self._worker.work.send(frame(start))
        self._timer = supervisor.loop.call_later(seconds, self.give_up)

    def give_up(self) -> None:
        self._timer.cancel()
        if self._worker.tenant is self:
            self._worker.kill()

    def report(self, message: Report) -> None:
        if isinstance(message, Secret):
            self.secrets.append(message.value)
        elif isinstance(message, Ask):
            failure = None if isinstance(message.request, TakeSlot | Record | Recall | KeepResult) else _NO_RUN
            self._worker.control.send(frame(Answer(message.ticket, failure=failure)))
        elif isinstance(message, Finished) and not self.answer.done():
            if not message.retire:
                self._pool.release(self._worker)
            self.answer.set_result(message)

    def worker_gone(self, how: str) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        if not self.answer.done():
            self.answer.set_result(None)
