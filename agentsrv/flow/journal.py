"""What a resume needs to know, keyed by position.

load/*           the variables and files with which the flow inside `load` began
load/merge       how a child of that step ended;  load/merge[17]  how its row 17 did
load/merge[rows] the rows that it iterates over;  load/merge[step]  how the whole step ended
load/wait[event] the event that a step took;  ~12.3  that the third asynchronous call of run 12 succeeded
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec import Struct, msgpack

from agentsrv.protocol import Answer, Forget, Outcome, Recall, Record, Request

Entry = TypeVar("Entry", bound=Struct)


class Journal:
    """Nothing is kept for a position of None."""

    def __init__(self, ask: Callable[[Request], Awaitable[Answer]], resuming: bool) -> None:
        self._ask = ask
        self.resuming = resuming

    async def record(self, position: str | None, entry: Struct) -> None:
        if position is not None:
            await self._ask(Record(position, msgpack.encode(entry)))

    async def recall(self, position: str | None, kind: type[Entry]) -> Entry | None:
        if position is None or not self.resuming:
            return None
        entry = (await self._ask(Recall(position))).entry
        return msgpack.decode(entry, type=kind) if entry else None

    async def have_succeeded(self, positions: Iterable[str]) -> bool:
        return all([await self.recall(position, Outcome) for position in positions])

    async def forget(self, position: str | None) -> None:
        if position is not None:
            await self._ask(Forget(position))


def inside(flow: str | None, step: str) -> str | None:
    return None if flow is None else f"{flow}/{step}" if flow else step


def part_of(step: str | None, part: str | int) -> str | None:
    return None if step is None else f"{step}[{part}]"
