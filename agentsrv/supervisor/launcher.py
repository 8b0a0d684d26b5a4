"""Starts the template process. It is cheap to import, so that the template can load while the supervisor does."""

import itertools
import os
import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from agentsrv.processes import REQUEST, Renewal
from agentsrv.project import keys, tokens
from agentsrv.project.folder import Project
from agentsrv.store import suspending
from agentsrv.store.liveness import Presence


class WorkerSockets(NamedTuple):
    serial: int
    work: socket.socket
    control: socket.socket
    output: int | None = None
    """A pipe from its standard output and error, if that was asked for."""


class TemplateProcess:
    def __init__(self, project: Project, presence: Presence, *, forking: bool) -> None:
        self._serials = itertools.count()
        self._requests, theirs = socket.socketpair()
        arguments = ["template", "fork" if forking else "spawn", str(presence.descriptor)]
        with theirs:
            # Its own session keeps Ctrl-C, and a kill of our process group, from reaching the guard.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "agentsrv.worker", *arguments],
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                cwd=project.root,
                env={name: value for name, value in os.environ.items() if name not in (tokens.VARIABLE, keys.VARIABLE)},
                pass_fds=[presence.descriptor],
                start_new_session=True,
            )
        assert self.process.stdout
        self.notices = self.process.stdout
        # Asked for now, so that the first run does not wait behind the import of a data library.
        self._spare: WorkerSockets | None = None
        self._spare = self.new_worker()

    @property
    def has_spare(self) -> bool:
        return self._spare is not None

    def new_worker(self, *, with_output: bool = False) -> WorkerSockets:
        """Ask for a worker, and give its sockets. They can be written to at once, and close if no worker comes."""
        if not with_output and (spare := self._spare):
            self._spare = None
            return spare
        work, their_work = socket.socketpair()
        control, their_control = socket.socketpair()
        serial = next(self._serials)
        output, *their_output = os.pipe() if with_output else (None,)
        theirs = [their_work.detach(), their_control.detach(), *filter(None, their_output)]
        try:
            with suppress(ConnectionError):
                socket.send_fds(self._requests, [REQUEST.pack(serial, 0, 0)], theirs)
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        return WorkerSockets(serial, work, control, output)

    def tell_of(self, renewal: Renewal) -> None:
        descriptors = [] if renewal.connection is None else [renewal.connection]
        with suppress(ConnectionError):
            socket.send_fds(self._requests, [REQUEST.pack(0, renewal.pause_at, renewal.expires)], descriptors)

    def close(self) -> None:
        if self._spare:
            self._spare.work.close()
            self._spare.control.close()
        self._requests.close()
        self.notices.close()
        self.process.kill()
        self.process.wait()


class Launcher:
    """A supervisor's presence in its project, and its template once one is wanted."""

    def __init__(self, project: Project, *, forking: bool = sys.platform == "linux") -> None:
        suspending.install()  # here, since the store may be opened on another thread
        self.project = project
        self.presence = Presence(project)
        self.running: TemplateProcess | None = None
        self._forking = forking

    def template(self) -> TemplateProcess:
        if self.running is None:
            self.running = TemplateProcess(self.project, self.presence, forking=self._forking)
        return self.running

    def discard_template(self) -> None:
        if self.running:
            self.running.close()
            self.running = None

    def close(self) -> None:
        self.discard_template()
        self.presence.close()
