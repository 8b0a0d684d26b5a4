"""Runs a flow's steps in the order that its clauses ask for."""

import asyncio
import heapq
import re
import time
from collections.abc import Awaitable
from contextlib import nullcontext

from msgspec import Struct

from agentsrv.flow.graph import Ending, Graph
from agentsrv.flow.host import Done, Host, Task, Variables
from agentsrv.flow.iteration import Iteration
from agentsrv.flow.journal import Journal, inside, part_of
from agentsrv.flow.tries import try_task
from agentsrv.protocol import Failure, Resumption, Status, StepState, StepStatus
from fexlang.errors import Code, FexError, suggestion
from fexlang.flows.nodes import Flow, Step, Stop
from fexlang.values import outside

_STATUS: dict[Ending, StepStatus] = {
    Ending.SUCCEEDED: "succeeded",
    Ending.FAILED: "failed",
    Ending.DECLINED: "skipped",
    Ending.SKIPPED: "skipped",
    Ending.CANCELLED: "cancelled",
}


class Settled(Struct):
    """The journal's entry for a step that a resume need not run."""

    sequence: int
    """Steps are numbered as they end. An entry is stale if a step that it comes after has a higher number."""
    done: Done | None
    """None if its WHEN skipped it."""


class FlowRun:
    def __init__(self, flow: Flow, host: Host, journal: Journal, position: str | None) -> None:
        self._flow = flow
        self._host = host
        self._journal = journal
        self._position = position
        self._graph = Graph(flow.steps)
        self._order = {step.name: index for index, step in enumerate(flow.steps)}
        self._states = {step.name: StepState(step.name, "pending") for step in flow.steps}
        self._ready: list[Step] = [step for step in flow.steps if not step.after]
        self._handlers: list[Step] = []
        self._running: dict[asyncio.Task[Done | None], Step] = {}
        self._finished: asyncio.Queue[asyncio.Task[Done | None]] = asyncio.Queue()
        self._turn = asyncio.Lock()
        self._settled: dict[str, Settled] = {}
        self._to_skip: set[str] = set()
        self._sequence = 0
        self._sequences = dict.fromkeys(self._order, 0)
        """The number of each step's ending; until then, that of the ending which decided whether it starts."""
        self._failure: tuple[str, FexError] | None = None
        self._stopped_by = ""
        self._error_variables: Variables | None = None

    async def prepare_resume(self, resumption: Resumption) -> None:
        for name in self._order:
            if entry := await self._journal.recall(part_of(inside(self._position, name), "step"), Settled):
                self._settled[name] = entry
                self._sequence = max(self._sequence, entry.sequence)
        here = re.sub(r"\[\d+\]", "", inside(self._position, "") or "")
        self._to_skip = {
            name.lower().removeprefix(here) for name in resumption.skip_steps if name.lower().startswith(here)
        }
        if self._position:
            return
        for name in (*resumption.from_steps, *(name.partition("/")[0] for name in resumption.skip_steps)):
            if name.lower() not in self._order:
                raise FexError(Code.BAD_FLOW, f"there is no step called {name}{suggestion(name, self._order)}")
        for name in self._graph.with_followers([name.lower() for name in resumption.from_steps]):
            self._settled.pop(name, None)
            await self._journal.forget(inside(self._position, name))

    async def forget(self) -> None:
        for name in self._order:
            await self._journal.forget(inside(self._position, name))

    async def run(self) -> None:
        """Raises the first failure that counts."""
        for state in self._states.values():
            self._host.report(state)
        try:
            await self._run_ready()
        except asyncio.CancelledError:
            late = self._host.locate(FexError(Code.TIMED_OUT, "the run timed out"), self._flow.steps[0])
            self._failure = self._failure or (next((step.name for step in self._running.values()), " "), late)
            self._stopped_by = "the run was stopped"
            await self._stop_running()
            await self._run_handlers(self._host.timed_out)
            raise
        await self._run_handlers(self._failure is not None)
        if self._failure:
            raise self._failure[1]

    async def _run_ready(self) -> None:
        self._start_ready()
        while self._running:
            self._collect(await self._finished.get())
            if self._stopped_by:
                await self._stop_running()
            self._start_ready()

    async def _stop_running(self) -> None:
        for task in self._running:
            task.cancel()
        while self._running:
            self._collect(await self._finished.get())
        self._start_ready()

    async def _run_handlers(self, wanted: bool) -> None:
        self._ready, self._handlers = self._handlers, []
        if wanted and self._failure:
            name, error = self._failure
            text = outside(Failure.of(error).lines()[0], "&ERROR_TEXT")
            self._error_variables = {"&ERROR_STEP": name, "&ERROR_CODE": str(error.return_code), "&ERROR_TEXT": text}
            self._stopped_by = ""
        else:
            self._error_variables = {}
            self._stopped_by = self._stopped_by or "nothing failed"
        try:
            await self._run_ready()
        finally:
            await self._stop_running()

    def _start_ready(self) -> None:
        """What a resume need not run is replayed first, in its old order, so that the rest sees what it left."""
        replays: list[tuple[int, int, Step]] = []
        starting: list[Step] = []
        while self._ready or replays:
            if not self._ready:
                self._replay(heapq.heappop(replays)[2])
                continue
            step = self._ready.pop()
            if step.on_error and self._error_variables is None:
                self._handlers.append(step)
            elif (entry := self._settled.get(step.name)) and entry.sequence >= self._sequences[step.name]:
                heapq.heappush(replays, (entry.sequence, self._order[step.name], step))
            elif self._stopped_by or (self._host.killed and not step.on_error):
                self._end(step, Ending.SKIPPED, None, self._stopped_by or "&&KILL_RPC was set")
            else:
                starting.append(step)
        for step in sorted(starting, key=lambda step: self._order[step.name]):
            task = asyncio.ensure_future(self._run_step(step))
            task.add_done_callback(self._finished.put_nowait)
            self._running[task] = step

    def _replay(self, step: Step) -> None:
        entry = self._settled[step.name]
        self._sequences[step.name] = entry.sequence
        if entry.done:
            self._host.apply(entry.done)
        self._end(step, Ending.SUCCEEDED if entry.done else Ending.DECLINED, entry.done, "in an earlier run")

    async def _run_step(self, step: Step) -> Done | None:
        """None if its WHEN skips it."""
        position = None if step.on_error else inside(self._position, step.name)
        done: Done | None
        try:
            if step.name in self._to_skip:
                done, sequence = Done(Status.SUCCEEDED), self._sequences[step.name]
                self._states[step.name].note = "passed over by the resume"
            else:
                if step.name in self._settled:
                    await self._journal.forget(position)
                async with self._turn if step.is_stored else nullcontext():
                    done = await self._perform(step, position)
                sequence = self._sequence = self._sequence + 1
            self._sequences[step.name] = sequence
            if (done is None or done.succeeded) and not isinstance(step.action, Stop):
                await _despite_cancel(self._journal.record(part_of(position, "step"), Settled(sequence, done)))
        except FexError as error:
            self._sequences[step.name] = self._sequence = self._sequence + 1
            done = Done.failed(self._host.locate(error, step))
        return done

    async def _perform(self, step: Step, position: str | None) -> Done | None:
        task, state = Task(step, position, self._error_variables or {}), self._states[step.name]
        if self._host.killed and not step.on_error:  # by the stored procedure whose turn came first
            raise asyncio.CancelledError
        if step.when and not await self._host.is_true(step.when, task.variables):
            return None
        state.status, state.started = "running", time.time()
        self._host.report(state)
        if step.iteration:
            return await Iteration(self._host, self._journal, task, state).run()
        return await try_task(self._host, self._journal, task)

    def _collect(self, task: asyncio.Task[Done | None]) -> None:
        step = self._running.pop(task)
        if task.cancelled():
            started = self._states[step.name].started
            cause = self._stopped_by or "&&KILL_RPC was set"
            done = Done.failed(FexError(Code.CANCELLED, cause), Status.CANCELLED) if started else None
            self._end(step, Ending.CANCELLED if started else Ending.SKIPPED, done, cause)
            return
        done = task.result()
        if done is None:
            self._end(step, Ending.DECLINED, None, "its WHEN was false")
            return
        if isinstance(step.action, Stop):
            self._stopped_by = f"the step {step.name} ended the flow"
        if not done.error:
            self._end(step, Ending.SUCCEEDED, done, self._states[step.name].note)
            return
        if not step.optional and not self._failure:
            self._failure = step.name, done.error.as_error(done.return_code)
        self._host.log("error", done.error.lines())
        self._end(step, Ending.FAILED, done, done.error.message.partition("\n")[0])

    def _end(self, step: Step, ending: Ending, done: Done | None, note: str) -> None:
        pending = [(step, ending, done, note)]
        while pending:
            step, ending, done, note = pending.pop()
            self._show(step, ending, done, note)
            for follower, may_start in self._graph.decided_by(step.name, ending):
                self._sequences[follower.name] = self._decisive(step, follower, may_start)
                if may_start:
                    self._ready.append(follower)
                else:
                    pending.append((follower, Ending.SKIPPED, None, f"{step.name} {ending.value}"))

    def _decisive(self, last: Step, follower: Step, may_start: bool) -> int:
        needed_all = may_start != follower.after_any
        return max(self._sequences[each.step] for each in follower.after) if needed_all else self._sequences[last.name]

    def _show(self, step: Step, ending: Ending, done: Done | None, note: str) -> None:
        state, code = self._states[step.name], done.return_code if done else 0
        state.status, state.note, state.ended = _STATUS[ending], note, time.time()
        state.return_code = code if done else None
        self._host.report(state)
        name = step.variable("ERROR")
        message = outside(done.error.message.partition("\n")[0], name) if done and done.error else " "
        self._host.apply(Done(Status.SUCCEEDED, globals={step.variable("RC"): str(code), name: message}))


async def _despite_cancel(recording: Awaitable[None]) -> None:
    """A step that has done its work counts as done, however soon after that the flow is stopped."""
    task = asyncio.ensure_future(recording)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
