"""What a supervisor, its template and its workers share about processes."""

import os
import signal
import struct
import time
from collections.abc import Collection
from contextlib import suppress

FORK_REQUEST = struct.Struct("!I")
"""To the template, with a worker's two sockets: the serial number that notices will call it by."""

NOTICE = struct.Struct("!I?i")
"""From the template: a serial number, whether that worker has exited, and then its exit code or else its process id."""

_PATIENCE_SECONDS = 5.0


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
