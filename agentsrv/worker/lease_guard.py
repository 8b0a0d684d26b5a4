"""Stops the workers of a supervisor that is frozen, and so can neither renew its lease nor stop them itself.

Such a supervisor still counts as alive while its session with the store lasts. So its workers are only paused, and go
on if it does. They are killed once that session has ended too, since others may then repeat their work.
"""

import select
import signal
import time
from collections.abc import Collection

from agentsrv.processes import Renewal, kill_sessions, signal_sessions

_LOOK_SECONDS = 0.25
_HUNG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)


class LeaseGuard:
    def __init__(self) -> None:
        self._latest: Renewal | None = None
        self._has_paused = False

    def renew(self, renewal: Renewal, sessions: Collection[int]) -> None:
        self.close()
        self._latest = renewal
        if self._has_paused and time.monotonic() < renewal.pause_at:
            self._has_paused = False
            signal_sessions(sessions, signal.SIGCONT)

    def enforce(self, sessions: Collection[int]) -> float | None:
        """Pause or kill the sessions if that is due. Returns the seconds until the next call, if there is a lease."""
        lease, now = self._latest, time.monotonic()
        if lease is None or not sessions:
            return None
        if now < lease.pause_at:
            return lease.pause_at - now
        if now >= lease.expires and (lease.connection is None or _has_ended(lease.connection)):
            kill_sessions(sessions)
        else:
            self._has_paused = True
            for _ in range(2):  # a process may fork while the others are being stopped
                signal_sessions(sessions, signal.SIGSTOP)
        return _LOOK_SECONDS

    def close(self) -> None:
        if self._latest:
            self._latest.close()
            self._latest = None


def _has_ended(connection: int) -> bool:
    poll = select.poll()
    poll.register(connection, _HUNG_UP)
    return bool(poll.poll(0))
