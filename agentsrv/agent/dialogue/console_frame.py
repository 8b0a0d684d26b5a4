"""Saves and restores a console's frame, so that its separate runs go on like the lines of one procedure."""

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Frame, Reader
from agentsrv.agent.dialogue.open_files import LeftOpen


def restored(agent: Agent, reader: Reader) -> Frame:
    """Rebuild the frame as the console's last command left it."""
    state = agent.state
    frame = Frame(agent, reader, dict(state.console_locals))
    frame.in_console, frame.defaulted = True, dict(state.console_defaulted)
    agent.codes = {name: state.console_figures.get(name, 0) for name in agent.codes}
    agent.counts = {name: figure for name, figure in state.console_figures.items() if name not in agent.codes}
    marks, state.console_files = state.console_files, {}
    for name, mark in marks.items():
        if mark.filedef == state.filedefs.get(name):  # another client's run may have changed it
            agent.open_files[name] = LeftOpen(frame, mark)
    return frame


def keep(frame: Frame) -> None:
    """Save the frame's locals and figures for the next command. Its open files are marked as they are closed."""
    agent, state = frame.agent, frame.agent.state
    state.console_locals, state.console_defaulted = frame.local_values(), frame.defaulted
    state.console_figures = {**agent.counts, **agent.codes}
