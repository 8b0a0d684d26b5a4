"""EX CMASAP and EX CMWAIT: runs in new agents."""

import asyncio
from collections.abc import Awaitable, Callable, Collection

from msgspec import structs

from agentsrv import protocol
from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Frame, Reader
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.dialogue.open_files import release_files
from agentsrv.agent.parameters import programs_read
from agentsrv.agent.passwords import password_names
from agentsrv.agent.run import AgentRun, Launch, failure_of
from agentsrv.data.sources.names import filled
from agentsrv.flow.grace import cancel_once, end_within_grace, until_ended
from agentsrv.messages import GraceBegan
from agentsrv.protocol import Status
from fexlang.cmasap import Keywords, cmasap_keywords, cmwait_interval
from fexlang.environment import Call, parse_parameters
from fexlang.errors import Code, FexError
from fexlang.file_names import source_in
from fexlang.stack import Command
from fexlang.system_names import refuse_run_time
from fexlang.values import concatenate, plain, stripped

_LOOK_SECONDS = 0.05

Work = Callable[[Callable[[], object] | None], Awaitable[None]]
"""Runs the children of one call. It is given what to call once they are under way, if anybody wants to know."""


def cmasap(written: Call, command: Command, agent: Agent) -> None:
    keywords = cmasap_keywords(written, command.holes)
    alias = keywords.word("DEP_ALIAS")
    code_variable = f"&&{alias}_RC" if alias else ""
    waits = keywords.word("CM_ASYNC") == "OFF"
    release_files(agent)
    agent.truncations.commit_alone(agent)
    try:
        launch = Launch(_call(keywords, command, agent), command.places[0], code_variable)
    except FexError as error:
        _note(code_variable, error.return_code, agent)
        raise
    if waits:
        work = _work(launch, agent, agent.frames[-1], resuming=False)
        agent.wait(lambda: work(None))
        return
    if agent.step_path or any(frame.position is not None and frame.has_flow for frame in agent.frames):
        launch.position = agent.run.position_for_launch()
    start(launch, agent, agent.frames[-1], resuming=False)


