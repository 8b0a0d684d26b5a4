"""Kills workers' sessions, and defines what a supervisor and its template tell each other."""

import os
import signal
import struct
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

REQUEST = struct.Struct("!Idd")
"""To the template: a serial number and two times.

With a worker's two sockets it asks for that worker, which notices will call by the number. One for Python steps has a
pipe for its output too. Otherwise it tells of a renewed lease, and has the times and the connection of a `Renewal`.
"""

NOTICE = struct.Struct("!I?i")
"""From the template: a serial number, whether that worker has exited, and then its exit code or else its process id."""

_PATIENCE_SECONDS = 5.0


class Renewal(NamedTuple):
    """Word that a supervisor's lease has been renewed. The times are monotonic."""

    pause_at: float
    """When its workers must be paused, if no other renewal has come."""
    expires: float
    connection: int | None
    """A descriptor of the connection that holds its lock in the store. Whoever is given it closes it."""

    def close(self) -> None:
        if self.connection is not None:
            os.close(self.connection)


def kill_sessions(session_ids: Collection[int]) -> None:
    """Kill every process of the sessions except the caller, and return when they are gone."""
    # A process may fork while the others are being killed, and one stuck in the kernel may never go.
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while session_ids and signal_sessions(session_ids, signal.SIGKILL) and time.monotonic() < deadline:
        time.sleep(0.001)


def signal_sessions(session_ids: Collection[int], number: int) -> bool:
    """Signal the sessions' live processes, except the caller. False if there was none."""
    import psutil

    found = False
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            # A new worker is known by its id a moment before it has made its session.
            if pid and pid != os.getpid() and (pid in session_ids or os.getsid(pid) in session_ids):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.send_signal(number)
                    found = True
    return found
