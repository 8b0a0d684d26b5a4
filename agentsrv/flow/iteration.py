"""The one iteration loop. It keeps a window of rows in flight, so memory does not grow with their number."""

import asyncio
import random
import time
from itertools import groupby

from msgspec import structs

from agentsrv.failed_rows import FailedRow
from agentsrv.flow.host import Batch, Collector, Done, Host, Rows, Task, Variables
from agentsrv.flow.journal import Journal, part_of
from agentsrv.flow.sending_ahead import may_be_sent_ahead
from agentsrv.flow.totals import Totals
from agentsrv.flow.tries import try_task
from agentsrv.protocol import Failure, Status, StepState, Window
from agentsrv.state import AgentState, Changes, Hold
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import EachRows, Step
from fexlang.passwords.names import is_password_name
from fexlang.secrets import MASK, shortened
from fexlang.values import plain

MAXIMUM_WIDTH = 1000
_REPORT_SECONDS = 0.1
_ROWS_NAMED = 10
_FIELDS_NAMED = 6


class Iteration:
    def __init__(self, host: Host, journal: Journal, totals: Totals, task: Task, state: StepState) -> None:
        self._host = host
        self._journal = journal.for_rows()
        self._step: Step = task.step
        self._totals = totals
        self._task = task
        self._position = task.position
        self._variables: Variables = task.variables
        self._state = state
        self._reported = 0.0
        self._changes = Changes(AgentState())
        self._total = Done(Status.SUCCEEDED, changes=self._changes)
        self._failures: list[tuple[Batch, Done]] = []
        self._collector: Collector | None = None
        self._unreadable: FexError | None = None
        """Why the source gave out. The rows under way still end."""
        self._halted = False
        self._was_turned_away = False
        # The supervisor remembers a run's windows, and a count would start again in a suspended run's next process.
        self._window = Window(random.getrandbits(63))

    async def run(self, *, is_alone: bool) -> Done:
        """Run the step for all its rows, and return what they changed. Only results' HOLD files are left to apply.

        If it `is_alone`, no other step of its flow runs before it has ended.
        """
        width = await self._width()
        rows = await self._host.open_rows(self._task)
        self._collector = self._host.collector(self._step, rows)
        self._report(rows)
        lanes = min(width, rows.total or width, MAXIMUM_WIDTH)
        is_undisturbed = is_alone and not self._host.killed
        if is_undisturbed and 1 < lanes < (rows.total or 0) and may_be_sent_ahead(self._step, self._journal.resuming):
            self._window = Window(self._window.key, lanes)
            lanes *= 2
        try:
            await self._run_lanes(rows, lanes)
        finally:
            await rows.close()
        self._state.rows = rows.total
        if self._collector:
            self._total.holds = await self._collector.finish()
            self._host.apply(Done(Status.SUCCEEDED, holds=self._total.holds))
        if self._unreadable:
            raise self._unreadable
        if self._was_turned_away and not self._failures:  # the run's cancel is on its way; a resume must not skip this
            raise FexError(Code.CANCELLED, f"the step {self._step.name} was stopped before all its rows had started")
        if self._failures:
            return self._failure(rows)
        self._host.checkpoint(self._task)
        return self._total

    async def _width(self) -> int:
        if self._step.width:
            return await self._host.count(self._step.width, self._variables, 1)
        return max(await self._host.cores(self._step, self._variables), 2) if self._step.parallel else 1

    async def _run_lanes(self, rows: Rows, width: int) -> None:
        batches, turn = rows.batches(), asyncio.Lock()

        async def lane() -> None:
            task = asyncio.current_task()
            assert task
            while not self._halted and not task.cancelling():  # a row that took its event ends in spite of a cancel
                try:
                    async with turn:
                        if batch := await anext(batches, None):
                            await self._journal.read_ahead(self._position, batch.number)
                except FexError as error:
                    self._unreadable, batch = error, None
                if batch is None or self._halted:
                    return
                await self._run_row(batch, rows)
                if self._halted:
                    await rows.close()  # other lanes may be waiting for a slow source

        try:
            async with asyncio.TaskGroup() as lanes:
                for _ in range(width):
                    lanes.create_task(lane())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _run_row(self, batch: Batch, rows: Rows) -> None:
        variables = {**self._variables, **batch.values} if self._variables else batch.values
        position, path = part_of(self._position, batch.number), f"{self._task.path}[{batch.identity}]"
        task = Task(self._step, position, path, self._task.try_number, variables, batch, window=self._window)
        task.has_counted = self._task.has_counted
        done = await try_task(self._host, self._journal, self._totals, task)
        if not done.succeeded:
            self._host.give_up(task)
        if not done.started:
            self._halted = self._was_turned_away = True
            return
        self._state.rows_done += 1
        if done.changes:
            self._changes.add(done.changes)
        if done.globals or done.holds:
            self._changes.add(Changes.setting(done.globals, returned_holds(done)))
        self._total.locals.update(done.locals)
        self._total.left_running += done.left_running
        self._total.statistics = done.statistics
        self._halted |= self._host.killed or not (done.succeeded or self._step.keep_going)
        if self._collector:
            await self._collector.add(batch, done)
        if not done.succeeded:
            self._state.rows_failed += 1
            if not self._step.starts_child:  # a child's own record has its values and its error
                step, values = self._host.step_path + self._step.name, ", ".join(_fields(batch, self._step))
                self._host.log("message", [FailedRow(batch.number, step, values, _cause(done)).line()])
            self._failures = sorted([*self._failures, (batch, done)], key=lambda pair: pair[0].number)[:_ROWS_NAMED]
        is_first_failure = not done.succeeded and self._state.rows_failed == 1  # the next row may take hours
        if is_first_failure or time.monotonic() - self._reported > _REPORT_SECONDS:
            self._report(rows)
            await asyncio.sleep(0)  # rows that never wait must not keep a cancel out

    def _report(self, rows: Rows) -> None:
        self._reported = time.monotonic()
        self._state.rows = rows.total
        self._host.report(self._state)

    def _failure(self, rows: Rows) -> Done:
        state, first = self._state, self._failures[0][1]
        unstarted = (rows.total or state.rows_done) - state.rows_done
        lines = [f"{state.rows_failed:,} of {state.rows_done + unstarted:,} rows failed in the step {self._step.name}"]
        lines[0] += f", and {unstarted:,} did not start" if unstarted else ""
        for cause, alike in groupby(self._failures, lambda failure: _cause(failure[1])):
            for index, (batch, _) in enumerate(alike):
                fields = _fields(batch, self._step)
                named = ", ".join([*fields[:_FIELDS_NAMED], "..."] if len(fields) > _FIELDS_NAMED else fields)
                lines.append(f"  row {batch.number} ({named}): {'the same' if index else cause}")
        if state.rows_failed > len(self._failures):
            lines.append(f"  and {state.rows_failed - len(self._failures):,} more")
        error = structs.replace(first.error or Failure(first.return_code, ""), message="\n".join(lines))
        return Done(Status.FAILED, first.return_code, error)


def returned_holds(done: Done) -> dict[str, Hold]:
    """Give the HOLD files that a row returns to the agent: all but OUTROWS, which goes to RESULT ROWS."""
    return {name: hold for name, hold in done.holds.items() if name != "OUTROWS"}


def _fields(batch: Batch, step: Step) -> list[str]:
    """Describe a row by its fields, or a group by its keys: its other values are only those of its first row."""
    keys = {f"&{name.upper()}" for name in step.iteration.group_by} if isinstance(step.iteration, EachRows) else ()
    names = [name for name in batch.values if name in keys] or [name for name in batch.values if name != "&ROW_NUMBER"]
    shown = {name: MASK if is_password_name(name) else plain(batch.values[name]).strip() for name in names}
    return [f"{name[1:]}={shortened(text, 200)}" for name, text in shown.items()]


def _cause(done: Done) -> str:
    return done.error.lines()[0] if done.error else done.status
