"""The supervisor's side of the protocol, with the test playing the workers."""

import asyncio
import itertools
import os
import socket
from types import SimpleNamespace

import msgspec
import pytest

from agentsrv import api, frames, messages, protocol
from agentsrv.processes import NOTICE
from agentsrv.project.folder import Project
from agentsrv.protocol import Call, Outcome, Status
from agentsrv.service.service import Service
from agentsrv.state import AgentState
from agentsrv.supervisor.launcher import Launcher, WorkerSockets
from fexlang.errors import Code


class Played:
    """A worker that has been given a run."""

    tickets = itertools.count()

    def __init__(self, start, work, control):
        self.start, self.work, self.control = start, work, control

    def send(self, report):
        self.work.write(frames.frame(report))

    def ask(self, request):
        self.send(messages.Ask(ticket := next(self.tickets), request))
        return ticket

    async def hear(self):
        async with asyncio.timeout(30):
            return await receive(self.control, messages.Control)

    async def answer(self, request):
        ticket = self.ask(request)
        answer = await self.hear()
        assert answer.ticket == ticket
        return answer

    def finish(self, status=Status.SUCCEEDED, **fields):
        self.send(messages.Finished(Outcome(status), **fields))


async def receive(reader, kind):
    (size,) = frames.FRAME_HEADER.unpack(await reader.readexactly(frames.FRAME_HEADER.size))
    return msgspec.msgpack.decode(await reader.readexactly(size), type=kind)


class Stage(Launcher):
    """Stands in for the template: its workers are sockets that the test holds."""

    def __init__(self, project):
        super().__init__(project)
        read, self._notify = os.pipe()
        self.notices = os.fdopen(read, "rb")
        self.process = SimpleNamespace(poll=lambda: None)
        self._started = asyncio.Queue()
        self._workers = []

    def template(self):
        return self

    def tell_of(self, renewal):
        """These workers are no processes, so there is none to stop when a lease runs out."""

    def new_worker(self, *, with_output):
        (work, our_work), (control, our_control) = socket.socketpair(), socket.socketpair()
        serial = len(self._workers)
        os.write(self._notify, NOTICE.pack(serial, False, 0))
        self._workers.append(asyncio.create_task(self._listen(our_work, our_control)))
        return WorkerSockets(serial, work, control)

    async def _listen(self, work, control):
        starts, reports = await asyncio.open_connection(sock=work)
        answers, unused = await asyncio.open_connection(sock=control)
        try:
            while True:
                if isinstance(message := await receive(starts, messages.Setup | messages.Start), messages.Start):
                    self._started.put_nowait(Played(message, reports, answers))
        except (EOFError, ConnectionError):
            reports.close()
            unused.close()

    async def next(self):
        async with asyncio.timeout(30):
            return await self._started.get()

    async def run(self, text="x", **options):
        await self.service.ask(api.SubmitRun(text=text, **options))
        return await self.next()

    async def ended(self, played):
        return await self.service.ask(api.GetRun(played.start.run, wait=True))

    async def log(self, played):
        pages = [await self.service.ask(api.ReadLog(played.start.run))]
        while pages[-1].more:
            pages.append(await self.service.ask(api.ReadLog(played.start.run, pages[-1].cursor)))
        return [line.text for page in pages for line in page.lines]

    async def leave(self):
        # Nobody plays the workers any more, so they would not answer a cancel.
        self.service.supervisor.stopping = True
        for run in list(self.service.supervisor.live.values()):
            run.stop()
        await self.service.supervisor.pool.close()
        await self.service.close()
        self.notices.close()
        os.close(self._notify)


@pytest.fixture
async def open_stage(tmp_path, store_setting):
    stages = []

    async def open_stage(configuration=""):
        (tmp_path / "agentsrv.toml").write_text(store_setting + configuration)
        stages.append(stage := Stage(Project.open(tmp_path)))
        stage.service = await Service.open(stage)
        return stage

    yield open_stage
    for stage in stages:
        await stage.leave()


def child(name, **fields):
    return messages.Submit(Call(name=name, procedure=name, **fields))


async def test_a_run_is_stored_before_it_starts_and_a_child_before_its_parent_hears(open_stage):
    stage, other = await open_stage(), await open_stage()
    parent = await stage.run(profile="prod")
    parent.ask(child("c", step="s", row=3, position="s[3]"))
    row = await stage.next()
    assert (row.start.call.profile, row.start.run_time) == ("prod", parent.start.run_time)
    assert (await other.service.ask(api.GetRun(row.start.run))).status is Status.RUNNING
    row.finish()
    outcome = (await parent.hear()).outcome
    seen = await other.service.ask(api.GetRun(outcome.run))
    assert (seen.status, seen.parent, seen.step, seen.row) == (Status.SUCCEEDED, parent.start.run, "s", 3)
    assert msgspec.msgpack.decode((await parent.answer(messages.Recall("s[3]"))).entry, type=Outcome) == outcome


