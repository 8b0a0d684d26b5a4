"""Asks the person at a console. The question is a log line, and the reply an event that only the console can name."""

import asyncio
import threading

from agentsrv.agent.agent import Agent
from agentsrv.messages import TakeEvent
from fexlang.errors import Code, FexError
from fexlang.prompts import Question
from fexlang.values import Value, outside

MOST_MINUTES = 30
"""A console may have been killed, and its agent must not be held for ever."""


def is_attended(agent: Agent) -> bool:
    """Whether a person can be asked: at a console, on the interpreter's thread, and not in a resumed run."""
    run = agent.run
    return bool(run.call.replies) and not run.resumption and threading.current_thread() is threading.main_thread()


def ask(agent: Agent, name: str, question: Question, *, may_decline: bool = False) -> Value | None:
    """Ask until the reply is allowed. If one `may_decline`, an empty reply gives None."""
    wanted = question.text or (f"{name} has no value. Type one, or nothing to stop" if may_decline else name)
    while True:
        agent.log("prompt", [f"{wanted} ({question.allowed})" if question.allowed else wanted])
        reply = agent.wait(lambda: _reply(agent, name))
        if may_decline and not reply:
            return None
        if (value := question.accepted(reply)) is not None:
            return outside(value, name)
        agent.log("warning", [f"That is not {question.expected}."])


async def _reply(agent: Agent, name: str) -> str:
    try:
        async with asyncio.timeout(MOST_MINUTES * 60):
            answer = await agent.run.link.demand(TakeEvent(agent.run.call.replies))
    except TimeoutError:
        raise FexError(Code.TIMED_OUT, f"nobody gave {name} a value in {MOST_MINUTES} minutes") from None
    return (answer.values or {}).get("REPLY", "")
