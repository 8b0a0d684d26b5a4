"""One run, from its admission to its recorded end. Every ending goes through `finish`.

The path of each row is made of callbacks, not tasks, because it is taken thousands of times a second.
"""

import asyncio
import shutil
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from agentsrv.frames import frame
from agentsrv.messages import Cancel, Finished, Report, Start, Waking
from agentsrv.protocol import GRACE_SECONDS, Call, Outcome, Status
from agentsrv.state import AgentState
from agentsrv.store import agents, runs
from agentsrv.store.database import Transaction
from agentsrv.store.runs import CANCELLED, PARENT_TIMED_OUT
from agentsrv.supervisor import recording, secrets_at_rest
from agentsrv.supervisor.pool import PythonKey, Worker
from agentsrv.supervisor.reports import Reports
from agentsrv.supervisor.requests import Requests
from agentsrv.supervisor.secrets import mask_failure
from agentsrv.supervisor.suspension import Suspension
from agentsrv.supervisor.tree import Tree
from agentsrv.supervisor.waits import Wait
from fexlang.errors import Code, FexError
from fexlang.values import plain

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor

CANCEL_SECONDS = 3.0
TERMINATE_SECONDS = 2.0
_BRIEF_MILLISECONDS = 1000
_SUSPEND_IN_A_CROWD_SECONDS = 0.25


