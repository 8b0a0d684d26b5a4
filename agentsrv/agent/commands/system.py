"""Operating-system commands."""

import re

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.open_files import publish_drafts
from agentsrv.agent.shell import run_shell, shell_failure
from fexlang.stack import Command
from fexlang.values import Value

_COMMAND_WORD = re.compile(r"\s*(!|\w+)")


def stacked_shell_line(command: Command, agent: Agent) -> None:
    shell_command(agent, command.fill(_COMMAND_WORD.sub("", command.text, count=1)))


def shell_command(agent: Agent, line: Value) -> None:
    if agent.run.dry_run:
        agent.run.dry_run.pass_over_effect()
        return
    publish_drafts(agent)
    ended = run_shell(agent, line)
    agent.set_codes({"&EXITRC": ended.status})
    if ended.status:
        raise shell_failure(line, ended)
