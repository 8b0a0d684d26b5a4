"""Prepares a worker process for users' Python code, and ends it tidily."""

import atexit
import ctypes
import faulthandler
import gc
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from agentsrv.agent.agent import Agent

_c_library = ctypes.CDLL(None)


@cache
def prepare(withheld_variables: tuple[str, ...]) -> None:
    """Set the process up, once. Its standard output and error already lead to the supervisor."""
    for name in withheld_variables:
        os.environ.pop(name, None)
    sys.stdout, sys.stderr = (
        open(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115
        for descriptor in (1, 2)
    )
    faulthandler.enable(2, all_threads=False)
    # With no handler on the root logger, a module's own `basicConfig` still takes effect.
    logging.root.setLevel(logging.INFO)
    logging.lastResort = logging.StreamHandler()
    logging.lastResort.setFormatter(logging.Formatter(logging.BASIC_FORMAT))


@contextmanager
def running_users_code(agent: Agent) -> Iterator[None]:
    """Run in the project's folder. A cancel raises one KeyboardInterrupt, which libraries know how to obey."""
    project = agent.project
    prepare(project.password_variables)
    os.chdir(project.root)
    pid, thread, stdout, stderr = os.getpid(), threading.get_ident(), sys.stdout, sys.stderr
    once = threading.Lock()

    def interrupt() -> None:
        if once.acquire(blocking=False):
            signal.pthread_kill(thread, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with agent.interruptible(interrupt):
            yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for stream in (sys.stdout, sys.stderr, stdout, stderr):
            with suppress(Exception):
                stream.flush()
        _c_library.fflush(None)
        sys.stdout, sys.stderr = stdout, stderr
        if os.getpid() != pid:  # the function has forked, and only its first process may answer
            os._exit(0)


def finish() -> None:
    """Do what a script's end would: call the `atexit` functions, and flush the files that are still open."""
    atexit._run_exitfuncs()
    for each in gc.get_objects():
        if issubclass(type(each), io.IOBase):
            with suppress(Exception):
                each.flush()
