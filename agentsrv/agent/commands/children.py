"""EX CMASAP and EX CMWAIT: runs in new agents."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from agentsrv import protocol
from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Reader
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.parameters import programs_read
from agentsrv.agent.run import Run, failure_of
from agentsrv.project.finder import safe_path
from agentsrv.protocol import Status
from fexlang.environment import Argument, Call, parse_parameters
from fexlang.errors import Code, FexError, suggestion
from fexlang.stack import Command
from fexlang.values import Value, concatenate, plain

_CMASAP_WORDS = (
    *("REQ_NAME", "APPDIR", "CM_ASYNC", "CM_MULTI", "PARMS", "DEP_ALIAS", "STARTAT", "STOPAT"),
    *("SYNONYM", "PARALLEL", "CM_SETERR", "PRNT_REQ"),
)

Work = Callable[[Callable[[], object] | None], Awaitable[None]]
"""Runs the children of one call. It is given what to call once they are under way, if anybody wants to know."""


class _Keywords:
    def __init__(self, call: Call, command: Command, known: tuple[str, ...]) -> None:
        self._command = command
        self.arguments: dict[str, Argument] = {argument.name.upper(): argument for argument in call.arguments}
        for name, argument in self.arguments.items():
            if name not in known:
                wrong = f"a bare value: write {known[0]}=..." if name.isdigit() else name + suggestion(name, known)
                raise FexError(Code.BAD_PARAMETER, f"{call.name.upper()} does not take {wrong}", offset=argument.offset)

    def value(self, name: str) -> Value:
        return self._command.fill(self.arguments[name].value) if name in self.arguments else ""

    def matching(self, name: str, pattern: str, allowed: str) -> str:
        """The value in capitals; empty if it is not given."""
        text = plain(self.value(name)).strip().upper()
        if text and not re.fullmatch(pattern, text):
            message = f"{name} cannot be {text[:80]!r}; it takes {allowed}"
            raise FexError(Code.BAD_PARAMETER, message, offset=self.arguments[name].offset)
        return text


def cmasap(written: Call, command: Command, agent: Agent) -> None:
    keywords = _Keywords(written, command, _CMASAP_WORDS)
    alias = keywords.matching("DEP_ALIAS", r"\w+", "a name")
    waits = keywords.matching("CM_ASYNC", "ON|OFF", "ON or OFF") == "OFF"

    def note(code: int) -> None:
        if alias:
            agent.state.globals[f"&&{alias}_RC"] = str(code)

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
        agent.ask(lambda: _start(agent.run, lambda under_way: noted(work, under_way)))


def cmwait(written: Call, command: Command, agent: Agent) -> None:
    interval = _Keywords(written, command, ("INTERVAL",)).matching(
        "INTERVAL", r"\d{1,9}(\.\d+)?", "a number of seconds"
    )
    agent.wait(lambda: collect(agent.run, number_in(interval) or None))


async def collect(run: Run, seconds: float | None = None) -> None:
    """Wait for the asynchronous calls made so far, and raise the first one's failure."""
    run.slot.offer()
    late = (await asyncio.wait(run.uncollected, timeout=seconds))[1] if run.uncollected else set()
    ended = [task for task in run.uncollected if task not in late]
    for task in ended:
        del run.uncollected[task]
    if errors := [error for task in ended if not task.cancelled() and (error := task.exception())]:
        raise errors[0]
    if late:
        raise FexError(Code.TIMED_OUT, f"CMWAIT waited {seconds:g} seconds, and {len(late)} of the calls had not ended")


async def cancel_all(run: Run) -> None:
    for task in run.uncollected:
        task.cancel()
    await asyncio.gather(*run.uncollected, return_exceptions=True)


def _call(keywords: _Keywords, command: Command, agent: Agent) -> protocol.Call:
    if "REQ_NAME" not in keywords.arguments:
        raise FexError(Code.BAD_PARAMETER, "CMASAP needs REQ_NAME, the procedure to run")
    folder = [keywords.value("APPDIR"), "/"] if plain(keywords.value("APPDIR")).strip() else []
    path = agent.finder.procedure(safe_path(concatenate([*folder, keywords.value("REQ_NAME")])).strip(), agent.folder)
    listed = parse_parameters(keywords.arguments["PARMS"].value) if "PARMS" in keywords.arguments else ()
    parameters = {argument.variable: command.fill(argument.value) for argument in listed}
    for name in ("STARTAT", "STOPAT"):
        if count := keywords.matching(name, r"\d+", "a number"):
            if not any(each.spellings("&" + name) for each in programs_read(agent, Reader.of_file(agent, path))[0]):
                message = f"{agent.finder.name_of(path)} never mentions &{name}, so {name} would have no effect"
                raise FexError(Code.BAD_PARAMETER, message, offset=keywords.arguments[name].offset)
            parameters["&" + name] = count
    parallel = keywords.matching("PARALLEL", r"ON|OFF|[1-9]\d{0,5}", "ON, OFF or a number")
    if parallel and "SYNONYM" not in keywords.arguments:
        raise FexError(Code.BAD_PARAMETER, "PARALLEL needs SYNONYM", offset=keywords.arguments["PARALLEL"].offset)
    return protocol.Call(
        path,
        agent.finder.name_of(path),
        parameters=parameters,
        each=safe_path(keywords.value("SYNONYM")).strip() if "SYNONYM" in keywords.arguments else None,
        parallel=int(parallel) if parallel.isdigit() else 0 if parallel == "ON" else None,
        single_instance=keywords.matching("CM_MULTI", "ON|OFF", "ON or OFF") == "OFF",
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


async def _start(run: Run, work: Work) -> None:
    """Returns once the work is under way, and raises if it never gets that far."""
    under_way = run.link.loop.create_future()
    task = asyncio.ensure_future(work(lambda: None if under_way.done() else under_way.set_result(None)))
    run.uncollected[task] = None
    task.add_done_callback(lambda _: task.cancelled() or task.exception() or run.uncollected.pop(task, None))
    await asyncio.wait([task, under_way], return_when=asyncio.FIRST_COMPLETED)
    if not under_way.done():
        run.uncollected.pop(task, None)
        task.result()
