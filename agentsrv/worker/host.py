"""Hosts one run after another, each in a new agent or in a named agent's stored state."""

import gc
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import msgspec

from agentsrv import frames
from agentsrv.agent.lifetime import Lifetime
from agentsrv.agent.link import Link
from agentsrv.agent.run import AgentRun
from agentsrv.data.connectors.engines import find_engine
from agentsrv.messages import Cancel, Setup, Start
from agentsrv.processes import kill_sessions
from agentsrv.project.config import Config
from agentsrv.project.folder import Project
from agentsrv.project.leftovers import notes
from agentsrv.project.secrets import secrets_of
from agentsrv.project.testing.writes import confine_writes
from fexlang import parsing
from fexlang.connectors import TESTED_BACKENDS, installed
from fexlang.secrets import Secrets, put_in_force

WARM_UPS: tuple[Callable[[], object], ...] = (
    partial(import_module, "agentsrv.agent.commands.environment"),
    partial(import_module, "agentsrv.agent.commands.calls"),
    partial(import_module, "agentsrv.agent.flows.lowering"),
    partial(parsing.load, "flow"),
    partial(import_module, "duckdb"),
    partial(import_module, "sqlglot.dialects.duckdb"),
    partial(import_module, "agentsrv.data.commands.requests"),
    partial(import_module, "agentsrv.data.rows"),
    partial(import_module, "agentsrv.data.connectors.formats.delimited"),
    partial(installed, "engines"),
    partial(parsing.load, "request"),
    partial(parsing.load, "synonym"),
)
"""What the template loads, one piece at a time, while no worker is wanted."""

LATE_WARM_UPS: tuple[Callable[[], object], ...] = (
    partial(import_module, "agentsrv.data.loads.requests"),
    partial(import_module, "agentsrv.data.loads.tables"),
    *(partial(find_engine, backend) for backend in TESTED_BACKENDS),
)
"""What it loads after a quiet spell. Databases need SQLAlchemy, on which a short command should spend no core."""

# The deepest calls that we allow, each in the middle of the deepest expression, need more than Python's 1,000.
_RECURSION_LIMIT = 10_000
# With Python's 700, importing a library or parsing a long procedure goes through the same live objects again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def preload() -> None:
    """Do once, in the template, what every worker would otherwise do for itself."""
    for grammar in ("dialogue", "environment"):
        parsing.load(grammar)


def serve(work: socket.socket, control: socket.socket) -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _yield_to_supervisor()
    _Host(work, control).serve()


def _yield_to_supervisor() -> None:
    """Run under SCHED_BATCH: our share of the cores stays, but on waking we do not displace the supervisor."""
    if sys.platform == "linux":
        with suppress(OSError):  # some sandboxes have only one policy
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class _Host:
    def __init__(self, work: socket.socket, control: socket.socket) -> None:
        self._work = work
        self._run: AgentRun | None = None
        self._last_cancel: Cancel | None = None
        self._link = Link(work, self._cancel, _die)
        self._link.listen(control)

    def serve(self) -> None:
        project: Project | None = None
        configured, has_run_python = Secrets(), False
        for message in self._messages():
            if isinstance(message, Setup):
                config = msgspec.json.decode(message.config, type=Config)
                project = Project(Path(message.root), config, message.password_variables)
                if project.is_test:
                    confine_writes(project)
                notes.keep_in(project.state_folder)
                configured = secrets_of(project)
            elif project:
                put_in_force(configured.plus(*message.secrets))
                self._run = AgentRun(message, project, self._link)
                if self._last_cancel:  # it comes by the other socket, so it may have overtaken the start
                    self._cancel(self._last_cancel)
                finished = Lifetime(self._run, message.state).live()
                self._run = None
                self._link.send(finished)
                has_run_python |= message.call.function is not None
                if finished.retire:
                    return
        if has_run_python:
            from agentsrv.agent.python.process import finish

            finish()

    def _messages(self) -> Iterator[Setup | Start]:
        decode, buffer = msgspec.msgpack.Decoder(Setup | Start).decode, bytearray()
        with suppress(ConnectionResetError):  # the supervisor was killed before it had read our last message
            while data := self._work.recv(65536):
                buffer += data
                yield from map(decode, frames.take_frames(buffer))

    def _cancel(self, message: Cancel) -> None:
        self._last_cancel = message
        run = self._run
        if run and run.id == message.run:
            run.stop(timed_out=message.timed_out)


def _die() -> None:
    """Kill this worker's session and exit, since nothing that a supervisor started may outlive it."""
    kill_sessions({os.getpid()})
    os._exit(1)
