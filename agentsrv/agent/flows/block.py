"""A procedure's PROCESS FLOW block: its locks and time limit, and running it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import structs

from agentsrv import messages, protocol
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.open_files import publish_drafts
from agentsrv.agent.flows.checkpoint import checkpoint_of, launches_before, outdated_values, restore
from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.host import AgentHost
from agentsrv.agent.flows.snapshots import InBlock, LockWait, restore_snapshot
from agentsrv.agent.flows.suspension import suspending_when_idle
from agentsrv.agent.run import Refused
from agentsrv.agent.threads import LoopTask
from agentsrv.data.repeating.undone_steps import settle, undone_steps
from agentsrv.flow.engine import FlowRun
from agentsrv.flow.journal import inside
from agentsrv.flow.progress import Progress
from agentsrv.flow.resuming import Resume
from agentsrv.flow.snapshots import FlowSnapshot
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Duration, Flow, RunProcedure
from fexlang.flows.reading import parse_flow, second_flow
from fexlang.nodes import Text
from fexlang.source import Source


@contextmanager
def around_flow(frame: Frame) -> Iterator[int]:
    """Check the block and hold its locks for the whole procedure. Gives the line to start at: a resume skips ahead."""
    index, *others = frame.reader.program.flows
    if others:
        raise second_flow().at(frame.reader.place(others[0]))
    flow, source = flow_at(frame, index)
    woken = frame.woken
    time_limit = _limit_time(frame, flow.timeout, source) if flow.timeout and not woken else None
    try:
        if woken and isinstance(woken.place, InBlock):
            yield index
        else:
            if flow.single_instance or flow.locks:
                _lock(frame, flow, source)
            yield index if restore(frame) else 0
    finally:
        for lock in frame.locks:
            frame.agent.run.link.send(messages.Unlock(lock.name, lock.instance))
        if time_limit and not _is_whole_run(frame):  # a run may still wait for its asynchronous calls
            frame.agent.run.link.send(messages.Withdraw(time_limit))


def run_block(frame: Frame, index: int) -> None:
    flow, source = flow_at(frame, index)
    if isinstance(place := _wake(frame), InBlock):
        _go_on_with_flow(frame, flow, source, place.flow)
        return
    publish_drafts(frame.agent)
    _warn_of_missing_procedures(frame, flow, source)
    run_flow(frame, flow, source)


def run_flow(frame: Frame, flow: Flow, source: Source) -> None:
    agent, position = frame.agent, frame.position
    loop_task = LoopTask[None](agent.run.link.loop, agent.scope)
    host = AgentHost(frame, source, loop_task.hand)
    agent.run.resumable |= position is not None
    checkpoint = None if frame.is_at_checkpoint or position is None else checkpoint_of(frame)
    is_looping = frame.block_turns > 0 and not frame.is_at_checkpoint
    outdated = outdated_values(frame)
    undone = undone_steps(agent, position) if position is not None and frame.resuming else None
    frame.resuming = frame.is_at_checkpoint = False
    frame.block_turns += 1
    progress = Progress(flow, host.journal, position, _path_of_turn(frame), agent.attempt.number)

    async def run() -> None:
        if agent.resumption and position is not None and not is_looping:
            await Resume(progress, agent.resumption, host).prepare(outdated, undone or {})
            if undone is not None:
                settle(agent, position)
        if checkpoint:
            if is_looping:
                await progress.forget({step.name for step in flow.steps})
            checkpoint.launches = launches_before(frame)
            if agent.claims.news:
                agent.claims.checkpoint(agent.attempt.path)
            await host.journal.record(inside(position, "*"), checkpoint)
        flow_run = FlowRun(flow, host, progress)
        with suspending_when_idle(frame, partial(_place_in, flow_run)):
            await flow_run.run()

    agent.wait(run, loop_task)


def _go_on_with_flow(frame: Frame, flow: Flow, source: Source, snapshot: FlowSnapshot) -> None:
    agent = frame.agent
    loop_task = LoopTask[None](agent.run.link.loop, agent.scope)
    host = AgentHost(frame, source, loop_task.hand)

    async def run() -> None:
        flow_run = FlowRun(
            flow, host, Progress(flow, host.journal, frame.position, snapshot.path, agent.attempt.number)
        )
        with suspending_when_idle(frame, partial(_place_in, flow_run)):
            await flow_run.go_on_from(snapshot, agent.run.link.ask(messages.Awake()))

    agent.wait(run, loop_task)


def _place_in(flow_run: FlowRun) -> InBlock | None:
    snapshot = flow_run.snapshot()
    return InBlock(snapshot) if snapshot else None


def _wake(frame: Frame) -> LockWait | InBlock | None:
    """If the run has just been woken, restore all that it had, and say where it was."""
    snapshot, frame.woken = frame.woken, None
    if snapshot is None:
        return None
    restore_snapshot(frame, snapshot)
    return snapshot.place


def _path_of_turn(frame: Frame) -> str:
    """Give the path of this turn of a block. In a recorded block's first turn, steps' paths are their positions."""
    attempt = frame.agent.attempt
    if frame.position is None:
        return attempt.next_path("flow", frame.file)
    return attempt.path if frame.block_turns == 1 else f"{attempt.path}[turn {frame.block_turns}]"


def flow_at(frame: Frame, index: int) -> tuple[Flow, Source]:
    source = frame.reader.program.lines[index].source(frame.file)
    try:
        return parse_flow(source.text), source
    except FexError as error:
        raise source.locate(error) from None


def _warn_of_missing_procedures(frame: Frame, flow: Flow, source: Source) -> None:
    """Warn at once of procedures that cannot be found. It is no error, since an earlier step may write them."""
    for name in dict.fromkeys(step.action.name for step in flow.steps if type(step.action) is RunProcedure):
        try:
            if isinstance(name, Text):
                frame.agent.finder.procedure(name.text, frame.reader.folder)
        except FexError as error:
            frame.agent.log("warning", [f"{source.place_of(name.offset)}: warning: so far {error.message}"])


def _lock(frame: Frame, flow: Flow, source: Source) -> None:
    agent, context, link = frame.agent, Context(frame), frame.agent.run.link
    woken = _wake(frame)

    async def locks() -> list[messages.Lock]:
        own_name = agent.finder.name_of(agent.project.absolute(frame.file))
        wanted = [messages.Lock(own_name, instance=True)] if flow.single_instance else []
        named = [
            messages.Lock(await context.text(lock.name, {}), await context.seconds(lock.wait, {}) if lock.wait else 0)
            for lock in flow.locks
        ]
        # Always in the same order, so that two procedures cannot each hold what the other waits for.
        return wanted + sorted(named, key=lambda lock: lock.name)

    async def take_all() -> protocol.Failure | None:
        if isinstance(woken, LockWait):
            wait = woken
            await link.ask(messages.Awake())
        else:
            wait = LockWait(0, await locks())
        with suspending_when_idle(frame, lambda: wait):
            while wait.wanted:
                lock, is_asked = wait.wanted[0], bool(wait.ticket)
                if not is_asked:
                    wait.ticket, wait.wanted[0] = (
                        link.new_ticket(),
                        structs.replace(lock, until=time.time() + lock.wait),
                    )
                if failure := (await link.ask(lock, ticket=wait.ticket, is_asked=is_asked)).failure:
                    return failure
                frame.locks.append(wait.wanted.pop(0))
                wait.ticket = 0
        return None

    try:
        failure = agent.wait(take_all)
    except FexError as error:
        raise source.locate(error) from None
    if failure:
        refusal = source.locate(failure.as_error())
        raise Refused(refusal) if _is_whole_run(frame) else refusal


def _limit_time(frame: Frame, timeout: Duration, source: Source) -> int:
    """Have the supervisor time the run out. Give the ticket by which that is withdrawn."""
    try:
        seconds = frame.agent.wait(lambda: Context(frame).seconds(timeout, {}))
        if not seconds:
            raise FexError(Code.BAD_FLOW, "a TIMEOUT must be longer than 0", offset=timeout.amount.offset)
    except FexError as error:
        raise source.locate(error) from None
    return frame.agent.run.link.tell(messages.TimeLimit(seconds))


def _is_whole_run(frame: Frame) -> bool:
    return not frame.agent.depth and len(frame.agent.frames) == 1
