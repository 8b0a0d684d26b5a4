"""The agent's implementation of `flow.host.Host`, through which a flow does its actions."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import structs

from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.flows import actions, procedures
from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.results import Results
from agentsrv.agent.flows.rows import open_rows
from agentsrv.agent.flows.total_tracking import note_reads
from agentsrv.agent.threads import Job, on_new_thread
from agentsrv.flow.host import Collector, Done, Rows, Task, TimedOut, Variables
from agentsrv.flow.iteration import returned_holds
from agentsrv.flow.journal import Journal
from agentsrv.messages import CountCores, GraceBegan, LeavePlace, Log, StepChanged, TakePlace
from agentsrv.project.files import file_error
from agentsrv.protocol import Failure, LogKind, StepState
from fexlang.errors import FexError
from fexlang.flows.nodes import EachFile, RunProcedure, Step
from fexlang.source import Source
from fexlang.values import plain


class AgentHost(Context):
    def __init__(self, frame: Frame, source: Source, on_main_thread: Callable[[Job], None] = on_new_thread) -> None:
        super().__init__(frame)
        self.run.sessions.refuse_before_exit("a flow or an iteration")
        self.journal = Journal(self.run.ask_journal, frame.resuming)
        self.on_rows_stored: Callable[[], object] | None = None
        self._source = source
        self._on_main_thread = on_main_thread
        self.run.work.share()

    @property
    def timed_out(self) -> TimedOut:
        return self.agent.timed_out()

    @property
    def step_path(self) -> str:
        return self.agent.step_path

    @property
    def is_row(self) -> bool:
        return self.run.call.row is not None

    @property
    def killed(self) -> bool:
        return plain(self.agent.state.globals.get("&&KILL_RPC", "N")).strip().upper() == "Y"

    @contextmanager
    def handling_error(self, handlers: asyncio.Task[None]) -> Iterator[None]:
        self.run.handlers.add(handlers)
        try:
            yield
        finally:
            self.run.handlers.remove(handlers)

    @contextmanager
    def in_grace(self) -> Iterator[None]:
        self.run.link.send(GraceBegan())
        try:
            with self.run.slot.urgent():
                self.run.slot.report_urgency()
                yield
        finally:
            self.run.slot.report_urgency()

    async def cores(self, step: Step, variables: Variables) -> int:
        if self.agent.project.config.cluster.broker and isinstance(step.action, RunProcedure):
            with suppress(FexError):  # the queue's name may come from each row
                asking = CountCores(await procedures.queue_of(self, step.action, variables))
                if cores := int(((await self.run.link.demand(asking)).values or {})["cores"]):
                    return cores
        return os.cpu_count() or 1

    async def perform(self, task: Task) -> Done:
        try:
            return await self._perform(task)
        except (FexError, OSError):
            if task.batch and task.window and task.window.width:  # it must not fail before its turn
                turn = await self.run.link.demand(TakePlace(task.window, task.batch.number, task.halts_step))
                if turn.outcome:
                    return Done.of(turn.outcome)
            raise

    def give_up(self, task: Task) -> None:
        if task.batch and task.window and task.window.width:
            self.run.link.send(LeavePlace(task.window, task.batch.number, not task.step.keep_going))

    async def _perform(self, task: Task) -> Done:
        action = task.step.action
        if task.batch and isinstance(task.step.iteration, EachFile):  # here, since a shell line is not examined
            found = task.batch.values["&PATH"]
            self.agent.finder.checked_limit(found, self.agent.project.absolute(plain(found)))
        if not isinstance(action, RunProcedure):
            done = await actions.perform(self, action, task)
        elif action.stored:
            done = await self._run_here(action, task)
        else:
            done = await procedures.run_in_child(self, action, task)
        if done.error:
            done.error = Failure.of(self.locate(done.error.as_error(), task.step))
        return done

    async def _run_here(self, action: RunProcedure, task: Task) -> Done:
        claims = self.run.claims
        news = claims.news
        try:
            done = await procedures.run_here(self, action, task, self._on_main_thread)
        except asyncio.CancelledError:
            claims.failed(task.path)
            raise
        finally:
            claims.end_procedure(task.path)
        if done.error:
            claims.failed(task.path)
        elif claims.news != news:
            self.checkpoint(task)
        return done

    def checkpoint(self, task: Task) -> None:
        if self.run.claims.news and task.position:
            self.run.claims.checkpoint(task.path)

    def apply(self, done: Done) -> None:
        agent, state = self.agent, self.agent.state
        if done.updated:
            note_reads(state, done.updated)
        if done.changes:
            state.apply(done.changes)
            self.run.hide_passwords_of(done.changes.values)
        for name, value in (done.globals | done.locals).items():
            self.frame.assign(name, value)
        if done.holds:
            state.holds.update(returned_holds(done))
        if done.statistics is not None:
            agent.count(done.statistics)
        if done.counters:
            agent.counters.add_callee(done)
        if done.files and self.run.call.list_files:
            agent.files_written.update(dict.fromkeys(done.files))
        self.run.work.share()

    async def open_rows(self, task: Task) -> Rows:
        rows = await open_rows(self, self.journal, task)
        if self.on_rows_stored:
            self.on_rows_stored()
        return rows

    def collector(self, step: Step, rows: Rows) -> Collector | None:
        return Results(self, step, rows.sample) if step.results or step.result_rows or step.result_files else None

    def locate(self, error: FexError | OSError, step: Step) -> FexError:
        if isinstance(error, OSError):
            error = file_error("use", self.agent.project.relative(str(error.filename or "a file")), error)
        error.offset = error.offset or step.offset
        return self._source.locate(error)

    def report(self, state: StepState) -> None:
        if state.status == "failed":
            self.run.claims.failed(f"{self.agent.attempt.path}[step {state.name}]")
        named = structs.replace(state, name=self.step_path + state.name)
        self.run.link.send(StepChanged(named))

    def log(self, kind: LogKind, lines: list[str]) -> None:
        self.run.link.send(Log(kind, lines))