class SupervisedRun:
    is_here = True
    """False if a cluster's worker does it."""
    # These stay as they are for most runs, so they are not set for each.
    id = 0
    ticket = 0
    """A child's: that of its Submit."""
    is_settled = False
    """Whether its parent has stopped counting it as under way."""
    has_slot = False
    is_urgent = False
    """See `urgent.py`."""
    worker: Worker | None = None
    suspension: Suspension | None = None
    began = 0.0
    submitted = 0.0
    started: float | None = None
    ended: float | None = None
    """These three times are as in the store."""
    given = runs.Given()
    stopped: Outcome | None = None
    """How it will end unless it succeeds first, once it has been told to stop."""
    outcome: Outcome | None = None
    fault: FexError | None = None
    """Why something that it reported could not be stored."""
    state: AgentState | None = None
    """A named agent's, on its way to the worker or back to the store."""
    on_admitted: Callable[["SupervisedRun"], None] | None = None
    alongside: Callable[[Transaction, int], None] | None = None
    _has_work_folder = False
    _is_overdue = False
    """Its end could not be stored at first. By the next try its requests are forgotten."""
    _timer: asyncio.TimerHandle | None = None
    _protecting: asyncio.Task[None] | None = None
    _turn: Wait | None = None
    _handed_back: Outcome | None = None
    _reports: Reports | None = None
    _requests: Requests | None = None

    def __init__(
        self,
        supervisor: "Supervisor",
        tree: Tree,
        call: Call,
        parent: "SupervisedRun | None",
        on_ended: Callable[["SupervisedRun"], None],
    ) -> None:
        self.supervisor = supervisor
        self.tree = tree
        self.call = call
        self.parent = parent
        self.is_top = parent is None
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[int, SupervisedRun] = {}
        """By the ticket of their Submit."""
        self._on_ended = on_ended

    @property
    def reports(self) -> Reports:
        self._reports = self._reports or Reports(self)
        return self._reports

    @property
    def requests(self) -> Requests:
        self._requests = self._requests or Requests(self)
        return self._requests

    @property
    def status(self) -> Status:
        """Queued, running or waiting: the status until the run's end is recorded."""
        return Status.RUNNING if self.has_slot else Status.WAITING if self.began else Status.QUEUED

    @property
    def not_rivals(self) -> tuple[int, ...]:
        """The runs that do not count as other instances of its procedure: a parent with `each` only bears the name."""
        return (self.parent.id,) if self.parent and self.parent.call.each else ()

    @property
    def may_hold_locks(self) -> bool:
        return bool(self.call.agent or self._requests or self._is_overdue or self.tree.has_had_urgent_runs)

    @property
    def has_steps(self) -> bool:
        return bool(self._reports and self._reports.has_steps)

    @property
    def has_succeeded(self) -> bool:
        return self.outcome is not None and self.outcome.status is Status.SUCCEEDED

    @property
    def halts_step(self) -> bool:
        """Whether it is a row that has failed, after which no other may start."""
        return bool(self.call.halts_step and self.outcome and self.outcome.error)

    def admit(self) -> None:
        """Store the run. One that can start at once is stored as running, which saves a commit."""
        self.has_slot = self.has_slot or (not self.call.agent and self.supervisor.slots.take())
        self.supervisor.writer.write(partial(recording.admission, self), self._stored, sync=self.is_top)

    def _stored(self, result: tuple[int, Outcome | None] | FexError) -> None:
        run, outcome = (0, runs.failed(result)) if isinstance(result, FexError) else result
        if outcome is None:
            self.enter(run)
            return
        self.id = outcome.run = run
        self.outcome = outcome
        if run and outcome.error and not self.call.step:
            self.reports.errors.remember(outcome.error.lines())  # its refusal has been logged
        self.release_slot()
        self._tell()

    def enter(self, run: int) -> None:
        """Take charge of a run that is in the store."""
        self._take_id(run)
        self.supervisor.live[run] = self
        if self.on_admitted:
            self.on_admitted(self)
        if self.stopped:
            self.finish(self.stopped)
        elif self.has_slot:
            self._start()
        elif name := self.call.agent:
            self._turn = Wait(("agent", name), partial(agents.claim, name=name, run=run), self._take_turn)
            self.supervisor.waits.add(self._turn)
        else:
            self._queue()

    def enter_started(self, run: int, submitted: float, started: float) -> None:
        """Take charge of a run that an earlier server started."""
        self._take_id(run)
        self.supervisor.live[run] = self
        self.submitted, self.started = submitted, started
        self.began = time.monotonic() - (age := time.time() - started)
        if seconds := self.call.timeout:
            self._after(seconds - age, partial(self.time_out, seconds))

    def _take_id(self, run: int) -> None:
        self.id = run
        if self.is_top:
            self.tree.top, self.tree.journal = run, self.tree.plan.journal or run
            self.supervisor.limits.remember(self)

    def _take_turn(self, saved: agents.Saved | FexError) -> None:
        if isinstance(saved, FexError):
            self.finish(runs.failed(saved))
        elif not self.outcome:
            self.state = saved.state
            self.reports.declare(saved.secrets)
            self._queue()

    def _queue(self) -> None:
        self.request_slot(self._start_in_slot)

    def request_slot(self, accept: Callable[[], bool]) -> None:
        supervisor = self.supervisor
        if not supervisor.urgent.take_kept_slot(self):
            supervisor.slots.request(accept, depth=self.depth, has_process=bool(self.began))
        elif not accept():
            supervisor.slots.release()

    @property
    def wants_slot(self) -> bool:
        """Whether it is a started run or a child that waits for a slot here."""
        if self.suspension:
            return self.suspension.wants_slot
        if self.began:
            return bool(self._requests and self._requests.wants_slot)
        return bool(self.is_here and self.parent and self.id and not (self.started or self.outcome))

    def accept_slot(self) -> bool:
        """Give it a slot out of its turn. False if it has no use for one."""
        if self.suspension:
            return self.suspension.accept_slot()
        return self.requests.accept_slot() if self.began else self._start_in_slot()

    def _start_in_slot(self) -> bool:
        if self.started or self.outcome or (self.supervisor.stopping and self.is_top):
            return False
        self.has_slot, self.started = True, time.time()
        self.supervisor.writer.write(partial(runs.start, run=self.id, now=self.started), self._start, sync=self.is_top)
        return True

    def _start(self, error: FexError | None = None) -> None:
        if self.outcome:
            return
        if error:
            self._fail_to_start(error)
            return
        try:
            self.worker = self._acquire_worker()
        except FexError as cause:
            self._fail_to_start(cause)
            return
        self.began = time.monotonic()
        start = self._start_message()
        if len(self.tree.secrets) > len(self.supervisor.secrets):
            start.secrets = tuple(self.tree.secrets.found_in("\n".join(map(plain, self.call.parameters.values()))))
        self.worker.work.send(frame(start))
        self.state = None
        if seconds := self.call.timeout:
            self._after(seconds, partial(self.time_out, seconds))

    def start_again(self, waking: Waking) -> None:
        """Give a suspended run a new worker."""
        try:
            self.worker = self._acquire_worker()
        except FexError as cause:
            self._fail_to_start(cause)
            return
        start = self._start_message()
        start.waking, start.secrets = waking, tuple(self.tree.declared)
        self.worker.work.send(frame(start))
        self.supervisor.unsaved.add(self.reports)

    def _start_message(self) -> Start:
        plan, supervisor = self.tree.plan, self.supervisor
        start = Start(self.id, self.call, plan.run_time, self.state, plan.resumption, self.tree.journal, day=plan.day)
        seconds = supervisor.project.config.agents.suspend_after_seconds
        start.suspend_after = min(seconds, _SUSPEND_IN_A_CROWD_SECONDS) if supervisor.pool.is_crowded else seconds
        return start

    def time_out(self, limit: float) -> None:
        self.stop(runs.ending(Status.TIMED_OUT, Code.TIMED_OUT, f"the run took longer than its limit of {limit:g} s"))

    def _acquire_worker(self) -> Worker:
        pool, function, tree = self.supervisor.pool, self.call.function, self.tree
        if function is None:
            return pool.acquire(self)
        return pool.acquire_for_python(self, PythonKey(tree.top, function.folder, function.version), tree.secrets)

    def _fail_to_start(self, error: FexError) -> None:
        self.tree.output = None
        self.finish(runs.failed(error))

    def release_slot(self) -> None:
        if self.has_slot:
            self.has_slot = False
            if not (self.tree.has_had_urgent_runs and self.supervisor.urgent.keep_slot(self)):
                self.supervisor.slots.release()

    @property
    def is_in_grace(self) -> bool:
        """Whether only a timeout has stopped it, so that its ON ERROR steps still run."""
        return self.stopped is not None and _is_timeout(self.stopped)

    def heeds(self, ending: Outcome) -> bool:
        """Whether to stop it in this way. The first way stands, except that a cancel cuts a timeout's grace short."""
        return self.stopped is None or (self.is_in_grace and not _is_timeout(ending))

    def stop(self, ending: Outcome = CANCELLED) -> None:
        """Ask the worker to end the run, then terminate it, then kill it."""
        if self.outcome or self._handed_back or not self.heeds(ending):
            return
        self.stopped = ending
        if not (self.worker or self.suspension):
            if self.id:
                self.finish(ending)
            return
        if self.suspension:
            self.requests.withdraw_kept()
        else:
            self.tell_to_stop()
        if self.is_in_grace and not self.call.function:
            self._stop_children(PARENT_TIMED_OUT)
        else:
            self._stop_children(ending if ending.status is Status.INTERRUPTED else CANCELLED)
        if self.suspension:
            self.suspension.wake()

    def tell_to_stop(self) -> None:
        assert self.worker
        self.worker.control.send(frame(Cancel(self.id, self.is_in_grace)))
        if self.is_in_grace and not self.call.function:
            self.renew_grace()
        else:
            self._after(CANCEL_SECONDS, partial(self._terminate, self.worker))

    def renew_grace(self) -> None:
        """Put off terminating a run that has timed out. Its agent times each flow's ON ERROR steps, unless it hangs."""
        if self.is_in_grace and self.worker:
            self._after(GRACE_SECONDS + CANCEL_SECONDS, partial(self._end_grace, self.worker))

    def _end_grace(self, worker: Worker) -> None:
        if any(child.stopped for child in self.children.values()):  # their ON ERROR steps come before its own
            self.renew_grace()
        else:
            self._terminate(worker)

    def fail(self, error: FexError) -> None:
        """Stop it. It fails even if it reaches its end first."""
        self.fault = self.fault or error
        self.tree.output = None
        self.stop(runs.failed(error))

    def fail_tree(self, error: FexError) -> None:
        if self.parent:
            self.parent.fail_tree(error)
        else:
            self.fail(error)

    @property
    def may_start_children(self) -> bool:
        return self.stopped is None or self.is_in_grace

    def _terminate(self, worker: Worker) -> None:
        worker.terminate()
        self._after(TERMINATE_SECONDS, worker.kill)

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.supervisor.loop.call_later(seconds, action)

    def _stop_children(self, ending: Outcome) -> None:
        for child in list(self.children.values()):
            if not (ending is PARENT_TIMED_OUT and child.call.handles_error):
                self.requests.stop_child(child, ending)

    def report(self, message: Report) -> None:
        if not isinstance(message, Finished):
            self.reports.take(message)
            return
        assert self.worker
        self.state, self._has_work_folder = message.state, message.has_work_folder
        if self.stopped or message.retire or (self.worker.is_worn and not self.call.function):
            # A stopped run has ended only when every process that it started has.
            self._handed_back = message.outcome
            self.worker.kill()
        else:
            if self._reports:
                self._reports.stop_holding_back()
            self.supervisor.pool.release(self.worker)
            self.finish(message.outcome)

    def worker_gone(self, how: str) -> None:
        self.finish(self._handed_back or runs.ending(Status.INTERRUPTED, Code.INTERRUPTED, f"the run's process {how}"))

    def finish(self, outcome: Outcome) -> None:
        """Settle how the run ended. That is recorded when its last child has gone."""
        if self.outcome:
            return
        self.outcome = outcome = self._verdict(outcome)
        outcome.run = self.id
        # For 0 its parent would put the time since it sent the call.
        outcome.milliseconds = max(round((time.monotonic() - self.began) * 1000), 1) if self.began else 0
        if not self.began:
            self.state = None
        self.worker = None
        if self.suspension:
            self.suspension.stop_watching()
            self.suspension = None
        if self._timer:
            self._timer.cancel()
        if self._turn:
            self.supervisor.waits.give_up(self._turn, partial(FexError, Code.CANCELLED, "the run has ended"))
        if self._requests:
            self._requests.withdraw_all()
        if self.children:
            self._stop_children(CANCELLED)
        else:
            self.record()
        if self.parent and self.halts_step:
            self.parent.requests.halt_step(self)
        self.release_slot()
        if self.parent and not self.children:
            self.parent.requests.settle(self)

    def _verdict(self, outcome: Outcome) -> Outcome:
        if outcome.status is Status.SUCCEEDED:
            return outcome
        if self.stopped:
            assert self.stopped.error
            code, message = self.stopped.error.code, self.stopped.error.message
            # Where the worker was when it stopped is worth keeping.
            placed = outcome.error if outcome.error and outcome.error.file else self.stopped.error
            error = msgspec.structs.replace(placed, code=code, message=message)
            return Outcome(self.stopped.status, code, error, counters=outcome.counters)
        if outcome.error:
            outcome.error = mask_failure(self.tree.secrets, outcome.error)
        return outcome

    def record(self) -> None:
        assert self.outcome
        if self.fault and self.outcome.status is Status.SUCCEEDED:
            self.outcome = runs.failed(self.fault, self.id)
        if self._reports:
            self._reports.flush_steps()
        if self.is_top and (leaving := self.supervisor.pool.dismiss_python_workers(self.id)):
            asyncio.gather(*leaving).add_done_callback(lambda _: self.record())
            return
        if self.is_top and not self._protecting and secrets_at_rest.is_due(self):
            self._protecting = asyncio.create_task(secrets_at_rest.protect(self))
            self._protecting.add_done_callback(lambda _: self.record())
            return
        error = self.outcome.error
        # A step's flow reports its children's errors, and whoever cancels a child needs no word of it.
        is_quiet = not self.is_top and (self.call.step or self.outcome.status is Status.CANCELLED)
        lines = self.reports.loggable("error", error.lines()) if error and not is_quiet else []
        sync = self.is_top or self._has_work_folder  # which goes next, and a resume would miss it
        # A top run's end clears its journal, in which a long run or a resume may have millions of rows.
        is_brief = not (self.is_top and (self.outcome.milliseconds > _BRIEF_MILLISECONDS or self.tree.plan.resumes))
        end = partial(self.write_end, self.outcome, lines)
        self.supervisor.writer.write(end, self._end_stored, sync=sync, is_brief=is_brief)

    def write_end(self, outcome: Outcome, error_lines: list[str], transaction: Transaction) -> None:
        recording.end(self, outcome, error_lines, transaction)

    def _end_stored(self, error: FexError | None) -> None:
        assert self.outcome
        if error and self.supervisor.lease.lost:
            # The store has the last word: the commit may have gone through, and a queued run stays queued.
            self.outcome, self.tree.output = msgspec.structs.replace(runs.CUT_OFF, run=self.id), None
        elif error:
            # What is not recorded did not succeed. The store is told so as soon as it can be.
            self.outcome, self.state, self.tree.output = runs.failed(error, self.id), None, None
            self._is_overdue = True
            self.supervisor.keep_trying(self.id, self.outcome, partial(self.write_end, self.outcome, [str(error)]))
        if self.call.agent:
            self.pass_agent_on(self.call.agent)
        if self._requests:
            self._requests.pass_locks_on()
        if self.outcome.status is not Status.SUCCEEDED:
            self.tree.has_leftovers = True
        elif self._has_work_folder or (self.is_top and self.tree.has_leftovers):
            tidying = self.supervisor.loop.run_in_executor(None, self._remove_work_folders)
            tidying.add_done_callback(lambda _: self._tell())
            return
        self._tell()

    def pass_agent_on(self, name: str) -> None:
        self.supervisor.waits.retry(("agent", name))

    def _remove_work_folders(self) -> None:
        done = {self.id}
        if self.is_top and self.tree.has_leftovers:
            done = self.supervisor.database.read(partial(runs.in_journal, journal=self.tree.journal))
        for run in done:
            shutil.rmtree(self.supervisor.project.work_folder(run), ignore_errors=True)

    def _tell(self) -> None:
        if self.parent and self._reports and self._reports.errors.known:
            self.parent.reports.errors.remember(self._reports.errors.known)
        self._reports = self._requests = None
        self.supervisor.forget(self)
        self.tree.announce()
        self._on_ended(self)


def _is_timeout(ending: Outcome) -> bool:
    return ending.return_code == Code.TIMED_OUT