def start(launch: Launch, agent: Agent, caller: Frame, *, resuming: bool) -> None:
    """Make an asynchronous call."""
    # Well before the limit for the whole tree, since a long loop of calls is no fault.
    window = max(agent.project.config.limits.unfinished_children // 10, 1)
    if len(agent.run.uncollected) >= window:
        agent.wait(lambda: _make_room(agent.run, window))
    work = _work(launch, agent, caller, resuming=resuming)
    _note(launch.code_variable, 0, agent)
    agent.ask(lambda: _start(agent.run, launch, work))


def cmwait(written: Call, command: Command, agent: Agent) -> None:
    interval = cmwait_interval(written, command.holes)
    agent.wait(lambda: collect(agent, number_in(interval) if interval else None))


async def collect(agent: Agent, seconds: float | None = None) -> None:
    """Wait for the asynchronous calls made so far, and raise the first one's failure."""
    run = agent.run
    run.slot.offer()
    late = (await asyncio.wait(run.uncollected, timeout=seconds))[1] if run.uncollected else set()
    errors = []
    for task in [task for task in run.uncollected if task not in late]:
        launch = run.uncollected.pop(task, None)
        if launch and (error := task.exception()):
            errors.append(error)
            if isinstance(error, FexError):  # the call may have been another step's
                _note(launch.code_variable, error.return_code, agent)
    if errors:
        raise errors[0]
    if late:
        raise FexError(Code.TIMED_OUT, f"CMWAIT waited {seconds:g} seconds, and {len(late)} of the calls had not ended")


async def _make_room(run: AgentRun, window: int) -> None:
    """Wait for some calls to succeed. Those that fail keep their places, until a CMWAIT collects them."""
    run.slot.offer()
    while len(run.uncollected) >= window:
        if all(task.done() and task.exception() for task in run.uncollected):
            message = f"{window:,} asynchronous calls have failed, and no CMWAIT has collected them"
            raise FexError(Code.LIMIT_EXCEEDED, message)
        await asyncio.sleep(_LOOK_SECONDS)


async def stop(agent: Agent, calls: Collection[asyncio.Task[None]]) -> None:
    """Cancel asynchronous calls, and wait until they have ended. A timeout gives those of ON ERROR steps their time."""
    run = agent.run
    spared = [call for call in calls if agent.timed_out() and run.uncollected[call].handler_depth > len(run.handlers)]
    for call in set(calls).difference(spared):
        cancel_once(call)
    if spared:
        run.link.send(GraceBegan())
        await end_within_grace(spared)
    await until_ended(calls)
    for call in calls:
        run.uncollected.pop(call, None)


def _note(code_variable: str, code: int, agent: Agent) -> None:
    if code_variable:
        agent.state.globals[code_variable] = str(code)


def _call(keywords: Keywords, command: Command, agent: Agent) -> protocol.Call:
    folder = [keywords.value("APPDIR"), "/"] if plain(keywords.value("APPDIR")).strip() else []
    path = agent.finder.called(concatenate([*folder, keywords.value("REQ_NAME")]), agent.folder)
    listed = parse_parameters(keywords.arguments["PARMS"].value) if "PARMS" in keywords.arguments else ()
    parameters = {argument.variable: command.fill(argument.value) for argument in listed}
    refuse_run_time(parameters)
    for name in ("STARTAT", "STOPAT"):
        if count := keywords.word(name):
            if not any(each.spellings("&" + name) for each in programs_read(agent, Reader.of_file(agent, path))[0]):
                message = f"{agent.finder.name_of(path)} never mentions &{name}, so {name} would have no effect"
                raise FexError(Code.BAD_PARAMETER, message, offset=keywords.arguments[name].offset)
            parameters["&" + name] = count
    parallel = keywords.word("PARALLEL")
    return protocol.Call(
        path,
        agent.finder.name_of(path),
        parameters=parameters,
        each=_source(keywords, agent) if "SYNONYM" in keywords.arguments else None,
        parallel=int(parallel) if parallel.isdigit() else 0 if parallel == "ON" else None,
        single_instance=keywords.word("CM_MULTI") == "OFF",
        queue=keywords.word("QUEUE").lower(),
        path=agent.attempt.next_path("call", agent.finder.name_of(path)),
    )


def _source(keywords: Keywords, agent: Agent) -> str:
    """The name in SYNONYM. Only the author's own IN gives it a connection."""
    from agentsrv.data.sources.lookup import checked_name  # it loads DuckDB

    written = source_in(keywords.arguments["SYNONYM"].value)
    source = filled(written, keywords.holes, lambda name: checked_name(stripped(name), agent))
    if source_in(str(source)) != source:
        message = f"text from outside the procedure cannot make {str(source)!r} a table and its connection"
        raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{message}; write SYNONYM=&TABLE IN &CONNECTION")
    return str(source)


def _work(launch: Launch, agent: Agent, caller: Frame, *, resuming: bool) -> Work:
    async def one_child(under_way: Callable[[], object] | None) -> None:
        call = structs.replace(
            launch.call, position=launch.position, try_number=agent.attempt.number, is_begun=resuming
        )
        call.password_names = password_names(agent, call.name, call.parameters)
        outcome = await agent.run.child(call, agent.timed_out, under_way, launch.place)
        if outcome.status is not Status.SUCCEEDED:
            raise failure_of(outcome, launch.call.procedure)

    children: Work = one_child
    if launch.call.each:
        from agentsrv.agent.flows.lowering import iteration_of

        children = iteration_of(launch, caller, resuming=resuming)

    async def work(under_way: Callable[[], object] | None) -> None:
        try:
            await children(under_way)
            _note(launch.code_variable, 0, agent)
        except FexError as error:
            _note(launch.code_variable, error.return_code, agent)
            raise error.at(launch.place) from None

    return work


async def _start(run: AgentRun, launch: Launch, work: Work) -> None:
    """Start a call's task and wait until it is under way. Raise if it never gets that far."""
    under_way = run.link.loop.create_future()
    task = asyncio.ensure_future(work(lambda: None if under_way.done() else under_way.set_result(None)))
    launch.handler_depth = len(run.handlers)
    run.uncollected[task] = launch
    task.add_done_callback(lambda _: task.cancelled() or task.exception() or run.uncollected.pop(task, None))
    await asyncio.wait([task, under_way], return_when=asyncio.FIRST_COMPLETED)
    if not under_way.done():
        run.uncollected.pop(task, None)
        task.result()
