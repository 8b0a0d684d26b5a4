"""WORK TABLE. One that a test spells out becomes a stand-in."""

from agentsrv.agent.agent import Agent
from agentsrv.data.commands.work_table import hold_work_table
from agentsrv.project.testing.stand_ins import add_stand_in
from fexlang.stack import Command


def work_table(command: Command, agent: Agent) -> None:
    name, rows = hold_work_table(command, agent)
    # The procedures under test keep their WORK TABLEs to themselves, as they do in production.
    is_top_procedure = agent.run.call.profile_files is None and agent.depth + len(agent.frames) == 1
    agent.keep(name, add_stand_in(name, rows, agent.project) if agent.project.is_test and is_top_procedure else rows)
