"""Handles the reports that a run's worker sends while it works: log lines, steps and results."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from agentsrv import messages
from agentsrv.messages import Published, Report
from agentsrv.protocol import LogKind, Status, StepState
from agentsrv.state import AgentState
from agentsrv.store import agents, datasets, given_values, journal, locks, logs, runs, urgent
from agentsrv.store.database import Transaction
from agentsrv.supervisor.error_log import ErrorLog
from agentsrv.supervisor.suspension import suspend
from fexlang.errors import FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.run import SupervisedRun

_MOST_UNSTORED_BYTES = 1 << 20
_MOST_KNOWN_DATASETS = 10_000
_BYTES_PER_ROW = 100
_BYTES_PER_LINE = 3


def stored_size(lines: list[str]) -> int:
    return _BYTES_PER_ROW + _BYTES_PER_LINE * len(lines) + sum(map(len, lines))


class Reports:
    def __init__(self, run: "SupervisedRun") -> None:
        self._run = run
        self._unstored_bytes = 0
        self._holding_back = False
        self.steps: dict[str, tuple[int, str]] = {}
        """Each step's number, and its status in the store."""
        self._changed_steps: dict[int, StepState] = {}
        self._stored_status = Status.RUNNING
        self._stored_as_urgent = False
        self.errors = ErrorLog(run.supervisor.project)

    @property
    def has_steps(self) -> bool:
        return bool(self.steps)

    def take_over(self, steps: dict[str, tuple[int, str]], logged_errors: list[str]) -> None:
        """Go on from an earlier server's reports of a suspended run."""
        self.steps, self._stored_status = steps, Status.WAITING
        self.errors.remember(logged_errors)

    def take(self, message: Report) -> None:
        run = self._run
        match message:
            case messages.Ask():
                run.requests.take(message.ticket, message.request)
            case messages.Log():
                self._log(message.kind, self.loggable(message.kind, message.lines))
            case messages.Waiting():
                if run.supervisor.limits.may_wait(run):
                    self.began_to_wait()
            case messages.StepChanged():
                run.tree.output = None
                self._step_changed(message.step)
            case messages.Withdraw():
                run.requests.withdraw(message.ticket, timed_out=message.timed_out)
            case messages.LeavePlace():
                run.requests.leave_place(message)
            case messages.Urgent():
                run.is_urgent, run.tree.has_had_urgent_runs = message.is_urgent, True
                run.supervisor.unsaved.add(self)
            case messages.Suspend():
                suspend(run, message)
            case messages.GraceBegan():
                run.renew_grace()
            case messages.Unlock():
                run.requests.unlock(message)
            case messages.Secret():
                self.declare([message.value])
            case messages.Given():
                self._store_parameters(message)
            case messages.Published():
                run.tree.output = None
                self.store(partial(self._publish, message))
            case messages.AgentFreed() if name := run.call.agent:
                self.store(partial(self._free_agent, name, message.state))
                run.pass_agent_on(name)

    def declare(self, secrets: Iterable[str]) -> None:
        tree = self._run.tree
        known = len(tree.secrets)
        if not (new := tree.learn(secrets)):
            return
        if len(tree.secrets) > known and tree.has_shown_anything:
            tree.has_late_secret, tree.output = True, None
        if tree.is_in_clear:
            tree.is_in_clear = False
            self.store(partial(runs.encrypt_work, journal_id=tree.journal))
        self.store(partial(self._keep_secrets, f"{self._run.id}.{len(tree.declared)}", new))

    def _store_parameters(self, given: messages.Given) -> None:
        run = self._run
        parameters = given_values.encoded(given.parameters, run.tree.secrets, given.password_names)
        run.tree.has_stored_values = True
        if parameters != run.given.parameters:
            run.given = structs.replace(run.given, parameters=parameters)
            self.store(partial(runs.set_parameters, run=run.id, parameters=parameters))

    def _keep_secrets(self, name: str, secrets: list[str], transaction: Transaction) -> None:
        tree = self._run.tree
        tree.learnt_at = time.time()  # only here is it later than the time of each earlier line
        journal.add_secrets(transaction, tree.journal, name, secrets)

    def note_dataset(self, dataset: messages.Dataset) -> None:
        tree = self._run.tree
        if (known := structs.astuple(dataset)) not in tree.datasets:
            if len(tree.datasets) < _MOST_KNOWN_DATASETS:
                tree.datasets.add(known)
            masked = structs.replace(dataset, name=tree.secrets.mask(dataset.name))
            self.store(partial(datasets.add, top=tree.top, dataset=masked))

    def began_to_wait(self) -> None:
        self._run.release_slot()
        self._run.supervisor.unsaved.add(self)

    def store(self, operation: Callable[[Transaction], None], size: int = 0) -> None:
        """Write something that nobody waits for. If that fails, so does the run."""
        self._unstored_bytes += size
        self._run.supervisor.writer.write(operation, partial(self._stored, size), sync=False, failed=self._failed)
        if self._unstored_bytes > _MOST_UNSTORED_BYTES and self._run.worker:
            self._holding_back = True
            self._run.worker.pause()

    def _stored(self, size: int, _: FexError | None) -> None:
        self._unstored_bytes -= size
        if self._unstored_bytes <= _MOST_UNSTORED_BYTES // 2:
            self.stop_holding_back()
        self._run.tree.announce()

    def _failed(self, error: FexError) -> None:
        self._run.fault = self._run.fault or error
        self._run.tree.output = None

    def save_progress(self) -> None:
        """Store what changes too often to be stored each time: the run's status, urgency and row counts."""
        run = self._run
        if run.outcome:
            return
        self.flush_steps()
        status = run.status
        if status is not self._stored_status:
            self._stored_status = status
            self.store(partial(runs.set_status, run=run.id, status=status))
        if run.is_urgent != self._stored_as_urgent:
            self._stored_as_urgent = run.is_urgent
            self.store(partial(urgent.mark, run=run.id, is_urgent=run.is_urgent))

    def flush_steps(self) -> None:
        if self._changed_steps:
            self.store(partial(logs.save_steps, run=self._run.id, states=self._changed_steps))
            self._changed_steps = {}

    def stop_holding_back(self) -> None:
        if self._holding_back and self._run.worker:
            self._holding_back = False
            self._run.worker.resume()

    def loggable(self, kind: LogKind, lines: list[str]) -> list[str]:
        tree = self._run.tree
        lines = tree.secrets.mask_lines(lines)
        if kind != "error" or not lines:
            tree.latest_error = ""
            return lines
        news = self.errors.news(lines, is_latest=lines[0] == tree.latest_error)
        if news:
            tree.latest_error = lines[0]
        return tree.secrets.mask_lines(news)

    def _log(self, kind: LogKind, lines: list[str]) -> None:
        run = self._run
        if not run.supervisor.limits.may_log(run, size := stored_size(lines)):
            return
        if kind == "output" and lines:
            run.tree.keep_output(lines)
        self.store(partial(logs.append, run=run.id, top=run.tree.top, kind=kind, lines=lines), size)

    def _step_changed(self, step: StepState) -> None:
        step.note, step.text = map(self._run.tree.secrets.mask, (step.note, step.text))
        number, stored_status = self.steps.get(step.name, (len(self.steps), ""))
        self.steps[step.name] = number, step.status
        self._changed_steps[number] = step
        if step.status in (stored_status, "pending"):
            self._run.supervisor.unsaved.add(self)
        else:
            self.flush_steps()

    def _publish(self, result: Published, transaction: Transaction) -> None:
        run = self._run
        path = transaction.project.relative(result.path)
        name = run.tree.secrets.mask(result.name)
        name = logs.publish(transaction, run.id, run.tree.top, name, path, result.media_type)
        if result.shown:
            logs.append(transaction, run.id, run.tree.top, "result", [name])

    def _free_agent(self, name: str, state: AgentState, transaction: Transaction) -> None:
        agents.save(transaction, name, state, self._run.tree.secrets)
        locks.release(transaction, "agent", name, self._run.id)