async def test_a_returning_parent_and_then_the_deepest_child_get_the_free_slot(open_stage):
    stage = await open_stage("[agents]\nmaximum = 1")
    parent = await stage.run()
    await stage.service.ask(api.SubmitRun(text="a later top run"))
    parent.ask(messages.Submit(Call(name="first"), announce=True))
    parent.ask(messages.Submit(Call(name="second"), announce=True))
    assert [type(await parent.hear()) for _ in range(2)] == [messages.Accepted] * 2
    parent.send(messages.Waiting())
    first = await stage.next()
    assert first.start.call.name == "first"
    slot = parent.ask(messages.TakeSlot())
    await parent.answer(messages.Recall("anything"))
    first.finish()
    assert (await parent.hear()).ticket == slot


async def test_a_withdrawn_request_is_still_answered(open_stage):
    stage = await open_stage("[agents]\nmaximum = 1")
    parent = await stage.run()
    parent.send(messages.Withdraw(parent.ask(child("never"))))
    assert (await parent.hear()).outcome.status is Status.CANCELLED
    parent.send(messages.Withdraw(parent.ask(messages.TakeEvent("never"))))
    assert (await parent.hear()).failure.code == Code.CANCELLED


def sent_ahead(number, key=0):
    return child(str(number), step="s", row=number, halts_step=True, window=protocol.Window(key, 2))


async def rows_of(stage, parent):
    await parent.answer(messages.Recall("anything"))
    return sorted(run.row for run in (await stage.service.ask(api.ListRuns(parent=parent.start.run))).runs)


async def test_a_row_sent_ahead_is_admitted_only_as_another_ends(open_stage):
    stage = await open_stage("[limits]\nunfinished_children = 2\n")
    parent = await stage.run()
    tickets = [parent.ask(sent_ahead(number)) for number in (1, 2, 3, 4)]
    first, _ = sorted([await stage.next(), await stage.next()], key=lambda row: row.start.call.row)
    assert await rows_of(stage, parent) == [1, 2]
    first.finish()
    assert (await stage.next()).start.call.row == 3
    assert (await parent.hear()).ticket == tickets[0]
    assert await rows_of(stage, parent) == [1, 2, 3]


@pytest.mark.parametrize("ending", ["a failure", "a withdrawal"])
async def test_rows_sent_ahead_in_vain_are_answered_and_leave_no_record(open_stage, ending):
    stage = await open_stage()
    parent = await stage.run()
    *_, held = [parent.ask(sent_ahead(number)) for number in (1, 2, 3)]
    one, other = await stage.next(), await stage.next()
    assert await rows_of(stage, parent) == [1, 2]
    if ending == "a withdrawal":
        parent.send(messages.Withdraw(held))
    else:
        one.send(messages.Finished(Outcome(Status.FAILED, 1, protocol.Failure(1, "broken"))))
    answer = await parent.hear()
    assert (answer.ticket, answer.outcome.return_code) == (held, Code.NOT_STARTED)
    if ending == "a failure":
        assert (await parent.hear()).outcome.status is Status.FAILED
    other.finish()
    assert (await parent.hear()).outcome.status is Status.SUCCEEDED
    assert (await parent.answer(sent_ahead(4))).outcome.return_code == Code.NOT_STARTED
    parent.ask(sent_ahead(5, key=1))
    assert await rows_of(stage, parent) == [1, 2, 5]


async def test_a_failed_row_keeps_its_place_until_its_parent_gives_it_up(open_stage):
    stage = await open_stage()
    parent, window = await stage.run(), protocol.Window(0, 1)
    first, second = (child("job", step="s", row=number, window=window) for number in (1, 2))
    parent.ask(first)
    parent.ask(second)
    for tries in (1, 2):
        (await stage.next()).send(messages.Finished(Outcome(Status.FAILED, 1, protocol.Failure(1, "broken"))))
        assert (await parent.hear()).outcome.status is Status.FAILED
        assert await rows_of(stage, parent) == [1] * tries
        if tries == 1:
            parent.ask(first)
    parent.send(messages.LeavePlace(window, 1, halts_step=False))
    assert (await stage.next()).start.call.row == 2


async def test_a_failed_row_spares_the_rows_of_another_iteration_with_its_step_name(open_stage):
    stage = await open_stage("[agents]\nmaximum = 2\n")
    parent = await stage.run()
    for number, key in enumerate((0, 0, 1), 1):
        parent.ask(child("job", step="job", row=number, halts_step=True, window=protocol.Window(key)))
    failing = await stage.next()
    assert await rows_of(stage, parent) == [1, 2, 3]
    failing.send(messages.Finished(Outcome(Status.FAILED, 1, protocol.Failure(1, "broken"))))
    assert (await stage.next()).start.call.row == 3


async def test_a_lock_holds_across_supervisors_until_its_last_unlock(open_stage):
    holder, rival = await (await open_stage()).run(), await (await open_stage()).run()
    for _ in range(2):
        assert not (await holder.answer(messages.Lock("books"))).failure
    holder.send(messages.Unlock("books"))
    await holder.answer(messages.Recall("anything"))
    assert f"held by run {holder.start.run}" in (await rival.answer(messages.Lock("BOOKS"))).failure.message
    rival.ask(messages.Lock("books", wait=60))
    holder.send(messages.Unlock("books"))
    assert not (await rival.hear()).failure


