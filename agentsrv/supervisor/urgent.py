"""Finds a slot for urgent runs, such as one with an open transaction, when every slot is taken.

A run is urgent while it has a transaction open, since all who have slots may be waiting for its locks. So is one whose
ON ERROR steps are running against the clock. It may wait for its descendants, so one of them must always get a slot.
"""

import asyncio
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentsrv.store import urgent

if TYPE_CHECKING:
    from agentsrv.supervisor.run import SupervisedRun
    from agentsrv.supervisor.supervisor import Supervisor

_KEEP_SECONDS = 0.25
_LOOK_SECONDS = 0.5


class UrgentRuns:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._slots = supervisor.slots
        self._kept: dict[SupervisedRun, asyncio.TimerHandle] = {}
        """The urgent runs for which a slot is kept."""
        self._next_look = 0.0
        self._stalled_before: set[int] = set()
        self._starved_before: set[SupervisedRun] = set()

    def keep_slot(self, released_by: "SupervisedRun") -> bool:
        """Keep the last slot of an urgent run and its descendants for whichever of them needs one next."""
        owner = _nearest_urgent(released_by)
        if owner is None or owner in self._kept:
            return False
        # In a cluster, a child that waits in a queue gets this slot only if it is released.
        if any(run.has_slot or not run.is_here for run in _family(owner)):
            return False
        if not any(run.wants_slot and run.accept_slot() for run in _family(owner)):
            self._kept[owner] = self._supervisor.loop.call_later(_KEEP_SECONDS, self._release, owner)
        return True

    def take_kept_slot(self, run: "SupervisedRun") -> bool:
        """Whether a slot was kept that this run may have. The caller must then give it to the run."""
        owner = _nearest_urgent(run) if self._kept else None
        if owner is None or owner not in self._kept:
            return False
        self._kept.pop(owner).cancel()
        return True

    def _release(self, owner: "SupervisedRun") -> None:
        del self._kept[owner]
        self._slots.release()

    async def relieve(self) -> None:
        """Give one slot beyond the maximum to a run that has been starved for two looks in a row."""
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LOOK_SECONDS
        stalled = None if self._slots.has_free else await self._supervisor.read(urgent.stalled)
        if stalled is None:
            self._starved_before, self._stalled_before = set(), set()
            return
        starved = [run for run in self._supervisor.live.values() if _is_starved(run, stalled)]
        long_starved = [run for run in starved if run in self._starved_before]
        long_stalled = stalled & self._stalled_before
        self._starved_before, self._stalled_before = set(starved), stalled
        if long_starved:
            self._slots.take_extra()
            self._starved_before.clear()  # the store may not show yet that this one is running
            if not long_starved[0].accept_slot():
                self._slots.release()
        elif long_stalled:
            self._stalled_before = set() if await self._supervisor.claim_child_of(long_stalled) else stalled


def _is_starved(run: "SupervisedRun", stalled: set[int]) -> bool:
    """Whether urgent work waits for this run's slot. Its descendants' do not count: they may wait for its locks."""
    is_needed = run.is_urgent or run.id in stalled or (not run.began and run.parent and run.parent.id in stalled)
    return bool(is_needed) and run.wants_slot


def _nearest_urgent(run: "SupervisedRun | None") -> "SupervisedRun | None":
    while run and (run.outcome or not run.is_urgent):
        run = run.parent
    return run


def _family(run: "SupervisedRun") -> Iterator["SupervisedRun"]:
    yield run
    for child in run.children.values():
        yield from _family(child)
