"""The clean process that workers are forked from, and the guard that ends them when their supervisor goes or freezes.

Requests arrive on standard input, a socket, and notices leave on standard output, a pipe.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import NoReturn

from agentsrv.processes import NOTICE, REQUEST, Renewal, kill_sessions
from agentsrv.worker.lease_guard import LeaseGuard

# Without these, importing numpy or pyarrow starts threads, and a process with threads cannot fork safely.
_NO_THREADS = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}
_GIVEN_ENVIRONMENT = dict(os.environ)
_QUIET_SECONDS = 5.0


def _load_numpy() -> None:
    """Import numpy with as many threads as users' code expects. It stops them at a fork, until they are needed."""
    limits = {name: os.environ.pop(name) for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")}
    os.environ.update({name: value for name, value in _GIVEN_ENVIRONMENT.items() if name in limits})
    try:
        import_module("numpy")
    finally:
        os.environ.update(limits)
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)


PYTHON_WARM_UPS: tuple[Callable[[], object], ...] = (
    partial(import_module, "agentsrv.agent.python.calling"),
    _load_numpy,
    partial(import_module, "agentsrv.data.connectors.arrow_tables"),
)
"""What the template loads once a Python step has run, since each top run has new workers for those."""


class Template:
    def __init__(self, *, forking: bool, presence: int) -> None:
        self._forking = forking
        # The supervisor counts as alive while this is open, so its locks outlast all of its workers.
        self._presence = presence
        os.set_inheritable(presence, False)
        self._requests = socket.socket(fileno=os.dup(0))
        self._notices = os.dup(1)
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), 0)
            os.dup2(nothing.fileno(), 1)
        self._signalled, self._signal_writer = socket.socketpair()
        self._signal_writer.setblocking(False)
        self._serials: dict[int, int] = {}
        self._lease = LeaseGuard()
        self._quiet_since = time.monotonic()
        self._warm_ups: list[Callable[[], object]] = []
        self._late_warm_ups: list[Callable[[], object]] = []
        self._python_warm_ups: list[Callable[[], object]] = []

    def serve(self) -> NoReturn:
        signal.set_wakeup_fd(self._signal_writer.fileno(), warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            # SIGTERM does nothing: a service manager sends it to every process, and the guard must be the last to go.
            signal.signal(number, lambda *_: None)
        if self._forking:
            self._preload()
        try:
            with suppress(ConnectionError):
                while self._take_turn():
                    pass
        finally:
            kill_sessions(self._serials)
        os._exit(0)

    def _preload(self) -> None:
        gc.disable()
        from agentsrv.worker import host

        host.preload()
        self._warm_ups, self._late_warm_ups = list(host.WARM_UPS), list(host.LATE_WARM_UPS)
        self._python_warm_ups = list(PYTHON_WARM_UPS)
        self._settle()

    def _take_turn(self) -> bool:
        until_warm_up = self._seconds_until_warm_up()
        # A renewal that has arrived must be read before the lease is enforced.
        until_enforcing = 0 if select.select([self._requests], [], [], 0)[0] else self._lease.enforce(self._serials)
        pause = min((seconds for seconds in (until_warm_up, until_enforcing) if seconds is not None), default=None)
        ready, _, _ = select.select([self._requests, self._signalled], [], [], pause)
        if self._signalled in ready:
            self._signalled.recv(4096)
            self._reap()
            self._quiet_since = time.monotonic()
        if self._requests in ready:
            request, sockets, _, _ = socket.recv_fds(self._requests, REQUEST.size, 3)
            if not request:
                return False
            self._obey(request, sockets)
        if not ready and self._seconds_until_warm_up() == 0:
            self._warm((self._warm_ups or self._late_warm_ups).pop(0))
        return True

    def _obey(self, request: bytes, sockets: list[int]) -> None:
        serial, pause_at, expires = REQUEST.unpack(request)
        if len(sockets) >= 2:
            self._start_worker(serial, *sockets)
            self._quiet_since = time.monotonic()
            return
        for connection in sockets:
            os.set_inheritable(connection, False)
        self._lease.renew(Renewal(pause_at, expires, sockets[0] if sockets else None), self._serials)

    def _seconds_until_warm_up(self) -> float | None:
        if self._warm_ups:
            return 0
        return max(self._quiet_since + _QUIET_SECONDS - time.monotonic(), 0) if self._late_warm_ups else None

    def _warm(self, load: Callable[[], object]) -> None:
        environment = dict(os.environ)
        os.environ.update(_NO_THREADS)
        # A module that is broken fails again in the run that needs it, where the user is told.
        with suppress(Exception):
            load()
        for name in _NO_THREADS:
            del os.environ[name]
        os.environ.update(environment)
        self._settle()

    def _settle(self) -> None:
        gc.freeze()  # a collection in a worker would otherwise copy every page that it shares with us
        if len(os.listdir("/proc/self/task")) > 1:
            self._forking = False
            self._warm_ups.clear()
            self._late_warm_ups.clear()
            self._python_warm_ups.clear()

    def _start_worker(self, serial: int, work: int, control: int, output: int | None = None) -> None:
        try:
            pid = self._fork(work, control, output) if self._forking else _spawn(work, control, output)
        except OSError as error:
            print(f"agentsrv: cannot start a worker process: {error.strerror}", file=sys.stderr)
            notice = NOTICE.pack(serial, True, 1)
        else:
            self._serials[pid] = serial
            notice = NOTICE.pack(serial, False, pid)
        os.close(work)
        os.close(control)
        if output is not None:
            os.close(output)
            self._warm_ups += self._python_warm_ups
            self._python_warm_ups.clear()
        os.write(self._notices, notice)

    def _fork(self, work: int, control: int, output: int | None) -> int:
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for own in (self._requests, self._signalled, self._signal_writer):
                own.close()
            os.close(self._notices)
            os.close(self._presence)
            self._lease.close()
            if output is not None:
                os.dup2(output, 1)
                os.dup2(output, 2)
                os.close(output)
            gc.enable()
            host_runs(work, control)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        while self._serials:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            if pid in self._serials:
                # Its shell commands go now: the supervisor may be dying too, and nobody else would know of them.
                kill_sessions({pid})
                os.write(self._notices, NOTICE.pack(self._serials.pop(pid), True, os.waitstatus_to_exitcode(status)))


def _spawn(work: int, control: int, output: int | None) -> int:
    os.set_inheritable(work, True)
    os.set_inheritable(control, True)
    command = [sys.executable, "-P", "-m", "agentsrv.worker", "host", str(work), str(control)]
    actions: list[tuple[int, ...]] = []
    if output is not None:
        os.set_inheritable(output, False)
        actions = [(os.POSIX_SPAWN_DUP2, output, descriptor) for descriptor in (1, 2)]
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setsid=True)


def host_runs(work: int, control: int) -> NoReturn:
    os.set_inheritable(work, False)
    os.set_inheritable(control, False)
    try:
        from agentsrv.worker import host

        host.serve(socket.socket(fileno=work), socket.socket(fileno=control))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
