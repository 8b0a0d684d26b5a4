"""Waits, and long work in Python, that a cancel can end."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError


@contextmanager
def cancellable(workspace: Workspace) -> Iterator[Callable[..., None]]:
    """Gives a check that fails once the run is cancelled, and can wait some seconds for that."""
    cancelled = threading.Event()

    def check(seconds: float = 0) -> None:
        if cancelled.wait(seconds):
            raise FexError(Code.CANCELLED, "the request was interrupted")

    with workspace.interruptible(cancelled.set):
        yield check


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(workspace: Workspace, descriptor: int) -> None:
    """Wait for the lock on an open file or folder, which closing it gives up. The wait can be cancelled."""
    if try_lock(descriptor):
        return
    with cancellable(workspace) as check_cancel:
        while not try_lock(descriptor):
            check_cancel(0.005)
