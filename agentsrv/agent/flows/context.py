"""Evaluates a flow's expressions, and runs its blocking work on threads."""

import asyncio
import math
from collections import ChainMap
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

from msgspec import structs

from agentsrv.agent.dialogue.expressions import compile_condition, compile_number, compile_value
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.passwords import declare_given
from agentsrv.agent.threads import off_loop
from agentsrv.flow.host import Variables
from agentsrv.protocol import Call
from agentsrv.state import Hold
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Duration, Pairs
from fexlang.nodes import Expression
from fexlang.values import Value, plain, without_trailing_blanks

T = TypeVar("T")
Compiler = Callable[[Expression], Callable[[Frame], T]]


@lru_cache(maxsize=8192)
def _compiled(compiler: Compiler[T], node: Expression) -> tuple[Callable[[Frame], T], bool]:
    """Compile a node, and tell whether it may block: a function may sleep, query or run a program."""
    return compiler(node), any(isinstance(part, nodes.Call | nodes.InFile) for part in nodes.walk(node))


class Context:
    """Evaluates a flow's expressions and runs its blocking work, on the link's loop while its procedure waits."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.agent = frame.agent
        self.run = frame.agent.run
        self.versions: dict[tuple[str, str], dict[str, str]] = {}
        """By step and procedure: the `Call.versions` of its rows."""
        self.python_calls: dict[tuple[str, str], Call] = {}
        """By step and function: what its rows call."""
        self.hold_copies: dict[tuple[str, Hold], Hold] = {}
        """By step and HOLD file: the Parquet copy that a Python step is lent. It is made under `copying`."""
        self.copying = asyncio.Lock()

    def frame_with(self, variables: Variables) -> Frame:
        """Make a frame on the same state, in which a row's or an error's variables hide the locals."""
        program = self.frame.reader.program
        spelled = {spelling: value for name, value in variables.items() for spelling in program.spellings(name)}
        agent = self.agent.branch(self.agent.state)
        frame = Frame(agent, self.frame.reader, {**self.frame.locals, **spelled, **variables})
        frame.holes, frame.passwords = self.frame.holes, self.frame.passwords
        declare_given(frame, variables)
        agent.frames.append(frame)
        return frame

    def draft(self) -> "Context":
        """Copy the context, so that what is assigned in the copy stays there."""
        frame, state = self.frame_with({}), self.agent.state
        variables = cast(dict[str, Value], ChainMap({}, state.globals))
        frame.agent.state = structs.replace(state, globals=variables, defaulted={})
        return Context(frame)

    async def blocking(self, work: Callable[[Frame], T], variables: Variables | None = None) -> T:
        """Do work that needs a slot, on a thread of its own."""
        frame = self.frame_with(variables or {})
        async with self.run.slot.working():
            return await off_loop(lambda: work(frame), frame.agent.scope)

    async def with_data(self, work: Callable[[Frame], T], variables: Variables | None = None) -> T:
        def on_own_cursor(frame: Frame) -> T:
            from agentsrv.data.core.duckdb_session import own_cursor

            with own_cursor(frame.agent):
                return work(frame)

        return await self.blocking(on_own_cursor, variables)

    async def evaluate(self, compiler: Compiler[T], node: Expression, variables: Variables) -> T:
        evaluator: Callable[[Frame], T]
        evaluator, may_block = _compiled(compiler, node)
        if may_block:
            return await self.blocking(evaluator, variables)
        return evaluator(self.frame_with(variables) if variables else self.frame)

    async def value(self, node: Expression, variables: Variables) -> Value:
        if isinstance(node, nodes.Text) and node.text.isascii():
            return node.text or " "
        return await self.evaluate(compile_value, node, variables)

    async def trimmed(self, node: Expression, variables: Variables) -> Value:
        return without_trailing_blanks(await self.value(node, variables))

    async def text(self, node: Expression, variables: Variables) -> str:
        return plain(await self.trimmed(node, variables))

    async def pairs(self, pairs: Pairs, variables: Variables) -> dict[str, Value]:
        return {name: await self.value(node, variables) for name, node in pairs}

    async def is_true(self, condition: Expression, variables: Variables) -> bool:
        return await self.evaluate(compile_condition, condition, variables)

    async def count(self, node: Expression, variables: Variables, least: int) -> int:
        number = await self.evaluate(compile_number, node, variables)
        if not least <= number < 2**31 or number != int(number):
            message = f"a whole number of at least {least} is needed here, not {number:g}"
            raise FexError(Code.BAD_FLOW, message, offset=node.offset)
        return int(number)

    async def seconds(self, duration: Duration, variables: Variables) -> float:
        amount = await self.evaluate(compile_number, duration.amount, variables)
        if amount < 0 or not math.isfinite(amount):
            raise FexError(Code.BAD_FLOW, f"a duration cannot be {amount:g}", offset=duration.amount.offset)
        return float(amount) * duration.unit  # no message can carry a whole number beyond 64 bits
