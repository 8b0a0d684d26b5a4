"""EX CMASAP and EX CMWAIT: runs in new agents."""

import asyncio
from collections.abc import Awaitable, Callable

from agentsrv import protocol
from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Reader
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.parameters import programs_read
from agentsrv.agent.run import Launch, Run, failure_of
from agentsrv.flow.journal import step_of
from agentsrv.project.finder import safe_path
from agentsrv.protocol import Status
from fexlang.cmasap import Keywords, cmasap_keywords, cmwait_interval
from fexlang.environment import Call, parse_parameters
from fexlang.errors import Code, FexError
from fexlang.stack import Command
from fexlang.values import concatenate, plain

Work = Callable[[Callable[[], object] | None], Awaitable[None]]
"""Runs the children of one call. It is given what to call once they are under way, if anybody wants to know."""


def cmasap(written: Call, command: Command, agent: Agent) -> None:
    keywords = cmasap_keywords(written, command.holes)
    alias = keywords.word("DEP_ALIAS")
    code_variable = f"&&{alias}_RC" if alias else ""
    waits = keywords.word("CM_ASYNC") == "OFF"

    def note(code: int) -> None:
        if code_variable:
            agent.state.globals[code_variable] = str(code)

    async def noted(work: Work, under_way: Callable[[], object] | None) -> None:
        try:
            await work(under_way)
            note(0)
        except FexError as error:
            note(error.return_code)
            raise command.locate(error) from None

    try:
        work = _work(_call(keywords, command, agent), command, agent)
    except FexError as error:
        note(error.return_code)
        raise
    if waits:
        agent.wait(lambda: noted(work, None))
    else:
        note(0)
        agent.ask(lambda: _start(agent.run, Launch(code_variable), lambda under_way: noted(work, under_way)))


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
            if launch.code_variable and isinstance(error, FexError):  # the call may have been another step's
                agent.state.globals[launch.code_variable] = str(error.return_code)
            await _forget_steps(run, launch)
    if errors:
        raise errors[0]
    if late:
        raise FexError(Code.TIMED_OUT, f"CMWAIT waited {seconds:g} seconds, and {len(late)} of the calls had not ended")


async def cancel_all(run: Run) -> None:
    for task in run.uncollected:
        task.cancel()
    await asyncio.gather(*run.uncollected, return_exceptions=True)
    for launch in list(run.uncollected.values()):
        await _forget_steps(run, launch)


async def _forget_steps(run: Run, launch: Launch) -> None:
    """A step whose call did not succeed has not done its work, so a resume must run it again."""
    for position in launch.positions:
        for entry in (position, step_of(position)):
            await run.ask_journal(protocol.Forget(entry))


def _call(keywords: Keywords, command: Command, agent: Agent) -> protocol.Call:
    folder = [keywords.value("APPDIR"), "/"] if plain(keywords.value("APPDIR")).strip() else []
    path = agent.finder.called(concatenate([*folder, keywords.value("REQ_NAME")]), agent.folder)
    listed = parse_parameters(keywords.arguments["PARMS"].value) if "PARMS" in keywords.arguments else ()
    parameters = {argument.variable: command.fill(argument.value) for argument in listed}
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
        each=safe_path(keywords.value("SYNONYM")).strip() if "SYNONYM" in keywords.arguments else None,
        parallel=int(parallel) if parallel.isdigit() else 0 if parallel == "ON" else None,
        single_instance=keywords.word("CM_MULTI") == "OFF",
        queue=keywords.word("QUEUE").lower(),
    )


def _work(call: protocol.Call, command: Command, agent: Agent) -> Work:
    if call.each:
        from agentsrv.agent.flows.lowering import iteration_of

        return iteration_of(call, agent.frames[-1], command.places[0])

    async def one_child(under_way: Callable[[], object] | None) -> None:
        outcome = await agent.run.child(call, under_way)
        if outcome.status is not Status.SUCCEEDED:
            raise failure_of(outcome, call.procedure)

    return one_child


async def _start(run: Run, launch: Launch, work: Work) -> None:
    """Returns once the work is under way, and raises if it never gets that far."""
    under_way = run.link.loop.create_future()
    task = asyncio.ensure_future(work(lambda: None if under_way.done() else under_way.set_result(None)))
    run.uncollected[task] = launch
    task.add_done_callback(lambda _: task.cancelled() or task.exception() or run.uncollected.pop(task, None))
    await asyncio.wait([task, under_way], return_when=asyncio.FIRST_COMPLETED)
    if not under_way.done():
        run.uncollected.pop(task, None)
        task.result()
