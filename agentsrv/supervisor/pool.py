"""Worker processes: started when needed, kept warm, and killed with all that they started."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from agentsrv.frames import frame
from agentsrv.messages import Finished, Log, Report, Setup
from agentsrv.processes import NOTICE, Renewal, kill_sessions, signal_sessions
from agentsrv.project import leftovers
from agentsrv.project.secrets import password_variables
from agentsrv.supervisor.channel import Channel, Sender
from agentsrv.supervisor.launcher import Launcher, TemplateProcess, WorkerSockets
from agentsrv.supervisor.output_pipe import OutputPipe
from fexlang.errors import Code, FexError
from fexlang.secrets import Secrets

IDLE_SECONDS = 30.0
_KEPT_WARM = 2
_FEW_WAITING = 16
_IDLE_PYTHON_WORKERS_FOR_A_SLOT = 2
_LEAVING_SECONDS = 2.0

_decode: Callable[[bytes], Report] = msgspec.msgpack.Decoder(Report).decode


class Tenant(Protocol):
    """Whoever has a worker for the moment."""

    def report(self, message: Report) -> None: ...

    def worker_gone(self, how: str) -> None:
        """Take note that the worker and every process of its session have ended."""


class PythonKey(NamedTuple):
    """Python steps may share an interpreter only if they agree in all of these."""

    top_run: int
    folder: str
    version: str


class Worker:
    def __init__(self, sockets: WorkerSockets, state_folder: Path, buried: Callable[["Worker"], None]) -> None:
        loop = asyncio.get_running_loop()
        self.serial = sockets.serial
        self.work = Channel(sockets.work, self._received, self.kill)
        self.control = Sender(sockets.control)
        self.output = None if sockets.output is None else OutputPipe(sockets.output, self._log)
        """What it prints, if it is for Python steps."""
        self.python_key: PythonKey | None = None
        self.tenant: Tenant | None = None
        self.idle_since = 0.0
        self.is_worn = False
        """It has grown so large that it gets no further run."""
        # The template tells us both. They are None if it died first.
        self.pid: asyncio.Future[int | None] = loop.create_future()
        self.exit_code: asyncio.Future[int | None] = loop.create_future()
        self.burial: asyncio.Task[None] | None = None
        self.gone: asyncio.Future[None] = loop.create_future()
        self._state_folder = state_folder
        self._buried = buried
        self._fault = ""

    @property
    def session(self) -> int | None:
        return self.pid.result() if self.pid.done() else None

    def pause(self) -> None:
        """Read no more from it until `resume`."""
        self.work.pause()
        if self.output:
            self.output.pause()

    def resume(self) -> None:
        self.work.resume()
        if self.output:
            self.output.resume()

    def dismiss(self) -> None:
        """Tell it that no more work comes, and kill it if it does not exit by itself."""
        self.work.end_sending()
        asyncio.get_running_loop().call_later(_LEAVING_SECONDS, self.kill)

    def terminate(self) -> None:
        if self.session and not self.burial:
            signal_sessions({self.session}, signal.SIGTERM)

    def kill(self) -> None:
        self.burial = self.burial or asyncio.create_task(self._bury())

    def hear_no_more(self, exit_code: int | None = None) -> None:
        if not self.pid.done():
            self.pid.set_result(None)
        if not self.exit_code.done():
            self.exit_code.set_result(exit_code)

    async def _bury(self) -> None:
        if session := await self.pid:
            await asyncio.to_thread(kill_sessions, {session})
        code = await self.exit_code
        if session:
            await asyncio.to_thread(leftovers.clear_up, self._state_folder, session)
        self.work.drain()
        if self.output:
            self.output.flush()
            self.output.close()
        self.work.close()
        self.control.close()
        self._buried(self)
        self.gone.set_result(None)
        if self.tenant:
            self.tenant.worker_gone(self._fault or _describe_exit(code))

    def _log(self, lines: list[str]) -> None:
        if self.tenant:
            self.tenant.report(Log("message", lines))

    def _received(self, bodies: list[bytes]) -> None:
        try:
            for message in _with_output_joined(map(_decode, bodies)):
                if self.output and isinstance(message, Finished):
                    self.output.flush()
                if self.tenant and not self._fault:
                    self.tenant.report(message)
        except Exception as error:
            self._fault = f"sent a message that could not be handled ({error!r})"
            self.kill()


class Pool:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._loop = asyncio.get_running_loop()
        project = launcher.project
        self._setup = frame(Setup(str(project.root), msgspec.json.encode(project.config), password_variables(project)))
        self._template: TemplateProcess | None = None
        self._renewal: Renewal | None = None
        self._unreaped: dict[int, Worker] = {}
        self._idle: list[Worker] = []
        self._idle_python: list[Worker] = []
        self._most_idle_python = _IDLE_PYTHON_WORKERS_FOR_A_SLOT * project.config.agents.maximum
        self._most_uncrowded = project.config.agents.maximum + _FEW_WAITING
        self._expected: set[asyncio.Task[None]] = set()
        self.workers: set[Worker] = set()

    @property
    def is_crowded(self) -> bool:
        """Whether more workers are in use than the slots and a few waiting runs account for."""
        return len(self.workers) - len(self._idle) + len(self._expected) > self._most_uncrowded

    def expect_tenant(self, task: asyncio.Task[None]) -> None:
        """Count a worker as in use already, which that task is about to acquire."""
        self._expected.add(task)
        task.add_done_callback(self._expected.discard)

    def acquire(self, tenant: Tenant) -> Worker:
        while self._idle and self._idle[-1].burial:
            self._idle.pop()
        worker = self._idle.pop() if self._idle else self._new_worker()
        worker.tenant = tenant
        return worker

    def acquire_for_python(self, tenant: Tenant, key: PythonKey, secrets: Secrets) -> Worker:
        """Give a worker that has done nothing but Python steps with this key, and never will."""
        fitting = (each for each in reversed(self._idle_python) if each.python_key == key and not each.burial)
        if worker := next(fitting, None):
            self._idle_python.remove(worker)
        else:
            worker = self._new_worker(for_python=True)
        assert worker.output
        worker.tenant, worker.python_key, worker.output.secrets = tenant, key, secrets
        return worker

    def release(self, worker: Worker) -> None:
        worker.tenant = None
        worker.idle_since = time.monotonic()
        (self._idle_python if worker.python_key else self._idle).append(worker)
        if len(self._idle_python) > self._most_idle_python:
            self._idle_python.pop(0).dismiss()

    def dismiss_python_workers(self, top_run: int) -> list[asyncio.Future[None]]:
        """End the interpreters of a top run whose steps have all ended. Each future tells that one is gone."""
        own = [worker for worker in self._idle_python if worker.python_key and worker.python_key.top_run == top_run]
        for worker in own:
            self._idle_python.remove(worker)
            worker.dismiss()
        return [worker.gone for worker in own]

    def guard_with(self, renewal: Renewal | None) -> None:
        """Have the template stop the workers unless another renewal follows in time. None after the last one."""
        if self._renewal:
            self._renewal.close()
        self._renewal = renewal
        if renewal and self._template:
            self._template.tell_of(renewal)

    def trim(self) -> None:
        while len(self._idle) > _KEPT_WARM and time.monotonic() - self._idle[0].idle_since > IDLE_SECONDS:
            self._idle.pop(0).kill()
        # In a cluster this is the only end for one whose top run is on another host.
        while self._idle_python and time.monotonic() - self._idle_python[0].idle_since > IDLE_SECONDS:
            self._idle_python.pop(0).dismiss()

    async def close(self) -> None:
        if self.workers:
            await asyncio.wait([worker.pid for worker in self.workers], timeout=5)
        kill_sessions({session for worker in self.workers if (session := worker.session)})
        self._lose_template()
        for worker in self.workers:
            worker.kill()
        await asyncio.gather(*[worker.burial for worker in self.workers if worker.burial])

    def _new_worker(self, *, for_python: bool = False) -> Worker:
        try:
            template = self._live_template()
            if for_python and template.has_spare:  # which must be known here before its notices are read
                self.release(self._new_worker())
            sockets = template.new_worker(with_output=for_python)
        except OSError as error:
            raise FexError(Code.LIMIT_EXCEEDED, f"cannot start a worker process: {error.strerror}") from None
        worker = Worker(sockets, self._launcher.project.state_folder, self.workers.discard)
        self.workers.add(worker)
        self._unreaped[worker.serial] = worker
        worker.work.send(self._setup)
        return worker

    def _live_template(self) -> TemplateProcess:
        if self._template and self._template.process.poll() is not None:
            while self._template:
                self._read_notices()
        if self._template is None:
            self._template = self._launcher.template()
            self._loop.add_reader(self._template.notices, self._read_notices)
            if self._renewal:
                self._template.tell_of(self._renewal)
        return self._template

    def _read_notices(self) -> None:
        assert self._template
        # Each notice is written whole, so a read of whole notices never splits one.
        notices = os.read(self._template.notices.fileno(), NOTICE.size * 256)
        if not notices:
            self._lose_template()
        for serial, exited, number in NOTICE.iter_unpack(notices):
            if exited:
                worker = self._unreaped.pop(serial)
                worker.hear_no_more(number)
                worker.kill()
            else:
                self._unreaped[serial].pid.set_result(number)

    def _lose_template(self) -> None:
        """Drop a dead template, to be replaced when needed. Its workers go on, and end their sessions if we die."""
        if self._template:
            self._loop.remove_reader(self._template.notices)
        self._template = None
        self._launcher.discard_template()
        for worker in self._unreaped.values():
            worker.hear_no_more()
        self._unreaped.clear()


def _with_output_joined(messages: Iterable[Report]) -> Iterator[Report]:
    """Join output messages that have come together, so that the store keeps up with a loop that types."""
    output: Log | None = None
    for message in messages:
        if not (isinstance(message, Log) and message.kind == "output"):
            yield from (output, message) if output else (message,)
            output = None
        elif output:
            output.lines += message.lines
        else:
            output = message
    if output:
        yield output


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "ended unexpectedly"
    if code >= 0:
        return f"exited with status {code}"
    hint = ", perhaps by the system for lack of memory" if code == -signal.SIGKILL else ""
    return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"
