"""What a resume needs to know, keyed by position.

load/*           the variables and files with which the flow inside `load` began
load/merge       how a child of that step ended;  load/merge[17]  how its row 17 did
load/merge[rows] the rows that it iterates over;  load/merge[step]  how the whole step ended
load/wait[event] the event that a step took;  ~12.3  that the third asynchronous call of run 12 succeeded
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec import Struct, msgpack

from agentsrv.messages import Answer, BeginTry, Forget, Recall, RecallMany, Record, Request
from agentsrv.protocol import Outcome

Entry = TypeVar("Entry", bound=Struct)

_ROWS_AHEAD = 256


class Journal:
    """Nothing is kept for a position of None."""

    def __init__(self, ask: Callable[[Request], Awaitable[Answer]], resuming: bool) -> None:
        self._ask = ask
        self.resuming = resuming
        self._ahead: dict[str, bytes | None] = {}
        self._last_row_ahead = 0

    def for_rows(self) -> "Journal":
        """One iteration's own, so that what it has read ahead goes with it."""
        return Journal(self._ask, self.resuming)

    async def read_ahead(self, step: str | None, row: int) -> None:
        """Before each row, in order. Asking for each row's entry alone would take as long as doing a small row."""
        if step is not None and self.resuming and row > self._last_row_ahead:
            self._last_row_ahead = row + _ROWS_AHEAD - 1
            answer = await self._ask(RecallMany([f"{part_of(step, row + more)}" for more in range(_ROWS_AHEAD)]))
            self._ahead |= msgpack.decode(answer.entry or b"")

    async def record(self, position: str | None, entry: Struct) -> None:
        if position is not None:
            await self._ask(Record(position, msgpack.encode(entry)))

    async def recall(self, position: str | None, kind: type[Entry]) -> Entry | None:
        if position is None or not self.resuming:
            return None
        entry = self._ahead.pop(position) if position in self._ahead else (await self._ask(Recall(position))).entry
        return msgpack.decode(entry, type=kind) if entry else None

    async def have_succeeded(self, positions: Iterable[str]) -> bool:
        return all([await self.recall(position, Outcome) for position in positions])

    async def begin_try(self, *, is_resume: bool = False) -> int:
        return int(((await self._ask(BeginTry(is_resume))).values or {})["number"])

    async def forget(self, position: str | None) -> None:
        if position is not None:
            await self._ask(Forget(position))


def inside(flow: str | None, step: str) -> str | None:
    return None if flow is None else f"{flow}/{step}" if flow else step


def part_of(step: str | None, part: str | int) -> str | None:
    return None if step is None else f"{step}[{part}]"
