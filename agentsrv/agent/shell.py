"""Runs a shell line."""

import os
import re
import selectors
import signal
import subprocess
from collections import deque
from contextlib import suppress
from typing import IO, Any, NamedTuple

from agentsrv.agent.agent import Agent
from agentsrv.data.repeating.target_notes import note_change
from agentsrv.output_lines import OutputLines
from agentsrv.project.leftovers import notes
from fexlang.errors import Code, FexError
from fexlang.secrets import in_force, shortened
from fexlang.shell import prepare
from fexlang.values import Value, plain

MAXIMUM_CAPTURE = 1_000_000
_CHUNK = 65536
_POLL_SECONDS = 0.1
_LAST_LINES = 3
_LAST_CHARACTERS = 500


class Exit(NamedTuple):
    status: int
    output: str
    """The standard output, if it was to be captured."""
    last_errors: list[str]
    """The last lines of the standard error that are not blank."""


def run_shell(agent: Agent, line: Value, *, capture: bool = False) -> Exit:
    """Run a shell line, logging its output."""
    agent.project.refuse_programs_in_test("shell lines")
    script, values = prepare(line)
    agent.truncations.commit_alone(agent)
    note_change(agent)
    try:
        process = subprocess.Popen(
            ["/bin/sh", "-c", script],
            cwd=agent.project.root,
            env=_environment(agent, script, values),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,
        )
    except (OSError, ValueError) as error:
        raise FexError(Code.SHELL_COMMAND_FAILED, f"the shell line cannot be started: {error}") from None
    with process, notes.shell(process.pid):
        try:
            with agent.interruptible(lambda: kill_group(process.pid)):
                output, last_errors = _relay(agent, process, capture)
                status = process.wait()
        except BaseException:
            kill_group(process.pid)
            raise
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, 0)
        agent.run.process_groups.add(process.pid)
    return Exit(status if status >= 0 else 128 - status, output, last_errors)


def _environment(agent: Agent, script: str, values: dict[str, str]) -> dict[str, str] | None:
    withheld = [name for name in agent.project.password_variables if not re.search(rf"\b{name}\b", script)]
    if not (values or withheld):
        return None
    return {name: value for name, value in os.environ.items() if name not in withheld} | values


def shell_failure(line: Value, ended: Exit) -> FexError:
    message = f"the shell line ended with status {ended.status}: {shortened(plain(line).strip(), 200)}"
    # On the same line, since &ERROR_TEXT and a step's note have only the first. Masked before a secret can be cut.
    if said := " / ".join(each.strip() for each in in_force().mask_lines(ended.last_errors)):
        cut = "..." if len(said) > _LAST_CHARACTERS else ""
        message += f"; its standard error ends: {cut}{said[-_LAST_CHARACTERS:]}"
    return FexError(Code.SHELL_COMMAND_FAILED, message, return_code=ended.status)


def kill_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


class _Stream:
    def __init__(self, agent: Agent, captured: list[str] | None) -> None:
        self._agent = agent
        self._captured = captured
        self._size = 0
        self._lines = OutputLines()
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)

    def add(self, data: bytes) -> None:
        """Log the whole lines in a program's next output. Empty data ends the stream."""
        text = self._lines.decode(data)
        if self._captured is not None and self._size <= MAXIMUM_CAPTURE:
            self._size += len(text)
            self._captured.append(text)
        lines = self._lines.whole_lines(text, in_force(), is_last=not data)
        self.last_lines.extend(filter(str.strip, lines))
        self._agent.log("message", lines)


def _relay(agent: Agent, process: subprocess.Popen[bytes], capture: bool) -> tuple[str, list[str]]:
    captured: list[str] = []
    errors = _Stream(agent, None)
    pipes: list[tuple[IO[bytes] | Any, _Stream]] = [
        (process.stdout, _Stream(agent, captured if capture else None)),
        (process.stderr, errors),
    ]
    with selectors.DefaultSelector() as selector:
        for pipe, stream in pipes:
            selector.register(pipe, selectors.EVENT_READ, stream)
        # Something started with & may hold the pipes open, so the shell's own end also ends the reading.
        last_round = False
        while selector.get_map() and not last_round:
            last_round = process.poll() is not None
            for key, _ in selector.select(0 if last_round else _POLL_SECONDS):
                if data := os.read(key.fd, 16 * _CHUNK):
                    key.data.add(data)
                else:
                    selector.unregister(key.fd)
    for _, stream in pipes:
        stream.add(b"")
    return "".join(captured), list(errors.last_lines)
