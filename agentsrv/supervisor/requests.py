"""Answers the requests of a run's worker. Each gets one answer, for as long as the run has its worker."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec import msgpack, structs

from agentsrv import messages
from agentsrv.frames import frame
from agentsrv.listener_messages import EndLoad, HasListened, Note
from agentsrv.messages import (
    Accepted,
    Answer,
    ListEvents,
    Lock,
    LongRequest,
    Request,
    Submit,
    TakeEvent,
    TimeLimit,
    Unlock,
)
from agentsrv.protocol import Call, Failure, Outcome, Status, Window
from agentsrv.store import events, history_rows, journal, listenings, locks, outbox, runs
from agentsrv.store.database import Transaction
from agentsrv.supervisor import recording, secrets_at_rest
from agentsrv.supervisor.reports import stored_size
from agentsrv.supervisor.result_secrets import keep_result
from agentsrv.supervisor.waits import Key, Wait
from agentsrv.supervisor.windows import Windows
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.run import SupervisedRun

_withdrawn = partial(FexError, Code.CANCELLED, "the wait was cancelled")
_too_late = partial(FexError, Code.TIMED_OUT, "no event came in time")


class Requests:
    def __init__(self, run: "SupervisedRun") -> None:
        self._run = run
        self._supervisor = run.supervisor
        self._waits: dict[int, Wait] = {}
        self._deadlines: dict[int, asyncio.TimerHandle] = {}
        self._wanting_slot: set[int] = set()
        self._windows = Windows(lambda ticket: self._send(Answer(ticket, runs.NOT_STARTED)))
        self.held: dict[Key, int] = {}
        """How many times it holds each lock: a procedure that it calls may take the same one."""
        self.time_limits: dict[int, TimeLimit] = {}
        self._kept: dict[int, Accepted | Answer | None] = {}
        """The tickets of a suspended run that no new worker has rejoined, with any answers that have come."""
        self._awake_ticket = 0

    def take(self, ticket: int, request: Request) -> None:
        journal_id = self._run.tree.journal
        match request:
            case Submit():
                self._submit_in_turn(ticket, request)
            case messages.TakePlace(window, row):
                self._windows.add(window, row, ticket, partial(self._grant_place, ticket, request))
            case messages.Found():
                self._found(ticket, request)
            case messages.TakeSlot():
                self._take_slot(ticket)
            case messages.Record(position, entry):
                self._write(ticket, partial(self._run.tree.record, position, entry))
            case messages.Recall(position):
                self._write(ticket, lambda transaction: journal.recall(transaction, journal_id, position))
            case messages.RecallMany(positions):
                self._write(ticket, lambda transaction: journal.recall_many(transaction, journal_id, positions))
            case messages.ListEntries():
                self._write(ticket, partial(_list_entries, request, journal_id))
            case messages.Reopen():
                self._reopen(ticket)
            case messages.BeginTry():
                self._write(ticket, partial(_begin_try, request, journal_id))
            case messages.Forget(position):
                forget = partial(journal.forget, journal_id=journal_id, position=position)
                self._supervisor.writer.write(forget, partial(self._answer, ticket), is_brief=False)
            case messages.AboutListeners(about):
                decide = partial(listenings.answer, about, journal_id, self._run.id)
                is_brief = isinstance(about, Note | EndLoad | HasListened)  # the others may concern thousands of files
                self._supervisor.writer.write(decide, partial(self._answer, ticket), is_brief=is_brief)
            case messages.Mask(values):
                self._answer(ticket, {name: self._run.tree.secrets.mask(text) for name, text in values.items()})
            case messages.KeepResult(path):
                self._keep_result(ticket, path)
            case messages.ReadHistory():
                self._read_history(ticket, request)
            case messages.CountCores(queue):
                self._write(ticket, partial(_count_cores, queue or self._run.call.queue))
            case Lock():
                self._lock(ticket, request)
            case messages.Notify(text):
                self._write(
                    ticket, partial(outbox.add_notice, run=self._run.id, text=self._run.tree.secrets.mask(text))
                )
            case messages.Dataset():
                self._run.reports.note_dataset(request)
            case messages.RaiseEvent(name, values):
                self._raise_event(ticket, name, values)
            case TakeEvent(only=None) | ListEvents():
                self._wait_for_event(ticket, request)
            case TakeEvent():
                self._write(ticket, partial(_take_event, request, journal_id))
            case TimeLimit(seconds, until):
                self.time_limits[ticket] = TimeLimit(seconds, until or time.time() + seconds)
                left = until - time.time() if until else seconds
                self._deadlines[ticket] = self._supervisor.loop.call_later(left, self._run.time_out, seconds)
            case messages.Awake() if self._run.suspension:
                self._awake_ticket = ticket
                self._run.suspension.worker_is_ready()
            case messages.Rejoin():
                if answer := self._kept.pop(ticket):
                    self._send(answer)

    def keep(self, requests: Mapping[int, LongRequest]) -> None:
        """Go on with these and with the children while the run is suspended, and keep their answers."""
        self._kept = dict.fromkeys([*requests, *self._run.children])
        for ticket, request in requests.items():
            if not isinstance(request, Lock):
                self._waits[ticket].attempt = self._attempt_for(request)
                self._time_event_wait(ticket, request)

    def take_over(
        self,
        held: dict[Key, int],
        time_limits: Mapping[int, TimeLimit],
        requests: Mapping[int, LongRequest],
        children: Iterable[int],
    ) -> None:
        """Go on from an earlier server's requests of a suspended run."""
        self.held, self._kept = held, dict.fromkeys([*requests, *children])
        for ticket, request in [*time_limits.items(), *requests.items()]:
            self.take(ticket, request)

    @property
    def last_ticket(self) -> int:
        return max([0, *self._kept, *self.time_limits])

    @property
    def has_child_outcome(self) -> bool:
        """Whether the run has yet to learn of a child's end, which only this supervisor can tell it."""
        return any(isinstance(answer, Answer) and answer.outcome for answer in self._kept.values())

    def decline_suspension(self) -> None:
        self._send(Answer(0))

    def answer_awake(self) -> None:
        self._send(Answer(self._awake_ticket))

    def withdraw_kept(self) -> None:
        for ticket in self._kept.keys() & self._waits.keys():
            self.withdraw(ticket)

    def withdraw(self, ticket: int, *, timed_out: bool = False) -> None:
        if child := self._run.children.get(ticket):
            self.stop_child(child, runs.PARENT_TIMED_OUT if timed_out else runs.CANCELLED)
        elif wait := self._waits.get(ticket):
            self._supervisor.waits.give_up(wait, _withdrawn)
        elif ticket in self._wanting_slot:
            self._wanting_slot.remove(ticket)
            self._answer(ticket, _withdrawn())
        elif ticket == self._awake_ticket:
            self._answer(ticket, _withdrawn())
        elif ticket in self._deadlines:
            self.time_limits.pop(ticket, None)
            self._answer(ticket, _withdrawn())
        elif window := self._windows.holding(ticket):
            self._windows.shut(window)

    def withdraw_all(self) -> None:
        for ticket in dict.fromkeys([*self._waits, *self._wanting_slot, *self._deadlines]):
            self.withdraw(ticket)

    def unlock(self, message: Unlock) -> None:
        key = kind, name = _lock_key(message)
        count = self.held.pop(key, 0)
        if count > 1:
            self.held[key] = count - 1
        elif count:
            release = partial(locks.release, kind=kind, name=name, run=self._run.id)
            self._run.reports.store(release)
            self._supervisor.waits.retry(key)

    def pass_locks_on(self) -> None:
        for key in self.held:
            self._supervisor.waits.retry(key)

    def stop_child(self, child: "SupervisedRun", ending: Outcome) -> None:
        """Stop a child and shut its window, since a parent only ever stops the rows of a step together."""
        if window := _sent_ahead_in(child.call):
            self._windows.shut(window)
        child.stop(ending)

    def halt_step(self, row: "SupervisedRun") -> None:
        """Start no more of a failed row's step. This is called before its slot or its place goes to the next."""
        if window := _sent_ahead_in(row.call):
            self._windows.shut(window)
        for child in list(self._run.children.values()) if row.began else ():
            if child.call.window == row.call.window and not (child.has_slot or child.began):
                child.stop(runs.NOT_STARTED)

    def settle(self, child: "SupervisedRun") -> None:
        """Count a child as finished, once its end is in the store or on its way there. A success frees its place."""
        if not child.is_settled:
            child.is_settled = True
            self._run.tree.unfinished -= 1
            if (window := _sent_ahead_in(child.call)) and child.has_succeeded:
                self._windows.leave(window, child.call.row)

    def leave_place(self, message: messages.LeavePlace) -> None:
        if message.halts_step:
            self._windows.shut(message.window)
        self._windows.leave(message.window, message.row)

    def _grant_place(self, ticket: int, request: messages.TakePlace) -> None:
        self._send(Answer(ticket))
        if request.halts_step:
            self._windows.shut(request.window)

    def _submit_in_turn(self, ticket: int, request: Submit) -> None:
        window = _sent_ahead_in(request.call)
        if window is None:
            self._submit(ticket, request)
            return
        if request.waits and not self._windows.has_place_for(window, request.call.row):
            request = structs.replace(request, waits=False)
            self._run.reports.take(messages.Waiting())
        self._windows.add(window, request.call.row, ticket, partial(self._submit, ticket, request))

    def _submit(self, ticket: int, request: Submit) -> None:
        run, call = self._run, request.call
        self._supervisor.limits.check_child(run, request)
        waits = request.waits and self._supervisor.limits.may_wait(run)
        if not run.may_start_children:
            self._send(Answer(ticket, runs.ending(Status.CANCELLED, Code.CANCELLED, "its parent was cancelled")))
            return
        call.profile = call.profile or run.call.profile
        child = self.add_child(ticket, call)
        if run.is_urgent and not (call.step or request.announce):  # a synchronous call: its parent waits for it alone
            child.is_urgent = True
        if request.announce:
            child.on_admitted = lambda child: self._send(Accepted(ticket, child.id))
        # Were the slot freed first, it would go to another parent, and ever more of them would wait.
        if waits and child.is_here:
            if run.has_slot and len(run.children) == 1:
                run.has_slot, child.has_slot = False, True
            run.reports.began_to_wait()
        child.admit()
        if waits and not child.is_here:
            run.reports.began_to_wait()

    def add_child(self, ticket: int, call: Call) -> "SupervisedRun":
        run, supervisor = self._run, self._supervisor
        run.tree.unfinished += 1
        child = run.children[ticket] = supervisor.kind_of_run(supervisor, run.tree, call, run, self._child_ended)
        child.ticket = ticket
        return child

    def tell_of_child(self, ticket: int, outcome: Outcome) -> None:
        self._send(Answer(ticket, outcome))

    def _raise_event(self, ticket: int, name: str, values: dict[str, str]) -> None:
        if not self._supervisor.limits.may_log(self._run, stored_size([name, *values, *values.values()])):
            self._answer(ticket, _withdrawn())
            return
        self._write(ticket, lambda transaction: events.add(transaction, name, values))
        self._supervisor.waits.retry(("event", name.lower()))

    def _read_history(self, ticket: int, request: messages.ReadHistory) -> None:
        supervisor = self._supervisor

        def answer(reading: asyncio.Future[tuple[bytes, int]]) -> None:
            try:
                rows, last = reading.result()
            except FexError as error:
                self._answer(ticket, error)
            else:
                self._send(Answer(ticket, entry=rows, values={"last": str(last)}))

        def read(_: FexError | None) -> None:
            query = partial(history_rows.page, request=request)
            supervisor.loop.run_in_executor(None, supervisor.database.read, query).add_done_callback(answer)

        # After all that has been logged so far, but not on the writer, which a long search would hold up.
        supervisor.writer.write(lambda _: None, read, sync=False)

    def _reopen(self, ticket: int) -> None:
        async def reopen() -> None:
            try:
                self._answer(ticket, msgpack.encode(await secrets_at_rest.reopen(self._run)))
            except FexError as error:
                self._answer(ticket, error)

        self._reopening = asyncio.create_task(reopen())

    def _keep_result(self, ticket: int, path: str) -> None:
        def answer(kept: asyncio.Future[dict[str, str]]) -> None:
            error = _withdrawn() if kept.cancelled() else kept.exception()
            if error and not isinstance(error, FexError):
                error = FexError(Code.FILE_ERROR, f"cannot keep the result: {error}")
            self._answer(ticket, error or kept.result())

        keep = partial(keep_result, self._supervisor.database, self._run.id, path, self._run.tree.secrets)
        self._supervisor.loop.run_in_executor(None, keep).add_done_callback(answer)

    def _found(self, ticket: int, found: messages.Found) -> None:
        call = self._run.call

        def stored(refusal: FexError | None) -> None:
            call.procedure = found.procedure
            self._answer(ticket, refusal)

        self._supervisor.writer.write(partial(recording.name_procedure, self._run, found), stored)

    def _child_ended(self, child: "SupervisedRun") -> None:
        run = self._run
        del run.children[child.ticket]
        self._send(Answer(child.ticket, child.outcome))
        if child.halts_step:  # it may have been refused, have ended elsewhere, or have failed to be stored
            self.halt_step(child)
        self.settle(child)
        if child.stopped:
            run.renew_grace()
        if run.outcome and not run.children:
            run.record()

    def _take_slot(self, ticket: int) -> None:
        self._wanting_slot.add(ticket)
        if self._run.has_slot:
            self._grant_slot(ticket)
        else:
            self._run.request_slot(partial(self._grant_slot, ticket))

    @property
    def wants_slot(self) -> bool:
        return bool(self._wanting_slot)

    def accept_slot(self) -> bool:
        return self._grant_slot(min(self._wanting_slot))

    def _grant_slot(self, ticket: int) -> bool:
        run = self._run
        if ticket not in self._wanting_slot:
            return False
        self._wanting_slot.remove(ticket)
        self._send(Answer(ticket))
        self._supervisor.unsaved.add(run.reports)
        had_slot, run.has_slot = run.has_slot, True
        return not had_slot

    def _lock(self, ticket: int, request: Lock) -> None:
        run = self._run
        key = kind, name = _lock_key(request)
        holder: int | None = None

        def attempt(transaction: Transaction) -> bool | None:
            nonlocal holder
            holder = locks.take(transaction, kind, name, run.id, run.not_rivals)
            return True if holder is None else None

        def settled(result: bool | FexError) -> None:
            if result is True:
                self.held[key] = self.held.get(key, 0) + 1
            self._answer(ticket, result)

        def refusal() -> FexError:
            what = f"{name} is already running, in" if request.instance else f"the lock {request.name} is held by"
            waited = f" (waited {request.wait:g} s)" if request.wait else ""
            return FexError(Code.ALREADY_RUNNING, f"{what} run {holder}{waited}")

        wait = Wait(key, attempt, settled)
        self._wait(ticket, wait)
        seconds = request.until - time.time() if request.until else request.wait
        self._deadlines[ticket] = self._supervisor.loop.call_later(
            seconds, self._supervisor.waits.give_up, wait, refusal
        )

    def _wait_for_event(self, ticket: int, request: TakeEvent | ListEvents) -> None:
        key = ("event", request.name.lower())
        self._wait(ticket, Wait(key, self._attempt_for(request), partial(self._answer, ticket)))
        self._time_event_wait(ticket, request)

    def _attempt_for(self, request: TakeEvent | ListEvents) -> Callable[[Transaction], object]:
        if isinstance(request, TakeEvent):
            return partial(_take_event, request, self._run.tree.journal)
        return partial(_list_events, request, self._run.tree.journal)

    def _time_event_wait(self, ticket: int, request: TakeEvent | ListEvents) -> None:
        if request.until and ticket not in self._deadlines:
            give_up = partial(self._supervisor.waits.give_up, self._waits[ticket], _too_late)
            self._deadlines[ticket] = self._supervisor.loop.call_later(request.until - time.time(), give_up)

    def _wait(self, ticket: int, wait: Wait) -> None:
        self._waits[ticket] = wait
        self._supervisor.waits.add(wait)

    def _write(self, ticket: int, operation: Callable[[Transaction], object]) -> None:
        self._supervisor.writer.write(operation, partial(self._answer, ticket))

    def _answer(self, ticket: int, result: object) -> None:
        self._waits.pop(ticket, None)
        if deadline := self._deadlines.pop(ticket, None):
            deadline.cancel()
        match result:
            case FexError():
                self._send(Answer(ticket, failure=Failure.of(result)))
            case bytes():
                self._send(Answer(ticket, entry=result))
            case dict():
                self._send(Answer(ticket, values=result))
            case _:
                self._send(Answer(ticket))

    def _send(self, message: Accepted | Answer) -> None:
        if message.ticket in self._kept:
            self._kept[message.ticket] = message
            if self._run.suspension:
                self._run.suspension.wake()
        elif worker := self._run.worker:
            worker.control.send(frame(message))


