"""Gives the process up once a run has only waited for a while. `supervisor/suspension.py` is the other side."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import msgpack, structs

from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.flows.events import request_of
from agentsrv.agent.flows.snapshots import InBlock, LockWait, can_be_stored, decoded, snapshot_of
from agentsrv.agent.link import MOST_KEPT_MEGABYTES
from agentsrv.flow import waits
from agentsrv.flow.snapshots import WaitingTask
from agentsrv.messages import Awaited, Suspend
from agentsrv.project.complete_files import fingerprint
from agentsrv.project.files import put_on_disk
from fexlang.errors import FexError

_SHORTEST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0

Look = Callable[[], LockWait | InBlock | None]
"""Tells where a procedure waits. None if it does more than wait."""


@contextmanager
def suspending_when_idle(frame: Frame, look: Look) -> Iterator[None]:
    """Suspend the run if, within this, it only waits for long enough. Use it on the link's loop."""
    run = frame.agent.run
    if run.suspend_after is None or frame.call is not run.call or run.call.agent or run.call.console:
        yield
        return
    timer = _Timer(frame, look, run.suspend_after)
    try:
        yield
    finally:
        timer.handle.cancel()


class _Timer:
    def __init__(self, frame: Frame, look: Look, seconds: float) -> None:
        self._frame = frame
        self._look = look
        self._seconds = seconds
        self._pause = max(seconds, _SHORTEST_PAUSE_SECONDS)
        self._run = frame.agent.run
        self.handle = self._run.link.loop.call_later(self._pause, self._check)

    def _check(self) -> None:
        place = None if self._run.scope.cancelled or not can_be_stored(self._frame) else self._look()
        early = self._seconds - _seconds_waited(place) if place else 0
        if place and early <= 0 and not self._offer(place):
            return
        self._pause = min(self._pause * 1.5, _LONGEST_PAUSE_SECONDS)
        self.handle = self._run.link.loop.call_later(early if early > 0 else self._pause, self._check)

    def _offer(self, place: LockWait | InBlock) -> bool:
        """Ask to be suspended. If that is granted, this never returns. False if it is no use asking again."""
        link = self._run.link
        awaited, children = _awaited(place)
        ends = [awaited.until, *(request.until for request in awaited.requests.values())]
        ends_soon = any(end and end < time.time() + min(self._seconds, 1) + _SHORTEST_PAUSE_SECONDS for end in ends)
        if ends_soon or link.unanswered != {*awaited.requests, *children}:
            return True
        snapshot = snapshot_of(self._frame, place)
        try:
            stored = msgpack.encode(snapshot)
            if len(stored) > MOST_KEPT_MEGABYTES << 20 or decoded(stored) != snapshot:
                return False
        except (FexError, ValueError, OverflowError):  # such as a file's name that is not UTF-8
            return False
        self._put_holds_on_disk()
        link.freeze(lambda received: Suspend(stored, awaited, received))
        return True

    def _put_holds_on_disk(self) -> None:
        """Make the HOLD files outlast a power cut, as the snapshot that names them does."""
        project = self._run.project
        for hold in self._frame.agent.state.holds.values():
            if (path := project.absolute(hold.path)).startswith(str(project.state_folder)):
                with suppress(OSError):
                    put_on_disk(path)


def _seconds_waited(place: LockWait | InBlock) -> float:
    """How long ago the latest of its waits began."""
    if isinstance(place, InBlock):
        return time.time() - max(task.tries.began for task in place.flow.tasks)
    lock = place.wanted[0]
    return time.time() - ((lock.until or 0) - lock.wait)


def _awaited(place: LockWait | InBlock) -> tuple[Awaited, list[int]]:
    """What the supervisor must watch, and the tickets of the children."""
    if isinstance(place, LockWait):
        return Awaited({place.ticket: place.wanted[0]}), []
    awaited, children, ends = Awaited(), [], list[float | None]()
    for task in place.flow.tasks:
        match task.wait:
            case waits.ForChild(ticket):
                children.append(ticket)
            case waits.ForNextTry(until):
                ends.append(until)
            case waits.ForTime(until):
                ends += until, _deadline(task)
            case waits.ForFiles(watches, until):
                ends += until, _deadline(task)
                awaited.files += [(watch.pattern, fingerprint(watch.first_seen)) for watch in watches]
            case waits.ForEvent(ticket) as wait:
                awaited.requests[ticket] = structs.replace(request_of(wait), until=_deadline(task))
    awaited.until = min(filter(None, ends), default=None)
    return awaited, children


def _deadline(task: WaitingTask) -> float | None:
    return task.timeout and task.tries.began + task.timeout