async def test_only_an_earlier_run_refuses_an_instance_lock(open_stage):
    stage = await open_stage()
    first, second = await stage.run(), await stage.run()
    lock = messages.Lock(first.start.call.procedure, instance=True)
    assert (await second.answer(lock)).failure.code == Code.ALREADY_RUNNING
    assert not (await first.answer(lock)).failure
    refused = await stage.service.ask(api.SubmitRun(text="x", single_instance=True))
    assert (refused.status, refused.exit_status) == (Status.REFUSED, 75)


async def test_an_event_is_taken_once_by_each_journal(open_stage):
    stage, other = await open_stage(), await open_stage()
    await other.service.ask(api.RaiseEvent("ready", {"N": 0}))
    one, two = await stage.run(), await stage.run()
    for run in (one, two):
        run.ask(messages.TakeEvent("ready"))
    await other.service.ask(api.RaiseEvent("ready", {"N": 1}))
    assert [(await run.hear()).values for run in (one, two)] == [{"N": "1"}] * 2
    assert (await two.answer(messages.TakeEvent("ready", since=3600))).values == {"N": "0"}
    one.finish(Status.FAILED)
    await stage.ended(one)
    await two.answer(messages.RaiseEvent("ready", {"N": "2"}))
    await stage.service.ask(api.ResumeRun(one.start.run))
    assert (await (await stage.next()).answer(messages.TakeEvent("ready"))).values == {"N": "2"}


async def test_a_named_agent_takes_runs_in_order_across_supervisors(open_stage):
    stages = [await open_stage(), await open_stage()]
    for number in range(4):
        await stages[number % 2].service.ask(api.SubmitRun(text=str(number), agent="desk"))
    for number in range(4):
        run = await stages[number % 2].next()
        assert (run.start.state or AgentState()).globals.get("&&BY") == (str(number - 1) if number else None)
        state = AgentState(globals={"&&BY": run.start.call.text})
        if number % 2:
            run.finish(state=state)
        else:
            run.send(messages.AgentFreed(state))


async def test_secrets_are_masked_before_they_are_stored(open_stage):
    stage = await open_stage('[mail]\nurl = "smtp://me:p%40ssword@localhost"')
    run = await stage.run(agent="desk")
    run.send(messages.Secret("hunter2"))
    run.send(messages.Log("output", ["p@ssword, p%40ssword and hunter2"]))
    run.send(messages.StepChanged(protocol.StepState("s", "failed", note="no hunter2")))
    failed = Outcome(Status.FAILED, 1, protocol.Failure(1, "bad hunter2"))
    run.send(messages.Finished(failed, AgentState(globals={"&&P": "hunter2"})))
    ended = await stage.ended(run)
    assert await stage.log(run) == ["****, **** and ****", "(FOC001) bad ****"]
    assert (ended.error.message, ended.steps[0].note) == ("bad ****", "no ****")
    later = await open_stage()
    assert (await later.service.ask(api.GetAgent("desk"))).globals == {"P": "****"}
    run = await later.run(agent="desk")
    run.send(messages.Log("output", [run.start.state.globals["&&P"]]))
    run.finish()
    assert (await later.ended(run)).output == ["****"]


async def test_a_run_whose_log_cannot_be_stored_does_not_succeed(open_stage, store_setting):
    stage = await open_stage()
    refuse = "CREATE TRIGGER full BEFORE INSERT ON log BEGIN SELECT RAISE(ABORT, 'disk is full'); END"
    allow = "DROP TRIGGER full"
    if store_setting:
        refuse, allow = (
            f"ALTER TABLE log {x}"
            for x in ('ADD CONSTRAINT "disk is full" CHECK (false)', 'DROP CONSTRAINT "disk is full"')
        )
    commit = stage.service.supervisor.writer.commit
    await commit(lambda transaction: transaction.connection.exec_driver_sql(refuse))
    run = await stage.run()
    run.send(messages.Log("output", ["lost"]))
    run.finish()
    ended = await stage.ended(run)
    assert ended.status is Status.FAILED
    assert "disk is full" in ended.error.message
    await commit(lambda transaction: transaction.connection.exec_driver_sql(allow))
    other = await open_stage()
    assert (await other.ended(run)).status is Status.FAILED


async def test_a_flood_of_log_lines_waits_for_the_store(open_stage):
    stage = await open_stage()
    run = await stage.run()
    gate = asyncio.Event()
    loop = asyncio.get_running_loop()
    commit = stage.service.supervisor.writer.commit
    held_up = asyncio.create_task(commit(lambda _: asyncio.run_coroutine_threadsafe(gate.wait(), loop).result()))
    for _ in range(100):
        run.send(messages.Log("message", ["x" * 100_000]))
    run.finish()
    await asyncio.sleep(0.2)
    unsent = run.work.transport.get_write_buffer_size()
    gate.set()
    await held_up
    assert unsent > 5_000_000
    await stage.ended(run)
    assert len(await stage.log(run)) == 100