def _sent_ahead_in(call: Call) -> Window | None:
    return call.window if call.window and call.window.width else None


def _list_entries(request: messages.ListEntries, journal_id: int, transaction: Transaction) -> bytes:
    return msgpack.encode(journal.entries(transaction, journal_id, request.prefix, request.after, request.limit))


def _begin_try(request: messages.BeginTry, journal_id: int, transaction: Transaction) -> dict[str, str]:
    if request.path:
        listenings.retry(transaction, journal_id, request.path)
    return {"number": str(journal.begin_try(transaction, journal_id, is_resume=request.is_resume))}


def _take_event(request: messages.TakeEvent, journal_id: int, transaction: Transaction) -> dict[str, str] | None:
    if request.position and (kept := journal.recall(transaction, journal_id, request.position)):
        return msgpack.decode(kept, type=dict[str, str])
    values = events.take(transaction, journal_id, request.name, request.since, request.only, request.until)
    if request.position and values is not None:
        journal.record(transaction, journal_id, request.position, msgpack.encode(values))
    return values


def _list_events(request: messages.ListEvents, journal_id: int, transaction: Transaction) -> bytes | None:
    found = events.page(transaction, journal_id, request.name, request.since, request.after, request.until)
    return msgpack.encode(found) if found else None


def _count_cores(queue: str, transaction: Transaction) -> dict[str, str]:
    from agentsrv.store import workers

    return {"cores": str(sum(worker.cores for worker in workers.serving(transaction.connection).get(queue, ())))}


def _lock_key(message: Lock | Unlock) -> tuple[locks.Kind, str]:
    return ("instance", message.name) if message.instance else ("lock", message.name.lower())
