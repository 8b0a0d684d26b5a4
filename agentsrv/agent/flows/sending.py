"""The actions that tell other systems something: NOTIFY and POST."""

import json

from agentsrv import messages
from agentsrv.agent.dialogue.expressions import compile_number
from agentsrv.agent.dialogue.numbers import truncated
from agentsrv.agent.flows.context import Context
from agentsrv.agent.flows.outputs import with_output
from agentsrv.flow.host import Done, Task
from agentsrv.protocol import Status
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Notify, Post

_LONGEST_NOTICE = 30_000


async def notify(context: Context, action: Notify, task: Task) -> None:
    text = await context.text(action.value, task.variables)
    if not text.strip() or len(text) > _LONGEST_NOTICE:
        message = f"NOTIFY needs a text of 1 to {_LONGEST_NOTICE:,} characters, not {len(text.strip()):,}"
        raise FexError(Code.LIMIT_EXCEEDED, message)
    if not context.agent.project.is_test:
        await context.run.link.demand(messages.Notify(text))
    context.run.link.send(messages.Log("message", text.split("\n")))


async def post(context: Context, action: Post, task: Task) -> Done:
    from agentsrv.data.connectors.locations.remote import posting

    path = context.agent.finder.path(await context.trimmed(action.path, task.variables))
    members = {name.lstrip("&"): await _member(context, node, task) for name, node in action.parameters}
    body = json.dumps(members).encode()
    reply = await context.blocking(lambda frame: posting.post(path, body, frame.agent))
    return with_output(
        Done.failed(reply.failure) if reply.failure else Done(Status.SUCCEEDED), reply.text, context, task
    )


async def _member(context: Context, node: nodes.Expression, task: Task) -> str | float:
    """Work out a value. Its spelling settles its JSON type, so that a code such as 007 or 42 is always text."""
    if not _is_number(node):
        return await context.text(node, task.variables)
    number = await context.evaluate(compile_number, node, task.variables)
    return whole if (whole := truncated(number)) == number else number


def _is_number(node: nodes.Expression) -> bool:
    if isinstance(node, nodes.Group):
        return _is_number(node.inner)
    is_arithmetic = isinstance(node, nodes.Binary) and node.operator in ("+", "-", "*", "/", "**")
    return is_arithmetic or isinstance(node, nodes.Number | nodes.Negative)
