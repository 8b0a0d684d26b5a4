"""Runs a flow's steps in the order that its clauses ask for."""

import asyncio
import heapq
import time
from collections.abc import Awaitable
from contextlib import nullcontext

from msgspec import Struct

from agentsrv.flow.grace import handle_error
from agentsrv.flow.graph import Ending, Graph
from agentsrv.flow.host import Done, Host, Task, Variables
from agentsrv.flow.iteration import Iteration
from agentsrv.flow.progress import Progress
from agentsrv.flow.snapshots import FlowSnapshot, WaitingTask
from agentsrv.flow.tries import try_task
from agentsrv.protocol import Failure, Status, StepState, StepStatus
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Flow, Step, Stop
from fexlang.values import outside

_STATUS: dict[Ending, StepStatus] = {
    Ending.SUCCEEDED: "succeeded",
    Ending.FAILED: "failed",
    Ending.DECLINED: "skipped",
    Ending.SKIPPED: "skipped",
    Ending.CANCELLED: "cancelled",
}


class Verdict(Struct):
    ending: Ending
    note: str = ""
    done: Done | None = None
    """None if its action never started."""


class FlowRun:
    def __init__(self, flow: Flow, host: Host, progress: Progress) -> None:
        self._flow = flow
        self._host = host
        self._progress = progress
        self._graph = Graph(flow.steps)
        self._order = {step.name: index for index, step in enumerate(flow.steps)}
        self._states = {step.name: StepState(step.name, "pending", text=step.text) for step in flow.steps}
        self._ready: list[Step] = [step for step in flow.steps if not step.after]
        self._handlers: list[Step] | None = []
        """The ON ERROR steps that are ready; None once their time has come."""
        self._running: dict[asyncio.Task[Verdict], Step] = {}
        self._finished: asyncio.Queue[asyncio.Task[Verdict]] = asyncio.Queue()
        self._stored_turn = asyncio.Lock()
        self._stored_steps = 0
        """How many have that turn or wait for it."""
        self._failure: tuple[str, FexError] | None = None
        self._error_variables: Variables = {}
        self._stopped_by = ""
        self._tasks: dict[str, Task] = {}
        """Of the running steps that do not iterate."""
        self._awake: asyncio.Future[object] | None = None

    def snapshot(self) -> FlowSnapshot | None:
        """Where the flow stands, if all its running steps only wait."""
        progress, tasks = self._progress, [self._tasks.get(step.name) for step in self._running.values()]
        waiting = [WaitingTask.of(task) for task in tasks if task and task.wait]
        if not 0 < len(waiting) == len(tasks) or self._stopped_by or self._handlers is None:
            return None
        if progress.totals.has_restored_any:
            return None
        failure = self._failure and (self._failure[0], Failure.of(self._failure[1]), self._failure[1].return_code)
        return FlowSnapshot(
            waiting,
            self._states,
            self._graph.undecided,
            [step.name for step in self._handlers],
            failure,
            progress.path,
            progress.totals.sequence,
            progress.journal.resuming,
            progress.settled,
            progress.to_pass_over,
            progress.repeated,
        )

    async def go_on_from(self, snapshot: FlowSnapshot, awake: Awaitable[object]) -> None:
        """Do the rest of `run`. The steps that were waiting do nothing before `awake` has ended."""
        steps, progress = {step.name: step for step in self._flow.steps}, self._progress
        self._ready, self._states, self._graph.undecided = [], snapshot.states, snapshot.undecided
        self._handlers = [steps[name] for name in snapshot.handlers]
        if snapshot.failure:
            name, failure, return_code = snapshot.failure
            self._failure = name, failure.as_error(return_code)
        progress.totals.sequence, progress.journal.resuming = snapshot.sequence, snapshot.is_resuming
        progress.settled, progress.to_pass_over = snapshot.settled, snapshot.to_pass_over
        progress.repeated = snapshot.repeated
        self._awake = asyncio.ensure_future(awake)
        for waiting in snapshot.tasks:
            self._tasks[waiting.step] = waiting.task(steps[waiting.step])
            self._start(steps[waiting.step])
        await self._run_to_end()

    async def run(self) -> None:
        """Run the steps and any ON ERROR steps, and raise the first failure that counts."""
        for state in self._states.values():
            self._host.report(state)
        await self._run_to_end()

    async def _run_to_end(self) -> None:
        try:
            await self._run_ready()
        except asyncio.CancelledError:
            if self._host.timed_out:
                await handle_error(self._host, self._run_handlers(self._failure), timed_out=True)
            else:
                await self._run_handlers(None)
            raise
        if not self._failure:
            await self._run_handlers(None)
            return
        await handle_error(self._host, self._run_handlers(self._failure), timed_out=False)
        raise self._failure[1]

    async def _run_ready(self) -> None:
        """Run steps as they become ready. However this ends, no step is left running."""
        try:
            self._start_ready()
            while self._running and not self._stopped_by:
                self._collect(await self._finished.get())
                self._start_ready()
        except asyncio.CancelledError:
            cause = "the step that runs the flow" if self._host.timed_out == "step" else "the run"
            late = self._host.locate(FexError(Code.TIMED_OUT, f"{cause} timed out"), self._flow.steps[0])
            self._failure = self._failure or (next(iter(self._running.values())).name, late)
            raise
        finally:
            await self._stop_running()

    async def _stop_running(self) -> None:
        if self._running:
            self._stopped_by = self._stopped_by or "the run was stopped"
        for task in self._running:
            task.cancel()
        cancel = None
        while self._running:
            try:
                self._collect(await self._finished.get())
            except asyncio.CancelledError as error:  # a second timeout must not leave steps beside the handlers
                cancel = error
        self._start_ready()
        if cancel:
            raise cancel

    async def _run_handlers(self, failure: tuple[str, FexError] | None) -> None:
        self._ready, self._handlers = self._handlers or [], None
        if failure and self._ready:
            await self._progress.begin_handling()
        if failure:
            name, error = failure
            # Where rows failed, the cause is in the line after the count.
            cause = map(str.strip, error.message.splitlines()[1:2])
            text = outside("; ".join([Failure.of(error).lines()[0], *cause]), "&ERROR_TEXT")
            self._error_variables = {"&ERROR_STEP": name, "&ERROR_CODE": str(error.return_code), "&ERROR_TEXT": text}
        self._stopped_by = "" if failure else self._stopped_by or "nothing failed"
        await self._run_ready()

    def _start_ready(self) -> None:
        """Start, skip or replay each step that is ready.

        What a resume need not run is replayed first, in its old order, so that the rest sees what it left.

        A stored procedure is replayed in its turn, though: after one that runs again and was ahead of it.
        """
        replays: list[tuple[int, int, Step]] = []
        while self._ready or replays:
            if not self._ready:
                step = heapq.heappop(replays)[2]
                self._end(step, self._replay(step))
                continue
            ready, self._ready = sorted(self._ready, key=lambda step: self._order[step.name]), []
            for step in ready:
                entry = self._progress.settled.get(step.name)
                if step.on_error and self._handlers is not None:
                    self._handlers.append(step)
                elif entry and not (step.is_stored and self._stored_steps):
                    heapq.heappush(replays, (entry.sequence, self._order[step.name], step))
                elif not entry and (hindrance := self._hindrance(step)):
                    self._end(step, Verdict(Ending.SKIPPED, hindrance))
                else:
                    self._start(step)

    def _start(self, step: Step) -> None:
        task = asyncio.ensure_future(self._run_step(step))
        task.add_done_callback(self._finished.put_nowait)
        self._running[task] = step
        self._stored_steps += step.is_stored

    def _hindrance(self, step: Step) -> str:
        """Why the step may not start, if there is a reason."""
        return self._stopped_by or ("&&KILL_RPC was set" if self._host.killed and not step.on_error else "")

    def _replay(self, step: Step) -> Verdict:
        if done := self._progress.settled[step.name].done:
            self._host.apply(self._progress.totals.without_restored(done))
        return Verdict(Ending.SUCCEEDED if done else Ending.DECLINED, "in an earlier run", done)

    async def _run_step(self, step: Step) -> Verdict:
        if step.name in self._progress.settled:
            async with self._stored_turn:
                return self._replay(step)
        try:
            if step.name in self._progress.to_pass_over:
                verdict = Verdict(Ending.SUCCEEDED, "passed over by the resume", Done(Status.SUCCEEDED))
            else:
                async with self._stored_turn if step.is_stored else nullcontext():
                    verdict = await self._perform(step)
            if verdict.ending in (Ending.SUCCEEDED, Ending.DECLINED) and not self._ends_flow(step):
                await self._progress.record(step, verdict.done)
            return verdict
        except (FexError, OSError) as error:
            return _verdict_of(Done.failed(self._host.locate(error, step)))

    async def _perform(self, step: Step) -> Verdict:
        journal, totals = self._progress.journal, self._progress.totals
        if self._awake and step.name in self._tasks:
            await asyncio.shield(self._awake)
            return _verdict_of(await try_task(self._host, journal, totals, self._tasks[step.name]))
        if hindrance := self._hindrance(step):  # it may have come up while the step waited for its turn
            return Verdict(Ending.SKIPPED, hindrance)
        task, state = self._progress.task_for(step, self._error_variables), self._states[step.name]
        if step.when and not await self._host.is_true(step.when, task.variables):
            return Verdict(Ending.DECLINED, "its WHEN was false")
        state.status, state.started = "running", time.time()
        self._host.report(state)
        if step.iteration:
            iteration = Iteration(self._host, journal, totals, task, state)
            return _verdict_of(await iteration.run(is_alone=len(self._running) == 1))
        self._tasks[step.name] = task
        return _verdict_of(await try_task(self._host, journal, totals, task))

    def _ends_flow(self, step: Step) -> bool:
        return isinstance(step.action, Stop) and self._states[step.name].started is not None

    def _collect(self, task: asyncio.Task[Verdict]) -> None:
        step = self._running.pop(task)
        self._tasks.pop(step.name, None)
        self._stored_steps -= step.is_stored
        if not task.cancelled():
            verdict = task.result()
        elif self._states[step.name].started:
            done = Done.failed(FexError(Code.CANCELLED, self._stopped_by), Status.CANCELLED)
            verdict = Verdict(Ending.CANCELLED, self._stopped_by, done)
        else:
            verdict = Verdict(Ending.SKIPPED, self._stopped_by)
        if self._ends_flow(step):
            self._stopped_by = f"the step {step.name} ended the flow"
        if verdict.ending is Ending.FAILED and verdict.done and (error := verdict.done.error):
            fails_flow = not step.optional and not self._failure
            # The step that runs this flow as a row gives the first line of its failure, beside the row's values.
            if not (fails_flow and self._host.is_row and "\n" not in error.message):
                self._host.log("error", error.lines())
            if fails_flow:
                self._failure = step.name, error.as_error(verdict.done.return_code)
        self._end(step, verdict)

    def _end(self, step: Step, verdict: Verdict) -> None:
        """End a step and those that can now never start, and ready those that may."""
        pending = [(step, verdict)]
        while pending:
            step, verdict = pending.pop()
            self._show(step, verdict)
            for follower, may_start in self._graph.decided_by(step.name, verdict.ending):
                if may_start:
                    self._ready.append(follower)
                else:
                    pending.append((follower, Verdict(Ending.SKIPPED, f"{step.name} {verdict.ending.value}")))

    def _show(self, step: Step, verdict: Verdict) -> None:
        state, done = self._states[step.name], verdict.done
        state.status, state.note, state.ended = _STATUS[verdict.ending], verdict.note, time.time()
        state.return_code = done.return_code if done else None
        self._host.report(state)
        name = step.variable("ERROR")
        message = outside(verdict.note, name) if done and done.error else " "
        variables = {step.variable("RC"): str(state.return_code or 0), name: message}
        self._host.apply(Done(Status.SUCCEEDED, globals=variables))


def _verdict_of(done: Done) -> Verdict:
    if done.error:
        return Verdict(Ending.FAILED, done.error.message.partition("\n")[0], done)
    return Verdict(Ending.SUCCEEDED, done=done)
