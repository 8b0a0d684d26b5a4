"""The actions RAISE EVENT and WAIT FOR EVENT."""

import re

from msgspec import msgpack, structs

from agentsrv import messages
from agentsrv.agent.flows.context import Context
from agentsrv.flow.host import Done, Task, Variables
from agentsrv.flow.waits import ForEvent
from agentsrv.protocol import Status
from fexlang import nodes
from fexlang.errors import Code
from fexlang.flows.nodes import RaiseEvent, WaitForEvent
from fexlang.nodes import Expression
from fexlang.references import Variable
from fexlang.values import Value, outside

_MOST_NAMED = 10


async def raise_event(context: Context, action: RaiseEvent, task: Task) -> None:
    values = {name.lstrip("&"): await context.text(node, task.variables) for name, node in action.parameters}
    await context.run.link.demand(messages.RaiseEvent(await context.text(action.name, task.variables), values))


async def wait_for_event(context: Context, action: WaitForEvent, task: Task) -> Done:
    woken = task.wait if isinstance(task.wait, ForEvent) else None
    if woken:
        request = woken.request
    else:
        since = await context.seconds(action.since, task.variables) if action.since else 0
        name, position = await context.text(action.name, task.variables), messages.lasting(f"{task.path}[event]")
        request = messages.TakeEvent(name, since, position)
    if action.where:
        values = await _take_one_that_fits(context, request, action.where, task, woken)
    else:
        values = (await _answer(context, woken or ForEvent(context.run.link.new_ticket(), request), task)).values or {}
    return Done(Status.SUCCEEDED, globals=_variables(values, task))


def request_of(wait: ForEvent) -> messages.TakeEvent | messages.ListEvents:
    take = wait.request
    return take if wait.after is None else messages.ListEvents(take.name, take.since, wait.after)


async def _answer(context: Context, wait: ForEvent, task: Task) -> messages.Answer:
    is_asked, task.wait = task.wait is wait, wait
    request = structs.replace(request_of(wait), until=task.deadline)
    answer = await context.run.link.ask(request, ticket=wait.ticket, is_asked=is_asked)
    task.wait = None
    if answer.failure:
        raise TimeoutError if answer.failure.code == Code.TIMED_OUT else answer.failure.as_error()
    return answer


async def _take_one_that_fits(
    context: Context, request: messages.TakeEvent, condition: Expression, task: Task, woken: ForEvent | None
) -> dict[str, str]:
    """Test each event here, and take the first that fits and that no other step has taken meanwhile."""
    link, last = context.run.link, 0

    async def take(event: int) -> dict[str, str] | None:
        return (await link.demand(structs.replace(request, only=event))).values

    if not woken and (taken := await take(0)) is not None:  # no event has that id, so this is an earlier try's
        return taken
    while True:
        answer, woken = await _answer(context, woken or ForEvent(link.new_ticket(), request, last), task), None
        for last, values in msgpack.decode(answer.entry or b"", type=dict[int, dict[str, str]]).items():
            if not await _fits(context, condition, _variables(values, task), task):
                names = ", ".join(list(values)[:_MOST_NAMED]) or "no values"
                task.lacking = f"no event {request.name} has fitted its WHERE; the last one had {names}"
            elif (taken := await take(last)) is not None:
                return taken


async def _fits(context: Context, condition: Expression, values: Variables, task: Task) -> bool:
    """Whether a condition holds for an event. It does not if the event lacks a value that the condition names."""
    # No procedure can spell these locals, so they hide none of its own.
    known = {f"&event {name}": value for name, value in values.items()}
    lacking: list[Expression] = []

    def with_value(node: Expression) -> Expression:
        if not isinstance(node, nodes.Name):
            return node
        if (name := f"&event {_variable(node.name, task)}") in known:
            return Variable(name, offset=node.offset)
        lacking.append(node)
        return node

    test = nodes.rewrite(condition, with_value)
    # A function may take a bare word, as DTPART takes YEAR.
    words = {argument for node in nodes.walk(test) if isinstance(node, nodes.Call) for argument in node.arguments[1:]}
    return words.issuperset(lacking) and await context.is_true(test, {**task.variables, **known})


def _variables(values: dict[str, str], task: Task) -> dict[str, Value]:
    named = {_variable(key, task): text for key, text in values.items()}
    return {name: outside(text or " ", name) for name, text in named.items()}


def _variable(key: str, task: Task) -> str:
    return task.step.variable(re.sub(r"\W", "_", key))
