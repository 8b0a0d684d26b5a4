"""EX: runs a procedure in this agent, or one of the built-in ones."""

from collections.abc import Callable
from pkgutil import resolve_name

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue import interpreter
from agentsrv.agent.dialogue.frame import Reader
from fexlang.environment import Call, parse_call
from fexlang.stack import Command
from fexlang.system_names import refuse_run_time

BUILT_IN = {
    "CMASAP": "agentsrv.agent.commands.children:cmasap",
    "CMWAIT": "agentsrv.agent.commands.children:cmwait",
    "EDAPUT": "agentsrv.agent.commands.inline_files:edaput",
    "EDADEL": "agentsrv.agent.commands.inline_files:edadel",
    "EDAMAIL": "agentsrv.agent.commands.mail:edamail",
}


def execute(command: Command, agent: Agent) -> None:
    call = parse_call(command.text)
    if built_in := BUILT_IN.get(call.name.upper()):
        if agent.run.dry_run:
            agent.run.dry_run.pass_over_effect()
            return
        handler: Callable[[Call, Command, Agent], None] = resolve_name(built_in)
        handler(call, command, agent)
        return
    path = agent.finder.called(command.fill(call.name), agent.folder)
    parameters = {argument.variable: command.fill(argument.value) for argument in call.arguments}
    refuse_run_time(parameters)
    reader = Reader.of_file(agent, path)
    try:
        interpreter.call(agent, reader, parameters)
    except interpreter.Quit as leaving:
        if not agent.frames[-1].is_test:  # a test goes on, or it would pass with its assertions unread
            raise
        if leaving.status:
            raise leaving.as_error(reader.file) from None
