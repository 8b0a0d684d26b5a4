"""Gives a step's `&&<STEP>_OUTPUT` its value."""

from agentsrv import messages
from agentsrv.agent.flows.context import Context
from agentsrv.agent.shell import MAXIMUM_CAPTURE
from agentsrv.flow.host import Done, Task
from agentsrv.state import AgentState, Changes
from fexlang.values import outside


def with_output(done: Done, output: str, context: Context, task: Task) -> Done:
    name = task.step.variable("OUTPUT")
    if len(output) > MAXIMUM_CAPTURE:
        context.run.link.send(messages.Log("warning", [f"{name} is not set: the output is too long for a variable"]))
        done.changes = Changes(AgentState(), {"globals": {name}})
    else:
        done.globals = {name: outside(output.removesuffix("\n").removesuffix("\r") or " ", name)}
    return done
