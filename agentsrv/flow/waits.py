"""What a try of a step is waiting for, as plain values from which another process can go on waiting."""

from msgspec import Struct

from agentsrv.messages import TakeEvent
from agentsrv.project.complete_files import Sighting


class ForTime(Struct, tag=True):
    until: float


class ForNextTry(Struct, tag=True):
    """The DELAY of a RETRY."""

    until: float


class ForEvent(Struct, tag=True):
    ticket: int
    request: TakeEvent
    after: int | None = None
    """With a WHERE: the id of the last event that it has tested."""


class WatchState(Struct):
    pattern: str
    stable: float
    limits: tuple[str, ...]
    first_seen: dict[Sighting, float]
    """The matches at the last look, and since when each has been as it is."""
    reported: set[str]


class ForFiles(Struct, tag=True):
    watches: list[WatchState]
    until: float | None
    """When the next match will have been still for long enough."""


class ForChild(Struct, tag=True):
    ticket: int
    procedure: str


Wait = ForTime | ForNextTry | ForEvent | ForFiles | ForChild
